"""The linear estimators that choose their own alpha. docs/tuning.md describes them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils._param_validation import StrOptions

from hogwild.data import targets, validation
from hogwild.data.store import Store
from hogwild.engine.progress import Progress
from hogwild.kernels import host
from hogwild.linear.base import LinearModel, Prepared
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.linear.objective import Problem
from hogwild.linear.solvers import choice
from hogwild.linear.tuning import folds, grid, scores

_SEARCH_TOL = 1e-2
_CONSTRAINTS = {
    "penalty": [StrOptions({"l2", "l1", "elasticnet"})],
    "alphas": ["array-like", None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
}


class _Tuned(LinearModel):
    alphas: Any
    cv: Any
    scoring: Any
    warm_start, early_stopping, callback = False, False, None

    @property
    def partial_fit(self) -> Any:
        raise AttributeError("a search needs all the data; partial_fit needs a plain estimator")

    def _alpha(self, total_weight: float) -> float:
        return 1.0  # the search scales it

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score alphas on the splits of `cv`, which gets `groups`, and fit all rows at the best."""
        self._validate_params()
        progress, rng = Progress(self.verbose), self._rng()
        with self._unchanged_on_error(), host.one_blas_thread():
            data = self._prepare(X, y, sample_weight, rng)
            problem = self._problem(data.layout.matrix, data.encoded)
            request = self._request()
            rough = replace(request, tol=request.tol and max(request.tol, _SEARCH_TOL))
            splits = self._splits(data, groups)
            paths = [
                folds.Fold(folds.among(problem, train), data.layout, rough, rng)
                for train, _ in splits
            ]
            judge = self._judge(X, y, sample_weight, data, problem)
            table: dict[int, list[float]] = {}

            def score(place: int) -> float:
                table[place] = [
                    judge(path.fit(alphas[place]), test)
                    for path, (_, test) in zip(paths, splits, strict=True)
                ]
                return float(np.mean(table[place]))

            if self.alphas is None:
                alphas, first = grid.from_data(problem, data.layout.columns)
                means = grid.walk(score, first, len(alphas))
            else:
                alphas = np.unique(np.asarray(self.alphas, float))[::-1]
                means = {place: score(place) for place in range(len(alphas))}
            self.alpha_, self.alphas_ = float(alphas[grid.best(means)]), alphas[sorted(table)]
            self.scores_ = np.array([table[place] for place in sorted(table)])
            solver = choice.choose(request, folds.at(problem, self.alpha_), data.layout, rng, None)
            self._solve(solver, progress, data.features, data.offset)
        return self

    def _splits(self, data: Prepared, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        rows, strata = np.arange(data.layout.matrix.n_rows), data.encoded.strata
        splitter = check_cv(self.cv, strata, classifier=strata is not None)
        return [(rows[train], rows[test]) for train, test in splitter.split(rows, strata, groups)]

    def _judge(
        self, X: Any, y: Any, sample_weight: Any, data: Prepared, problem: Problem
    ) -> Callable[[np.ndarray, np.ndarray], float]:
        """The score of a model on some rows."""
        if self.scoring is None:
            exclusive = problem.n_outputs > 1 and data.encoded.strata is not None
            return lambda model, rows: (
                -scores.held_out_loss(folds.among(problem, rows), model, exclusive)
            )
        scoring, candidate = check_scoring(self, self.scoring), copy.copy(self)
        weights = targets.sample_weights(sample_weight, problem.n_rows)

        def judge(model: np.ndarray, rows: np.ndarray) -> float:
            candidate._hold(model, problem.n_outputs, data.features, data.offset)
            options = {"sample_weight": weights[rows]} if len(weights) else {}
            return scoring(candidate, _rows_of(X, rows), _rows_of(y, rows), **options)

        return judge


def _rows_of(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, Store):
        return replace(data, matrix=validation.as_matrix(validation.to_scipy(data.matrix)[rows], 1))
    return _safe_indexing(indexable(data)[0], rows)


class HogwildClassifierCV(_Tuned, HogwildClassifier):
    """`HogwildClassifier`, with alpha chosen by cross-validation."""

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        HogwildClassifier._parameter_constraints | _CONSTRAINTS
    )

    def __init__(
        self,
        loss: str = "hinge",
        *,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        penalty: str = "l2",
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        solver: str = "auto",
        mode: str = "hogwild",
        hot_features: int | str = "auto",
        n_jobs: int | None = None,
        tol: float | None = 1e-3,
        max_iter: int = 1000,
        random_state: Any = None,
        learning_rate: str = "decay",
        eta0: float | None = None,
        average: bool = False,
        sampling: str = "without_replacement",
        verbose: int = 0,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store_parameters(locals())


class HogwildRegressorCV(_Tuned, HogwildRegressor):
    """`HogwildRegressor`, with alpha chosen by cross-validation."""

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        HogwildRegressor._parameter_constraints | _CONSTRAINTS
    )

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        penalty: str = "l2",
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        solver: str = "auto",
        mode: str = "hogwild",
        hot_features: int | str = "auto",
        n_jobs: int | None = None,
        tol: float | None = 1e-3,
        max_iter: int = 1000,
        random_state: Any = None,
        learning_rate: str = "decay",
        eta0: float | None = None,
        average: bool = False,
        sampling: str = "without_replacement",
        verbose: int = 0,
        epsilon: float = 0.1,
        quantile: float = 0.5,
    ) -> None:
        self._store_parameters(locals())
