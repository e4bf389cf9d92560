"""Whether a model counts columns as the file does.

scikit-learn's loader makes index 1 column 0 when a file has no index 0. A model trained on its
matrix is off by one for us, and the model file cannot tell.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hogwild.cli.labels import indicator
from hogwild.data import validation
from hogwild.data.store import Store

_SAMPLED_ROWS = 2000  # time against the smallest difference in errors that is seen
_EVIDENCE = 3.0  # standard errors
_CHOICE = (
    "Pass --one-based for a model trained on the matrix of scikit-learn's load_svmlight_file, "
    "or --zero-based if index j is the model's column j"
)


def for_model(model: Any, X: Any, y: Any, zero_based: bool | None) -> Any:
    """X with the model's numbering and width."""
    uses_index_0 = not np.all(X.features if isinstance(X, Store) else X.indices)
    if zero_based is False and uses_index_0:
        raise ValueError("the data use index 0, so --one-based does not apply")
    if zero_based is None and not uses_index_0:
        _check(model, X, y)
    return resized(X, model.n_features_in_, shift=int(zero_based is False))


def resized(X: Any, width: int, shift: int = 0) -> Any:
    """Pad or cut the columns, after moving them `shift` to the left."""
    if isinstance(X, Store):
        return replace(X, features=X.features - shift, n_features=width)
    arrays = X.data, X.indices - shift if shift else X.indices, X.indptr
    X = sparse.csr_matrix(arrays, shape=(X.shape[0], max(width, X.shape[1])))
    return X if X.shape[1] == width else X[:, :width]


def _check(model: Any, X: Any, y: Any) -> None:
    """Go by which numbering predicts the labels better and, failing that, by the columns in use."""
    evidence = _evidence_of_shift(model, X, y)
    weighs_column_0 = model._coefficients.take(np.zeros(1, int)).any()
    one_too_wide = X.shape[1] == model.n_features_in_ + 1
    if evidence > _EVIDENCE or (weighs_column_0 and one_too_wide and evidence > -_EVIDENCE):
        raise ValueError(f"the model's columns are off by one from the data's. {_CHOICE}")
    if weighs_column_0 and evidence > -_EVIDENCE:
        warnings.warn(
            f"the model uses column 0, but the data have no index 0. {_CHOICE}", stacklevel=1
        )


def _evidence_of_shift(model: Any, X: Any, y: Any) -> float:
    rows = np.arange(0, len(y), len(y) // _SAMPLED_ROWS + 1)
    if isinstance(X, Store):
        part = validation.to_scipy(X.matrix)[rows]
        X = sparse.csr_matrix(
            (part.data, X.features[part.indices], part.indptr), (len(rows), X.shape[1])
        )
    else:
        X = X[rows]
    plain, shifted = (
        _errors(
            model, model.predict(resized(X, model.n_features_in_, shift)), [y[row] for row in rows]
        )
        for shift in (0, 1)
    )
    wins = np.sign(plain - shifted)  # a sign test, which no scale or outlier sways
    return float(wins.sum() / np.sqrt(np.abs(wins).sum() or 1))


def _errors(model: Any, predicted: Any, y: list[Any]) -> np.ndarray:
    if not hasattr(model, "classes_"):
        return np.abs(predicted - y)
    if not model.multilabel_:
        return (predicted != np.array(y)).astype(float)
    return (sparse.csr_matrix(predicted) != indicator(y, model.classes_)).getnnz(axis=1)
