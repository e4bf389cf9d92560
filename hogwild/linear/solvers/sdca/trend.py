"""Notices a fit that drifts away from its optimum.

Stale threads can raise each epoch's dual and yet swing the centre wider from epoch to epoch.
"""

import math
import statistics

_WINDOW = 8  # epochs: longer than most ripples of momentum
_GROWTH = 3.0  # beyond the noise of the estimates
_FLOOR = 1e-5  # below it, rounding moves them too


class Trend:
    def __init__(self) -> None:
        self._gaps: list[float] = []
        self._lowest = math.inf

    def worsens(self, gap: float) -> bool:
        """Take an epoch's estimated gap, and say if the recent ones are far above earlier ones."""
        self._gaps = [*self._gaps[1 - _WINDOW :], gap]
        if len(self._gaps) < _WINDOW:
            return False
        typical = statistics.median(self._gaps)
        self._lowest = min(self._lowest, typical)
        return typical > max(_GROWTH * self._lowest, _FLOOR)
