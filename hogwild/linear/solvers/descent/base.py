"""Proximal Newton steps on one output: what the narrow and the wide solver share.

An epoch replaces the loss by its quadratic model, and a subclass finds the weights that this
prefers under the penalty. A line search then makes sure that the objective falls.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.linear import certificate
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.base import LinearSolver, reading
from hogwild.linear.solvers.descent.rows import Rows, Score

NEAR = 0.8  # of l1: the pull from which a weight may well leave 0 during an epoch
_ARMIJO, _MAX_HALVINGS = 0.1, 40
_ROUNDING = 1e-13  # of the objective
_WORTH_SCALING = 0.05  # of the step's gain: what another pass over the margins must promise


class _Penalty(NamedTuple):
    l1: float
    l2: float

    @property
    def total(self) -> float:
        return self.l1 + self.l2

    def scaled(self, scale: float) -> "_Penalty":
        return _Penalty(abs(scale) * self.l1, scale * scale * self.l2)


class Descent(LinearSolver):
    """`places` has each weight's row in the model's table, and `intercept` is that one's number."""

    def __init__(
        self,
        problem: Problem,
        rows: Rows,
        places: np.ndarray,
        intercept: int,
        start: np.ndarray | None,
    ) -> None:
        self.problem, self._rows, self._places, self._intercept = problem, rows, places, intercept
        self._weights = (problem.constant_model(float) if start is None else start)[places]
        self._weights = self._weights.astype(float)
        self._passes, self._negligible = 1.0, problem.negligible(0.0)
        if start is None:
            rows.goals[:] = self._weights[intercept]
        else:
            self._set_goals(self._weights)
        scored = rows.score(0.0, 1.0)
        self._penalty = self._penalty_of(self._weights)
        self._objective = scored.loss + self._penalty.total
        self._duals = rows.move(0.0, 1.0, scored)

    def _set_goals(self, weights: np.ndarray) -> None:
        """Give the rows the margins of these weights."""
        raise NotImplementedError

    def _pulls(self, forces: np.ndarray) -> np.ndarray:
        """Forces on the rows, summed on each weight."""
        raise NotImplementedError

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        table = self.problem.new_table(float)
        table[self._places] = self._weights
        return table

    @property
    def work(self) -> tuple[float, int]:
        return self._passes, 0

    def _penalty_of(self, weights: np.ndarray) -> _Penalty:
        sizes = np.abs(weights)
        sizes[self._intercept] = 0
        l1, l2 = self.problem.l1, self.problem.l2
        return _Penalty(l1 and l1 * float(sizes.sum()), l2 and l2 * float(sizes @ sizes) / 2)

    def _approach(self, goal: np.ndarray) -> float:
        """Go the first of 1, 1/2, 1/4... of the way that gains enough, and return that share."""
        self._set_goals(goal)
        step, weights, penalty = 1.0, goal, self._penalty_of(goal)
        relief = self._penalty.total - penalty.total
        for _ in range(_MAX_HALVINGS):
            score = self._rows.score(1 - step, step)
            gained = self._objective - score.loss - penalty.total
            wanted = _ARMIJO * step * max(score.promise + relief, 0)
            if gained >= wanted - _ROUNDING * self._objective:
                scale, score = self._best_scale(step, score, penalty, gained)
                self._weights, self._penalty = scale * weights, penalty.scaled(scale)
                self._objective = score.loss + self._penalty.total
                self._duals = self._rows.move(scale * (1 - step), scale * step, score)
                return step
            step, weights = step / 2, (weights + self._weights) / 2
            penalty = self._penalty_of(weights)
        return 0.0

    def _best_scale(
        self, step: float, score: Score, penalty: _Penalty, gained: float
    ) -> tuple[float, Score]:
        """A loss that flattens makes steps too short. Growing all weights keeps their zeros."""
        scale, least = 1.0, max(_WORTH_SCALING * gained, _ROUNDING * self._objective)
        while self.problem.loss.flattens:
            l1, l2 = penalty.scaled(scale)
            pull = score.pull - l1 - 2 * l2
            growth = pull / (score.bend + 2 * l2 + 1e-300)
            if not pull * growth / 2 > least:
                break
            other = scale * (1 + growth)
            trial = self._rows.score(other * (1 - step), other * step)
            if not trial.loss + penalty.scaled(other).total < score.loss + l1 + l2:
                break
            scale, score = other, trial
        return scale, score

    def _balancing(self) -> list[float]:
        """The factors on the positive and the negative duals that make them sum to 0."""
        if not self.problem.fit_intercept:
            return [1.0, 1.0]
        return certificate.by_sign(np.array([self._duals.positive, self._duals.negative])).tolist()

    def _certify(self) -> tuple[Reading, np.ndarray]:
        """From the rows' duals, as certificate.py explains. Also their pull on each weight."""
        problem, rows, factors = self.problem, self._rows, self._balancing()
        bound = rows.weigh(*factors)
        pulls = self._pulls(rows.result)
        pulls[self._intercept] = 0
        self._passes += 1
        if problem.l2:
            excess = np.maximum(np.abs(pulls) - problem.l1, 0)
            bound -= float(excess @ excess) / (2 * problem.l2)
        elif (largest := float(np.abs(pulls).max())) > problem.l1:
            bound = rows.weigh(*(factor * problem.l1 / largest for factor in factors))
        bound = bound if math.isfinite(bound) else 0.0
        return reading(self._objective, bound, self._negligible), pulls
