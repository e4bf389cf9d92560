"""The linear estimators. docs/estimators.md describes their parameters and attributes."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from hogwild.data import targets
from hogwild.data.targets import Targets
from hogwild.engine.progress import Check
from hogwild.kernels import lanes
from hogwild.linear import losses
from hogwild.linear.losses.base import Loss
from hogwild.linear.streaming import StreamingModel


class HogwildClassifier(ClassifierMixin, StreamingModel):
    """A linear SVM or logistic regression, for two classes, many classes or many labels.

    Minimises Σ sᵢ loss(yᵢ, w·xᵢ + b) / Σ sᵢ + alpha · penalty(w) to within `tol` of its optimum.
    `C`, if given, sets alpha to 1 / (C · Σ sᵢ).
    Many classes are trained together: by softmax for "log_loss", and otherwise each against the
    rest.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StreamingModel._parameter_constraints,
        "loss": [StrOptions(set(losses.CLASSIFICATION))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        C: float | None = None,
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
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        callback: Callable[[Any, Check], bool | None] | None = None,
        verbose: int = 0,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store_parameters(locals())

    class_weight: dict[Any, float] | str | None
    classes_: np.ndarray
    multilabel_: bool
    sparse_output_: bool  # whether the labels came as a sparse matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _loss(self, n_outputs: int) -> Loss:
        return losses.named(self.loss, exclusive=n_outputs > 1 and not self.multilabel_)

    def _targets(self, y: Any, weights: np.ndarray, n_rows: int) -> tuple[Targets, float]:
        self.sparse_output_ = sparse.issparse(y)
        y = targets.labels(y, n_rows)
        self.multilabel_ = y.ndim == 2
        if self.multilabel_:
            self.classes_ = np.arange(y.shape[1])
            return self._indicator_targets(y, weights), 0.0
        classes, places = targets.encode(y)
        weights, totals = self._weigh(classes, places, weights)
        present = totals > 0
        self.classes_ = classes[present]
        if len(self.classes_) < 2:
            raise ValueError(
                f"y needs two classes or more with any weight, but has {len(self.classes_)} class"
            )
        if not present.all():  # a class with no weight is as if absent
            places = np.maximum(np.cumsum(present) - 1, 0)[places]
        return targets.one_of_many(places, weights, totals[present]), 0.0

    def _n_outputs(self) -> int:
        return len(self.classes_) if self.multilabel_ or len(self.classes_) > 2 else 1

    def _indicator_targets(self, y: np.ndarray, weights: np.ndarray) -> Targets:
        if self.class_weight is not None:
            raise ValueError("class_weight needs one label per row; for many, pass sample_weight")
        return targets.any_of_many(y, weights)

    def _weigh(
        self, classes: np.ndarray, places: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' weights with `class_weight` applied, and their sum in each class."""
        totals = targets.totals_by_class(places, weights, len(classes))
        if self.class_weight is None:
            return weights, totals
        targets.check_class_weight(self.class_weight, classes)
        factors = targets.class_weights(self.class_weight, classes, totals)
        return factors[places] * (weights if len(weights) else 1.0), factors * totals

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one AdaGrad pass over a batch. The first call needs every label in `classes`."""
        first = not self.__sklearn_is_fitted__()
        with self._batch(X) as matrix:
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight='balanced' needs all the data; give partial_fit a dict"
                )
            if first:
                self.sparse_output_ = sparse.issparse(y)
            y, weights = (
                targets.labels(y, matrix.n_rows),
                targets.sample_weights(sample_weight, matrix.n_rows),
            )
            if first:
                if classes is None and y.ndim == 1:
                    raise ValueError("classes must be passed on the first call to partial_fit.")
                self.multilabel_ = y.ndim == 2
                self.classes_ = (
                    np.arange(y.shape[1])
                    if self.multilabel_
                    else targets.encode(np.asarray(classes))[0]
                )
                if len(self.classes_) < 2:
                    raise ValueError("classes must name two or more, but has 1 class")
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError(
                    f"classes={classes!r} is not the same as before: {self.classes_!r}"
                )
            self._learn(matrix, self._batch_targets(y, weights, matrix.n_rows))
        return self

    def _batch_targets(
        self, y: Any, weights: np.ndarray, n_rows: int, offset: float = 0.0
    ) -> Targets:
        y = targets.labels(y, n_rows)
        if y.shape[1:] != ((len(self.classes_),) if self.multilabel_ else ()):
            raise ValueError(f"y has shape {y.shape}, which does not match the earlier batches")
        if self.multilabel_:
            return self._indicator_targets(y, weights)
        places = targets.places_among(self.classes_, y, weights)
        return targets.one_of_many(places, *self._weigh(self.classes_, places, weights))

    def decision_function(self, X: Any) -> np.ndarray:
        """Margins: shape (rows,) for two classes, and otherwise (rows, classes)."""
        margins = self._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict(self, X: Any) -> Any:
        """Each row's class or, for many labels, a 0/1 matrix that is sparse if y was."""
        blocks = self._scorer(X).blocks()
        if not self.multilabel_:
            return self.classes_[np.concatenate([_winners(margins) for margins in blocks])]
        if getattr(self, "sparse_output_", False):
            parts = [sparse.csr_matrix(margins > 0) for margins in blocks]
            return sparse.vstack(parts, format="csr", dtype=int)
        return np.concatenate([margins > 0 for margins in blocks], dtype=int)

    def _has_probabilities(self) -> bool:
        if not (self.loss in losses.CLASSIFICATION and losses.named(self.loss).has_probabilities):
            raise AttributeError(f"probabilities need loss='log_loss', not {self.loss!r}")
        return True

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        margins = self.decision_function(X)
        if margins.ndim == 1:
            return self._loss(1).log_probabilities(np.column_stack([-margins, margins]))
        return self._loss(margins.shape[1]).log_probabilities(margins)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(HogwildClassifier.predict_log_proba(self, X))


def _winners(margins: np.ndarray) -> np.ndarray:
    return (margins[:, 0] > 0).view(np.uint8) if margins.shape[1] == 1 else margins.argmax(axis=1)


class HogwildRegressor(RegressorMixin, StreamingModel):
    """Linear regression, of one target or of many.

    Minimises Σ sᵢ loss(yᵢ, w·xᵢ + b) / Σ sᵢ + alpha · penalty(w) to within `tol` of its optimum.
    `C`, if given, sets alpha to 1 / (C · Σ sᵢ).
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StreamingModel._parameter_constraints,
        "loss": [StrOptions(set(losses.REGRESSION))],
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "quantile": [Interval(Real, 0, 1, closed="neither")],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        C: float | None = None,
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
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        callback: Callable[[Any, Check], bool | None] | None = None,
        verbose: int = 0,
        epsilon: float = 0.1,
        quantile: float = 0.5,
    ) -> None:
        self._store_parameters(locals())

    epsilon: float
    quantile: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _loss(self, n_outputs: int = 1) -> Loss:
        return losses.named(self.loss, epsilon=self.epsilon, quantile=self.quantile)

    def _shaped(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients[:, 0] if coefficients.shape[1] == 1 else coefficients.T

    def _centres_targets(self) -> bool:
        """The intercept is free, so a mean of 1e6 can be taken out before it costs precision."""
        return self.fit_intercept and self._loss().sees_only_residuals

    def _targets(self, y: Any, weights: np.ndarray, n_rows: int) -> tuple[Targets, Any]:
        y = targets.numbers(y, n_rows, many=True)
        offset = targets.mean(y, weights) if self._centres_targets() else 0.0
        return self._encoded(y - offset, weights), offset

    def _batch_targets(
        self, y: Any, weights: np.ndarray, n_rows: int, offset: float = 0.0
    ) -> Targets:
        y = targets.numbers(y, n_rows, many=True)
        if y.ndim > 1:
            raise ValueError("y has many columns, which only fit on one machine takes")
        return self._encoded(y - offset, weights)

    def _encoded(self, y: np.ndarray, weights: np.ndarray) -> Targets:
        loss = self._loss()
        loss.check_targets(y)
        means = np.asarray(targets.mean(y, weights) if weights.any() or not len(weights) else 0.0)
        if y.ndim == 1:
            return Targets(y, weights, 1, means)
        values, n_outputs = lanes.pack(y, float), y.shape[1]
        values.reshape(len(y), -1)[:, n_outputs:] = loss.link(np.zeros(1))
        return Targets(values, weights, n_outputs, lanes.pack(means[None], float)[0])

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one AdaGrad pass over a batch."""
        with self._batch(X) as matrix:
            weights = targets.sample_weights(sample_weight, matrix.n_rows)
            self._learn(matrix, self._batch_targets(y, weights, matrix.n_rows))
        return self

    def predict(self, X: Any) -> np.ndarray:
        margins = self._margins(X)
        return self._loss().link(margins[:, 0] if margins.shape[1] == 1 else margins)
