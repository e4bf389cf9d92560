"""X times the coefficients, in parallel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hogwild.data.columns import EVERY_ROW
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

    def margins(self, rows: np.ndarray = EVERY_ROW) -> np.ndarray:
        """Shape (rows, outputs)."""
        return self._margins_of(self._matrix, rows)

    def blocks(self) -> Iterator[np.ndarray]:
        """The same, some rows at a time."""
        matrix, size = self._matrix, _MARGINS_AT_ONCE // len(self._intercepts) + 1
        for start in range(0, matrix.n_rows, size):
            yield self._margins_of(matrix._replace(indptr=matrix.indptr[start : start + size + 1]))

    def _margins_of(self, matrix: Matrix, rows: np.ndarray = EVERY_ROW) -> np.ndarray:
        result = np.empty((len(rows) or matrix.n_rows, len(self._intercepts)))
        task = _Margins(matrix, rows, self._coefficients, self._intercepts, result)
        cost = self._matrix.row_cost * len(result) * (1 + result.shape[1] / 4)
        threads.run(task, len(result), self._n_threads, cost)
        return result


@compiled
class _Margins(NamedTuple):
    """Outputs are not padded to whole vectors here, so that `coef_` is used where it lies."""

    matrix: Matrix
    rows: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    result: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        matrix, n_outputs = self.matrix, len(self.intercepts)
        for place in range(start, stop):
            row = self.rows[place] if len(self.rows) else place
            if n_outputs < 4:
                for k in range(n_outputs):
                    margin = matrix.dot(row, plain(self.coefficients, 0), k, 0.0)
                    store(self.result, place, k, margin + self.intercepts[k])
                continue
            for k in range(n_outputs):
                store(self.result, place, k, load(self.intercepts, k, 0))
            first, last = matrix.span(row)
            for position in range(first, last):
                column, value = matrix.entry(position, first)
                for k in range(n_outputs):
                    add(self.result, place, k, value * load(self.coefficients, column, k))
