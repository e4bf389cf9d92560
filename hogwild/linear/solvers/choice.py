"""Which solver a fit gets.

SDCA usually needs a few cheap epochs. So does wide descent under L1, for which SDCA may open. Both
can need thousands. Newton's steps cost more, but about the same whatever the data. So "auto" starts
with whichever should be cheaper, and turns to Newton's steps once it has spent what those would.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.engine.planner import Layout
from hogwild.kernels import lanes
from hogwild.kernels.threads import threads_for
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.passes import scorer
from hogwild.linear.solvers.base import LinearSolver
from hogwild.linear.solvers.by_output import ByOutput, each_output
from hogwild.linear.solvers.descent import blocks
from hogwild.linear.solvers.descent.few import FewColumnsDescent
from hogwild.linear.solvers.descent.narrow import NarrowDescent
from hogwild.linear.solvers.descent.wide import WideDescent
from hogwild.linear.solvers.gd import GradientDescent
from hogwild.linear.solvers.handover import Continuation, Handover, cost_of_epochs
from hogwild.linear.solvers.newton import cost, products, smooth
from hogwild.linear.solvers.newton.design import Design
from hogwild.linear.solvers.newton.solver import Newton
from hogwild.linear.solvers.newton.wide import WideDesign
from hogwild.linear.solvers.sdca import precision
from hogwild.linear.solvers.sdca.solver import Opening, Sdca
from hogwild.linear.solvers.sgd import Schedule, Sgd

SOLVERS = ("auto", "newton", "sdca", "sgd", "gd")
_USUAL_EPOCHS = 15  # of SDCA
_L1_EPOCHS = 3  # times as many, under L1
# Of the next solver's cost, for most solvers and for wide descent: time lost where they are slow,
# against where they were nearly done.
_PATIENCE, _L1_PATIENCE = 0.5, 2.0
_CROWDED = 2 / 3  # of the non-zeros. With fewer in play, descent's epochs are much the cheaper
_MAX_COPIED = 1 << 28  # non-zeros. Wide descent copies X, and SDCA does not


@dataclass(frozen=True)
class Request:
    """What the user has asked of the solver."""

    solver: str
    tol: float | None
    max_iter: int
    schedule: Schedule
    wants_sharing: bool  # whether options about threads that share weights were given


def choose(
    request: Request,
    problem: Problem,
    layout: Layout,
    rng: np.random.Generator,
    start: np.ndarray | None,
    duals: np.ndarray | None = None,
    by_column: Callable[[], blocks.Blocks] | None = None,
) -> LinearSolver:
    """Fits of one X can share `by_column`, from `lazy_blocks`."""
    tol = request.tol
    # Sums that threads share vary in their last bits, so a plan of one thread holds for them too.
    n_threads = problem.n_threads if layout.plan.n_threads > 1 else 1
    problem = replace(problem, n_threads=threads_for(problem.matrix.cost, problem.n_threads))

    def sdca(one: Problem, start: np.ndarray | None, kind: type[Sdca] = Sdca) -> LinearSolver:
        one, dtype = replace(one, n_threads=n_threads), precision.initial(one, layout.columns, tol)
        return kind(one, layout.columns, layout.plan, rng, start, dtype, tol, duals=duals)

    def dual() -> LinearSolver:
        # Targets may differ in scale, so one stiffness would not suit them all.
        apart = problem.is_regression and problem.n_outputs > 1
        return ByOutput(problem, start, tol, sdca) if apart else sdca(problem, start)

    def wide(one: Problem, start: np.ndarray | None) -> LinearSolver:
        return WideDescent(one, start, parts(), layout.plan, rng, tol or 0.0)

    def opened(one: Problem, start: np.ndarray | None) -> LinearSolver:
        if start is not None:
            return wide(one, start)
        return Handover(sdca(one, None, Opening), _usual_cost(one), functools.partial(wide, one))

    def few_then_wide(one: Problem, start: np.ndarray | None) -> LinearSolver:
        few = FewColumnsDescent(one, start, _PATIENCE * _usual_cost(one))
        if few.is_stuck and few.share_in_play(layout.columns) > _CROWDED:
            return opened(one, start)
        return Handover(few, math.inf, functools.partial(wide, one))

    if request.solver == "gd":
        return GradientDescent(problem, start, request.schedule.eta0, request.max_iter)
    if request.solver == "sgd":
        stepped = replace(problem, n_threads=n_threads)
        return Sgd(stepped, layout.columns, layout.plan, rng, start, request.schedule)
    if request.solver == "sdca":
        return dual()
    if request.solver == "newton":
        return _newton(problem, tol, start)

    usual, for_threads = _usual_cost(problem), request.wants_sharing or layout.plan.simulated
    budget, sure = _sure_solver(problem, tol, usual)
    if budget <= usual and not for_threads:
        return sure(start)
    if layout.plan.simulated:
        budget = math.inf
    if problem.l1 and _can_descend(problem) and len(problem.matrix.values) <= _MAX_COPIED:
        parts = by_column or lazy_blocks(problem, layout)
        first = each_output(problem, start, tol, opened if for_threads else few_then_wide)
        return Handover(first, _L1_PATIENCE * budget, sure)
    if math.isinf(budget):
        return dual()
    # With no penalty SDCA can end a fit only by separating the classes, which it does soon if ever.
    return Handover(dual(), _PATIENCE * budget if problem.has_certificate else 2 * usual, sure)


def _can_descend(problem: Problem) -> bool:
    loss = problem.loss
    return problem.has_certificate and bool(loss.smoothing) and not loss.couples_outputs


def _sure_solver(problem: Problem, tol: float | None, cheap: float) -> tuple[float, Continuation]:
    """The cheaper form of Newton's method, with its cost. Descent is backed by the full one."""
    newton = functools.partial(_newton, problem, tol)
    if not _can_descend(problem) or cost.is_kinked(problem):
        return cost.expected(problem), newton
    gram = products.Gram(problem.matrix, problem.n_threads)

    def narrow(start: np.ndarray | None) -> LinearSolver:
        first = each_output(problem, start, tol, functools.partial(NarrowDescent, gram=gram))
        return Handover(first, math.inf, newton)

    by_descent = cost.of_narrow_descent(problem, problem.matrix.n_columns + 1, gram.cost)
    if by_descent <= cheap or by_descent < (in_full := cost.expected(problem)):
        return by_descent, narrow
    return in_full, newton


