"""Conflicts over cache lines, which the conflict graph does not see.

Cores pass weights to each other in lines of 16. A write is slow if its line lies in another core's
cache, even when the two threads touch different weights of it, and thousands of rows apart.
"""

import numpy as np
from scipy.optimize import brentq

from hogwild.engine.costs import CACHED_LINES
from hogwild.kernels.lanes import LANES


def shared_share(share: np.ndarray, n_threads: int) -> float:
    """The share of unlocked writes whose line another thread wrote last, and still holds.

    `share` has the share of rows that hold each column. A cache is taken to keep the
    lines of its thread's last T rows, for the T that fills it (Che's approximation).
    """
    rates = np.add.reduceat(share, np.arange(0, len(share), LANES))
    rates = rates[rates > 0]
    if not len(rates):
        return 0.0
    held = np.ones(len(rates))
    if len(rates) > CACHED_LINES:

        def overflow(log_rows: float) -> float:
            return -np.expm1(-rates * np.exp(log_rows)).sum() - CACHED_LINES

        rows = np.exp(brentq(overflow, -30, 60, xtol=0.01))
        held = -np.expm1(-n_threads * rates * rows)
    return float((1 - 1 / n_threads) * np.average(held, weights=rates))
