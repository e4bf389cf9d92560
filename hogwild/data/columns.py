"""Cheap statistics of a matrix's columns, and their renumbering."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import NEAR, Matrix
from hogwild.data.validation import NO_WEIGHTS, read_only
from hogwild.kernels import sums, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, if_positive, load, store

COUNT, SUM, SQUARES = range(3)
EVERY_ROW = np.empty(0, np.int64)
LARGEST_SQUARE = 1e280  # which leaves room for sums and factors
_ENTRIES_PER_COLUMN = 24  # that can be renumbered for what an empty column costs a fit
_FEW = 1000  # empty columns, which cost less than looking for them
_SORT_BELOW = 100  # columns per non-zero past which sorting beats a pass over the columns
_CROWDED = 10.0  # over the share of rows from which a column counts as fully frequent
_TYPICAL_OF, _TYPICAL_AMONG = 256, 1 << 16  # the first columns that were seen, among the first


@dataclass(frozen=True)
class Columns:
    """Statistics over `n_rows` rows. Moments are weighted; shares are not."""

    n_rows: int
    share: np.ndarray  # of rows that store the column
    mean: np.ndarray
    mean_square: np.ndarray

    @classmethod
    def from_moments(cls, totals: np.ndarray, n_rows: int, weight: float) -> "Columns":
        mean, square = (totals[:, moment] * (1 / (weight or 1.0)) for moment in (SUM, SQUARES))
        if not square.max() < LARGEST_SQUARE:
            raise ValueError("X holds values too large to square")
        return cls(n_rows, totals[:, COUNT] / n_rows, mean, square)

    def take(self, columns: np.ndarray | slice) -> "Columns":
        return Columns(
            self.n_rows, self.share[columns], self.mean[columns], self.mean_square[columns]
        )


def describe(
    matrix: Matrix, n_threads: int, weights: np.ndarray = NO_WEIGHTS, rows: np.ndarray = EVERY_ROW
) -> Columns:
    """Statistics of all rows, or of those listed."""
    totals, weight = moments(matrix, n_threads, weights, rows)
    if weight == 0 and len(rows):  # the sample missed every row that counts
        return describe(matrix, n_threads, weights)
    return Columns.from_moments(totals, len(rows) or matrix.n_rows, weight)


def moments(
    matrix: Matrix,
    n_threads: int,
    weights: np.ndarray,
    rows: np.ndarray = EVERY_ROW,
) -> tuple[np.ndarray, float]:
    """Each column's COUNT, SUM and SQUARES over some rows, and those rows' total weight."""
    n_rows = len(rows) or matrix.n_rows
    cost = matrix.row_cost * n_rows
    n_copies = sums.affordable_copies(cost, matrix.n_columns, n_threads)
    copies = np.zeros((n_copies, matrix.n_columns, 3))
    weight = np.zeros(n_copies)
    threads.run(_Moments(matrix, rows, weights, copies, weight), n_rows, n_copies, cost)
    return sums.add_up(copies), weight.sum()


@compiled
class _Moments(NamedTuple):
    matrix: Matrix
    rows: np.ndarray
    weights: np.ndarray
    totals: np.ndarray
    weight: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        totals, total_weight = self.totals[thread], 0.0
        for place in range(start, stop):
            row = place
            if len(self.rows):
                row = self.rows[place]
                self.matrix.prefetch_row(self.rows[min(place + NEAR, stop - 1)])
            weight = self.weights[row] if len(self.weights) else 1.0
            total_weight += weight
            first, last = self.matrix.span(row)
            for position in range(first, last):
                column, value = self.matrix.entry(position, first)
                add(totals, column, COUNT, 1.0)
                add(totals, column, SUM, weight * value)
                add(totals, column, SQUARES, weight * value * value)
        self.weight[thread] += total_weight


def variances(columns: Columns, dtype: np.dtype, n_threads: int) -> np.ndarray:
    """Positive even for a constant column, or one that the sample missed."""
    square, n_columns = columns.mean_square, len(columns.share)
    dust = 1e-24 * min(1.0, square.max())
    # A column that the sample missed, or that holds mere dust, counts as a rare, typical one.
    some = np.flatnonzero(square[:_TYPICAL_AMONG] > dust)
    some = (some if len(some) else np.flatnonzero(square > dust))[:_TYPICAL_OF]
    typical = np.sort(square[some] / columns.share[some])[len(some) // 2] if len(some) else 1.0
    variance = np.empty(n_columns, dtype)
    task = _Variances(columns.mean, square, dust, typical / (2 * columns.n_rows), variance)
    threads.run(task, n_columns, n_threads, n_columns)
    return variance


@compiled
class _Variances(NamedTuple):
    mean: np.ndarray
    square: np.ndarray
    dust: float
    unseen: float
    variance: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for j in range(start, stop):
            mean, square = load(self.mean, j, 0), load(self.square, j, 0)
            variance = square - mean * mean
            variance = if_positive(variance - 1e-13 * square, variance, square)  # a constant column
            store(self.variance, j, 0, if_positive(variance - self.dust, variance, self.unseen))


def crowding(share: np.ndarray) -> np.ndarray:
    """For each hot column, how many weights answer a row's error along with its own.

    Frequent columns all pull the mean row the same way. A rare one pulls nearly alone.
    """
    return 1 + share.sum() * np.minimum(_CROWDED * share, 1)


def count(matrix: Matrix, n_threads: int) -> np.ndarray:
    """How many rows store each column."""
    if matrix.indices is None:
        return np.full(matrix.n_columns, matrix.n_rows)
    return tally(matrix.indices, matrix.n_columns, n_threads)


def tally(indices: np.ndarray, n_values: int, n_threads: int) -> np.ndarray:
    """`np.bincount` in parallel, for indices that are known to be in range."""
    size = len(indices)
    n_copies = sums.affordable_copies(size, n_values, n_threads)
    counts = np.zeros((n_copies, n_values), np.uint32 if size < 2**32 else np.int64)
    threads.run(_Count(indices, counts), size, n_copies, size)
    return counts[0] if n_copies == 1 else counts.sum(axis=0, dtype=counts.dtype)


@compiled
class _Count(NamedTuple):
    indices: np.ndarray
    counts: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        counts = self.counts[thread]
        for i in range(start, stop):
            counts[load(self.indices, i, 0)] += 1


def compacted(matrix: Matrix, n_threads: int) -> tuple[Matrix, np.ndarray | None]:
    """Drop the empty columns where that pays, and say which are left."""
    worth_dropping = len(matrix.values) // _ENTRIES_PER_COLUMN + _FEW
    if matrix.indices is None or matrix.n_columns <= 2 * worth_dropping:
        return matrix, None
    indices = matrix.indices.view(f"i{matrix.indices.itemsize}")
    if matrix.n_columns > _SORT_BELOW * len(indices):
        ordered = np.sort(indices) if len(indices) else np.zeros(1, np.intp)
        used = ordered[np.concatenate([[True], ordered[1:] > ordered[:-1]])]
        return matrix._replace(
            indices=read_only(np.searchsorted(used, indices).astype(np.uint32)), n_columns=len(used)
        ), used
    seen = np.zeros(matrix.n_columns, bool)
    threads.run(_Mark(matrix.indices, seen), len(indices), n_threads, len(indices))
    used = np.flatnonzero(seen)
    if matrix.n_columns - len(used) < worth_dropping:
        return matrix, None
    return renumbered(matrix, used, n_threads), used


@compiled
class _Mark(NamedTuple):
    indices: np.ndarray
    seen: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for i in range(start, stop):
            if not self.seen[self.indices[i]]:  # threads that only read share a cache line
                self.seen[self.indices[i]] = True


def renumbered(
    matrix: Matrix, columns: np.ndarray, n_threads: int, in_place: bool = False
) -> Matrix:
    """The matrix whose column j is `columns[j]`, which must list every column in use.

    It shares the values, and also the indices if `in_place`: those must be an earlier result.
    """
    assert matrix.indices is not None
    numbers = np.empty(matrix.n_columns, np.uint32)
    numbers[columns] = np.arange(len(columns), dtype=np.uint32)
    indices = matrix.indices.view() if in_place else np.empty(len(matrix.indices), np.uint32)
    indices.flags.writeable = True
    translate(matrix.indices, numbers, indices, n_threads)
    return Matrix(matrix.indptr, read_only(indices), matrix.values, len(columns))


def translate(old: np.ndarray, numbers: np.ndarray, new: np.ndarray, n_threads: int) -> None:
    """`new[:] = numbers[old]`, in parallel and with no temporary array."""
    threads.run(_Renumber(old, numbers, new), len(old), n_threads, len(old))


@compiled
class _Renumber(NamedTuple):
    old: np.ndarray
    numbers: np.ndarray
    new: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for i in range(start, stop):
            store(self.new, i, 0, load(self.numbers, load(self.old, i, 0), 0))