def _usual_cost(problem: Problem) -> float:
    """Of a fit by a solver for wide data."""
    epoch = cost_of_epochs(problem.pass_cost, 1, 1)
    return _USUAL_EPOCHS * epoch * (_L1_EPOCHS if problem.l1 else 1)


def lazy_blocks(problem: Problem, layout: Layout) -> Callable[[], blocks.Blocks]:
    """The copy of X that wide descent needs, made on first use."""
    return functools.cache(lambda: blocks.split(problem.matrix, layout.columns, problem.n_threads))


def _newton(problem: Problem, tol: float | None, start: np.ndarray | None) -> LinearSolver:
    constant = lanes.unpack(problem.constant_model(float), problem.n_outputs)[INTERCEPT_ROW]
    margins = np.tile(constant, (problem.n_rows, 1))
    objective = max(smooth.expand(problem, margins).value, 1e-150)
    ridge = (problem.l2 + problem.l1**2 / objective) / problem.typical_curvature(objective)
    kind = Design if cost.is_narrow(problem) else WideDesign
    design = kind(problem.matrix, problem.shares, problem.fit_intercept, ridge, problem.n_threads)
    return each_output(
        problem, start, tol, lambda one, start: Newton(one, design, start, tol or 0.0)
    )


def with_held_out(solver: LinearSolver, held_out: Problem) -> LinearSolver:
    """The solver, whose checks now also measure the loss on another problem's rows."""
    check = solver.check

    def check_both() -> Reading:
        loss = scorer(held_out, solver.model.dtype).sweep(solver.model).loss
        return check()._replace(held_out=loss)

    solver.check = check_both  # type: ignore[method-assign]
    return solver
