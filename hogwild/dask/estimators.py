"""The estimators, as the client sees them."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hogwild.dask import cluster
from hogwild.dask.shards import Shards
from hogwild.dask.solver import ClusterSdca
from hogwild.data import targets, validation
from hogwild.engine.progress import Progress
from hogwild.kernels import lanes
from hogwild.linear.base import LinearModel
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor


class _OnCluster(LinearModel):
    def _survey(self, shards: Shards) -> tuple[LinearModel, float]:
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
        if not isinstance(X, da.Array) or X.ndim != 2:
            raise TypeError(
                "X must be a 2-D Dask array; for data in memory use the plain estimators"
            )
        if np.isnan(X.shape[1]):
            raise ValueError(
                "X has an unknown number of columns; call X.compute_chunk_sizes() first"
            )
        progress, rng = Progress(self.verbose), self._rng()
        with (
            self._unchanged_on_error() as previous,
            cluster.current_client() as client,
            contextlib.closing(Shards(client, X, y, sample_weight)) as shards,
        ):
            self.n_features_in_ = X.shape[1]
            solver, offset = cluster.surviving(lambda: self._begin(shards, rng, previous))
            shards.bytes = 0
            self._solve(solver, progress, None, offset)
            self.plan_, self.n_shards_ = solver.rows.local_plans[0], len(shards)
            self.bytes_per_round_ = shards.bytes / self.n_iter_
        return self

    def _begin(
        self, shards: Shards, rng: np.random.Generator, previous: dict[str, Any]
    ) -> tuple[ClusterSdca, float]:
        """The solver, with its shards in place, and the offset taken out of the targets."""
        shards.load(rng)
        encoder, offset = self._survey(shards)
        encoder.__dict__.pop("_coefficients", None)
        census = shards.call("prepare", encoder, offset)
        if census.weight == 0:
            raise ValueError("all sample weights are zero")

        def reload() -> None:
            shards.load(rng)
            shards.call("prepare", encoder, offset)

        n_outputs = encoder._n_outputs()
        no_rows = validation.csr(
            np.zeros(1, int), np.zeros(0, int), np.zeros(0), self.n_features_in_
        )
        values = np.zeros((0, *lanes.shape_for(n_outputs)))
        encoded = targets.Targets(
            values, validation.NO_WEIGHTS, n_outputs, census.positives / census.weight
        )
        problem = replace(self._problem(no_rows, encoded, census.weight), n_rows=census.n_rows)
        start = self._starting_point(previous, problem, None, offset)
        return ClusterSdca(problem, shards, census, reload, rng, start, self.tol), offset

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
                dask.delayed(_apply)(shared, block, example[:0]),
                (size, *example.shape[1:]),
                example.dtype,
            )
            for block, size in pairs
        ]
        return da.concatenate(parts)

    def predict(self, X: Any) -> Any:
        return self._by_block("predict", X)


def _apply(function: Callable[[Any], np.ndarray], block: Any, empty: np.ndarray) -> np.ndarray:
    return function(block) if block.shape[0] else empty


def _label_totals(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class and its weight or, for many labels a row, one such row."""
    y = targets.labels(y, len(y))
    if y.ndim == 2:
        return y[:1], np.ones(1)
    classes, places = targets.encode(y)
    return classes, targets.totals_by_class(places, weights, len(classes))


def _mean_and_weight(y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    y, weight = targets.numbers(y, len(y)), weights.sum() if len(weights) else len(y)
    return targets.mean(y, weights) if weight else 0.0, weight


class DaskHogwildClassifier(_OnCluster, HogwildClassifier):
    """`HogwildClassifier`, trained on a Dask cluster."""

    def _survey(self, shards: Shards) -> tuple[LinearModel, float]:
        found = shards.call("survey", _label_totals)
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

    def _survey(self, shards: Shards) -> tuple[LinearModel, float]:
        means, weights = np.transpose(shards.call("survey", _mean_and_weight))
        centred = self._centres_targets() and weights.any()
        return self._local(), targets.mean(means, weights) if centred else 0.0
