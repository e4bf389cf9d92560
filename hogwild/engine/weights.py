"""A thread's view of the weights, and the private replicas behind it."""

from typing import NamedTuple

import numpy as np

from hogwild.kernels.intrinsics import acquire, release
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import CACHE_LINE, Value, add, add_atomically, load, store

N_GLOBALS = 2  # coordinates -2 and -1: what every term touches, such as an intercept
STRIPE = 4096  # floats under one merge lock: lock traffic against threads that merge at once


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


@inlined
def _scaled(change: float, gains: np.ndarray, i: int) -> float:
    return change * load(gains, i, 0) if len(gains) else change


@compiled
class Replicas(NamedTuple):
    """Each thread's copy of the first `size` floats of the table, and what it last merged."""

    floats: np.ndarray  # the whole table, flat
    size: int
    first: int
    stride: int
    bases: np.ndarray
    gains: np.ndarray  # the share of each float's change that is merged; empty for all of it
    locks: np.ndarray
    joined: np.ndarray

    def join(self, thread: int) -> None:
        """Refresh a replica on its thread's first turn in an epoch."""
        if not self.joined[thread]:
            self.joined[thread] = True
            self.merge(thread, False)

    def merge(self, thread: int, publish: bool) -> None:
        """Add a replica's changes to the shared weights, and take theirs.

        Each stripe's lock is held until the next is taken. Threads thus merge side by side but
        never overtake, and none sees half of another's changes.
        """
        shared, own, base = (
            self.floats,
            self.floats[self.first + thread * self.stride :],
            self.bases[thread],
        )
        lock = 0
        acquire(self.locks, lock)
        for start in range(0, self.size, STRIPE):
            for i in range(start, min(start + STRIPE, self.size)):
                value = load(shared, i, 0)
                if publish:
                    value += _scaled(load(own, i, 0) - load(base, i, 0), self.gains, i)
                    store(shared, i, 0, value)
                store(own, i, 0, value)
                store(base, i, 0, value)
            acquire(self.locks, lock + CACHE_LINE)
            release(self.locks, lock)
            lock += CACHE_LINE
        release(self.locks, lock)
