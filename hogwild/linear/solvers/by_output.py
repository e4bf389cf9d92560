"""Outputs that share nothing but X, each with a solver of its own."""

import math
from collections.abc import Callable

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.engine.progress import relative_gap
from hogwild.kernels import lanes
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.base import LinearSolver

NewSolver = Callable[[Problem, np.ndarray | None], LinearSolver]  # from a problem and a start


class ByOutput(LinearSolver):
    """Each output comes within `tol` of its own optimum, however small its part of the sum."""

    def __init__(
        self,
        problem: Problem,
        start: np.ndarray | None,
        tol: float | None,
        new_solver: NewSolver,
    ) -> None:
        self.problem, self._tol = problem, -math.inf if tol is None else tol
        starts = None if start is None else lanes.unpack(start, problem.n_outputs)
        self._solvers = [
            new_solver(problem.output(k), None if starts is None else starts[:, k].copy())
            for k in range(problem.n_outputs)
        ]
        self._finished: dict[LinearSolver, Reading] = {}

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._solvers[0].name

    @property
    def plan(self) -> Plan:
        return self._solvers[0].plan

    @property
    def pass_cost(self) -> float:
        return self._solvers[0].pass_cost

    @property
    def is_stuck(self) -> bool:
        return all(solver.is_stuck for solver in self._unfinished)

    @property
    def work(self) -> tuple[float, int]:
        passes, merged = zip(*(solver.work for solver in self._solvers), strict=True)
        return sum(passes), sum(merged)

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        return lanes.pack(np.column_stack([solver.model for solver in self._solvers]), float)

    @property
    def _unfinished(self) -> list[LinearSolver]:
        return [solver for solver in self._solvers if solver not in self._finished]

    def epoch(self) -> bool:
        for solver in self._unfinished:
            if not solver.epoch():
                solver.undo()
            elif solver.expected_gap() <= self._tol:
                self._check(solver)
        return True

    def _check(self, solver: LinearSolver) -> Reading:
        found = self._finished.get(solver) or solver.check()
        if self._tol >= 0 and (found.solved or relative_gap(*found[:2]) <= self._tol):
            self._finished[solver] = found
        return found

    def expected_gap(self) -> float:
        gaps = [solver.expected_gap() for solver in self._unfinished]
        return math.nan if np.isnan(gaps).any() else math.inf if gaps else 0.0

    def check(self) -> Reading:
        found = [self._check(solver) for solver in self._solvers]
        objective, bound = (sum(each[i] for each in found) for i in range(2))
        for solver in self._unfinished:  # the gap is the worst output's
            own = found[self._solvers.index(solver)]
            bound = min(bound, objective / (1 + relative_gap(own.objective, own.bound)))
        return Reading(objective, bound, solved=not self._unfinished)


def each_output(
    problem: Problem, start: np.ndarray | None, tol: float | None, new_solver: NewSolver
) -> LinearSolver:
    """One solver, unless there are several outputs that the loss does not couple."""
    if problem.n_outputs == 1 or problem.loss.couples_outputs:
        return new_solver(problem, start)
    return ByOutput(problem, start, tol, new_solver)
