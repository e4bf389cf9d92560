"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang) under a moving proximal term.

One dual variable a row, one near-exact step at a time, no learning rate. proximal.py has the
subproblem that an epoch works on, dual_step.py its step, and damping.py its stiffness.
"""

import math
import statistics
from collections import deque
from collections.abc import Callable
from typing import cast

import numpy as np

from hogwild.data.columns import Columns, variances
from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.engine.progress import relative_gap
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear import certificate
from hogwild.linear.objective import OVERFLOW, Problem
from hogwild.linear.passes import DualSums
from hogwild.linear.solvers.base import LinearSolver, reading
from hogwild.linear.solvers.sdca import precision, proximal
from hogwild.linear.solvers.sdca.damping import Damping
from hogwild.linear.solvers.sdca.rows import Ascent, Rows
from hogwild.linear.solvers.sdca.subproblem import Subproblem
from hogwild.linear.solvers.sdca.trend import Trend

_ROUNDING = {4: 3e-5, 8: 1e-9}  # of the dual objective, by the bytes in a weight
_LOST_WRITES = 2e-3  # the share at which rebuilding v, half an epoch's work, starts to pay
_REVIEW_EVERY = 4  # epochs between changes of stiffness, so that each can show its effect
_EXACT_MOMENTS_AT = 24  # the epoch by which a pass over all rows is cheap, next to a slow fit
_UNSOLVED = 0.1  # of the rows' slack: with no penalty, it alone shows that the term is too soft
_TIGHTEN_FROM = 20  # the epoch after which faster convergence is worth dearer merges
_SUSPECT = 3.0  # a true gap this far above its estimate is more than the noise of a sample
_FAST = 3.0  # an epoch's cut in the gap, from which visiting a share of the rows removes that share
_AIM, _SURE = 0.7, 0.9  # of tol: for a partial epoch, and for a check, which costs more than one
_PARTIAL_FROM = 1e6  # non-zeros; on fewer, an epoch's fixed cost outweighs the saving
# A slow fit has a soft term, whose subproblem one round leaves too inexact for a steady centre.
_EPOCHS_PER_ROUND, _MAX_ROUNDS, _EPOCHS_PER_HALVING = 32, 16, 64
_MAX_LOST = 1 / 32  # of the writes: more rounds would drift too far before v is rebuilt

NewAscent = Callable[[Plan, np.dtype], Rows]


class Sdca(LinearSolver):
    model: np.ndarray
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
        new_ascent: NewAscent | None = None,
        duals: np.ndarray | None = None,
    ) -> None:
        self.problem, self._columns, self._rng = problem, columns, rng
        self._new_ascent = new_ascent or (lambda plan, dtype: Ascent(problem, plan, dtype, rng))
        self._tol, self._expected = tol, math.inf
        self._damping = Damping(problem, columns)
        self._epochs = self._misses = 0
        self._travels: deque[float] = deque(maxlen=_REVIEW_EVERY)
        self._estimate, self._optimism = math.inf, 1.0
        self.restart(plan, dtype, start, duals)

    def restart(
        self, plan: Plan, dtype: np.dtype, start: np.ndarray | None, duals: np.ndarray | None = None
    ) -> None:
        """Begin from a model, or from the best constant one. Its duals are derived if not given."""
        problem = self.problem
        self._earlier_work: tuple[float, int] = self.work if self._epochs else (0.0, 0)
        self.ascent: Rows = self._new_ascent(plan, dtype)
        self.model = problem.constant_model(dtype)
        if start is not None:
            self.model[:] = start
        mean = self._columns.mean.astype(dtype)
        if plan.n_hot:  # a replica sees the tail at once, but the drift only after a merge
            mean[plan.n_hot :] = 0
        variance = variances(self._columns, dtype, problem.n_threads)
        self._subproblem = Subproblem(problem, self.model, mean, variance, start is not None)
        self._totals = DualSums(0.0, np.zeros(problem.shape), np.zeros(problem.shape))
        self._stiffness: proximal.Stiffness | None = None
        self._streak, self._lost, self._last_objective = 0, 0.0, math.inf
        self._trend, self._rounds = Trend(), 1.0
        self._scale = 1.0  # of the objective
        if duals is not None:
            cast(Ascent, self.ascent).values[:] = duals
        elif start is not None:
            self.ascent.sweep(self.model, derive=True)
        if start is not None:
            self._totals = self.ascent.sums()
            self._rebuild()
            self._factors = certificate.balancing(self.ascent, self._totals)
        if problem.is_regression:
            self._scale = _or_one(self.ascent.sweep(self.model, sample=self._rng).mean_loss)

    @property
    def plan(self) -> Plan:
        return self.ascent.plan

    @property
    def duals(self) -> np.ndarray:
        return cast(Ascent, self.ascent).values

    @property
    def work(self) -> tuple[float, int]:
        """Passes over the rows so far, and floats merged."""
        passes, merged = self.ascent.work
        return self._earlier_work[0] + passes, self._earlier_work[1] + merged

    def epoch(self) -> bool:
        self._epochs += 1
        self._prepare()
        ascent, subproblem, term = self.ascent, self._subproblem, self._subproblem.term
        setting = self._damping.choose(self.plan, self._scale)
        momentum = max(self._streak - 1, 0) / (self._streak + 2)
        before = subproblem.recentre(ascent.table, setting, momentum, self._totals)
        rescaled, self._stiffness = setting.stiffness is not self._stiffness, setting.stiffness
        rounds = max(self._rounds, 1.0) if rescaled else self._rounds
        totals = ascent.ascend(
            term.scale,
            term.mean,
            subproblem.coupling,
            rescaled,
            setting.least_curvature,
            rounds=rounds,
        )
        self._last_estimate = self._estimate

        self._lost += self.plan.collisions * math.ceil(rounds)
        rounding = _ROUNDING[self.model.itemsize] * max(abs(totals.gain), abs(before))
        for rebuilt in (True,) if self._lost > _LOST_WRITES else (False, True):
            if rebuilt:
                self._rebuild()
            sums = subproblem.settle(ascent.table, totals, rebuilt)
            rise = subproblem.value(sums, totals) - before
            if rise >= -rounding or (self.plan.n_threads == 1 and math.isfinite(rise)):
                self._totals = totals
                self._take_stock(sums, rise, setting.held_by_threads)
                self._size_next_epoch()
                return True
        return False

    def _prepare(self) -> None:
        """Turn to the dearer, surer ways where the cheap ones have not been enough."""
        if self._epochs == _EXACT_MOMENTS_AT and self._columns.n_rows < self.problem.n_rows:
            self._columns, term = cast(Ascent, self.ascent).describe(), self._subproblem.term
            term.variance[:] = variances(self._columns, self.model.dtype, self.problem.n_threads)
            self._stiffness = None
        if self.model.dtype == np.float32 and precision.needs_float64(
            self.problem, self._epochs, self._misses
        ):
            self._optimism = 1.0
            self.restart(
                self.plan, np.dtype(np.float64), self.model, cast(Ascent, self.ascent).values
            )

    def _rebuild(self) -> None:
        """Recompute v from the duals, which undoes lost writes and rounding."""
        product = self.ascent.sweep(None, multiply=True).product
        self.ascent.table[N_GLOBALS:] = product[N_GLOBALS:]
        self._lost = 0.0

    def undo(self) -> None:
        """The dual fell, which only stale reads can cause."""
        if self.plan.n_threads == 1:
            raise ValueError(OVERFLOW)
        self.ascent.undo()
        self._subproblem.undo()
        self._rebuild()
        self._play_safer()
        self._estimate = self._expected = math.inf
        self._factors = certificate.balancing(self.ascent, self._totals)

    def _play_safer(self) -> None:
        self.ascent.replan(self.plan.backed_off())
        self._damping.reconsider()
        self._streak, self._trend = 0, Trend()

    def _take_stock(self, sums: np.ndarray, rise: float, held_by_threads: bool) -> None:
        """Estimate the gap on a sample, and steer the momentum and the stiffness by it."""
        problem = self.problem
        self._factors = certificate.balancing(self.ascent, self._totals)
        in_ball = certificate.within_l1_ball(problem, sums[proximal.LARGEST])
        rows = self.ascent.sweep(self.model, self._factors.scaled(in_ball), sample=self._rng)
        loss, slack = (rows.mean_loss, rows.slack / rows.weight) if rows.weight else (0.0, 0.0)
        penalty, alignment = float(sums[proximal.PENALTY].sum()), sums[proximal.ALIGNMENT]
        residue = penalty - float((in_ball * alignment).sum())  # the columns' part of the gap
        if problem.l2:
            # Balancing takes some of each class's own rows out of its v.
            conjugate = sums[proximal.CONJUGATE] * (1 + self._factors.squared_shortfall())
            residue += float(conjugate.sum()) / (2 * problem.l2)
        self._estimate = (slack + residue) / _or_one(loss + penalty)
        self._scale = min(self._scale, _or_one(loss + penalty))
        self._damping.observe(self._totals, self._scale)

        # Momentum pays only while the centre's travel, not the rows' steps, limits progress.
        unsolved = 0.0 if problem.has_certificate else _UNSOLVED * slack
        travel = float(sums[proximal.TRAVEL].sum()) / max(rise, unsolved, 1e-300)
        objective = self._totals.gain - float(alignment.sum()) + penalty + slack
        self._streak = 1 if objective > self._last_objective or travel < 1 else self._streak + 1
        self._last_objective = objective

        self._travels.append(travel)
        lopsided = residue / max(slack, 1e-300) if problem.has_certificate else travel
        if self._epochs % _REVIEW_EVERY == 0 and self._epochs > _REVIEW_EVERY:
            softened = self._damping.review(lopsided, statistics.median(self._travels))
            if softened and held_by_threads and self._epochs >= _TIGHTEN_FROM:
                self.ascent.replan(self.plan.tightened())
        elif self._epochs >= _REVIEW_EVERY and self._damping.is_urgent(travel):
            self._damping.review(lopsided, travel)
        if (
            self.plan.n_threads > 1
            and problem.has_certificate
            and self._trend.worsens(self._estimate)
        ):
            self._play_safer()

    def expected_gap(self) -> float:
        return self._expected if self.problem.has_certificate else math.nan

    def _size_next_epoch(self) -> None:
        """Longer in a slow fit, and partial at the end of a fast one."""
        if self._tol is None:
            return
        self._work_harder()
        self._expected = self._estimate * self._optimism
        fast = self._last_estimate > _FAST * self._estimate
        if fast and self.problem.matrix.cost >= _PARTIAL_FROM and self.problem.has_certificate:
            if _AIM * self._tol < self._expected < _FAST * _AIM * self._tol:
                self._rounds = 1 - _AIM * self._tol / self._expected
            self._expected /= _SURE

    def _work_harder(self) -> None:
        """Add rounds as the epochs pass or, where lost writes forbid that, give up threads."""
        affordable = int(_MAX_LOST / max(self.plan.collisions, _MAX_LOST / _MAX_ROUNDS))
        self._rounds = min(1 + self._epochs // _EPOCHS_PER_ROUND, max(affordable, 1))
        if not affordable and self._epochs % _EPOCHS_PER_HALVING == 0:
            self.ascent.replan(self.plan.halved())

    def check(self) -> Reading:
        problem, tol = self.problem, self._tol or 0.0
        if not problem.has_certificate:
            return reading(self.ascent.sweep(self.model).loss, math.nan, problem.negligible(tol))
        found = reading(*certificate.bounds(self.ascent, self._factors, self.model))
        gap = relative_gap(found.objective, found.bound)
        if self._expected <= tol < gap:
            self._missed(gap)
        return found

    def _missed(self, gap: float) -> None:
        """A check that the estimate called for has failed: trust it less, and suspect drift."""
        ratio = gap / max(self._estimate, 1e-300)
        self._optimism = min(math.sqrt(max(ratio, 1.0)), _SUSPECT)
        if ratio > _SUSPECT:
            self._misses += 1
            self._rebuild()


def _or_one(value: float) -> float:
    return value if value > 0 else 1.0
