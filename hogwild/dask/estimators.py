"""The estimators, as the client sees them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future, get_client
from scipy import sparse
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hogwild.dask.shards import Shards
from hogwild.dask.solver import ClusterSdca, surviving
from hogwild.data import targets, validation
from hogwild.engine.progress import Progress
from hogwild.kernels import lanes
from hogwild.linear.base import LinearModel
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor


class _OnCluster(LinearModel):
    def _survey(self, client: Client, blocks: list[Future]) -> tuple[LinearModel, float]:
        """The estimator that encodes targets on the workers, and the offset that it takes out."""
        raise NotImplementedError

    def _local(self) -> Any:
        """The same model as a single-machine estimator, without what need not travel."""
        kind = HogwildClassifier if isinstance(self, HogwildClassifier) else HogwildRegressor
        local = kind.__new__(kind)
        local.__dict__.update(vars(self), callback=None, random_state=None)
        return local

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a Dask array that is chunked by rows. The rows stay on the workers."""
        self._validate_params()
        if self.solver not in ("auto", "sdca") or self.early_stopping:
            raise ValueError("on Dask the solver is sdca, and early_stopping is not available")
        client, progress, rng = get_client(), Progress(self.verbose), self._rng()
        blocks = client.compute(_blocks(X, y, sample_weight))
        with self._unchanged_on_error() as previous:
            self.n_features_in_ = X.shape[1]
            encoder, offset = self._survey(client, blocks)
            encoder.__dict__.pop("_coefficients", None)
            shards = Shards(client, blocks, encoder, offset)

            def begin() -> ClusterSdca:
                census = shards.load(rng)
                if census.weight == 0:
                    raise ValueError("all sample weights are zero")
                n_outputs = encoder._n_outputs()
                no_rows = validation.csr(
                    np.zeros(1, int), np.zeros(0, int), np.zeros(0), X.shape[1]
                )
                values = np.zeros((0, *lanes.shape_for(n_outputs)))
                encoded = targets.Targets(
                    values, validation.NO_WEIGHTS, n_outputs, census.positives / census.weight
                )
                problem = replace(self._problem(no_rows, encoded), n_rows=census.n_rows)
                return ClusterSdca(
                    problem,
                    shards,
                    census,
                    rng,
                    self._starting_point(previous, problem, None, offset),
                    self.tol,
                )

            try:
                solver = surviving(begin)
                shards.bytes = shards.exchanges = 0
                self._solve(solver, progress, None, offset)
            finally:
                shards.close()
            self.plan_, self.n_shards_ = solver.ascent.local_plans[0], len(shards)
            self.bytes_per_round_ = shards.bytes / self.n_iter_
        return self

    def _by_block(self, method: str, X: Any) -> Any:
        """A lazy Dask array for a Dask array, and otherwise the plain result."""
        check_is_fitted(self)
        function: Callable[[Any], np.ndarray] = getattr(self._local(), method)
        if not isinstance(X, da.Array):
            return function(X)
        example = function(sparse.csr_matrix((1, X.shape[1])))
        shared, X = dask.delayed(function), X.rechunk({1: -1})
        pairs = zip(X.to_delayed().ravel(), X.chunks[0], strict=True)
        parts = [
            da.from_delayed(
                dask.delayed(_apply)(shared, block), (size, *example.shape[1:]), example.dtype
            )
            for block, size in pairs
            if size
        ]
        return da.concatenate(parts)

    def predict(self, X: Any) -> Any:
        return self._by_block("predict", X)


def _apply(function: Callable[[Any], np.ndarray], block: Any) -> np.ndarray:
    return function(block)


def _blocks(X: Any, y: Any, weights: Any) -> list[Any]:
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise TypeError("X must be a 2-D Dask array; for data in memory use the plain estimators")
    if np.isnan(X.shape).any():
        raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first")
    columns = [X.rechunk({1: -1}).to_delayed().ravel()]
    for name, array in ("y", y), ("sample_weight", weights):
        if array is None and name != "y":
            columns.append([None] * X.numblocks[0])
            continue
        if not dask.is_dask_collection(array):  # Dask cannot choose chunks for strings
            array = da.from_array(np.asarray(array), chunks=-1)
        array = da.asarray(array)
        if array.shape[:1] != X.shape[:1]:
            raise ValueError(f"{name} has shape {array.shape}, but X has {X.shape[0]} rows")
        columns.append(array.rechunk((X.chunks[0], *array.shape[1:])).to_delayed().ravel())
    return [
        dask.delayed(tuple)(list(parts))
        for *parts, size in zip(*columns, X.chunks[0], strict=True)
        if size
    ]


def _label_totals(block: tuple[Any, Any, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each class and its weight or, for many labels a row, one such row."""
    _, y, weights = block
    y, weights = targets.labels(y, len(y)), targets.sample_weights(weights, len(y))
    if y.ndim == 2:
        return y[:1], np.ones(1)
    classes, places = targets.encode(y)
    return classes, targets.totals_by_class(places, weights, len(classes))


def _target_totals(block: tuple[Any, Any, Any]) -> tuple[float, float]:
    _, y, weights = block
    y, weights = targets.numbers(y, len(y)), targets.sample_weights(weights, len(y))
    return (float(y @ weights), float(weights.sum())) if len(weights) else (float(y.sum()), len(y))


class DaskHogwildClassifier(_OnCluster, HogwildClassifier):
    """`HogwildClassifier`, trained on a Dask cluster."""

    def _survey(self, client: Client, blocks: list[Future]) -> tuple[LinearModel, float]:
        found = client.gather(client.map(_label_totals, blocks))
        labels, totals = map(np.concatenate, zip(*found, strict=True))
        self._targets(labels, totals, len(labels))  # sets the classes, as all the rows would
        encoder = self._local()
        if self.class_weight is not None:
            classes, places = targets.encode(labels)
            factors = targets.class_weights(self.class_weight, classes, np.bincount(places, totals))
            encoder.class_weight = dict(zip(classes.tolist(), factors.tolist(), strict=True))
        return encoder, 0.0

    def decision_function(self, X: Any) -> Any:
        return self._by_block("decision_function", X)

    @available_if(HogwildClassifier._has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        return self._by_block("predict_proba", X)

    @available_if(HogwildClassifier._has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        return self._by_block("predict_log_proba", X)


class DaskHogwildRegressor(_OnCluster, HogwildRegressor):
    """`HogwildRegressor`, trained on a Dask cluster."""

    def _survey(self, client: Client, blocks: list[Future]) -> tuple[LinearModel, float]:
        total, weight = np.sum(client.gather(client.map(_target_totals, blocks)), axis=0)
        return self._local(), float(total / weight) if self.fit_intercept and weight else 0.0
