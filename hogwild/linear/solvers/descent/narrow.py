"""Newton's steps with a Hessian that is held whole, and kept up to date row by row.

Only the rows whose curvature has changed by much are visited again: none for least squares, and
for a squared hinge those that have crossed the margin. Each step solves its quadratic model
exactly, so that model's slopes are duals, and certify the step as soon as it is taken.
"""

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.solvers.descent.base import Descent
from hogwild.linear.solvers.descent.lasso import RIDGE, Lasso
from hogwild.linear.solvers.descent.rows import Rows
from hogwild.linear.solvers.newton import products

_STALE = 0.2  # of a row's curvature: fewer rows to visit against more steps
# A fit that needs more has corners or columns that only the solver in newton/ can deal with.
_MAX_STEPS, _MAX_SHORT_STEPS = 40, 8
_MOST_DAMPED = 0.01  # of a step's gain: more shows columns that are too alike for the factor


class NarrowDescent(Descent):
    """Its weights are the columns' and then the intercept."""

    def __init__(self, problem: Problem, start: np.ndarray | None, gram: products.Gram) -> None:
        n_columns = problem.matrix.n_columns
        self.name, self._gram = "cd" if problem.l1 else "newton", gram
        self._size = n_columns + problem.fit_intercept
        self._l1, self._l2 = np.zeros((2, n_columns + 1))
        self._l1[:-1], self._l2[:-1] = problem.l1, problem.l2
        self._hessian = np.diag(self._l2 + 1e-150)
        self._steps = self._short_steps = 0
        self._is_damped = False
        places = np.arange(N_GLOBALS, N_GLOBALS + n_columns + 1)
        places[-1] = INTERCEPT_ROW
        super().__init__(problem, Rows(problem, _STALE), places, n_columns, start)

    def _set_goals(self, weights: np.ndarray) -> None:
        problem = self.problem
        products.times_into(self._rows.goals, problem.matrix, weights, problem.n_threads)

    def _pulls(self, forces: np.ndarray) -> np.ndarray:
        return products.transposed_packed(self.problem.matrix, forces, self.problem.n_threads)

    @property
    def is_stuck(self) -> bool:
        return self._is_damped or self._steps >= _MAX_STEPS or self._short_steps >= _MAX_SHORT_STEPS

    def epoch(self) -> bool:
        if not self.is_stuck:
            self._gram.add_to(self._hessian, self._rows.bends)
            force = self._pulls(self._rows.forces) - self._l2 * self._weights
            goal = Lasso(self._hessian, self._l1[: self._size]).solve(self._weights, force)
            before, start = self._objective, self._weights
            self._short_steps += self._approach(goal) < 1
            damping = RIDGE * self._hessian.diagonal() @ (self._weights - start) ** 2
            self._is_damped = not damping < _MOST_DAMPED * (before - self._objective)
            self._steps += 1
            self._passes += 3
        return True

    def expected_gap(self) -> float:
        return self._duals.slack / max(self._objective, 1e-300)

    def check(self) -> Reading:
        return self._certify()[0]
