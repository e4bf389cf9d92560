"""Parallel sums over arrays: of the copies that threads have filled apart, and of entries."""

from typing import NamedTuple

import numpy as np

from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load, maximum

_COST_PER_PRIVATE_ROW = 4  # clearing and adding up one row of a thread's copy, in non-zeros


def affordable_copies(cost: float, n_rows: int, n_threads: int) -> int:
    """How many threads may have their own `n_rows` accumulators in a pass of this cost."""
    worthwhile = int(cost / (_COST_PER_PRIVATE_ROW * max(n_rows, 1)))
    return max(1, min(threads.threads_for(cost, n_threads), worthwhile))


def add_up(copies: np.ndarray) -> np.ndarray:
    """The sum along the first axis, which may overwrite the first copy."""
    if len(copies) > 1:
        flat = copies.reshape(len(copies), -1)
        threads.run(_AddUp(flat), flat.shape[1], len(copies), flat.size / 2)
    return copies[0]


@compiled
class _AddUp(NamedTuple):
    copies: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for copy in range(1, len(self.copies)):
            for i in range(start, stop):
                add(self.copies, 0, i, load(self.copies, copy, i))


def norms(array: np.ndarray, threshold: float, n_threads: int) -> tuple[float, float]:
    """Σ e and Σ e², in float64, where e is how far an entry's size exceeds `threshold`."""
    totals = np.zeros((n_threads, 16))
    threads.run(_Norms(array.reshape(-1), threshold, totals), array.size, n_threads, array.size / 4)
    return tuple(totals.sum(axis=0)[:2].tolist())


@compiled
class _Norms(NamedTuple):
    entries: np.ndarray
    threshold: float
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        total = squares = 0.0
        for i in range(start, stop):
            excess = maximum(0.0, abs(load(self.entries, i, 0)) - self.threshold)
            total += excess
            squares += excess * excess
        add(self.totals, thread, 0, total)
        add(self.totals, thread, 1, squares)
