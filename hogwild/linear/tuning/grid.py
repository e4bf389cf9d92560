"""The alphas that a search may try, which come from the data, and its walk among them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hogwild.data.columns import Columns
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.passes import Duals

_STEP = 10**0.5  # between alphas under L2. L1's alpha acts like the square root of L2's
_CONSTANT, _WAKING = 1e-3, 0.1  # of the constant model's loss: what the weights could gain
_SMALL_COLUMNS = 0.1  # the quantile of the columns' scales that the first alpha must suit
_MAX_STEPS = 40  # past the first alpha
_FLAT = 1e-3  # of a score: a change that is not worth another fit
_PATIENCE = 2  # alphas in a row that gain nothing, after which the walk ends


class Grid(NamedTuple):
    alphas: np.ndarray  # descending, from one at which the model is still constant
    first: int  # where the walk begins


def from_data(problem: Problem, columns: Columns) -> Grid:
    """For a problem whose alpha is 1.

    With g the loss's gradient at the constant model, weights stay 0 while l1 ≥ ‖g‖∞, and gain at
    most ‖g‖² / (2 l2). A column in large units, such as an id, puts that many flat decades above
    the alphas that matter, so the walk begins as if no column were larger than the small ones.
    """
    duals = Duals(problem, lanes.zeros(problem.matrix.n_rows, problem.shape, float))
    rows = duals.sweep(problem.constant_model(float), derive=True, multiply=True)
    product = lanes.unpack(rows.product, problem.n_outputs)
    gradient, variance = product[N_GLOBALS:], columns.mean_square
    if problem.fit_intercept:
        gradient = gradient - columns.mean[:, None] * product[INTERCEPT_ROW]
        variance = variance - columns.mean**2
    varies = variance > 1e-13 * columns.mean_square
    if not (rows.loss > 0 and gradient[varies].any()):
        return Grid(np.ones(1), 0)

    def alpha_for(gradient: np.ndarray, gain: float) -> float:
        by_l1 = np.abs(gradient).max() / problem.l1 if problem.l1 else math.inf
        by_l2 = (
            np.square(gradient).sum() / (2 * gain * rows.loss * problem.l2)
            if problem.l2
            else math.inf
        )
        return min(by_l1, by_l2)

    scale = variance[varies] / columns.share[varies]
    shrink = np.sqrt(np.minimum(np.quantile(scale, _SMALL_COLUMNS) / scale, 1))
    top = alpha_for(gradient, _CONSTANT)
    waking = alpha_for(gradient[varies] * shrink[:, None], _WAKING) or top
    step = _STEP**0.5 if problem.l1 else _STEP
    first = round(math.log(top / waking, step))
    return Grid(top / step ** np.arange(first + _MAX_STEPS), first)


def walk(score: Callable[[int], float], first: int, size: int) -> dict[int, float]:
    """Scores from `first` towards weaker penalties until past the peak, then back if need be."""
    scores = {first: score(first)}
    for places in range(first + 1, size), range(first - 1, -1, -1):
        idle = 0 if places.step > 0 else best(scores) - first
        for place in places:
            if idle >= _PATIENCE:
                break
            record = max(scores.values())
            scores[place] = score(place)
            idle = 0 if scores[place] > record + _FLAT * abs(record) else idle + 1
    return scores


def best(scores: dict[int, float]) -> int:
    """A tie goes to the stronger penalty."""
    return max(sorted(scores), key=scores.__getitem__)
