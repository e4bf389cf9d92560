"""Newton's steps with a Hessian that is held whole, and kept up to date row by row.

Only the rows whose curvature has changed by much are visited again: none for least squares, and
for a squared hinge those that have crossed the margin. Each step solves its quadratic model
exactly, so that model's slopes are duals, and certify the step as soon as it is taken.
"""

from typing import NamedTuple

import numpy as np

from hogwild.data.columns import LARGEST_SQUARE
from hogwild.engine.loop import Reading
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.objective import INTERCEPT_ROW, OVERFLOW, Problem
from hogwild.linear.solvers.descent.base import Descent
from hogwild.linear.solvers.descent.lasso import RIDGE, Lasso
from hogwild.linear.solvers.descent.rows import Rows
from hogwild.linear.solvers.newton import products

_STALE = 0.2  # of a row's curvature: fewer rows to visit against more steps
# A fit that needs more has corners or columns that only the solver in newton/ can deal with.
_MAX_STEPS, _MAX_SHORT_STEPS = 40, 8
_MOST_DAMPED = 0.01  # of a step's gain: more shows columns that are too alike for the factor


class Part(NamedTuple):
    """The weights that take steps, the last of which is the intercept. All others are 0."""

    gram: products.Gram
    places: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    hessian: np.ndarray

    @classmethod
    def of(cls, problem: Problem, gram: products.Gram, places: np.ndarray) -> "Part":
        l1, l2 = np.zeros((2, len(places)))
        l1[:-1], l2[:-1] = problem.l1, problem.l2
        return cls(gram, places, l1 if problem.fit_intercept else l1[:-1], l2, np.diag(l2 + 1e-150))


class NarrowDescent(Descent):
    """Its weights are the columns' and then the intercept. A `gram` puts them all in play."""

    def __init__(
        self, problem: Problem, start: np.ndarray | None, gram: products.Gram | None
    ) -> None:
        self.name = "cd" if problem.l1 else "newton"
        places = np.arange(problem.matrix.n_columns + 1)
        self._part = Part.of(problem, gram, places) if gram else None
        self._steps = self._short_steps = 0
        self._is_damped = False
        in_table = N_GLOBALS + places
        in_table[-1] = INTERCEPT_ROW
        super().__init__(problem, Rows(problem, _STALE), in_table, -1, start)

    def _set_goals(self, weights: np.ndarray) -> None:
        matrix = self.problem.matrix
        if self._part:
            matrix, weights = self._part.gram.matrix, weights[self._part.places]
        products.times_into(self._rows.goals, matrix, weights, self.problem.n_threads)

    def _pulls(self, forces: np.ndarray) -> np.ndarray:
        return products.transposed_packed(self.problem.matrix, forces, self.problem.n_threads)

    @property
    def is_stuck(self) -> bool:
        return self._is_damped or self._steps >= _MAX_STEPS or self._short_steps >= _MAX_SHORT_STEPS

    def epoch(self) -> bool:
        if not self.is_stuck:
            self._step(self._pulls(self._rows.forces))
        return True

    def _step(self, pulls: np.ndarray) -> None:
        assert self._part
        gram, places, l1, l2, hessian = self._part
        before, start, goal = self._objective, self._weights[places], np.zeros(len(pulls))
        gram.add_to(hessian, self._rows.bends)
        if not hessian.trace() < LARGEST_SQUARE:
            raise ValueError(OVERFLOW)
        goal[places] = Lasso(hessian, l1).solve(start, pulls[places] - l2 * start)
        self._short_steps += self._approach(goal) < 1
        damping = RIDGE * hessian.diagonal() @ (self._weights[places] - start) ** 2
        self._is_damped = not damping < _MOST_DAMPED * (before - self._objective)
        self._steps += 1
        self._passes += 3

    def expected_gap(self) -> float:
        return self._duals.slack / self._objective if self._objective > self._negligible else 0.0

    def check(self) -> Reading:
        return self._certify()[0]
