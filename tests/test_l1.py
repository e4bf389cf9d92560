"""Coordinate descent under L1, against brute force and scikit-learn."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet

import hogwild
from hogwild.data import columns, validation
from hogwild.linear.solvers.descent import blocks
from hogwild.linear.solvers.descent.lasso import Lasso
from tests.support import estimator, objective


def cost(u, hessian, weights, force, l1):
    return (u - weights) @ (hessian @ (u - weights) / 2 - force) + l1 @ np.abs(u)


def stationary_points(hessian, weights, force, l1):
    """One for each pattern of signs. The optimum is among them."""
    for signs in map(np.array, itertools.product([-1, 0, 1], repeat=len(l1))):
        u, free = np.zeros(len(l1)), signs != 0
        right = hessian @ weights + force - l1 * signs
        u[free] = np.linalg.solve(hessian[np.ix_(free, free)], right[free])
        yield u


@pytest.mark.parametrize("seed", range(10))
def test_the_core_is_solved_exactly_from_any_start(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 5))
    X[:, 3] = X[:, 0] + X[:, 1]
    hessian, l1 = X.T @ X + 1e-6 * np.eye(5), np.array([3.0, 3, 3, 3, 0])
    lasso = Lasso(hessian, l1)
    for _ in range(3):
        weights = rng.normal(size=5) * (rng.random(5) < 0.6)
        problem = hessian, weights, X.T @ rng.normal(0, 2, 20), l1
        best = min(stationary_points(*problem), key=lambda u, problem=problem: cost(u, *problem))
        found = lasso.solve(*problem[1:3])
        np.testing.assert_allclose(found, best, atol=1e-6)
        assert np.array_equal(found == 0, best == 0)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_the_blocks_hold_every_entry_once(text, n_threads):
    matrix = validation.as_matrix(text[0], 1)
    parts = blocks.split(matrix, columns.describe(matrix, 1), n_threads)
    joined = sparse.hstack([validation.to_scipy(parts.core), validation.to_scipy(parts.tail).T])
    assert parts.core.n_columns and parts.tail.n_rows
    assert joined.nnz == text[0].nnz
    assert (joined != text[0][:, parts.origin]).nnz == 0


@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [(1, True), (0.5, False)])
def test_a_wide_weighted_lasso_matches_scikit_learn(click, l1_ratio, fit_intercept):
    X, y = click[0][:5000], click[1][:5000]
    weights = np.random.default_rng(0).integers(3, size=len(y))
    options = {"alpha": 5e-4, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    model = estimator("squared_error", penalty="elasticnet", **options).fit(X, y, weights)
    peer = ElasticNet(tol=1e-6, max_iter=100_000, **options).fit(X.astype(float), y, weights)
    reached, n_used = objective(model, X, y, weights), np.count_nonzero(model.coef_)
    assert model.solver_ == "cd"
    assert model.objective_ == pytest.approx(reached)
    model.coef_, model.intercept_ = peer.coef_, np.atleast_1d(peer.intercept_)
    assert reached / objective(model, X, y, weights) - 1 <= model.gap_ <= 1e-3
    assert n_used == pytest.approx(np.count_nonzero(peer.coef_), rel=0.05)


@pytest.mark.parametrize("data", ["text", "click"])
def test_a_crowd_needs_few_more_passes(request, data):
    X, y = request.getfixturevalue(data)
    model = estimator("log_loss", penalty="l1", C=0.5)
    serial, crowd = (hogwild.simulate(model, X, y, n_workers=n) for n in (1, 64))
    assert crowd.solver_ == "cd"
    assert crowd.plan_.n_threads >= 8
    assert crowd.n_passes_ <= 2.5 * serial.n_passes_
    assert crowd.objective_ == pytest.approx(serial.objective_, rel=1e-3)
