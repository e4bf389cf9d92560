"""The linear estimators that choose their own alpha. docs/tuning.md describes them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from hogwild.data import targets, validation
from hogwild.data.store import Store
from hogwild.engine.progress import Progress
from hogwild.kernels import host
from hogwild.linear.base import LinearModel, Prepared
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.linear.objective import Problem
from hogwild.linear.tuning import folds, gram, grid
from hogwild.linear.tuning.scores import HeldOut
from hogwild.linear.tuning.search import Split, search
from hogwild.linear.tuning.splits import splits_of

_CONSTRAINTS = {
    "penalty": [StrOptions({"l2", "l1", "elasticnet"})],
    "alphas": ["array-like", None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
}


class _Tuned(LinearModel):
    _plain: ClassVar[Any]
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
            solvers = folds.Solvers(self._request(), problem, data.layout, rng)
            splits = [
                Split(
                    _fold(folds.among(problem, train), solvers).fit,
                    HeldOut(problem, test, data.encoded).score,
                    self._judge(X, y, sample_weight, data, test),
                    len(test),
                )
                for train, test in splits_of(self.cv, X, y, groups, data.encoded)
            ]
            alphas = (
                grid.from_data(problem, data.layout.columns)
                if self.alphas is None
                else grid.given(self.alphas)
            )
            with progress.counting("choosing alpha", "fit") as count:
                self.alpha_, self.alphas_, self.scores_ = search(splits, alphas, count)
            del splits  # and their models
            solver = solvers.new(folds.at(problem, self.alpha_), self.tol)
            self._solve(solver, progress, data.features, data.offset)
        return self

    @property
    def best_estimator_(self) -> Any:
        """The fitted model as a plain estimator whose alpha is `alpha_`. They share arrays."""
        check_is_fitted(self)
        plain = self._plain(alpha=self.alpha_)
        own = {"alphas", "cv", "scoring", "alpha_", "alphas_", "scores_"}
        vars(plain).update({name: item for name, item in vars(self).items() if name not in own})
        return plain

    def _judge(
        self, X: Any, y: Any, sample_weight: Any, data: Prepared, rows: np.ndarray
    ) -> Callable[[np.ndarray], float] | None:
        """The user's score of a model on some rows."""
        if self.scoring is None:
            return None
        from sklearn.metrics import check_scoring  # slow to import

        scoring, candidate = check_scoring(self, self.scoring), copy.copy(self)
        weights = targets.sample_weights(sample_weight, data.layout.matrix.n_rows)
        options = {"sample_weight": weights[rows]} if len(weights) else {}

        def judge(model: np.ndarray) -> float:
            judged = copy.copy(candidate)
            judged._hold(model, data.encoded.n_outputs, data.features, data.offset)
            return scoring(judged, _rows_of(X, rows), _rows_of(y, rows), **options)

        return judge


def _fold(problem: Problem, solvers: folds.Solvers) -> folds.Fold | gram.GramFold:
    if solvers.request.solver in ("auto", "newton") and gram.suits(problem):
        return gram.GramFold(problem)
    return folds.Fold(problem, solvers)


def _rows_of(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, Store):
        return replace(data, matrix=validation.as_matrix(validation.to_scipy(data.matrix)[rows], 1))
    return _safe_indexing(indexable(data)[0], rows)


class HogwildClassifierCV(_Tuned, HogwildClassifier):
    """`HogwildClassifier`, with alpha chosen by cross-validation."""

    _plain = HogwildClassifier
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

    _plain = HogwildRegressor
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
