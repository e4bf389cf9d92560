"""How stiff SDCA's proximal term is: the κ and γ of proximal.py.

Too soft, and each row's step is spent on undoing other rows', or stale threads overshoot together.
Too stiff, and the model barely leaves the term's centre. Stiffness is counted in units of the
loss's mean second derivative, times a column's variance.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.engine.plan import Plan
from hogwild.linear.objective import Problem

_PER_COLUMN = 3.0  # over the rows, for each column: a dual step then moves its margin about 1:1
_HIGHEST = 0.3  # beyond it, the pull of the centre is what limits progress
_RANGE = 10.0  # how much softer frequent columns may be, which would delay the certificate
_ROOT = 2.0  # times the geometric mean of a column's curvature and l2, the classic compromise
_L1_AS_L2 = 0.1  # times a typical entry of X: the L2 that gives weights of a similar size
_MOST_BENT = 2.0  # objective over the labels' variance; a larger one soon falls
_RESTING = 100.0  # for weights that L1 holds at 0: accuracy against how soon they can leave it
_IDLE = 3.0  # the stiffest κ that can go, over what already holds its column: see `_is_idle`
_WIDE = 1 << 17  # columns whose weights and scales fill a core's cache; with fewer, κ is cheap
_PER_OVERLAP = 1.5  # times τ / rows: covers the top eigenvalue of typical columns' correlations
_HIGHEST_INTERCEPT = 0.06  # noise in b against the imbalance that it leaves in the duals


class MeanRow(NamedTuple):
    length: float
    square: float
    largest_variance: float


class Stiffness(NamedTuple):
    """κⱼ is `root` · √varianceⱼ, kept between `lowest` and `highest` times the variance.

    With L1 it rises, up to `resting` times the variance, while the weight stays at 0.
    """

    lowest: float
    highest: float
    root: float
    resting: float


_NONE = Stiffness(0.0, 0.0, 0.0, 0.0)


class Setting(NamedTuple):
    stiffness: Stiffness
    intercept: np.ndarray  # γ, for each output
    least_curvature: float  # smooths a kink, whose steps no stiffness alone would keep stable
    held_by_threads: bool  # whether their staleness keeps the term from being softer


def choose(problem: Problem, row: MeanRow, plan: Plan, objective: float, boost: float) -> Setting:
    """For a model with this objective. `boost` is the controller's correction."""
    nominal = problem.typical_curvature(objective)
    curvatures = np.full(problem.shape, nominal)
    if not problem.is_regression:
        # Only rows near or past the boundary bend the loss, and the objective counts them.
        mixed = np.maximum(problem.prior * (1 - problem.prior), 1 / problem.n_rows)
        total = np.ravel(mixed)[: problem.n_outputs].sum()
        # Against a rare class, many more rows rest on a hinge's margin, at almost no cost.
        bending = mixed if problem.loss.has_probabilities else np.sqrt(mixed) / 2
        curvatures *= bending * min(objective / total, _MOST_BENT)
    real = np.ravel(curvatures)[: problem.n_outputs]
    mean, per_column = float(real.mean()), _PER_COLUMN / problem.n_rows

    highest = min(_HIGHEST, per_column * (problem.matrix.n_columns + 1))
    intercept = curvatures * min(highest, _HIGHEST_INTERCEPT)
    lowest = max(highest / _RANGE, min(highest, per_column * row.length))
    levels = math.log2(plan.n_threads)  # of the tree of merges, each of which adds to the delay
    staleness = plan.damping * _PER_OVERLAP * levels * plan.overlap / problem.n_rows
    for_threads = float(real.max()) * staleness
    like_l2 = problem.l2 + _L1_AS_L2 * problem.l1 * math.sqrt(row.square / (row.length + 1e-300))
    stiffness = Stiffness(
        lowest=max(boost * mean * lowest, for_threads),
        highest=max(boost * mean * highest, for_threads),
        root=boost * _ROOT * math.sqrt(like_l2 * mean),
        resting=_RESTING * mean,
    )
    return Setting(
        _NONE if _is_idle(stiffness, problem, row, nominal) else stiffness,
        np.maximum(min(boost, 1.0) * intercept, curvatures * staleness),
        0.0 if problem.loss.smoothing else for_threads / (2 * stiffness.lowest * nominal),
        for_threads == stiffness.lowest,
    )


def _is_idle(stiffness: Stiffness, problem: Problem, row: MeanRow, curvature: float) -> bool:
    """Whether κ may as well be 0, which spares each step a read of the columns' scales.

    l2 must outweigh the mean column's κ, and with a row's own curvature nearly match the largest.
    """
    if problem.l1 or problem.shape or problem.matrix.n_columns < _WIDE:
        return False
    typical = stiffness.highest * row.square / problem.matrix.n_columns
    largest = stiffness.lowest * row.largest_variance
    held = problem.l2 + curvature * row.square / problem.n_rows
    return typical < problem.l2 and largest < _IDLE * held
