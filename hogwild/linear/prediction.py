"""X times the coefficients, in parallel."""

from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix
from hogwild.data.validation import read_only
from hogwild.engine.weights import plain
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load, store


def margins(
    matrix: Matrix, coefficients: np.ndarray, intercepts: np.ndarray, n_threads: int
) -> np.ndarray:
    """Shape (rows, outputs), for coefficients of shape (columns, outputs)."""
    if coefficients.dtype != np.float64 or (
        coefficients.shape[1] > 1 and coefficients.strides[1] != 8
    ):
        coefficients = np.ascontiguousarray(coefficients, np.float64)
    coefficients = coefficients.view(np.ndarray)
    coefficients.flags.writeable = False
    result = np.empty((matrix.n_rows, coefficients.shape[1]))
    task = _Margins(matrix, coefficients, read_only(intercepts.astype(np.float64)), result)
    threads.run(task, matrix.n_rows, n_threads, matrix.cost * (1 + result.shape[1] / 4))
    return result


@compiled
class _Margins(NamedTuple):
    """Outputs are not padded to whole vectors here, so that `coef_` is used where it lies."""

    matrix: Matrix
    coefficients: np.ndarray
    intercepts: np.ndarray
    result: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        matrix, n_outputs = self.matrix, len(self.intercepts)
        for row in range(start, stop):
            if n_outputs < 4:
                for k in range(n_outputs):
                    margin = matrix.dot(row, plain(self.coefficients, 0), k, 0.0)
                    store(self.result, row, k, margin + self.intercepts[k])
                continue
            for k in range(n_outputs):
                store(self.result, row, k, load(self.intercepts, k, 0))
            first, last = matrix.span(row)
            for position in range(first, last):
                column, value = matrix.entry(position, first)
                for k in range(n_outputs):
                    add(self.result, row, k, value * load(self.coefficients, column, k))
