"""What a linear model needs from a solver, beyond what the outer loop does."""

import math

import numpy as np

from hogwild.engine.loop import Reading, Solver
from hogwild.engine.plan import Plan
from hogwild.kernels import threads
from hogwild.linear.objective import OVERFLOW, Problem


class LinearSolver(Solver):
    """Its `model` is a table of the problem's: see `Problem.new_table`."""

    name: str
    problem: Problem

    @property
    def plan(self) -> Plan:
        """Unless threads share weights, they only split the passes."""
        n_threads = threads.threads_for(self.problem.matrix.cost, self.problem.n_threads)
        return Plan(self.problem.mode, n_threads)

    @property
    def duals(self) -> np.ndarray | None:
        """Each row's, if the solver keeps them. A fit of the same rows can start from them."""
        return None

    @property
    def pass_cost(self) -> float:
        """Of one of the passes that `work` counts, in visits to a non-zero."""
        return self.problem.pass_cost

    @property
    def is_stuck(self) -> bool:
        """Whether more epochs would change nothing."""
        return False

    @property
    def work(self) -> tuple[float, int]:
        """Passes over the rows so far, and floats merged."""
        raise NotImplementedError


def reading(objective: float, bound: float, good_enough: float = 0.0) -> Reading:
    """No objective is below 0, and one that is `good_enough` ends the fit whatever its gap."""
    if not math.isfinite(objective):
        raise ValueError(OVERFLOW)
    return Reading(objective, max(bound, 0.0), solved=objective <= good_enough)
