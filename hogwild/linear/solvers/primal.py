"""What the solvers that keep no duals share."""

import math

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.kernels import lanes
from hogwild.linear import certificate
from hogwild.linear.objective import Problem
from hogwild.linear.passes import Duals
from hogwild.linear.solvers.base import LinearSolver, reading

_BLOWN_UP = 1e12  # times the starting objective: no schedule recovers from there


class PrimalSolver(LinearSolver):
    """Certifies a model with the duals that its own slopes give."""

    model: np.ndarray

    def __init__(self, problem: Problem, dtype: np.dtype) -> None:
        self.problem = problem
        self._slopes = Duals(problem, lanes.zeros(problem.matrix.n_rows, problem.shape, dtype))

    def check(self) -> Reading:
        loss = self._slopes.sweep(self.model, derive=True).loss
        return reading(loss + self.problem.penalty(self.model), self._bound())

    def _bound(self) -> float:
        """From the slopes as they were last derived."""
        if not self.problem.has_certificate:
            return math.nan
        factors = certificate.balancing(self._slopes, self._slopes.sums())
        return certificate.bounds(self._slopes, factors, None)[1]


def refuse_divergence(objective: float, start: float) -> None:
    if not objective <= _BLOWN_UP * start:
        raise ValueError(
            f"the fit diverged: its objective went from {start:.3g} to {objective:.3g}. "
            "Lower eta0, or use solver='auto', which needs no step size"
        )
