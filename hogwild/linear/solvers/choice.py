"""Which solver a fit gets.

Narrow data with a smooth loss takes a few of descent's Newton steps. Wide data takes about ten
cheap epochs of SDCA or, under L1, of descent. Each of these can need thousands, while the solver in
newton/ costs more, but about the same whatever the data. So "auto" starts with whichever should be
cheapest, and turns to that one once it is stuck, or has spent what that one would.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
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
from hogwild.linear.solvers.newton import cost, products, smooth
from hogwild.linear.solvers.newton.design import Design
from hogwild.linear.solvers.newton.solver import Newton
from hogwild.linear.solvers.newton.wide import WideDesign
from hogwild.linear.solvers.sdca import precision
from hogwild.linear.solvers.sdca.solver import Sdca
from hogwild.linear.solvers.sgd import Schedule, Sgd

SOLVERS = ("auto", "newton", "sdca", "sgd", "gd")
_USUAL_EPOCHS, _EPOCH_OVERHEAD = 10, 200_000  # of SDCA; the latter in visits to a non-zero
# Of Newton's cost, for SDCA and for wide descent: time lost where they are slow, against
# where they were nearly done.
_PATIENCE, _L1_PATIENCE = 0.5, 2.0
_L1_EPOCHS = 3  # times as many, under L1
_MAX_COPIED = 1 << 28  # non-zeros. Wide descent copies X, and SDCA does not
_LAST_EPOCH = 500  # of SDCA, so that Newton's method gets its turn within the default `max_iter`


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
    stepped = problem if layout.plan.n_threads > 1 else replace(problem, n_threads=1)
    problem = replace(problem, n_threads=threads_for(problem.matrix.cost, problem.n_threads))

    def sdca(problem: Problem, start: np.ndarray | None) -> LinearSolver:
        dtype = precision.initial(problem, layout.columns, tol)
        return Sdca(problem, layout.columns, layout.plan, rng, start, dtype, tol, duals=duals)

    def dual() -> LinearSolver:
        # Targets may differ in scale, so one stiffness would not suit them all.
        apart = problem.is_regression and problem.n_outputs > 1
        return ByOutput(stepped, start, tol, sdca) if apart else sdca(stepped, start)

    if request.solver == "gd":
        return GradientDescent(problem, start, request.schedule.eta0, request.max_iter)
    if request.solver == "sgd":
        return Sgd(stepped, layout.columns, layout.plan, rng, start, request.schedule)
    if request.solver == "sdca":
        return dual()

    def newton(start: np.ndarray | None) -> LinearSolver:
        return _newton(problem, start, tol or 0.0)

    if request.solver == "newton":
        return newton(start)
    usual = _usual_cost(problem)
    can_descend = problem.has_certificate and problem.loss.smoothing
    can_descend = can_descend and not problem.loss.couples_outputs
    for_threads = request.wants_sharing or layout.plan.simulated
    if can_descend and (problem.l1 or not (for_threads or cost.is_kinked(problem))):
        gram = products.Gram(problem.matrix, problem.n_threads)
        size = problem.matrix.n_columns + 1
        if cost.of_narrow_descent(problem, size, gram.cost) <= usual:
            first = each_output(problem, start, tol, functools.partial(NarrowDescent, gram=gram))
            return _Handover(first, math.inf, newton)
    budget = math.inf if layout.plan.simulated else cost.expected(problem)
    if can_descend and problem.l1 and len(problem.matrix.values) <= _MAX_COPIED:
        parts = by_column or lazy_blocks(problem, layout)

        def wide(one: Problem, start: np.ndarray | None) -> LinearSolver:
            return WideDescent(one, start, parts(), layout.plan, rng, tol or 0.0)

        def few_then_wide(one: Problem, start: np.ndarray | None) -> LinearSolver:
            few = FewColumnsDescent(one, start, _usual_cost(one))
            return _Handover(few, math.inf, functools.partial(wide, one))

        first = each_output(problem, start, tol, wide if for_threads else few_then_wide)
        return _Handover(first, _L1_PATIENCE * budget, newton)
    if math.isinf(budget):
        return dual()
    if budget <= usual and not request.wants_sharing:
        return newton(start)
    # With no penalty SDCA can end a fit only by separating the classes, which it does soon if ever.
    patience = _PATIENCE * budget if problem.has_certificate else 2 * usual
    return _Handover(dual(), patience, newton)


def _usual_cost(problem: Problem) -> float:
    """Of a fit by a solver for wide data."""
    return _USUAL_EPOCHS * _sdca_cost(problem, 1, 1) * (_L1_EPOCHS if problem.l1 else 1)


def _sdca_cost(problem: Problem, epochs: int, passes: float) -> float:
    return 2 * passes * problem.row_cost * problem.n_rows + epochs * _EPOCH_OVERHEAD


def lazy_blocks(problem: Problem, layout: Layout) -> Callable[[], blocks.Blocks]:
    """The copy of X that wide descent needs, made on first use."""
    return functools.cache(lambda: blocks.split(problem.matrix, layout.columns, problem.n_threads))


def _newton(problem: Problem, start: np.ndarray | None, tol: float) -> LinearSolver:
    constant = lanes.unpack(problem.constant_model(float), problem.n_outputs)[INTERCEPT_ROW]
    margins = np.tile(constant, (problem.n_rows, 1))
    objective = max(smooth.expand(problem, margins).value, 1e-150)
    ridge = (problem.l2 + problem.l1**2 / objective) / problem.typical_curvature(objective)
    kind = Design if cost.is_narrow(problem) else WideDesign
    design = kind(problem.matrix, problem.shares, problem.fit_intercept, ridge, problem.n_threads)
    return each_output(problem, start, tol, lambda one, start: Newton(one, design, start, tol))


class _Handover(LinearSolver):
    """Runs one solver until it is stuck or over budget, and then another from where it stands."""

    def __init__(
        self, first: LinearSolver, budget: float, second: Callable[[np.ndarray], LinearSolver]
    ) -> None:
        self.problem, self._solver, self._budget = first.problem, first, budget
        self._second: Callable[[np.ndarray], LinearSolver] | None = second
        self._epochs, self._earlier = 0, (0.0, 0)

    def epoch(self) -> bool:
        spent = _sdca_cost(self.problem, self._epochs, self.work[0])
        is_over = spent > self._budget or self._epochs == _LAST_EPOCH or self._solver.is_stuck
        if self._second and is_over:
            self._earlier = self.work
            self._solver, self._second = self._second(self.model), None
        self._epochs += 1
        return self._solver.epoch()

    def undo(self) -> None:
        self._solver.undo()

    def expected_gap(self) -> float:
        return self._solver.expected_gap()

    def check(self) -> Reading:
        return self._solver.check()

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        return self._solver.model

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._solver.name

    @property
    def duals(self) -> np.ndarray | None:
        return self._solver.duals

    @property
    def plan(self) -> Plan:
        return self._solver.plan

    @property
    def is_stuck(self) -> bool:
        return self._second is None and self._solver.is_stuck

    @property
    def work(self) -> tuple[float, int]:
        passes, merged = self._solver.work
        return self._earlier[0] + passes, self._earlier[1] + merged


def with_held_out(solver: LinearSolver, held_out: Problem) -> LinearSolver:
    """The solver, whose checks now also measure the loss on another problem's rows."""
    check = solver.check

    def check_both() -> Reading:
        loss = scorer(held_out, solver.model.dtype).sweep(solver.model).loss
        return check()._replace(held_out=loss)

    solver.check = check_both  # type: ignore[method-assign]
    return solver
