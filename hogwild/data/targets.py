"""Labels, targets and sample weights, from what users pass to what kernels read."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from hogwild.data.validation import NO_WEIGHTS, as_matrix, to_scipy
from hogwild.kernels import lanes


class Targets(NamedTuple):
    values: np.ndarray  # ±1 bytes in the layout of kernels.lanes, or floats
    weights: np.ndarray  # empty for all ones
    n_outputs: int
    prior: np.ndarray  # see Problem
    strata: np.ndarray | None = None  # each row's class, where it has exactly one

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum() if len(self.weights) else len(self.values))

    @property
    def width(self) -> int:
        """The cost of a visit to one column's weights, in visits to a single float."""
        return 2 * self.values.shape[1] if self.n_outputs > 1 else 1


def sample_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return NO_WEIGHTS
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to sample_weight")
    return weights


def _check_length(y: Any, n_rows: int) -> None:
    if y.shape[0] != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {y.shape[0]}")


def _as_array(y: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    return y if sparse.issparse(y) else np.asarray(y)


def numbers(y: Any, n_rows: int, many: bool = False) -> np.ndarray:
    """A vector or, where `many` allows it, a matrix of two columns or more."""
    y = _as_array(y)
    if sparse.issparse(y) or y.ndim != 1 or y.dtype.kind not in "fiub":
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if not (many and y.ndim == 2 and y.shape[1] > 1):
            y = column_or_1d(y, warn=True)
    _check_length(y, n_rows)
    if not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity")
    return y.astype(np.float64)


def mean(y: np.ndarray, weights: np.ndarray) -> Any:
    """Each column's weighted mean. That of a constant is exact, so that nothing is left to fit."""
    anchor = y[weights.argmax() if len(weights) else 0]
    return anchor + np.average(y - anchor, axis=0, weights=weights if len(weights) else None)


def labels(y: Any, n_rows: int) -> np.ndarray:
    """A vector of labels, or a boolean matrix with a column for each label."""
    if isinstance(y, list) and y and isinstance(y[0], tuple) and len(set(map(len, y))) > 1:
        raise ValueError(
            "y is a list of label sets; scikit-learn's MultiLabelBinarizer makes the 0/1 matrix"
        )
    y = _as_array(y)
    _check_length(y if y.ndim else y[None], n_rows)
    if y.ndim != 2 or y.shape[1] == 1:
        return y if y.ndim == 1 else column_or_1d(y, warn=True)
    if y.dtype == bool and not sparse.issparse(y):
        return y
    if sparse.issparse(y):
        y = to_scipy(as_matrix(y, 1))
    values = y.data if sparse.issparse(y) else y
    if not ((values == 0) | (values == 1)).all():
        raise ValueError("Unknown label type: a 2-D y must hold only 0 and 1, one column per label")
    return y.astype(bool).toarray() if sparse.issparse(y) else y.astype(bool)


def encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    if y.dtype.kind in "fiub":
        ends = np.array([y.min(), y.max()])
        if not np.isfinite(ends).all():
            raise ValueError("Input y contains NaN or infinity")
        is_larger = y == ends[1]
        # Sorting millions of binary labels would take as long as an epoch.
        binary = ends[0] != ends[1] and (is_larger | (y == ends[0])).all()
        classes, places = (
            (ends, is_larger.view(np.uint8)) if binary else np.unique(y, return_inverse=True)
        )
        if y.dtype.kind == "f" and (classes % 1).any():
            raise ValueError(
                "Unknown label type: continuous. For such targets use HogwildRegressor"
            )
        return classes, places
    if y.dtype == object and not all(isinstance(label, str) for label in y):
        raise ValueError(
            "Unknown label type: labels of dtype object must all be strings, none missing; "
            "for numbers, use y.astype(int)"
        )
    if y.dtype == object:  # only the distinct ones are sorted, as comparing objects is slow
        numbers = {label: place for place, label in enumerate(sorted(set(y)))}
        return np.array(list(numbers), object), np.fromiter(map(numbers.get, y), np.intp, len(y))
    return np.unique(y, return_inverse=True)


def places_among(classes: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's place among known classes. A row of weight 0 may have any label."""
    if y.dtype.kind in "fiub" and classes.dtype.kind in "fiub":
        places = classes[:-1].searchsorted(y)
        if (classes[places] == y).all():
            return places
    seen, places = encode(y)
    known = {label: place for place, label in enumerate(classes.tolist())}
    counted = seen[totals_by_class(places, weights, len(seen)) > 0].tolist()
    if unknown := [label for label in counted if label not in known]:
        raise ValueError(f"y holds labels {unknown[:5]} that are not in classes")
    return np.array([known.get(label, 0) for label in seen.tolist()], np.int32)[places]


def check_class_weight(class_weight: Any, classes: np.ndarray) -> None:
    """Labels that the data lack are fine, as in a small fold, unless they look like a mistake."""
    known = classes.tolist()
    unknown = (
        []
        if class_weight == "balanced"
        else [label for label in class_weight if label not in known]
    )
    if unknown and any(label not in class_weight for label in known):
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {known}")


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    if class_weight == "balanced":
        return np.divide(
            totals.sum() / len(classes), totals, out=np.zeros(len(totals)), where=totals > 0
        )
    weights = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("class_weight must be finite and not negative")
    return weights


def totals_by_class(places: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    if n_classes == 2 and not len(weights):
        larger = np.count_nonzero(places)
        return np.array([len(places) - larger, larger], float)
    return np.bincount(places, weights if len(weights) else None, n_classes).astype(float)


def one_of_many(places: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> Targets:
    shares = totals / (totals.sum() or 1.0)
    if len(totals) == 2:
        signs = 2 * places.astype(np.int8) - np.int8(1)
        return Targets(signs, weights, 1, np.asarray(shares[1]), places)
    signs = np.zeros((len(places), *lanes.shape_for(len(totals))), np.int8)
    by_class = lanes.unpack(signs, len(totals))
    by_class[:] = -1
    by_class[np.arange(len(places)), places] = 1
    return Targets(signs, weights, len(totals), lanes.pack(shares[None], float)[0], places)


def any_of_many(indicator: np.ndarray, weights: np.ndarray) -> Targets:
    weighed = weights if weights.any() else np.ones(len(indicator))
    shares = np.einsum("i,ij->j", weighed / weighed.sum(), indicator)  # with no copy in floats
    signs = lanes.pack(2 * indicator.view(np.int8) - 1, np.int8)
    return Targets(signs, weights, indicator.shape[1], lanes.pack(shares[None], float)[0])


def hold_out(
    targets: Targets, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out weights. Masking rows saves a copy of the matrix."""
    n_rows = len(targets.values)
    weights = targets.weights if len(targets.weights) else np.ones(n_rows)
    rows = rng.permutation(np.flatnonzero(weights))
    strata = np.zeros(len(rows), np.intp) if targets.strata is None else targets.strata[rows]
    by_class = np.argsort(strata, kind="stable")
    rows, strata = rows[by_class], strata[by_class]
    rank = np.arange(len(rows)) - np.searchsorted(strata, strata)
    held = np.zeros(n_rows, bool)
    held[rows] = rank < (share * np.bincount(strata)).astype(int)[strata]
    if not held.any():
        raise ValueError(f"validation_fraction={share} of {n_rows} rows holds out none of them")
    return weights * ~held, weights * held
