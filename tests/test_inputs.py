"""The forms that data come in, good and bad."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.support import REGRESSION, estimator, objective, small

X, Y = small()
X = sparse.csr_matrix((3 * X.toarray()).round())


def fit(X, y=Y, weights=None, **options):
    options = {"alpha": 0.01, "tol": 1e-10, "solver": "sdca", **options}
    return estimator("log_loss", **options).fit(X, y, weights)


def assert_same(first, second):
    np.testing.assert_allclose(first.coef_, second.coef_, atol=1e-3)
    np.testing.assert_allclose(first.intercept_, second.intercept_, atol=1e-3)


def with_int64_indices(X):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def reversed_rows(X):
    flipped = X[:, ::-1].tocsr().sorted_indices()
    return sparse.csr_matrix(
        (flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), X.shape
    )


def stored_twice(X):
    data = np.column_stack([X.data - 5, np.full(X.nnz, 5)]).ravel()
    return sparse.csr_matrix((data, X.indices.repeat(2), 2 * X.indptr), X.shape)


FORMS = {
    "csr_array": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
    "dense": lambda X: X.toarray(),
    "fortran": lambda X: np.asfortranarray(X.toarray()),
    "lists": lambda X: X.toarray().tolist(),
    "frame": lambda X: pd.DataFrame(X.toarray()).astype({0: int}),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "int64 indices": with_int64_indices,
    "unsorted": reversed_rows,
    "stored twice": stored_twice,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    other, reference = FORMS[form](X), fit(X)
    model = fit(other)
    assert_same(model, reference)
    np.testing.assert_allclose(
        model.decision_function(other), X @ model.coef_[0] + model.intercept_
    )


def test_booleans():
    assert_same(fit(X.astype(bool)), fit(X.astype(bool).astype(float)))


@pytest.mark.parametrize("mode", ["hogwild", "locked"])
@pytest.mark.parametrize("form", [reversed_rows, stored_twice])
def test_the_callers_arrays_are_left_alone(form, mode):
    other = form(X)
    arrays = other.data, other.indices, other.indptr
    copies = [array.copy() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    assert_same(fit(other, mode=mode), fit(X))
    for array, copy in zip((other.data, other.indices, other.indptr), copies, strict=True):
        np.testing.assert_array_equal(array, copy)


@pytest.mark.parametrize("penalty", ["l2", "l1", None])
def test_dust_and_empty_rows_and_columns(penalty):
    clean = np.column_stack([X.toarray(), np.zeros((len(Y), 2))])
    clean[:3] = 0
    dusty = clean.copy()
    dusty[0, 0] = dusty[5, -1] = 1e-30
    options = {"penalty": penalty, "tol": 1e-8} if penalty else {"penalty": None, "tol": None}
    assert_same(fit(sparse.csr_matrix(dusty), **options), fit(sparse.csr_matrix(clean), **options))


@pytest.mark.parametrize("solver", ["auto", "sdca"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_matrix_of_zeros(solver, penalty):
    model = fit(sparse.csr_matrix((10, 3)), np.arange(10) < 7, solver=solver, penalty=penalty)
    assert not model.coef_.any()
    assert model.intercept_[0] == pytest.approx(np.log(7 / 3), abs=1e-3)


@pytest.mark.parametrize("weights", [None, np.arange(len(Y)) / 7])
@pytest.mark.parametrize("loss", REGRESSION)
def test_a_constant_target_stops_at_once(loss, weights):
    y = np.full(len(Y), 7.3)
    if weights is not None:
        y[0] = 1e9  # has no weight
    for form in X, X.toarray():
        model = estimator(loss).fit(form, y, weights)
        assert (model.n_iter_, model.gap_) == (1, 0)
        np.testing.assert_allclose(model.predict(form), 7.3, rtol=1e-15)


@pytest.mark.parametrize("penalty", ["l2", "l1", None])
def test_counts_that_are_all_zero_stop_at_once(penalty):
    model = estimator("poisson", penalty=penalty).fit(X, np.zeros(len(Y)))
    assert model.n_iter_ == 1
    assert model.predict(X).max() < 1e-20


@pytest.mark.parametrize("penalty", ["l2", "l1", None])
def test_labels_that_never_or_always_occur(penalty):
    labels = np.column_stack([Y > 0, np.zeros(len(Y)), np.ones(len(Y))])
    model, alone = (estimator("log_loss", penalty=penalty).fit(X, y) for y in (labels, Y))
    assert model.objective_ == pytest.approx(alone.objective_, rel=1e-3)
    assert (model.predict(X)[:, 1:] == [0, 1]).all()


def test_targets_in_billions_with_a_kink():
    ones, large = (estimator("quantile", penalty=None).fit(X, unit * Y) for unit in (1, 1e9))
    assert large.objective_ == pytest.approx(1e9 * ones.objective_, rel=1e-3)


def test_sparse_labels_give_sparse_predictions():
    labels = sparse.random_array((len(Y), 1000), density=0.002, rng=0, format="csr").ceil()
    model = estimator("hinge", alpha=1.0).fit(X, labels)
    model.intercept_[:3] = 0
    rows = X[np.arange(40_000) % len(Y)]
    expected = model.decision_function(X) > 0
    tracemalloc.start()
    predicted = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert expected.any()
    np.testing.assert_array_equal(predicted[-len(Y) - 40 : -40].toarray(), expected)
    assert isinstance(model.fit(X, labels.toarray()).predict(X), np.ndarray)


@pytest.mark.parametrize("width", [5_000, 20_000_000])
def test_far_more_features_than_non_zeros(width):
    columns = np.sort(np.random.default_rng(0).choice(width, X.shape[1], replace=False))
    wide = sparse.csr_matrix((X.data, columns[X.indices], X.indptr), (len(Y), width))
    coef = fit(wide).coef_
    np.testing.assert_allclose(coef[:, columns], fit(X).coef_, atol=1e-3)
    assert np.count_nonzero(coef) == len(columns)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("hinge", 2), ("log_loss", 3), ("squared_error", 0)]
)
def test_weights_act_as_repeated_rows(loss, n_classes):
    X, y = small(n_classes=n_classes)
    repeats = np.random.default_rng(0).integers(4, size=len(y))
    rows = np.arange(len(y)).repeat(repeats)
    for form in (X, X.toarray()) if loss == "hinge" else (X,):
        weighted = estimator(loss).fit(form, y, repeats)
        repeated = estimator(loss).fit(X[rows], y[rows])
        assert objective(weighted, X[rows], y[rows]) == pytest.approx(repeated.objective_, rel=1e-3)


def test_a_class_with_no_weight_is_absent():
    X, y = small(n_classes=3)
    model = fit(X, y, y != 1)
    assert model.classes_.tolist() == [0, 2]
    assert_same(model, fit(X[y != 1], y[y != 1]))


def test_class_weight_balances_weighted_counts():
    weights = np.random.default_rng(0).uniform(0, 2, len(Y)) * np.where(Y > 0, 5, 1)
    balanced = weights / np.where(Y > 0, weights[Y > 0].sum(), weights[Y < 0].sum())
    assert_same(fit(X, Y, weights, class_weight="balanced"), fit(X, Y, balanced))
    assert_same(fit(X, class_weight={1: 3}), fit(X, Y, np.where(Y > 0, 3, 1)))


@pytest.mark.parametrize("labels", [(0, 1), (2.0, 4.0), ("ham", "spam"), (False, True)])
def test_predictions_use_the_callers_labels(labels):
    model = fit(X, np.array(labels)[(Y > 0).astype(int)])
    np.testing.assert_array_equal(
        model.predict(X), np.array(labels)[(fit(X).predict(X) > 0).astype(int)]
    )


def broken(field, place, value, format="csr"):
    other = X.asformat(format).copy()
    getattr(other, field)[place] = value
    return other


BROKEN = {
    "index too large": (broken("indices", 7, 12), "outside"),
    "negative index": (broken("indices", -1, -1), "outside"),
    "decreasing indptr": (broken("indptr", 5, 0), "indptr"),
    "indptr past the end": (broken("indptr", -1, 10**6), "indptr"),
    "csc index": (broken("indices", 3, 10**6, "csc"), "ind"),
    "coo index": (broken("row", 3, 10**6, "coo"), "ind"),
    "nan": (broken("data", 3, np.nan), "NaN"),
    "infinity": (broken("data", -1, -np.inf), "infinity"),
    "no rows": (X[:0], "0 sample"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_matrix_is_refused(case):
    matrix, cause = BROKEN[case]
    with pytest.raises(ValueError, match=cause):
        fit(matrix)
    with pytest.raises(ValueError, match=cause):
        fit(X).predict(matrix)


@pytest.mark.parametrize(
    ("y", "weights", "cause"),
    [
        (np.where(Y > 0, np.nan, 1), None, "y contains NaN"),
        (np.ones(len(Y)), None, "1 class"),
        (Y[1:], None, "inconsistent"),
        (np.linspace(0, 1, len(Y)), None, "continuous"),
        (Y, np.zeros(len(Y)), "all are zero"),
        (Y, np.full(len(Y), np.inf), "sample_weight contains inf"),
        (Y, -np.ones(len(Y)), "Negative"),
    ],
)
def test_bad_targets_are_refused(y, weights, cause):
    with pytest.raises(ValueError, match=cause):
        fit(X, y, weights)


def test_values_too_large_to_square_are_refused():
    with pytest.raises(ValueError, match="too large"):
        fit(X * 1e200)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_of_extreme_scores(n_classes):
    model = fit(*small(n_classes=n_classes), tol=1e-3)
    model.intercept_ = model.intercept_ - 1e4
    np.testing.assert_allclose(model.predict_proba(X * 1e3).sum(axis=1), 1)
    assert np.isfinite(model.predict_log_proba(X * 1e3)).all()
