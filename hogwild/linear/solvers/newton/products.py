"""Products with Z = (X, 1), in float64 and on the engine's threads.

BLAS and SciPy would copy X, and their threads would ignore `n_jobs`.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix
from hogwild.engine.weights import plain
from hogwild.kernels import lanes, sums, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import LANES, add, lane_sum, load, rounded, store, width, zero

_BLOCK = 32  # rows that are expanded at a time, which must stay in the first cache


def packed(columns: np.ndarray) -> np.ndarray:
    """An array of shape (rows, outputs) as kernels read it. One output needs no copy."""
    return columns.reshape(-1) if columns.shape[1] == 1 else lanes.pack(columns, float)


def times(matrix: Matrix, vectors: np.ndarray, n_threads: int) -> np.ndarray:
    """Z · vectors: shape (rows, outputs). They need no row for the column of ones."""
    n_outputs = vectors.shape[1]
    result = np.empty((matrix.n_rows, *lanes.shape_for(n_outputs)))
    times_into(result, matrix, packed(np.ascontiguousarray(vectors)), n_threads)
    return lanes.unpack(result, n_outputs)


def times_into(result: np.ndarray, matrix: Matrix, vectors: np.ndarray, n_threads: int) -> None:
    """The same, for arrays that are packed."""
    threads.run(_Times(matrix, vectors, result), len(result), n_threads, matrix.cost)


def transposed(matrix: Matrix, vectors: np.ndarray, n_threads: int) -> np.ndarray:
    """Zᵀ · vectors: shape (columns + 1, outputs)."""
    return lanes.unpack(transposed_packed(matrix, packed(vectors), n_threads), vectors.shape[1])


def transposed_packed(matrix: Matrix, vectors: np.ndarray, n_threads: int) -> np.ndarray:
    size, cost = matrix.n_columns + 1, matrix.cost
    n_copies = sums.affordable_copies(cost, size, n_threads)
    # The spare rows keep threads off each other's cache lines.
    copies = np.zeros((n_copies, size + LANES, *vectors.shape[1:]))
    threads.run(_Transposed(matrix, vectors, copies), len(vectors), n_copies, cost)
    return sums.add_up(copies)[:size]


def gram_cost(matrix: Matrix) -> float:
    """In visits to a non-zero."""
    return min(_gram_costs(matrix))


def gram_row_costs(n_columns: Any, squared_length: Any) -> tuple[Any, Any]:
    """Of one row: expanded for SIMD, and by pairs of non-zeros."""
    return (n_columns + LANES) ** 2 / 40, squared_length / 3


def _gram_costs(matrix: Matrix) -> list[float]:
    lengths = np.diff(matrix.indptr).astype(float)
    costs = gram_row_costs(matrix.n_columns, np.einsum("i,i", lengths, lengths) / len(lengths))
    return [matrix.cost + matrix.n_rows * cost for cost in costs]


class Gram:
    """Zᵀ diag(weights) Z. One object serves one caller at a time."""

    def __init__(self, matrix: Matrix, n_threads: int) -> None:
        self.matrix, self._size = matrix, matrix.n_columns + 1
        expanded, paired = _gram_costs(matrix)
        self.cost, self._expand = min(expanded, paired), expanded < paired
        self._n_copies = sums.affordable_copies(self.cost, self._size**2 // 4, n_threads)

    @cached_property
    def _scratch(self) -> np.ndarray:
        """For each thread, a block of expanded rows, and then its sums: 0 between calls."""
        shape = lanes.shape_for(max(self._size, 2))
        n_rows = _BLOCK + math.prod(shape)
        return lanes.zeros(self._n_copies * n_rows, shape, float).reshape(-1, n_rows, *shape)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return self.add_to(np.zeros((self._size, self._size)), np.ascontiguousarray(weights))

    def add_to(self, total: np.ndarray, weights: np.ndarray) -> np.ndarray:
        matrix, vectors, n_copies = self.matrix, self._scratch, self._n_copies
        floats = vectors.reshape(*vectors.shape[:2], -1)
        task: threads.Task = _Paired(matrix, weights, floats)
        if self._expand:
            task = _Expanded(matrix, weights, vectors, floats)
        threads.run(task, len(weights), n_copies, self.cost)
        threads.run(_Fold(floats, not self._expand, total), self._size, n_copies, floats.size)
        return total


@compiled
class _Times(NamedTuple):
    matrix: Matrix
    vectors: np.ndarray
    result: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        matrix, vectors = self.matrix, self.vectors
        for row in range(start, stop):
            for k in range(width(vectors)):
                product = matrix.dot(row, plain(vectors, 0), k, zero(vectors))
                if len(vectors) > matrix.n_columns:
                    product += load(vectors, matrix.n_columns, k)
                store(self.result, row, k, product)


@compiled
class _Transposed(NamedTuple):
    matrix: Matrix
    vectors: np.ndarray
    copies: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        matrix, totals = self.matrix, self.copies[thread]
        for row in range(start, stop):
            for k in range(width(totals)):
                factor = load(self.vectors, row, k)
                if lane_sum(abs(factor)) != 0:
                    matrix.add_row(row, factor, None, plain(totals, 0), k)
                    add(totals, matrix.n_columns, k, factor)


@compiled
class _Paired(NamedTuple):
    """Adds each pair of a row's entries once, on either side of the diagonal."""

    matrix: Matrix
    weights: np.ndarray
    scratch: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for row in range(start, stop):
            if load(self.weights, row, 0):
                self.add_row(row, load(self.weights, row, 0), self.scratch[thread, _BLOCK:])

    def add_row(self, row: int, weight: float, totals: np.ndarray) -> None:
        """Two entries at a time share their loads, and mispredict half as many loops."""
        matrix, ones = self.matrix, self.matrix.n_columns
        first, last = matrix.span(row)
        add(totals, ones, ones, weight)
        for position in range(first - (last - first) % 2, last, 2):
            right, on_right = matrix.entry(position + 1, first)
            left, on_left = matrix.entry(max(position, first), first)
            on_left = rounded(on_left, weight) * (position >= first)
            by_left, by_right = weight * on_left, weight * on_right
            add(totals, left, ones, by_left)
            add(totals, left, left, by_left * on_left)
            add(totals, right, ones, by_right)
            add(totals, right, right, by_right * on_right)
            add(totals, right, left, by_right * on_left)
            for earlier in range(first, position):
                other, value = matrix.entry(earlier, first)
                add(totals, left, other, by_left * value)
                add(totals, right, other, by_right * value)


