"""Brings the duals' pull on every column within l1, and moves the duals as little as it can.

Under pure L1 the certificate shrinks all duals by the worst column's excess. Descent leaves a few
columns with a hundred times the usual excess, long after the objective has settled. But duals need
not be any model's slopes. So they take conjugate-gradient steps of their own on

    Σⱼ (|vⱼ| − bound)₊² / curvatureⱼ,      v = Σᵢ shareᵢ aᵢ xᵢ

for a bound just inside l1. Each row gives way in proportion to its curvature.
"""

from collections.abc import Callable

import numpy as np

_LINE_STEPS = 4  # of Newton's method, on a piecewise quadratic


def find_shift(
    relief_of: Callable[[np.ndarray], np.ndarray],
    pulls: np.ndarray,
    diagonal: np.ndarray,
    bound: float,
    enough: float,
    limit: int,
) -> tuple[np.ndarray, int]:
    """The weights whose margins would leave no pull above `enough`, and the steps taken.

    `relief_of` says how far such weights lower the pulls: it multiplies by the Hessian.
    """
    shift, direction, relief, last = np.zeros((4, len(pulls)))
    last_size = np.inf
    for n_steps in range(limit):
        if not np.abs(pulls).max() > enough:
            return shift, n_steps
        steepest = _excess(pulls, bound) / diagonal
        its_relief = relief_of(steepest)
        size = its_relief @ steepest
        kept = max((size - its_relief @ last) / last_size, 0.0)  # Polak and Ribière's rule
        direction, relief = kept * direction + steepest, kept * relief + its_relief
        step = _line_search(pulls, relief, diagonal, bound)
        pulls, shift = pulls - step * relief, shift + step * direction
        last, last_size = steepest, size + 1e-300
    return shift, limit


def _excess(pulls: np.ndarray, bound: float) -> np.ndarray:
    return pulls - pulls.clip(-bound, bound)


def _line_search(
    pulls: np.ndarray, relief: np.ndarray, diagonal: np.ndarray, bound: float
) -> float:
    step, scaled = 0.0, relief / diagonal
    bends = scaled * relief
    for _ in range(_LINE_STEPS):
        excess = _excess(pulls - step * relief, bound)
        step += (excess @ scaled) / (bends @ (excess != 0) + 1e-300)
    return step
