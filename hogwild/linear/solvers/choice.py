"""Which solver a fit gets."""

from dataclasses import dataclass

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.engine.planner import Layout
from hogwild.linear.objective import Problem
from hogwild.linear.passes import scorer
from hogwild.linear.solvers.base import LinearSolver
from hogwild.linear.solvers.gd import GradientDescent
from hogwild.linear.solvers.newton import solver as newton
from hogwild.linear.solvers.sdca import precision
from hogwild.linear.solvers.sdca.solver import Sdca
from hogwild.linear.solvers.sgd import Schedule, Sgd

SOLVERS = ("auto", "sdca", "sgd", "gd")


@dataclass(frozen=True)
class Request:
    """What the user has asked of the solver."""

    solver: str
    tol: float | None
    max_iter: int
    schedule: Schedule


def choose(
    request: Request,
    problem: Problem,
    layout: Layout,
    rng: np.random.Generator,
    start: np.ndarray | None,
) -> LinearSolver:
    if request.solver == "gd":
        return GradientDescent(problem, start, request.schedule.eta0, request.max_iter)
    if request.solver == "sgd":
        return Sgd(problem, layout.columns, layout.plan, rng, start, request.schedule)
    if request.solver == "auto" and newton.suits(problem):
        return newton.Newton(problem, layout.columns, start)
    dtype = precision.initial(problem, layout.columns, request.tol)
    return Sdca(problem, layout.columns, layout.plan, rng, start, dtype, request.tol)


def with_held_out(solver: LinearSolver, held_out: Problem) -> LinearSolver:
    """The solver, whose checks now also measure the loss on another problem's rows."""
    check = solver.check

    def check_both() -> Reading:
        loss = scorer(held_out, solver.model.dtype).sweep(solver.model).loss
        return check()._replace(held_out=loss)

    solver.check = check_both  # type: ignore[method-assign]
    return solver
