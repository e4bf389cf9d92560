"""Fits end at the optimum that an independent solver finds, and `gap_` does not flatter them."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks import generators
from hogwild.linear.solvers.sdca import stiffness
from tests.support import LOSSES, data_for, estimator, objective, optimum, small

SMOOTH = ["squared_hinge", "log_loss", "squared_error"]
both_solvers = pytest.mark.parametrize("solver", ["auto", "sdca"])


def assert_certified(model, X, y, best, tol=1e-3):
    reached = objective(model, X, y)
    assert model.objective_ == pytest.approx(reached, rel=1e-9)
    assert reached / best - 1 <= model.gap_ + 1e-7
    assert model.gap_ <= tol


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
@pytest.mark.parametrize("loss", LOSSES)
def test_defaults(loss, penalty, fit_intercept):
    X, y = data_for(loss, n_rows=60)
    model = estimator(loss, penalty=penalty, alpha=0.01, fit_intercept=fit_intercept).fit(X, y)
    best = optimum(model, X, y)
    assert_certified(model, X, y, best)
    for solver in "sdca", "newton":
        assert_certified(model.set_params(solver=solver).fit(X, y), X, y, best)


@pytest.mark.parametrize("n_features", [1, 15, 16, 40])
@pytest.mark.parametrize(("solver", "n_steps"), [("newton", 1), ("auto", 2)])
def test_newton_solves_offset_least_squares_at_once(n_features, solver, n_steps):
    """The default spends one step on finding that the offset is too much for descent."""
    X, y = small(5000, n_features, n_classes=0)
    X, weights = X.toarray() + 1e4, np.random.default_rng(0).integers(3, size=len(y))
    model = estimator("squared_error", alpha=0.01, solver=solver).fit(X, y, weights)
    peer = Ridge(0.01 * weights.sum()).fit(X, y, weights)
    assert model.n_iter_ == n_steps
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-8)


@pytest.mark.parametrize("loss", SMOOTH)
def test_newton_on_repeated_and_constant_columns(loss):
    X, y = data_for(loss, n_features=4)
    X = np.column_stack([X.toarray(), X.toarray(), np.full(len(y), 7)]) * 1e4
    model = estimator(loss).fit(X, y)
    assert model.solver_ == "newton"
    assert objective(model, X, y) <= 1.001 * optimum(estimator(loss, alpha=0), X[:, :4] / 1e4, y)


@pytest.mark.parametrize("options", [{"penalty": None}, {"alpha": 0}])
@pytest.mark.parametrize("loss", LOSSES)
def test_no_penalty(loss, options):
    X, y = data_for(loss, n_rows=100, n_features=4)
    model = estimator(loss, **options).fit(X, y)
    assert np.isnan(model.gap_)
    assert objective(model, X, y) <= optimum(model, X, y) * 1.001


def short_texts():
    """Generated counts: a few of its class's own words in each row, among common ones."""
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 100
    own = 50 + 5 * y[:, None] + rng.integers(10, size=(len(y), 2))
    words = np.column_stack([own, generators.zipf(rng, 1000, (len(y), 6))])
    X = sparse.csr_matrix((np.ones(words.size), words.ravel(), 8 * np.arange(len(y) + 1)))
    X.sum_duplicates()
    return X, y


def test_softmax_with_l1_on_many_small_classes():
    X, y = short_texts()
    model = estimator("log_loss", penalty="l1").fit(X, y)
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert model.gap_ <= 1e-3


@pytest.mark.parametrize("loss", ["squared_hinge", "log_loss"])
def test_no_penalty_separates_many_small_classes(loss):
    X, y = short_texts()
    assert objective(estimator(loss, penalty=None).fit(X, y), X, y) <= 1e-4


@pytest.mark.parametrize(("loss", "penalty"), [("hinge", "l2"), ("squared_hinge", "l1")])
def test_raw_digits(loss, penalty):
    X, y = load_digits(return_X_y=True)
    model = estimator(loss, penalty=penalty, fit_intercept=False).fit(X, y)
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert model.gap_ <= 1e-3


def test_no_penalty_stops_on_separable_data():
    X = small()[0]
    y = np.where(X[:, 0].toarray().ravel() > 0.2, 1, -1)
    assert estimator("log_loss", penalty=None).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("solver", "loss"),
    [
        ("gd", "log_loss"),
        ("gd", "squared_error"),
        ("sgd", "log_loss"),
        ("sgd", "hinge"),
        ("gd", "hinge"),
    ],
)
def test_primal_solvers(solver, loss):
    X, y = data_for(loss)
    model = estimator(loss, solver=solver, alpha=0.1, tol=0.05 if loss == "hinge" else 1e-3).fit(
        X, y
    )
    assert_certified(model, X, y, optimum(model, X, y), model.tol)


@both_solvers
def test_tight_tolerance(solver):
    X, y = small()
    model = estimator("log_loss", solver=solver, tol=1e-10).fit(X, y)
    assert_certified(model, X, y, optimum(model, X, y), 1e-10)


def test_l1_gives_exact_zeros_where_the_dense_reference_does():
    from sklearn.linear_model import Lasso

    X, y = small(n_features=40, n_classes=0)
    model = estimator("squared_error", penalty="l1", alpha=0.2, tol=1e-8).fit(X, y)
    reference = Lasso(alpha=0.2, tol=1e-12).fit(X.toarray(), y)
    assert 0 < np.count_nonzero(model.coef_) < 40
    np.testing.assert_array_equal(model.coef_ == 0, reference.coef_ == 0)


