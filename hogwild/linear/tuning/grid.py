"""The alphas that a search may try, which come from the data."""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.columns import Columns
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.newton import products, smooth

_STEP = 10**0.5  # between alphas under L2. L1's alpha acts like the square root of L2's
_CONSTANT = 1e-3  # the share of its loss that weights may save a model which counts as constant
_SMALL_COLUMNS = 0.1  # the quantile of the columns' scales that the first alpha must suit
_MAX_STEPS = 40  # past the first alpha


class Grid(NamedTuple):
    alphas: np.ndarray  # descending
    first: int | None = None  # where a walk begins; with None, every alpha is tried


def given(alphas: Any) -> Grid:
    values = np.unique(np.asarray(alphas, float))[::-1]
    if not (len(values) and (np.isfinite(values) & (values > 0)).all()):
        raise ValueError(f"alphas must hold one positive number or more, not {alphas!r}")
    return Grid(values)


def from_data(problem: Problem, columns: Columns) -> Grid:
    """Alphas from one at which the model is still constant, given the problem whose alpha is 1.

    With g the loss's gradient at the constant model, weights stay 0 while l1 ≥ ‖g‖∞, and save at
    most ‖g‖² / (2 l2). A column in large units, such as an id, puts that many flat decades above
    the alphas that matter, so `first` is found as if no column were larger than the small ones.
    """
    constant = problem.weights_of(problem.constant_model(float))[-1]
    loss, slopes, _ = smooth.expand(problem, np.tile(constant, (problem.n_rows, 1)))
    variance, shares = columns.mean_square, problem.shares
    if problem.fit_intercept:
        slopes -= shares @ slopes
        variance = variance - columns.mean**2
    slopes *= shares[:, None]
    table = products.transposed(problem.matrix, slopes, problem.n_threads)[:-1]
    # Two numbers for each column, in place of one for each output.
    largest = np.maximum(table.max(axis=1), -table.min(axis=1))
    length = np.sqrt(np.einsum("jk,jk->j", table, table))
    varies = variance > 1e-13 * columns.mean_square
    if not (loss > 0 and largest[varies].any()):
        return Grid(np.ones(1))

    def alpha_for(shrink: Any, saving: float) -> float:
        by_l1 = (shrink * largest).max() / problem.l1 if problem.l1 else math.inf
        by_l2 = (
            np.square(shrink * length).sum() / (2 * saving * problem.l2) if problem.l2 else math.inf
        )
        return min(by_l1, by_l2)

    scale = variance[varies] / columns.share[varies]
    shrink = np.zeros(len(varies))
    shrink[varies] = np.sqrt(np.minimum(np.quantile(scale, _SMALL_COLUMNS) / scale, 1))
    top = alpha_for(1.0, _CONSTANT * loss)
    waking = alpha_for(shrink, loss)
    step = _STEP**0.5 if problem.l1 else _STEP
    first = max(round(math.log(top / waking, step)), 2)
    return Grid(top / step ** np.arange(first + _MAX_STEPS), first)
