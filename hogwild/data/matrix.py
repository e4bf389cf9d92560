"""The rows that kernels read, and the few primitives that carry every linear method."""

from typing import NamedTuple, Protocol

import numpy as np

from hogwild.kernels.intrinsics import prefetch, prefetch_all
from hogwild.kernels.jit import compiled, inlined, inlined_in_order
from hogwild.kernels.lanes import Value, load, rounded

# Rows of lookahead: enough to cover a trip to memory, few enough to stay in the first cache.
NEXT, NEAR, FAR = 1, 5, 12
_ENTRIES_PER_LINE = 16
_PREFETCHED_ENTRIES = 128  # past this, the processor's own prefetcher has picked the row up
_CACHE_BYTES = 1 << 20  # about what stays near a core; below it, prefetching weights only costs
_COST_PER_ROW = 20  # a row's fixed work, in non-zeros


class Weights(Protocol):
    """A thread's view of the model, which the engine provides."""

    @property
    def table(self) -> np.ndarray: ...

    def slot(self, coordinate: int) -> int: ...

    def get(self, coordinate: int, k: int) -> Value: ...

    def increase(self, coordinate: int, k: int, change: Value) -> None: ...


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
        return len(self.values) / (len(self.indptr) - 1 or 1)

    @property
    def row_cost(self) -> float:
        return self.row_length + _COST_PER_ROW

    @property
    def cost(self) -> float:
        return len(self.values) + _COST_PER_ROW * (len(self.indptr) - 1)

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
        """Always as many lines: a loop that followed the row's length would be mispredicted."""
        start = load(self.indptr, row, 0)
        usual = 1.25 * len(self.values) / len(self.indptr)
        for offset in range(0, min(int(usual) + 1, _PREFETCHED_ENTRIES), _ENTRIES_PER_LINE):
            prefetch(self.indices, start + offset)
            prefetch(self.values, start + offset)

    def prefetch_weights(self, row: int, weights: Weights, companion: np.ndarray | None) -> None:
        """Fetch the row's weights, and its entries of another array, if they outgrow the cache.

        A long row's own loads overlap well enough.
        """
        table, short = weights.table, len(self.values) < _PREFETCHED_ENTRIES * len(self.indptr)
        if short and min(self.n_columns, len(table)) * table.strides[0] > _CACHE_BYTES:
            start, stop = self.span(row)
            for position in range(start, stop):
                column, _ = self.entry(position, start)
                prefetch_all(table, weights.slot(column))
                prefetch(companion, column)

    def product(self, position: int, start: int, weights: Weights, k: int, like: Value) -> Value:
        column, value = self.entry(position, start)
        return rounded(value, like) * rounded(weights.get(column, k), like)

    def dot(self, row: int, weights: Weights, k: int, zero: Value) -> Value:
        """The row's product with the weights, in the precision of `zero`."""
        start, stop = self.span(row)
        if self.indices is not None:
            return _sparse_dot(self, start, stop, weights, k, zero)
        total = zero
        for position in range(start, stop):
            total += self.product(position, start, weights, k, zero)
        return total

    def add_row(
        self, row: int, step: Value, scales: np.ndarray | None, weights: Weights, k: int
    ) -> None:
        """Add `step` times the row to the weights, with each column's scale."""
        start, stop = self.span(row)
        for position in range(start, stop):
            column, value = self.entry(position, start)
            weights.increase(column, k, times(step * rounded(value, step), scales, column, k))


@inlined_in_order
def _sparse_dot(
    matrix: Matrix, start: int, stop: int, weights: Weights, k: int, zero: Value
) -> Value:
    """Four sums of plain loads beat gathers, whose remainder loops are mispredicted."""
    first = second = third = fourth = zero
    position = start
    while position + 4 <= stop:
        first += matrix.product(position, start, weights, k, zero)
        second += matrix.product(position + 1, start, weights, k, zero)
        third += matrix.product(position + 2, start, weights, k, zero)
        fourth += matrix.product(position + 3, start, weights, k, zero)
        position += 4
    while position < stop:
        first += matrix.product(position, start, weights, k, zero)
        position += 1
    return (first + second) + (third + fourth)
