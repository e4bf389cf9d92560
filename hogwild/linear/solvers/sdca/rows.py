"""SDCA's work on the rows: one lock-free pass, then more over the rows that still move."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from hogwild.engine import order, planner
from hogwild.engine.engine import Engine
from hogwild.engine.plan import Plan
from hogwild.kernels import lanes
from hogwild.linear.objective import Problem
from hogwild.linear.passes import DualRows, Duals, DualSums
from hogwild.linear.solvers.sdca.step import DualStep

# Of the mean squared residual, the share above which a row gets further steps. With a kink, in the
# loss or from L1, they pay only where most rows stand still, and then for nearly all the others.
_RESTLESS, _RESTLESS_AT_KINK = 0.8, 0.1


class Rows(DualRows, Protocol):
    """Where SDCA's rows and their duals live: on this machine, or on a cluster."""

    values: np.ndarray  # the duals that are on this machine

    @property
    def plan(self) -> Plan: ...

    @property
    def table(self) -> np.ndarray: ...

    @property
    def work(self) -> tuple[float, int]: ...

    def replan(self, plan: Plan) -> None: ...

    def ascend(
        self,
        scale: np.ndarray,
        mean: np.ndarray,
        coupling: np.ndarray,
        rescaled: bool,
        least_curvature: float,
        rounds: int,
    ) -> DualSums: ...

    def undo(self) -> None: ...


class LocalRows(Duals):
    """Duals that can be improved. `table` holds the weights that they imply."""

    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        dtype: np.dtype,
        rng: np.random.Generator,
        undoable: bool = False,
    ) -> None:
        n_rows, own = problem.matrix.n_rows, problem.shape if problem.l1 else ()
        super().__init__(problem, lanes.zeros(n_rows, problem.shape, dtype))
        self._rng, self._undoable = rng, undoable
        self._lean, self._square = lanes.zeros(n_rows, own, dtype), lanes.zeros(n_rows, own, dtype)
        self._residual = np.zeros(n_rows, dtype)
        weights = problem.examples.weights  # held-out rows have none, and need no visit
        self._counted = np.empty(0, np.int64) if weights.all() else np.flatnonzero(weights)
        self._saved = self.values
        self._passes, self._is_uniform = 0.0, False
        self.engine = Engine(plan, problem.new_table(dtype))

    @property
    def plan(self) -> Plan:
        return self.engine.plan

    @property
    def table(self) -> np.ndarray:
        return self.engine.table

    @property
    def work(self) -> tuple[float, int]:
        return self._passes, self.engine.merged_floats

    def replan(self, plan: Plan) -> None:
        self.engine = self.engine.replanned(plan)

    def ascend(
        self,
        scale: np.ndarray,
        mean: np.ndarray,
        coupling: np.ndarray,
        rescaled: bool,
        least_curvature: float,
        rounds: int,
        boldness: float = 1.0,
    ) -> DualSums:
        """Run an epoch of so many rounds. A row stands for `boldness` rows."""
        problem, count = self.problem, len(self._counted) or len(self.values)
        if self._saved is self.values and (self.plan.n_threads > 1 or self._undoable):
            self._saved = lanes.zeros(len(self.values), problem.shape, self.values.dtype)
        self._saved, self.values = self.values, self._saved  # the first round fills them in
        if rescaled:
            self._is_uniform = scale.ndim == 1 and bool(scale[0] == scale.min() == scale.max())
        rule = DualStep(
            problem.examples._replace(unit=boldness * problem.examples.unit),
            self._saved,
            self.values,
            scale[:1] if self._is_uniform else scale,
            mean,
            coupling,
            self._lean,
            self._square,
            rescaled,
            least_curvature,
            self._residual,
        )
        shift = order.longest_shift(self.plan, order.SHORT_SHIFT)
        for _ in range(rounds):
            rows = order.shuffled(count, self._rng, shift)._replace(subset=self._counted)
            self.engine.run(rule, rows, problem.row_cost)
            self._passes += 1
            rule = rule._replace(before=self.values, rescaled=False)
            self._sweep_restless(rule)
        return self.sums()

    def _sweep_restless(self, rule: DualStep) -> None:
        """Support vectors, or duplicates with different labels, need many more steps than most."""
        problem, plan, n_rows = self.problem, self.plan, len(self.values)
        share = _RESTLESS if problem.loss.smoothing and not problem.l1 else _RESTLESS_AT_KINK
        restless = self._residual > share * self._residual.sum() / n_rows
        count = int(np.count_nonzero(restless))
        if not 0 < 2 * count < n_rows:
            return
        rows, cost = np.flatnonzero(restless), count * problem.row_cost
        period = planner.period_among(count / n_rows, plan)
        # A lone thread takes all sweeps in one launch. Racing threads must not share a row.
        alone = plan.n_threads == 1 or planner.is_for_one_thread(cost, self.table.size)
        # Half a pass: more gains less than a new epoch does. Less, while many threads stand idle.
        n_sweeps = max(n_rows // (count * max(plan.n_threads * alone, 2)), 1)
        shift = order.longest_shift(replace(plan, period=period), order.SHORT_SHIFT)
        for part in [np.tile(rows, n_sweeps)] if alone else [rows] * n_sweeps:
            visits = order.shuffled_subset(part, self._rng, shift)
            self.engine.run(rule, visits, problem.row_cost, period, alone)
        self._passes += n_sweeps * count / n_rows

    def undo(self) -> None:
        self.values[:] = self._saved
