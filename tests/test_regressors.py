"""Poisson and quantile regression, and targets with many columns, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, Ridge

import hogwild
from tests.support import QUANTILE, data_for, estimator, objective, small

both_solvers = pytest.mark.parametrize("solver", ["newton", "sdca"])


def assert_as_good(model, peer, X, y, weights=None):
    reached, gap = objective(model, X, y, weights), model.gap_
    assert model.objective_ == pytest.approx(reached)
    model.coef_, model.intercept_ = peer.coef_, np.atleast_1d(peer.intercept_)
    assert -1e-6 <= reached / objective(model, X, y, weights) - 1 <= gap + 1e-9 <= 1e-3
    np.testing.assert_allclose(model.predict(X), peer.predict(X))


@both_solvers
@pytest.mark.parametrize("mean", [0.05, 3, 1e4])
def test_poisson(mean, solver):
    X, rng = small(500)[0], np.random.default_rng(0)
    y, weights = rng.poisson(mean * np.exp(X @ rng.normal(0, 0.3, 12))), rng.uniform(size=500)
    peer = PoissonRegressor(alpha=0.01, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    model = estimator("poisson", alpha=0.01, solver=solver).fit(X, y, weights)
    assert_as_good(model, peer, X, y, weights)


@both_solvers
def test_quantile(solver):
    X, y = small(300, n_classes=0)
    model = estimator("quantile", penalty="l1", alpha=0.01, solver=solver).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(QUANTILE, abs=0.05)
    assert_as_good(model, QuantileRegressor(quantile=QUANTILE, alpha=0.01).fit(X, y), X, y)


def test_gradient_descent_on_large_counts():
    X, rng = small(500)[0], np.random.default_rng(0)
    y = rng.poisson(1e3 * np.exp(X @ rng.normal(0, 0.1, 12)))
    peer = PoissonRegressor(alpha=0.01, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_as_good(estimator("poisson", alpha=0.01, solver="gd").fit(X, y), peer, X, y)
    assert np.inf == hogwild.bounds.estimate_constants(X, y, "poisson", optimum=peer.coef_).L


def test_poisson_refuses_negative_counts():
    with pytest.raises(ValueError, match="0 or more, but y holds -1"):
        estimator("poisson").fit(np.eye(2), [3, -1])


@pytest.mark.parametrize("loss", ["poisson", "quantile"])
def test_streams_come_near_the_optimum(loss):
    X, y = data_for(loss, n_rows=20_000)
    model = estimator(loss)
    for rows in np.split(np.arange(len(y)), 20):
        model.partial_fit(X[rows], y[rows])
    assert objective(model, X, y) < 1.05 * estimator(loss).fit(X, y).objective_


@both_solvers
def test_many_columns_of_any_scale(solver, tmp_path):
    X, y = small(300, n_classes=0)
    Y = np.column_stack([1e6 * y + 1e9, np.roll(y, 1) + X[:, 0].toarray().ravel(), 1e-3 * y])
    hogwild.save_model(estimator("squared_error", solver=solver).fit(X, Y), tmp_path / "m")
    model, peer = hogwild.load_model(tmp_path / "m"), Ridge(1e-4 * 300).fit(X.toarray(), Y)
    ours, theirs = (np.mean((each.predict(X) - Y) ** 2, axis=0) for each in (model, peer))
    assert model.coef_.shape == peer.coef_.shape
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)


@pytest.mark.parametrize("loss", ["poisson", "huber"])
def test_many_columns_are_fitted_as_each_would_be(loss):
    X, y = data_for(loss)
    Y = np.column_stack([y, 5 * y[::-1]])
    model = estimator(loss, penalty="l1", alpha=0.01).fit(X, Y)
    alone = sum(estimator(loss, penalty="l1", alpha=0.01).fit(X, y).objective_ for y in Y.T)
    assert objective(model, X, Y) == pytest.approx(model.objective_) == pytest.approx(alone, 1e-3)
