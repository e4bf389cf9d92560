"""A fitted linear model: what it holds, how it reads X, and its margins."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from hogwild.data import validation
from hogwild.data.matrix import Matrix
from hogwild.data.store import Store
from hogwild.engine.estimator import EngineEstimator
from hogwild.linear import prediction
from hogwild.linear.coefficients import Coefficients


class LinearPredictor(EngineEstimator):
    intercept_: np.ndarray
    n_features_in_: int
    _coefficients: Coefficients

    @property
    def coef_(self) -> np.ndarray:
        """Dense, and so built only when asked for. From then on the model uses this array."""
        check_is_fitted(self)
        if self._coefficients.features is not None:
            values = self._coefficients.dense()
            self._coefficients = Coefficients(len(values), None, values)
        return self._shaped(self._coefficients.values)

    @coef_.setter
    def coef_(self, coefficients: Any) -> None:
        values = np.atleast_2d(np.asarray(coefficients, np.float64)).T
        self._coefficients = Coefficients(len(values), None, values)

    def __dir__(self) -> list[str]:
        """Notebooks and debuggers read all that is listed, which must not build `coef_`."""
        is_built = not self.__sklearn_is_fitted__() or self._coefficients.features is None
        names = (name for name in object.__dir__(self) if is_built or name != "coef_")
        return [name for name in names if hasattr(self, name)]

    def _shaped(self, coefficients: np.ndarray) -> np.ndarray:
        """`coef_`, from an array of shape (features, outputs)."""
        return coefficients.T

    def _widen(self, n_features: int) -> None:
        """Add features with coefficients of 0 at the end. A stream's state is dropped."""
        self._coefficients = Coefficients.of(n_features, *self._coefficients.in_use())
        self.n_features_in_ = n_features
        self.__dict__.pop("stream_", None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_coefficients")

    def _read(self, X: Any, *, reset: bool, training: bool) -> tuple[Matrix, np.ndarray | None]:
        """The validated matrix and, for a store, the feature that each of its columns holds."""
        if isinstance(X, Matrix) and not reset:  # a featurizer's, which is sound as it is made
            if X.n_columns == self.n_features_in_ and X.n_rows:
                return X, None
            X = validation.to_scipy(X)  # to be refused below
        original, origin = X, None
        if isinstance(X, Store):
            X, origin = X.matrix, X.features
            if training and origin.max() >= original.n_features:
                raise ValueError("a store cannot be trained on with fewer features than it holds")
        elif not sparse.issparse(X) and not (
            type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f"
        ):
            X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
        sort = training and self.mode == "locked"
        matrix = validation.as_matrix(
            X, self._resources().real_threads, distinct=training, sort=sort
        )
        shape = matrix.n_rows, matrix.n_columns
        if 0 in shape:
            what = "feature(s)" if shape[0] else "sample(s)"
            raise ValueError(
                f"Found array with 0 {what} (shape={shape}) while a minimum of 1 is required."
            )
        # Looking for the names of columns takes longer than predicting a row does.
        nameless = X is original and not hasattr(self, "feature_names_in_")
        if nameless and reset:
            self.n_features_in_ = matrix.n_columns
        elif not nameless or matrix.n_columns != self.n_features_in_:
            validate_data(self, original, reset=reset, skip_check_array=True)
        return matrix, origin

    def _checked_model(self) -> tuple[Coefficients, np.ndarray]:
        """The coefficients and the intercepts, either of which the user may have assigned."""
        intercepts = np.array(self.intercept_, np.float64, ndmin=1)
        if self._coefficients.shape != (self.n_features_in_, *intercepts.shape):
            raise ValueError(
                "coef_ and intercept_ no longer have the shapes that they were fitted with"
            )
        return self._coefficients, intercepts

    def _scorer(self, X: Any) -> prediction.Scorer:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        matrix, features = self._read(X, reset=False, training=False)
        coefficients, intercepts = self._checked_model()
        n_threads = self._resources().real_threads if matrix.n_rows > 1 else 1
        if features is None:
            matrix, table = coefficients.aligned(matrix, n_threads)
        else:
            table = coefficients.take(features)
        return prediction.Scorer(matrix, table, intercepts, n_threads)

    def _margins(self, X: Any) -> np.ndarray:
        return self._scorer(X).margins()
