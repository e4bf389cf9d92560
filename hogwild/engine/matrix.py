"""The rows that kernels read, and the few primitives that carry every linear method."""

from typing import NamedTuple

import numpy as np

from hogwild.engine.intrinsics import prefetch
from hogwild.engine.jit import compiled, inlined
from hogwild.engine.lanes import Value, load, rounded
from hogwild.engine.weights import Weights

_ENTRIES_PER_LINE = 16
_PREFETCHED_ENTRIES = 128  # past this, the processor's own prefetcher has picked the row up
_COST_PER_ROW = 20  # a row's fixed work, in non-zeros


@inlined
def _column(indices: np.ndarray | None, position: int, start: int) -> int:
    if indices is None:
        return position - start
    return np.intp(load(indices, position, 0))  # type: ignore[return-value]


@inlined
def times(value: Value, factors: np.ndarray | None, i: int, k: int) -> Value:
    """`value` times an entry of `factors`, where None stands for all ones."""
    if factors is None:
        return value
    return value * load(factors, i, k)


@compiled
class Matrix(NamedTuple):
    """Validated, read-only CSR. With `indices` None, every row holds every column."""

    indptr: np.ndarray
    indices: np.ndarray | None
    values: np.ndarray
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def row_length(self) -> float:
        return len(self.values) / max(self.n_rows, 1)

    @property
    def row_cost(self) -> float:
        return self.row_length + _COST_PER_ROW

    @property
    def cost(self) -> float:
        return self.row_cost * self.n_rows

    def span(self, row: int) -> tuple[int, int]:
        return load(self.indptr, row, 0), load(self.indptr, row + 1, 0)

    def entry(self, position: int, start: int) -> tuple[int, float]:
        """The column and value at a position of the row that begins at `start`."""
        return _column(self.indices, position, start), load(self.values, position, 0)

    def n_touched(self, row: int) -> int:
        start, stop = self.span(row)
        return stop - start

    def touched(self, row: int, i: int) -> int:
        start, _ = self.span(row)
        return _column(self.indices, start + i, start)

    def prefetch_row(self, row: int) -> None:
        start, stop = self.span(row)
        for position in range(start, min(stop, start + _PREFETCHED_ENTRIES), _ENTRIES_PER_LINE):
            prefetch(self.indices, position)
            prefetch(self.values, position)

    def dot(self, row: int, weights: Weights, k: int, total: Value) -> Value:
        """`total` plus the row's product with the weights, in the precision of `total`."""
        start, stop = self.span(row)
        for position in range(start, stop):
            column, value = self.entry(position, start)
            total += rounded(value, total) * rounded(weights.get(column, k), total)
        return total

    def add_row(
        self, row: int, step: Value, scales: np.ndarray | None, weights: Weights, k: int
    ) -> None:
        """Add `step` times the row to the weights, with each column's scale."""
        start, stop = self.span(row)
        for position in range(start, stop):
            column, value = self.entry(position, start)
            weights.increase(column, k, times(step * rounded(value, step), scales, column, k))