@pytest.mark.parametrize(("n_classes", "penalty"), [(3, "l2"), (20, "l2"), (5, "l1")])
def test_softmax(n_classes, penalty):
    X, y = small(400, n_classes=n_classes)
    model = estimator("log_loss", alpha=0.01, penalty=penalty).fit(X, y)
    peer = LogisticRegression(
        C=1 / 4, tol=1e-10, max_iter=100_000, solver="saga", l1_ratio=float(penalty == "l1")
    ).fit(X.toarray(), y)
    reference = estimator("log_loss", alpha=0.01, penalty=penalty)
    reference.coef_, reference.intercept_ = peer.coef_, peer.intercept_
    reference.classes_ = peer.classes_
    assert_certified(model, X, y, objective(reference, X, y))
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=0.05)


@pytest.mark.parametrize(
    ("loss", "multilabel"), [("hinge", False), ("squared_hinge", True), ("log_loss", True)]
)
def test_one_against_the_rest(loss, multilabel):
    X, y = small(60, n_classes=3)
    indicator = (y[:, None] == np.arange(3)) | (multilabel & (np.arange(60) % 7 == 0))[:, None]
    y = indicator.astype(int) if multilabel else y
    model = estimator(loss, alpha=0.01).fit(X, y)
    assert_certified(
        model, X, y, sum(optimum(model, X, 2.0 * column - 1) for column in indicator.T)
    )
    assert model.predict(X).shape == y.shape


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@both_solvers
def test_unscaled_correlated_columns(load, solver):
    X, y = load(return_X_y=True)
    model = estimator("log_loss", solver=solver).fit(X, y)
    peer = LogisticRegression(
        C=1e4 / len(y), solver="newton-cholesky", tol=1e-10, max_iter=1000
    ).fit(X, y)
    reached = objective(model, X, y)
    model.coef_, model.intercept_ = peer.coef_, peer.intercept_
    assert reached <= objective(model, X, y) * 1.001


@both_solvers
def test_years_prices_and_a_large_mean(solver):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(300, 3))
    y = plain @ [1, 2, 3] + rng.normal(size=300)
    X = sparse.csr_matrix(plain * [8, 1e5, 1e-3] + [2005, 3e5, 0])
    model = estimator("squared_error", solver=solver, alpha=1e-12).fit(X, y + 1e6)
    least = np.linalg.lstsq(np.column_stack([plain, np.ones(300)]), y)[1][0] / 600
    assert objective(model, X, y + 1e6) <= least * 1.001


@both_solvers
def test_huge_alpha_leaves_the_log_odds(solver):
    X, _ = small(100)
    model = estimator("log_loss", solver=solver, alpha=1e9, tol=1e-5).fit(X, np.arange(100) < 70)
    assert model.intercept_[0] == pytest.approx(np.log(7 / 3), abs=0.02)


def test_float32_weights_keep_the_certificate_honest(text):
    X, y = text
    model = estimator("log_loss").fit(X, y)
    exact = estimator("log_loss", tol=1e-9).fit(X, y)
    assert_certified(model, X, y, objective(exact, X, y))


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_wide_text_needs_no_scale_for_each_column(loss, monkeypatch):
    X, y = generators.text_like(3000, 20_000, words=40)
    model = estimator(loss, alpha=1e-3, solver="sdca", mode="serial")
    usual = clone(model).fit(X, y)
    monkeypatch.setattr(stiffness, "_WIDE", 0)
    assert model.fit(X, y).objective_ != usual.objective_
    assert_certified(model, X, y, usual.objective_)
    assert model.n_iter_ <= usual.n_iter_ + 1


def test_rare_huge_columns_that_the_sample_misses(click):
    X, y = click
    rng = np.random.default_rng(0)
    odd = sparse.random(len(y), 400, 1e-4, rng=rng, dtype=np.float32) * 1e4
    assert estimator("log_loss").fit(sparse.hstack([X, odd], format="csr"), y).gap_ <= 1e-3


def test_stopping_short_warns_with_the_gap():
    X, y = small()
    with pytest.warns(ConvergenceWarning, match=r"2 epochs with a gap of"):
        model = estimator("hinge", solver="sdca", max_iter=2).fit(X, y)
    assert model.gap_ >= objective(model, X, y) / optimum(model, X, y) - 1 > 1e-3


@pytest.mark.parametrize("solver", ["sgd", "gd"])
def test_divergence_raises_and_keeps_the_last_model(solver):
    X, y = small(n_classes=0)
    model = estimator("squared_error").fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(solver=solver, eta0=100.0, learning_rate="constant").fit(X[:, :5], y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_step_times_alpha_above_one_stays_finite():
    X, y = small()
    model = estimator("hinge", solver="sgd", alpha=100.0, eta0=1.0, tol=None, max_iter=5).fit(X, y)
    assert np.abs(model.coef_).max() < 10


@pytest.mark.parametrize("count", [0.0, 3.0])
def test_constant_counts_on_wide_data_stop_at_once(text, count):
    X = text[0][:2000]
    model = estimator("poisson", solver="sdca").fit(X, np.full(2000, count))
    assert model.n_iter_ == 1
    np.testing.assert_allclose(model.predict(X), count, atol=1e-9)
