"""X times the coefficients, in parallel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix
from hogwild.data.validation import read_only
from hogwild.engine.weights import plain
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load, store

_MARGINS_AT_ONCE = 1 << 21  # for predictions, which are far smaller than their margins


class Scorer:
    """The margins of a matrix's rows, for coefficients of shape (columns, outputs)."""

    def __init__(
        self, matrix: Matrix, coefficients: np.ndarray, intercepts: np.ndarray, n_threads: int
    ) -> None:
        if coefficients.dtype != np.float64 or (
            coefficients.shape[1] > 1 and coefficients.strides[1] != 8
        ):
            coefficients = np.ascontiguousarray(coefficients, np.float64)
        self._coefficients = coefficients.view(np.ndarray)
        self._coefficients.flags.writeable = False
        self._matrix, self._intercepts, self._n_threads = matrix, read_only(intercepts), n_threads

    def margins(self) -> np.ndarray:
        """Shape (rows, outputs)."""
        return self._margins_of(self._matrix)

    def blocks(self) -> Iterator[np.ndarray]:
        """The same, some rows at a time."""
        matrix, size = self._matrix, _MARGINS_AT_ONCE // len(self._intercepts) + 1
        for start in range(0, matrix.n_rows, size):
            yield self._margins_of(matrix._replace(indptr=matrix.indptr[start : start + size + 1]))

    def _margins_of(self, matrix: Matrix) -> np.ndarray:
        result = np.empty((matrix.n_rows, len(self._intercepts)))
        task = _Margins(matrix, self._coefficients, self._intercepts, result)
        cost = self._matrix.row_cost * matrix.n_rows * (1 + result.shape[1] / 4)
        threads.run(task, matrix.n_rows, self._n_threads, cost)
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
