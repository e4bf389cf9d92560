"""SDCA with its rows on many machines.

In a round each shard takes steps as if all shards took the same, and their changes are added up
(CoCoA+, Ma and others, 2015). The proximal term, the gap and the stopping are a single machine's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hogwild.dask.cluster import LostError, surviving
from hogwild.dask.shard import Census
from hogwild.dask.shards import Shards
from hogwild.data.columns import Columns
from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.linear.objective import Problem
from hogwild.linear.passes import DualSums, Factors, RowSums
from hogwild.linear.solvers.sdca.rows import Rows
from hogwild.linear.solvers.sdca.solver import Sdca

_STALENESS = 0.1  # of the rows, as the overlap to damp for: shards sorted by label need about this


class _ClusterRows(Rows):
    """Stands in for one machine's duals, and passes each request on to the shards."""

    def __init__(self, problem: Problem, shards: Shards, weight: float) -> None:
        self.problem, self._shards, self.values = problem, shards, np.empty(0)
        self.local_plans: list[Plan] = shards.call("start", 1 / weight, problem.l1, problem.l2)
        self._table, self._passes = problem.new_table(float), 0.0
        n_lanes = len(shards) * max(plan.n_threads for plan in self.local_plans)
        overlap = _STALENESS if len(shards) > 1 else self.local_plans[0].overlap / problem.n_rows
        self._plan = Plan(
            self.local_plans[0].mode,
            n_lanes,
            period=int(overlap * problem.n_rows / max(n_lanes - 1, 1)) + 1,
            collisions=max(plan.collisions for plan in self.local_plans),
        )

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def table(self) -> np.ndarray:
        return self._table

    @property
    def work(self) -> tuple[float, int]:
        return self._passes, 0

    def replan(self, plan: Plan) -> None:
        """Only the damping follows: the shards stay, and with them the need for the safeguard."""
        self._plan = plan if plan.n_threads > 1 else replace(self._plan, period=1)

    def ascend(
        self,
        scale: np.ndarray,
        mean: np.ndarray,
        coupling: np.ndarray,
        rescaled: bool,
        least_curvature: float,
        rounds: int,
    ) -> DualSums:
        scaling = (scale, mean) if rescaled else None
        change, totals, rows = self._shards.call(
            "ascend", self._table, scaling, coupling, least_curvature, rounds, len(self._shards)
        )
        self._table += change
        self._passes += rows / self.problem.n_rows
        return totals

    def sweep(
        self,
        model: np.ndarray | None,
        factors: Factors | None = None,
        *,
        sample: np.random.Generator | None = None,
        derive: bool = False,
        multiply: bool = False,
    ) -> RowSums:
        rows = self._shards.call("sweep", model, factors, sample is not None, derive, multiply)
        return rows._replace(product=np.require(rows.product, requirements="W"))

    def sums(self, factors: Factors | None = None) -> DualSums:
        return self._shards.call("sums", factors)

    def by_class(self) -> np.ndarray:
        return self._shards.call("by_class")

    def undo(self) -> None:
        self.local_plans = self._shards.call("back_off")


class ClusterSdca(Sdca):
    """When a worker dies, the rest share its blocks and carry on from the latest model."""

    rows: _ClusterRows

    def __init__(
        self,
        problem: Problem,
        shards: Shards,
        census: Census,
        reload: Callable[[], object],
        rng: np.random.Generator,
        start: np.ndarray | None,
        tol: float | None,
    ) -> None:
        self._reload = reload
        columns = Columns.from_moments(census.moments, census.n_rows, census.weight)
        super().__init__(
            problem,
            columns,
            Plan(),
            rng,
            start,
            np.dtype(float),
            tol,
            lambda *_: _ClusterRows(problem, shards, census.weight),
        )

    def _recover(self) -> None:
        self._reload()
        self.restart(self.model.dtype)

    def epoch(self) -> bool:
        return surviving(super().epoch, self._recover)

    def undo(self) -> None:
        try:
            super().undo()
        except LostError:  # new duals have no epoch to undo
            surviving(self._recover)

    def check(self) -> Reading:
        return surviving(super().check, self._recover)
