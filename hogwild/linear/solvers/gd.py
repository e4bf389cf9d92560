"""Full-gradient methods: a Python loop over one parallel pass.

A smooth loss takes the proximal gradient step 1/L. A loss with a kink takes T subgradient steps
of R / (B √T), for a B-Lipschitz objective and a distance R, and returns their average.
"""

import math

import numpy as np

from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.solvers.primal import PrimalSolver, refuse_divergence
from hogwild.theory import spectrum


class GradientDescent(PrimalSolver):
    name = "gd"

    def __init__(
        self,
        problem: Problem,
        start: np.ndarray | None,
        step: float | None,
        n_steps: int,
    ) -> None:
        super().__init__(problem, np.dtype(np.float64))
        self._iterate = problem.new_table(np.float64) if start is None else start
        self._averaging = not problem.loss.smoothing
        self.model = self._iterate.copy() if self._averaging else self._iterate
        self._start = self._slopes.sweep(self.model).loss + problem.penalty(self.model)
        self._step, self._steps = step or self._default_step(n_steps), 0

    @property
    def work(self) -> tuple[float, int]:
        return self._steps, 0

    def _default_step(self, n_steps: int) -> float:
        problem = self.problem
        top = spectrum.top_eigenvalue(
            problem.matrix, problem.examples.weights, problem.fit_intercept
        )
        if not self._averaging:
            curvature = problem.loss.smoothness
            if math.isinf(curvature):  # the way from 0 passes curvatures from 1 to the typical one
                curvature = max(problem.typical_curvature(self._start), 1.0)
            return 1 / max(curvature * top + problem.l2, 1e-300)
        # The penalty at the optimum is at most the starting objective, which bounds R.
        if problem.l2:
            radius = math.sqrt(2 * self._start / problem.l2)
        else:
            radius = self._start / (problem.l1 or math.sqrt(top) or 1.0)
        lipschitz = math.sqrt(top * problem.n_outputs) + problem.l2 * radius
        return radius / max(lipschitz * math.sqrt(n_steps), 1e-300)

    def epoch(self) -> bool:
        problem, iterate, step = self.problem, self._iterate, self._step
        self._steps += 1
        if self._averaging:
            self.model += (iterate - self.model) / self._steps
        rows = self._slopes.sweep(iterate, derive=True, multiply=True)
        refuse_divergence(rows.loss, self._start)
        coefficients = iterate[N_GLOBALS:]
        coefficients += step * (rows.product[N_GLOBALS:] - problem.l2 * coefficients)
        coefficients -= np.clip(coefficients, -step * problem.l1, step * problem.l1)
        if problem.fit_intercept:
            iterate[INTERCEPT_ROW] += step * rows.product[INTERCEPT_ROW]
        return True
