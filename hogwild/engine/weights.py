"""A thread's view of the weights: its replica of the hot ones, and the shared tail."""

from typing import NamedTuple

import numpy as np

from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import Value, add, add_atomically, load

N_GLOBALS = 2  # coordinates -2 and -1: what every term touches, such as an intercept


@inlined
def _slot(coordinate: int, hot_start: int, n_hot: int | None) -> int:
    if n_hot is None:
        return coordinate + hot_start
    # Arithmetic, as a branch on hot or cold would be mispredicted in every row.
    return coordinate + N_GLOBALS + ((hot_start - N_GLOBALS) & ((coordinate - n_hot) >> 63))


@inlined
def _is_atomic(coordinate: int, atomic_from: int | None) -> bool:
    if atomic_from is None:
        return False
    return coordinate >= atomic_from


@compiled
class Weights(NamedTuple):
    """Coordinates below `n_hot` start at row `hot_start` of the table; the rest are shared.

    A field that is None compiles its choice out of the inner loops: with `n_hot`, all coordinates
    start at `hot_start`, and with `atomic_from`, no add is atomic.
    """

    table: np.ndarray
    hot_start: int
    n_hot: int | None
    atomic_from: int | None
    atomic_globals: bool

    def slot(self, coordinate: int) -> int:
        return _slot(coordinate, self.hot_start, self.n_hot)

    def get(self, coordinate: int, k: int) -> Value:
        return load(self.table, self.slot(coordinate), k)

    def increase(self, coordinate: int, k: int, change: Value) -> None:
        if _is_atomic(coordinate, self.atomic_from):
            add_atomically(self.table, self.slot(coordinate), k, change)
        else:
            add(self.table, self.slot(coordinate), k, change)

    def increase_global(self, coordinate: int, k: int, change: Value) -> None:
        if self.atomic_globals:
            add_atomically(self.table, self.slot(coordinate), k, change)
        else:
            add(self.table, self.slot(coordinate), k, change)

    def moved(self, rows: int) -> "Weights":
        """The view of the thread whose private part lies `rows` further on."""
        start = self.hot_start + rows
        return Weights(self.table, start, self.n_hot, self.atomic_from, self.atomic_globals)


@inlined
def plain(table: np.ndarray, start: int) -> Weights:
    """An array that no other thread writes, from row `start` on."""
    return Weights(table, start, None, None, False)
