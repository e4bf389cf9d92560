"""What runs on a worker: its blocks of rows, their duals, and the same lock-free epochs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker
from scipy import sparse

from hogwild.data import columns, targets, validation
from hogwild.data.targets import Targets
from hogwild.engine import planner
from hogwild.engine.plan import Plan
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.base import LinearModel
from hogwild.linear.passes import DualSums, Factors, RowSums
from hogwild.linear.solvers.sdca.rows import Ascent

# Duals change in place, which a Dask future must not, so they live here under a fit's own key.
_shards: dict[str, "Shard"] = {}


class ShardLostError(Exception):
    """The worker that held a shard has gone."""


class Census(NamedTuple):
    """Sums over a shard's rows."""

    n_rows: int
    weight: float
    positives: np.ndarray
    moments: np.ndarray  # of each column: rows that store it, Σ s·x and Σ s·x²


def call(key: str, method: str, arguments: tuple[Any, ...]) -> Any:
    if key not in _shards:
        raise ShardLostError(key)
    with np.errstate(all="ignore"):
        return getattr(_shards[key], method)(*arguments)


def forget(prefix: str) -> None:
    for key in [key for key in _shards if key.startswith(prefix)]:
        _shards.pop(key, None)


def load(
    key: str, estimator: LinearModel, offset: float, seed: int, blocks: list[tuple[Any, Any, Any]]
) -> Census:
    """Join a worker's blocks into a shard. `estimator` knows the classes of all the data."""
    Xs, ys, weights = zip(*blocks, strict=True)
    for X, y in zip(Xs, ys, strict=True):
        if X.shape != (declared := (len(y), estimator.n_features_in_)):
            raise ValueError(f"a block of X has shape {X.shape}, but was declared as {declared}")
    checked = [
        validation.to_scipy(validation.as_matrix(X, 1)) for X in Xs
    ]  # vstack trusts its input
    X = checked[0] if len(checked) == 1 else sparse.vstack(checked, format="csr")
    y = np.concatenate(ys)
    weight = targets.sample_weights(None if weights[0] is None else np.concatenate(weights), len(y))
    _shards[key] = Shard(estimator, X, estimator._batch_targets(y, weight, len(y), offset), seed)
    return _shards[key].census()


class Shard:
    """Its arrays are in its own order of columns; what comes and goes is in the user's."""

    def __init__(self, estimator: LinearModel, X: Any, encoded: Targets, seed: int) -> None:
        resources = estimator._resources()
        if resources.n_jobs is None:
            resources = replace(resources, cores=get_worker().state.nthreads)
        matrix = validation.as_matrix(X, resources.real_threads, sort=resources.mode == "locked")
        layout = planner.arrange(matrix, encoded.weights, resources, encoded.width)
        self._n_columns, self._plan = matrix.n_columns, layout.plan
        self._columns = np.arange(matrix.n_columns) if layout.origin is None else layout.origin
        self._rows = np.concatenate([np.arange(N_GLOBALS), N_GLOBALS + self._columns])
        self._problem = replace(
            estimator._problem(layout.matrix, encoded), n_threads=resources.real_threads
        )
        self._rng = np.random.default_rng(seed)

    def census(self) -> Census:
        problem = self._problem
        weight = problem.examples.weights.sum() if len(problem.examples.weights) else problem.n_rows
        moments = np.zeros((self._n_columns, 3))
        moments[self._columns], _ = columns.moments(
            problem.matrix, problem.n_threads, problem.examples.weights
        )
        return Census(problem.n_rows, float(weight), problem.prior * weight, moments)

    def start(self, unit: float) -> list[Plan]:
        problem = replace(self._problem, examples=self._problem.examples._replace(unit=unit))
        self._ascent = Ascent(problem, self._plan, np.dtype(float), self._rng, undoable=True)
        return [self._ascent.plan]

    def _spread(self, table: np.ndarray) -> np.ndarray:
        whole = np.zeros((N_GLOBALS + self._n_columns, *table.shape[1:]))
        whole[self._rows] = table
        return whole

    def ascend(
        self,
        table: np.ndarray,
        scaling: tuple[np.ndarray, np.ndarray] | None,
        coupling: np.ndarray,
        least_curvature: float,
        boldness: float,
    ) -> tuple[np.ndarray, DualSums, float]:
        """The change that this shard makes to the weights, its duals' sums, and its passes."""
        ascent = self._ascent
        if scaling is not None:
            self._scale, self._mean = (array[self._columns] for array in scaling)
        ascent.table[:] = before = table[self._rows]
        passes, _ = ascent.work
        totals = ascent.ascend(
            self._scale,
            self._mean,
            np.array(coupling),
            scaling is not None,
            least_curvature,
            boldness,
        )
        return (
            self._spread((ascent.table - before) / boldness),
            totals,
            (ascent.work[0] - passes) * len(ascent.values),
        )

    def sweep(
        self,
        model: np.ndarray | None,
        factors: Factors | None,
        sample: bool,
        derive: bool,
        multiply: bool,
    ) -> RowSums:
        model = None if model is None else model[self._rows]
        rows = self._ascent.sweep(
            model,
            _writable(factors),
            sample=self._rng if sample else None,
            derive=derive,
            multiply=multiply,
        )
        if sample and rows.weight:  # each shard's sample must count as much as the shard
            problem = self._ascent.problem
            whole = problem.examples.unit / self._problem.examples.unit
            return RowSums(
                whole, whole * rows.mean_loss, whole * rows.slack / rows.weight, rows.product
            )
        return rows._replace(product=self._spread(rows.product)) if multiply else rows

    def sums(self, factors: Factors | None) -> DualSums:
        return self._ascent.sums(_writable(factors))

    def by_class(self) -> np.ndarray:
        return self._ascent.by_class()

    def back_off(self) -> list[Plan]:
        self._ascent.undo()
        self._ascent.replan(self._ascent.plan.backed_off())
        return [self._ascent.plan]


def _writable(factors: Factors | None) -> Factors | None:
    """Arrays arrive read-only at times, which would compile the kernels again."""
    return factors and factors._replace(by_sign=factors.by_sign.copy())
