"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang) under a moving proximal term.

One dual variable a row, one near-exact step at a time, no learning rate. An epoch is:

1. stiffness.py chooses a proximal term, and proximal.py centres it on the last result;
2. rows.py applies step.py's rule to every row;
3. a sample of the rows estimates the gap, and control.py sets up the next epoch.
"""

import math
from collections.abc import Callable

import numpy as np

from hogwild.data.columns import Columns, describe, variances
from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.engine.progress import relative_gap
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear import certificate
from hogwild.linear.objective import OVERFLOW, Problem
from hogwild.linear.passes import DualSums
from hogwild.linear.solvers.base import LinearSolver, reading
from hogwild.linear.solvers.sdca import proximal, stiffness
from hogwild.linear.solvers.sdca.control import Control, Measured, steer
from hogwild.linear.solvers.sdca.proximal import ProximalTerm
from hogwild.linear.solvers.sdca.rows import LocalRows, Rows

_ROUNDING = {4: 3e-5, 8: 1e-9}  # of the dual objective, by the bytes in a weight
_LOST_WRITES = 0.03  # the share of the gap from which rebuilding v, half an epoch's work, pays
_MAX_LOST = 1 / 32  # the share that one epoch may lose, before v is rebuilt
_MISLED = 4.0  # a gap this many times its estimate is more than a sample's noise
_SLOWED = 4e-3  # of the objective: the travel in an epoch at which an opening ends


class Sdca(LinearSolver):
    name = "sdca"

    def __init__(
        self,
        problem: Problem,
        columns: Columns,
        plan: Plan,
        rng: np.random.Generator,
        start: np.ndarray | None,
        dtype: np.dtype,
        tol: float | None,
        new_rows: Callable[[Plan, np.dtype], Rows] | None = None,
        duals: np.ndarray | None = None,
    ) -> None:
        self.problem, self._columns, self._rng, self._tol = problem, columns, rng, tol
        self._new_rows = new_rows or (lambda plan, dtype: LocalRows(problem, plan, dtype, rng))
        self._earlier_work = 0.0, 0
        self._begin(plan, dtype, start, duals)
        loss = self.rows.sweep(self.model, sample=rng).mean_loss
        self._control = Control(objective=loss if loss > 0 else 1.0)

    def _begin(
        self, plan: Plan, dtype: np.dtype, start: np.ndarray | None, duals: np.ndarray | None
    ) -> None:
        """From a model, or from the best constant one. Its duals are derived if not given."""
        problem = self.problem
        self.rows: Rows = self._new_rows(plan, dtype)
        model = problem.constant_model(dtype)
        if start is not None:
            model[:] = start
        mean = self._columns.mean.astype(dtype)
        if plan.n_hot:  # a replica sees the tail at once, but the drift only after a merge
            mean[plan.n_hot :] = 0
        variance = variances(self._columns, dtype, problem.n_threads)
        self._term = ProximalTerm(problem, model, mean, variance, start is not None)
        self._totals = DualSums(0.0, np.zeros(problem.shape), np.zeros(problem.shape))
        self._stiffness: stiffness.Stiffness | None = None
        columns = self._columns
        self._row = stiffness.MeanRow(
            float(columns.share.sum()), float(columns.mean_square.sum()), float(variance.max())
        )
        self._lost, self._estimate, self._pace = 0.0, math.inf, math.inf
        if start is not None:
            if duals is None:
                self.rows.sweep(self.model, derive=True)
            else:
                self.rows.values[:] = duals
            self._totals = self.rows.sums()
            self._rebuild()
            self._factors = certificate.balancing(self.rows, self._totals)

    def restart(self, dtype: np.dtype, duals: np.ndarray | None = None) -> None:
        """Carry on from the current model with new rows."""
        work = self.work
        self._begin(self.plan, dtype, self.model, duals)
        self._earlier_work, self._control = work, self._control._replace(streak=0)

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        return self._term.model

    @property
    def plan(self) -> Plan:
        return self.rows.plan

    @property
    def duals(self) -> np.ndarray:
        return self.rows.values

    @property
    def work(self) -> tuple[float, int]:
        passes, merged = self.rows.work
        return self._earlier_work[0] + passes, self._earlier_work[1] + merged

    def epoch(self) -> bool:
        problem, rows, term, control = self.problem, self.rows, self._term, self._control
        setting = stiffness.choose(problem, self._row, self.plan, control.objective, control.boost)
        before = term.recentre(
            rows.table, setting.stiffness, setting.intercept, control.momentum, self._totals
        )
        # Under L1 each weight's κ follows whether it is 0.
        rescaled = setting.stiffness != self._stiffness or problem.l1 > 0
        self._stiffness = setting.stiffness
        affordable = max(int(_MAX_LOST / (self.plan.collisions + 1e-9)), 1)
        rounds = min(control.rounds, affordable)
        scale, mean = term.columns.scale, term.columns.mean
        totals = rows.ascend(scale, mean, term.coupling, rescaled, setting.least_curvature, rounds)

        at_stake = min(control.last.gap, 1.0)  # writes shrink with the gap, and so do lost ones
        self._lost += self.plan.collisions * rounds * at_stake
        rounding = _ROUNDING[self.model.itemsize] * max(abs(totals.gain), abs(before))
        is_spoilt = self._lost > max(_LOST_WRITES * at_stake, (self._tol or 0.0) / 2)
        for rebuilt in (True,) if is_spoilt else (False, True):
            if rebuilt:
                self._rebuild()
            sums = term.settle(rows.table, totals, rebuilt)
            rise = term.value(sums, totals) - before
            if math.isfinite(rise) and (rise >= -rounding or self.plan.n_threads == 1):
                break
        else:
            return False
        self._totals = totals
        tol = self._tol if problem.has_certificate else None
        self._control = steer(control, self._measure(sums, rise), tol)
        self._estimate = self._control.last.gap
        if self._control.rung > control.rung:
            self._climb(setting.held_by_threads or affordable < self._control.rounds)
        return True

    def _measure(self, sums: np.ndarray, rise: float) -> Measured:
        problem = self.problem
        self._factors = certificate.balancing(self.rows, self._totals)
        in_ball = certificate.within_l1_ball(problem, sums[proximal.LARGEST])
        rows = self.rows.sweep(self.model, self._factors.scaled(in_ball), sample=self._rng)
        loss, in_rows = (rows.mean_loss, rows.slack / rows.weight) if rows.weight else (0.0, 0.0)
        penalty, alignment = float(sums[proximal.PENALTY].sum()), sums[proximal.ALIGNMENT]
        in_columns = penalty - float((in_ball * alignment).sum())
        if problem.l2:
            # Balancing takes some of each class's own rows out of its v.
            conjugate = sums[proximal.CONJUGATE] * (1 + self._factors.squared_shortfall())
            in_columns += float(conjugate.sum()) / (2 * problem.l2)
        # This sum equals loss + penalty, with far less of the sample's noise.
        objective = self._totals.gain - float(alignment.sum()) + penalty + in_rows
        gap, travel = in_rows + in_columns, float(sums[proximal.TRAVEL].sum())
        self._pace = travel / (loss + penalty + 1e-300)
        if not problem.l2:  # the rows' part then comes of shrinking duals for the columns' sake
            in_rows, in_columns = rise, travel
        gap = gap / (loss + penalty) if loss + penalty > problem.negligible(0.0) else 0.0
        return Measured(objective, in_rows, in_columns, travel / max(rise, 1e-300), gap)

    def _climb(self, threads_hinder: bool) -> None:
        """A slow fit turns to dearer, surer ways, one at a time."""
        problem, stalled = self.problem, self._control.stalled
        if stalled and (self.model.itemsize < 8 or self._columns.n_rows < problem.n_rows):
            self._columns = describe(problem.matrix, problem.n_threads, problem.examples.weights)
            self.restart(np.dtype(np.float64), self.duals)
        elif stalled and self.plan.n_threads > 1:
            self.rows.replan(self.plan.backed_off())
        elif threads_hinder and self._control.rung > 1:
            self.rows.replan(self.plan.tightened())

    def _rebuild(self) -> None:
        """Recompute v from the duals, which undoes lost writes and rounding."""
        product = self.rows.sweep(None, multiply=True).product
        self.rows.table[N_GLOBALS:] = product[N_GLOBALS:]
        self._lost = 0.0

    def undo(self) -> None:
        """The dual fell, which only stale reads can cause."""
        if self.plan.n_threads == 1:
            raise ValueError(OVERFLOW)
        self.rows.undo()
        self._term.undo()
        self._rebuild()
        self.rows.replan(self.plan.backed_off())
        self._control, self._estimate = self._control._replace(streak=0), math.inf
        self._factors = certificate.balancing(self.rows, self._totals)

    def expected_gap(self) -> float:
        return self._estimate if self.problem.has_certificate else math.nan

    def check(self) -> Reading:
        problem, tol = self.problem, self._tol or 0.0
        if not problem.has_certificate:
            return reading(self.rows.sweep(self.model).loss, math.nan, problem.negligible(tol))
        bounds = certificate.bounds(self.rows, self._factors, self.model)
        found = reading(*bounds, problem.negligible(tol))
        gap = relative_gap(found.objective, found.bound)
        if self._estimate <= tol < gap and gap > _MISLED * self._estimate:
            self._rebuild()  # lost writes or rounding may have misled the estimate
        return found


class Opening(Sdca):
    """Takes a fit under L1 to near its optimum. A certificate would take it many times as long."""

    @property
    def is_stuck(self) -> bool:
        return self._pace < _SLOWED
