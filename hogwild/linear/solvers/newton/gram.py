"""Σᵢ hᵢ zᵢ zᵢᵀ for zᵢ = (xᵢ − centre, 1), on the engine's threads.

BLAS would need a centred copy of X, and its own threads would ignore `n_jobs` and fight ours.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix
from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import LANES, add, load, store, width, zero

_BLOCK = 32  # rows that are expanded at a time, which must stay in the first cache


def row_cost(n_columns: int) -> float:
    """In visits to a non-zero."""
    return (n_columns + LANES) ** 2 / 100


def lower_triangle(
    matrix: Matrix, centre: np.ndarray, weights: np.ndarray, n_threads: int
) -> np.ndarray:
    """Shape (columns + 1, columns + 1), in float64. Ignore what lies above the diagonal."""
    size, cost = matrix.n_columns + 1, matrix.n_rows * row_cost(matrix.n_columns)
    n_threads, shape = threads.threads_for(cost, n_threads), lanes.shape_for(max(size, 2))
    padded = math.prod(shape)
    empty_row = np.zeros(padded)
    empty_row[: size - 1], empty_row[size - 1] = -centre, 1
    blocks = lanes.zeros(n_threads * _BLOCK, shape, float).reshape(n_threads, _BLOCK, *shape)
    totals = lanes.zeros(n_threads * padded, shape, float).reshape(n_threads, padded, *shape)
    task = _Gram(matrix, empty_row, weights, blocks, blocks.reshape(n_threads, _BLOCK, -1), totals)
    threads.run(task, matrix.n_rows, n_threads, cost)
    return lanes.unpack(totals.sum(axis=0), size)[:size]


@compiled
class _Gram(NamedTuple):
    matrix: Matrix
    empty_row: np.ndarray
    weights: np.ndarray
    vectors: np.ndarray
    floats: np.ndarray  # the same memory
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for first in range(start, stop, _BLOCK):
            n_rows = min(_BLOCK, stop - first)
            for i in range(n_rows):
                self.expand(first + i, self.floats[thread, i])
            self.multiply(self.vectors[thread], self.floats[thread], n_rows, self.totals[thread])

    def expand(self, row: int, dense: np.ndarray) -> None:
        root = math.sqrt(self.weights[row])
        for j in range(len(dense)):
            store(dense, j, 0, root * load(self.empty_row, j, 0))
        start, stop = self.matrix.span(row)
        for position in range(start, stop):
            column, value = self.matrix.entry(position, start)
            store(dense, column, 0, root * (value + load(self.empty_row, column, 0)))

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
