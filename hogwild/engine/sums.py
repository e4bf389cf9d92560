"""Adding up what threads have accumulated apart."""

from typing import NamedTuple

import numpy as np

from hogwild.engine import threads
from hogwild.engine.jit import compiled
from hogwild.engine.lanes import add, load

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
