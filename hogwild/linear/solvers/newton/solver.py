"""Newton's method with a backtracking line search, for data with few columns.

It is indifferent to correlation between columns, which slows SDCA, and above all its threads.
"""

import math

import numpy as np
from scipy.linalg import lapack

from hogwild.data.columns import Columns
from hogwild.engine.loop import Reading
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.losses import Logistic, Quadratic
from hogwild.linear.objective import INTERCEPT_ROW, OVERFLOW, Problem
from hogwild.linear.solvers.base import reading
from hogwild.linear.solvers.newton import gram
from hogwild.linear.solvers.primal import PrimalSolver

_MAX_HESSIAN = 3.0  # its cost in passes over the rows; SDCA needs about twice as many
_MAX_STEP_COST = 1e6  # in non-zeros. Past it, the many steps of a loss that bends lose to SDCA
_RIDGE = 1e-13  # relative: keeps rounding from making the Hessian of collinear columns indefinite
_ARMIJO, _ROUNDING, _MAX_HALVINGS = 0.1, 1e-10, 40


def suits(problem: Problem) -> bool:
    """Whether the objective is smooth and strongly convex, and its Hessian cheap."""
    loss, matrix = problem.examples.loss, problem.matrix
    smooth = isinstance(loss, Logistic) or (isinstance(loss, Quadratic) and loss.bound == math.inf)
    hessian = gram.row_cost(matrix.n_columns)
    return (
        smooth
        and problem.n_outputs == 1
        and problem.l1 == 0 < problem.l2
        and matrix.n_columns <= matrix.n_rows
        and hessian <= _MAX_HESSIAN * matrix.row_cost
        and (problem.is_regression or matrix.n_rows * hessian + matrix.cost <= _MAX_STEP_COST)
    )


class Newton(PrimalSolver):
    name = "newton"

    def __init__(self, problem: Problem, columns: Columns, start: np.ndarray | None) -> None:
        super().__init__(problem, np.dtype(np.float64))
        self._passes = 0
        self._centre = columns.mean * problem.fit_intercept
        self.model = problem.constant_model(np.float64) if start is None else start
        self._examine(self.model)

    @property
    def work(self) -> tuple[float, int]:
        return self._passes, 0

    def _examine(self, model: np.ndarray) -> None:
        """`_descent` is minus the gradient, for the centred columns and then the intercept."""
        problem, weights = self.problem, model[N_GLOBALS:]
        rows = self._slopes.sweep(model, derive=True, multiply=True)
        imbalance = rows.product[INTERCEPT_ROW] * problem.fit_intercept
        descent = rows.product[N_GLOBALS:] - problem.l2 * weights - imbalance * self._centre
        self._descent = np.append(descent, imbalance)
        self._objective = rows.loss + problem.penalty(model)
        self._passes += 1

    def _direction(self) -> np.ndarray:
        problem, examples = self.problem, self.problem.examples
        curvatures = examples.unit * examples.loss.curvatures(self._slopes.values)  # type: ignore[union-attr]
        if len(examples.weights):
            curvatures *= examples.weights
        hessian = gram.lower_triangle(problem.matrix, self._centre, curvatures, problem.n_threads)
        self._passes += 1
        size = problem.matrix.n_columns + problem.fit_intercept
        diagonal = np.einsum("ii->i", hessian)
        diagonal[:-1] += problem.l2
        diagonal[-1] = max(diagonal[-1], _RIDGE * self._objective, 1e-300)
        direction = np.zeros(len(hessian))
        ridge, failed = _RIDGE, True
        while failed and ridge < 1:
            diagonal *= 1 + ridge
            _, direction[:size], failed = lapack.dposv(
                hessian[:size, :size], self._descent[:size], lower=True
            )
            ridge *= 100
        return direction

    def epoch(self) -> bool:
        direction, start, before = self._direction(), self.model, self._objective
        change = np.zeros_like(start)
        change[N_GLOBALS:] = direction[:-1]
        change[INTERCEPT_ROW] = direction[-1] - self._centre @ direction[:-1]
        promised = float(direction @ self._descent)
        if not math.isfinite(promised):
            raise ValueError(OVERFLOW)
        for halvings in range(_MAX_HALVINGS):
            step = 0.5**halvings
            trial = start + step * change
            self._examine(trial)
            if self._objective <= before * (1 + _ROUNDING) - _ARMIJO * step * promised:
                break
        self.model = trial
        return True

    def expected_gap(self) -> float:
        """The gap at the model's own slopes is ‖gradient‖² / (2 l2), once they balance."""
        return self._descent @ self._descent / (2 * self.problem.l2 * self._objective)

    def check(self) -> Reading:
        return reading(self._objective, self._bound())
