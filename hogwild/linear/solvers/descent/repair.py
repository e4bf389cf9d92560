"""Brings the duals' pull on every column within l1, and moves the duals as little as it can.

Under pure L1 the certificate shrinks all duals by the worst column's excess. Descent leaves a few
columns with a hundred times the usual excess, long after the objective has settled. But duals need
not be any model's slopes. So they take conjugate-gradient steps of their own on

    Σⱼ (|vⱼ| − bound)₊² / curvatureⱼ,      v = Σᵢ shareᵢ aᵢ xᵢ

for a bound just inside l1. Each row gives way in proportion to its curvature.
"""

import numpy as np

from hogwild.linear.objective import Problem
from hogwild.linear.solvers.descent.blocks import Blocks

_LINE_STEPS = 4  # of Newton's method, on a piecewise quadratic


def find_shift(
    problem: Problem,
    blocks: Blocks,
    near: np.ndarray,
    curvatures: np.ndarray,
    pulls: np.ndarray,
    diagonal: np.ndarray,
    bound: float,
    enough: float,
    limit: int,
) -> tuple[np.ndarray, int]:
    """How far to move each row's margin so that no pull is above `enough`, and the steps.

    Only the core, the intercept, and the tail's columns that are `near` the bound count.
    """
    n_threads = problem.n_threads
    centring = curvatures * (problem.fit_intercept / (curvatures.sum() + 1e-300))
    places, weights = blocks.places(near), np.zeros(len(pulls))
    pulls = pulls[places]
    shift, direction, steepest, last = np.zeros((4, len(curvatures)))
    last_size = np.inf
    for n_steps in range(limit):
        if not np.abs(pulls).max() > enough:
            return shift, n_steps
        weights[places] = _excess(pulls, bound) / diagonal
        steepest, last = last, steepest
        blocks.times_into(steepest, weights, n_threads)
        steepest -= centring @ steepest
        forces = curvatures * steepest
        size = forces @ steepest
        direction *= max((size - forces @ last) / last_size, 0.0)  # Polak and Ribière's rule
        direction += steepest
        relief = blocks.pulls(curvatures * direction, near, n_threads)
        relief[blocks.core.n_columns] = 0
        step, last_size = _line_search(pulls, relief, diagonal, bound), size + 1e-300
        pulls -= step * relief
        shift += step * direction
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