@compiled
class _Expanded(NamedTuple):
    """Fills the lower triangle, and some of the upper."""

    matrix: Matrix
    weights: np.ndarray
    vectors: np.ndarray
    floats: np.ndarray  # the same memory

    def work(self, thread: int, start: int, stop: int) -> None:
        for sign in range(-1, 2, 2):
            filled = 0
            for row in range(start, stop):
                if sign * load(self.weights, row, 0) > 0:
                    self.expand(row, self.floats[thread, filled])
                    filled += 1
                if filled == _BLOCK or (filled and row == stop - 1):
                    self.multiply(self.vectors[thread], self.floats[thread], filled, sign)
                    filled = 0

    def expand(self, row: int, dense: np.ndarray) -> None:
        root = math.sqrt(abs(load(self.weights, row, 0)))
        for j in range(len(dense)):
            store(dense, j, 0, 0.0)
        store(dense, self.matrix.n_columns, 0, root)
        start, stop = self.matrix.span(row)
        for position in range(start, stop):
            column, value = self.matrix.entry(position, start)
            store(dense, column, 0, root * value)

    def multiply(self, vectors: np.ndarray, floats: np.ndarray, n_rows: int, sign: int) -> None:
        """Four sums at a time keep the multipliers busy."""
        for k in range(width(vectors)):
            for j in range(k * LANES, self.matrix.n_columns + 1, 4):
                first = second = third = fourth = zero(vectors)
                for i in range(n_rows):
                    entries = load(vectors, i, k)
                    first += load(floats, i, j) * entries
                    second += load(floats, i, j + 1) * entries
                    third += load(floats, i, j + 2) * entries
                    fourth += load(floats, i, j + 3) * entries
                add(vectors, _BLOCK + j, k, sign * first)
                add(vectors, _BLOCK + j + 1, k, sign * second)
                add(vectors, _BLOCK + j + 2, k, sign * third)
                add(vectors, _BLOCK + j + 3, k, sign * fourth)


@compiled
class _Fold(NamedTuple):
    """Moves the threads' sums into both sides of a total."""

    scratch: np.ndarray
    has_both_sides: bool
    total: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for copy in range(len(self.scratch)):
            halves = self.scratch[copy, _BLOCK:]
            for i in range(start, stop):
                for j in range(i + 1):
                    entry = load(halves, i, j)
                    store(halves, i, j, 0.0)
                    if self.has_both_sides:
                        entry += load(halves, j, i)
                        store(halves, j, i, 0.0)
                    add(self.total, i, j, entry)
                    store(self.total, j, i, load(self.total, i, j))
