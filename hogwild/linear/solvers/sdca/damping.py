"""How stiff SDCA's proximal term is.

Too soft, and a row's step is all spent on undoing other rows', or stale threads overshoot together.
Too stiff, and the centre crawls. All figures are in units of the loss's mean second derivative.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.data.columns import Columns
from hogwild.engine.plan import Plan
from hogwild.linear.objective import Problem
from hogwild.linear.passes import DualSums
from hogwild.linear.solvers.sdca.proximal import Stiffness

_PER_COLUMN_PER_ROW = 3.0  # times columns / rows: makes one dual step move its margin about 1:1
_HIGHEST = 0.3  # beyond it, the centre is what limits progress
_RANGE = 10.0  # how much softer frequent columns may be, whose residue delays the certificate
_ROOT = 2.0  # times the geometric mean of a column's curvature and l2, the classic compromise
_RESTING = 100.0  # for weights that L1 holds at 0: accuracy against how soon they can leave it
_PER_OVERLAP = 4.0  # times τ / rows: covers the top eigenvalue of typical columns' correlations
_HYSTERESIS = 2.0  # a change costs a fresh measure of every row, so small ones wait
_AIDED_FROM = 3.0  # a row's own curvature, with l2 alone; well below it the term is barely needed
_INTERCEPT = 150.0  # over rows: noise in b against the imbalance that it leaves in the duals
_HIGHEST_INTERCEPT = 0.06  # the same trade, where few rows bend it, as with many classes
_HELD = 4.0  # how much stiffer threads must make the term for dearer merges to pay
_MAX_BOOST = 1e4
_LOPSIDED = 3.0  # the ratio between the two parts of the gap that calls for a change
# The centre's travel over the dual's rise, from steps that are stuck to a centre that crawls.
_STUCK, _LAGGING, _BALANCED, _CRAWLING = 0.1, 1 / 3, 0.7, 10.0


class Setting(NamedTuple):
    stiffness: Stiffness
    intercept: np.ndarray  # γ, for each output
    least_curvature: float  # smooths a kink, whose steps no stiffness alone would keep stable
    held_by_threads: bool  # whether only the overlap keeps the term from being softer


class Damping:
    def __init__(self, problem: Problem, columns: Columns) -> None:
        self._problem, self._row_length = problem, float(columns.share.sum())
        self._row_square = float(columns.mean_square.sum())
        self._boost = 1.0
        self._stiffness: Stiffness | None = None
        # Mean |a| counts the rows that still bend the objective. Start near the constant model's.
        factor = 8.0 if math.isinf(problem.loss.largest_slope) else 1.5
        self._first_mass = np.maximum(
            factor * problem.prior * (1 - problem.prior), 1 / problem.n_rows
        )
        self._mass = self._first_mass

    def _real(self, by_output: np.ndarray) -> np.ndarray:
        return np.ravel(by_output)[: self._problem.n_outputs]

    def observe(self, totals: DualSums, objective: float) -> None:
        """All of a class's duals can be 0 for a while, so the mass may fall only so far so fast."""
        least = self._first_mass * max(objective / (16 * self._real(self._first_mass).sum()), 1e-12)
        self._mass = np.maximum(
            totals.positive + totals.negative, np.maximum(self._mass / 4, least)
        )

    def review(self, lopsided: float, travel: float) -> bool:
        """Adapt to what limits progress, and say whether the term should be softer.

        `lopsided` is the columns' part of the gap over the rows'.
        """
        soften = travel > (_BALANCED if lopsided > _LOPSIDED else _CRAWLING)
        # With L1 the rows' part can stay the larger however stiff the term, and so is no guide.
        may_exceed = lopsided < 1 / _LOPSIDED and not self._problem.l1
        stiffen = travel < _LAGGING and (may_exceed or self._boost < 1)
        if soften or stiffen:
            self._boost = min(max(self._boost * (0.5 if soften else 2), 1 / _MAX_BOOST), _MAX_BOOST)
            self.reconsider()
        return soften

    def is_urgent(self, travel: float) -> bool:
        """Whether one epoch is evidence enough for a review.

        With L1 or no penalty it never is, nor for a term softer than the first, which can swing.
        """
        steady = self._problem.l2 > 0 and not self._problem.l1
        return steady and (travel < _STUCK or (travel > _CRAWLING and self._boost > 1))

    def reconsider(self) -> None:
        self._stiffness = None

    def choose(self, plan: Plan, objective: float) -> Setting:
        problem, boost = self._problem, self._boost
        nominal = problem.typical_curvature(objective)
        if problem.is_regression:
            curvature = np.asarray(nominal)
        else:
            curvature = self._mass * (1.0 if nominal >= 1 else 0.5)
        real = self._real(curvature).tolist()
        mean, largest = sum(real) / len(real), max(real)

        per_column = _PER_COLUMN_PER_ROW / problem.n_rows
        alone = min(_HIGHEST, per_column * (problem.matrix.n_columns + 1))
        intercept = np.minimum(
            curvature * min(alone, _HIGHEST_INTERCEPT), nominal * _INTERCEPT / problem.n_rows
        )
        if problem.l2 and not problem.l1:
            unaided = min(nominal * self._row_square / (problem.n_rows * problem.l2), _AIDED_FROM)
            alone = min(alone, max(_HIGHEST * (unaided / _AIDED_FROM) ** 2, per_column))
        softest = boost * mean * max(alone / _RANGE, min(alone, per_column * self._row_length))
        staleness = plan.damping * min(plan.n_threads, _PER_OVERLAP) * plan.overlap / problem.n_rows
        for_threads = largest * staleness
        wanted = Stiffness(
            lowest=max(softest, for_threads),
            highest=max(boost * mean * alone, for_threads),
            root=boost * _ROOT * math.sqrt(problem.l2 * mean),
            resting=_RESTING * mean,
        )
        if self._stiffness is None or problem.l1 or _far_apart(wanted, self._stiffness):
            self._stiffness = wanted
        kink = math.isinf(problem.examples.loss.smoothness)
        return Setting(
            self._stiffness,
            np.maximum(min(boost, 1.0) * intercept, curvature * staleness),
            0.5 * for_threads / (self._stiffness.lowest * nominal) if kink else 0.0,
            for_threads > _HELD * softest,
        )


def _far_apart(first: Stiffness, second: Stiffness) -> bool:
    ratios = first.lowest / second.lowest, first.highest / second.highest
    return max(ratios) >= _HYSTERESIS or min(ratios) <= 1 / _HYSTERESIS
