"""Products with Z = (X, 1), in float64 and on the engine's threads.

BLAS and SciPy would copy X, and their threads would ignore `n_jobs`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix
from hogwild.engine.weights import plain
from hogwild.kernels import lanes, sums, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import LANES, add, lane_sum, load, store, width, zero

_BLOCK = 32  # rows that are expanded at a time, which must stay in the first cache


def packed(columns: np.ndarray) -> np.ndarray:
    """An array of shape (rows, outputs) as kernels read it. One output needs no copy."""
    return columns.reshape(-1) if columns.shape[1] == 1 else lanes.pack(columns, float)


def times(matrix: Matrix, vectors: np.ndarray, n_threads: int) -> np.ndarray:
    """Z · vectors: shape (rows, outputs). They need no row for the column of ones."""
    n_outputs = vectors.shape[1]
    if len(vectors) == matrix.n_columns:
        vectors = np.vstack([vectors, np.zeros(n_outputs)])
    result = np.empty((matrix.n_rows, *lanes.shape_for(n_outputs)))
    task = _Times(matrix, packed(np.ascontiguousarray(vectors)), result)
    threads.run(task, matrix.n_rows, n_threads, matrix.cost)
    return lanes.unpack(result, n_outputs)


def transposed(matrix: Matrix, vectors: np.ndarray, n_threads: int) -> np.ndarray:
    """Zᵀ · vectors: shape (columns + 1, outputs)."""
    size, n_outputs = matrix.n_columns + 1, vectors.shape[1]
    n_copies = sums.affordable_copies(matrix.cost, size, n_threads)
    # The spare rows keep threads off each other's cache lines.
    copies = np.zeros((n_copies, size + LANES, *lanes.shape_for(n_outputs)))
    threads.run(_Transposed(matrix, packed(vectors), copies), matrix.n_rows, n_copies, matrix.cost)
    return lanes.unpack(copies.sum(axis=0)[:size], n_outputs)


def gram_cost(matrix: Matrix) -> float:
    """In visits to a non-zero."""
    return min(_gram_costs(matrix))


def gram_row_costs(n_columns: Any, squared_length: Any) -> tuple[Any, Any]:
    """Of one row: expanded for SIMD, and by pairs of non-zeros."""
    return (n_columns + LANES) ** 2 / 100, squared_length / 3


def _gram_costs(matrix: Matrix) -> list[float]:
    lengths = np.diff(matrix.indptr).astype(float)
    costs = gram_row_costs(matrix.n_columns, np.einsum("i,i", lengths, lengths) / len(lengths))
    return [matrix.cost + matrix.n_rows * cost for cost in costs]


class Gram:
    """Zᵀ diag(weights) Z, for weights of 0 or more."""

    def __init__(self, matrix: Matrix, n_threads: int) -> None:
        self._matrix, self._size = matrix, matrix.n_columns + 1
        expanded, paired = _gram_costs(matrix)
        self._cost, self._expand = min(expanded, paired), expanded < paired
        self._lower = np.tri(self._size * self._expand, dtype=bool)
        self._n_copies = sums.affordable_copies(self._cost, self._size**2 // 4, n_threads)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        matrix, size, n_copies = self._matrix, self._size, self._n_copies
        shape, weights = lanes.shape_for(max(size, 2)), np.ascontiguousarray(weights)
        padded = math.prod(shape)
        totals = lanes.zeros(n_copies * padded, shape, float).reshape(n_copies, padded, *shape)
        task: threads.Task
        if self._expand:
            blocks = lanes.zeros(n_copies * _BLOCK, shape, float).reshape(n_copies, _BLOCK, *shape)
            task = _Expanded(matrix, weights, blocks, blocks.reshape(n_copies, _BLOCK, -1), totals)
        else:
            task = _Paired(matrix, weights, totals.reshape(n_copies, padded, padded))
        threads.run(task, matrix.n_rows, n_copies, self._cost)
        half = lanes.unpack(sums.add_up(totals), size)[:size]
        if self._expand:
            return np.where(self._lower, half, half.T)
        whole = half + half.T
        np.fill_diagonal(whole, half.diagonal())
        return whole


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
                store(self.result, row, k, product + load(vectors, matrix.n_columns, k))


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
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        matrix, totals, ones = self.matrix, self.totals[thread], self.matrix.n_columns
        for row in range(start, stop):
            weight = load(self.weights, row, 0)
            first, last = matrix.span(row)
            add(totals, ones, ones, weight)
            for position in range(first, last if weight else first):
                column, value = matrix.entry(position, first)
                add(totals, column, ones, weight * value)
                for earlier in range(first, position + 1):
                    other, other_value = matrix.entry(earlier, first)
                    add(totals, column, other, weight * value * other_value)


@compiled
class _Expanded(NamedTuple):
    """Fills the lower triangle, and some of the upper."""

    matrix: Matrix
    weights: np.ndarray
    vectors: np.ndarray
    floats: np.ndarray  # the same memory
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        filled = 0
        for row in range(start, stop):
            if load(self.weights, row, 0):
                self.expand(row, self.floats[thread, filled])
                filled += 1
            if filled == _BLOCK or row == stop - 1:
                self.multiply(
                    self.vectors[thread], self.floats[thread], filled, self.totals[thread]
                )
                filled = 0

    def expand(self, row: int, dense: np.ndarray) -> None:
        root = math.sqrt(load(self.weights, row, 0))
        for j in range(len(dense)):
            store(dense, j, 0, 0.0)
        store(dense, self.matrix.n_columns, 0, root)
        start, stop = self.matrix.span(row)
        for position in range(start, stop):
            column, value = self.matrix.entry(position, start)
            store(dense, column, 0, root * value)

    def multiply(
        self, vectors: np.ndarray, floats: np.ndarray, n_rows: int, totals: np.ndarray
    ) -> None:
        """Four sums at a time keep the multipliers busy."""
        for k in range(width(vectors)):
            for j in range(k * LANES, self.matrix.n_columns + 1, 4):
                first = second = third = fourth = zero(totals)
                for i in range(n_rows):
                    entries = load(vectors, i, k)
                    first += load(floats, i, j) * entries
                    second += load(floats, i, j + 1) * entries
                    third += load(floats, i, j + 2) * entries
                    fourth += load(floats, i, j + 3) * entries
                add(totals, j, k, first)
                add(totals, j + 1, k, second)
                add(totals, j + 2, k, third)
                add(totals, j + 3, k, fourth)
