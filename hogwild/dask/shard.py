"""What runs on a worker: its blocks of rows, their duals, and the same lock-free epochs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker
from scipy import sparse

from hogwild.dask.tree import Node
from hogwild.data import columns, targets, validation
from hogwild.engine import planner
from hogwild.engine.plan import Plan
from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.base import LinearModel
from hogwild.linear.passes import DualSums, Factors, RowSums
from hogwild.linear.solvers.sdca.rows import LocalRows


class Census(NamedTuple):
    """Sums over a shard's rows."""

    n_rows: int
    weight: float
    positives: np.ndarray
    moments: np.ndarray  # of each column: rows that store it, Σ s·x and Σ s·x²


class Shard(Node):
    """Its arrays are in its own order of columns; what comes and goes is in the user's."""

    def __init__(self, blocks: list[tuple[Any, Any, Any]], n_features: int, seed: int) -> None:
        Xs, ys, weights = zip(*blocks, strict=True)
        for X, y in zip(Xs, ys, strict=True):
            if X.shape != (declared := (len(y), n_features)):
                raise ValueError(
                    f"a block of X has shape {X.shape}, but was declared as {declared}"
                )
        # vstack trusts its input.
        checked = [validation.to_scipy(validation.as_matrix(X, 1)) for X in Xs]
        self._X = checked[0] if len(checked) == 1 else sparse.vstack(checked, format="csr")
        self._y = np.concatenate(ys)
        self._weights = targets.sample_weights(
            None if weights[0] is None else np.concatenate(weights), len(self._y)
        )
        self._rng = np.random.default_rng(seed)

    def survey(self, summarise: Callable[[np.ndarray, np.ndarray], Any]) -> list[Any]:
        return [summarise(self._y, self._weights)]

    def prepare(self, estimator: LinearModel, offset: float) -> Census:
        """Encode the targets and arrange the columns. `estimator` knows all the data's classes."""
        encoded = estimator._batch_targets(self._y, self._weights, len(self._y), offset)
        resources = estimator._resources()
        if resources.n_jobs is None:  # not OMP_NUM_THREADS, which Dask sets to 1 on every worker
            resources = replace(resources, n_jobs=-1, cores=get_worker().state.nthreads)
        matrix = validation.as_matrix(
            self._X, resources.real_threads, sort=resources.mode == "locked"
        )
        layout = planner.arrange(matrix, encoded.weights, resources, encoded.width)
        self._n_columns, self._plan = matrix.n_columns, layout.plan
        self._columns = np.arange(matrix.n_columns) if layout.origin is None else layout.origin
        self._rows = np.concatenate([np.arange(N_GLOBALS), N_GLOBALS + self._columns])
        self._problem = replace(
            estimator._problem(layout.matrix, encoded), n_threads=resources.real_threads
        )
        del self._X  # the layout may hold a copy
        return self._census()

    def _census(self) -> Census:
        problem = self._problem
        weight = problem.examples.weights.sum() if len(problem.examples.weights) else problem.n_rows
        moments = np.zeros((self._n_columns, 3))
        moments[self._columns], _ = columns.moments(
            problem.matrix, problem.n_threads, problem.examples.weights
        )
        return Census(problem.n_rows, float(weight), problem.prior * weight, moments)

    def start(self, unit: float, l1: float, l2: float) -> list[Plan]:
        """Begin with duals of 0. The arguments depend on the weight of all shards' rows."""
        examples = self._problem.examples._replace(unit=unit)
        problem = replace(self._problem, examples=examples, l1=l1, l2=l2)
        self._duals = LocalRows(problem, self._plan, np.dtype(float), self._rng, undoable=True)
        return [self._duals.plan]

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
        rounds: int,
        boldness: float,
    ) -> tuple[np.ndarray, DualSums, float]:
        """The change that this shard makes to the weights, its duals' sums, and its passes."""
        duals = self._duals
        if scaling is not None:
            self._scale, self._mean = (array[self._columns] for array in scaling)
        duals.table[:] = before = table[self._rows]
        passes, _ = duals.work
        totals = duals.ascend(
            self._scale,
            self._mean,
            np.array(coupling),
            scaling is not None,
            least_curvature,
            rounds,
            float(boldness),
        )
        return (
            self._spread((duals.table - before) / boldness),
            totals,
            (duals.work[0] - passes) * len(duals.values),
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
        rows = self._duals.sweep(
            model,
            _writable(factors),
            sample=self._rng if sample else None,
            derive=derive,
            multiply=multiply,
        )
        if sample and rows.weight:  # each shard's sample must count as much as the shard
            problem = self._duals.problem
            whole = problem.examples.unit / self._problem.examples.unit
            return RowSums(
                whole, whole * rows.mean_loss, whole * rows.slack / rows.weight, rows.product
            )
        return rows._replace(product=self._spread(rows.product)) if multiply else rows

    def sums(self, factors: Factors | None) -> DualSums:
        return self._duals.sums(_writable(factors))

    def by_class(self) -> np.ndarray:
        return self._duals.by_class()

    def back_off(self) -> list[Plan]:
        self._duals.undo()
        self._duals.replan(self._duals.plan.backed_off())
        return [self._duals.plan]


def _writable(factors: Factors | None) -> Factors | None:
    """Arrays arrive read-only at times, which would compile the kernels again."""
    return factors and factors._replace(by_sign=factors.by_sign.copy())
