"""Descent on a quadratic model, against brute force, SciPy and scikit-learn."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LogisticRegression

import hogwild
from hogwild.data import columns, validation
from hogwild.linear.solvers import choice
from hogwild.linear.solvers.descent import blocks, few, wide
from hogwild.linear.solvers.descent.lasso import Lasso
from hogwild.linear.solvers.handover import cost_of_epochs
from hogwild.linear.solvers.newton import products
from tests.support import data_for, estimator, objective, optimum, small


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


@pytest.mark.parametrize("seed", range(3))
def test_a_large_core_meets_the_conditions_of_an_optimum(seed):
    """Its one-hot fields are collinear, and each solve starts from the factor of the last."""
    rng = np.random.default_rng(seed)
    X = np.hstack([np.eye(n)[rng.integers(n, size=400)] for n in (3, 10, 25, 40)])
    hessian, l1, weights = X.T @ X + 1e-9 * np.eye(78), np.full(78, 2.0), np.zeros(78)
    lasso = Lasso(hessian, l1)
    for _ in range(4):
        pull = X.T @ rng.normal(size=400)
        weights = lasso.solve(weights, pull - hessian @ weights)
        left, used = pull - hessian @ weights, weights != 0
        assert 10 < used.sum() < 70
        np.testing.assert_allclose(left[used], 2 * np.sign(weights[used]), atol=1e-4)
        assert np.abs(left).max() <= 2 + 1e-4


@pytest.mark.parametrize("density", [0.03, 0.9])
def test_a_gram_matrix_takes_changes_of_either_sign(density):
    rng = np.random.default_rng(0)
    X = sparse.random(3000, 70, density, "csr", rng=rng)
    Z = np.column_stack([X.toarray(), np.ones(3000)])
    gram, total = products.Gram(validation.as_matrix(X, 1), 2), np.zeros((71, 71))
    changes = rng.normal(size=(3, 3000)) * (rng.random((3, 3000)) < 0.5)
    for change in changes:
        gram.add_to(total, change)
    np.testing.assert_allclose(total, Z.T * changes.sum(axis=0) @ Z, atol=1e-10)


@pytest.mark.parametrize("chosen", [[], [0], [3, 40, 41, 7000]])
def test_a_selection_holds_those_columns(text, chosen):
    part = few.select(validation.as_matrix(text[0], 1), np.array(chosen, int), 2)
    assert (validation.to_scipy(part) != text[0][:, chosen]).nnz == 0


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "squared_error", "poisson"])
def test_narrow_descent_proves_the_optimum_soon(monkeypatch, loss, penalty, fit_intercept):
    monkeypatch.delattr("hogwild.linear.solvers.choice.Newton")
    X, y = data_for(loss)
    model = estimator(loss, penalty=penalty, alpha=0.01, fit_intercept=fit_intercept).fit(X, y)
    assert objective(model, X, y) / optimum(model, X, y) - 1 <= model.gap_ + 1e-9
    assert model.gap_ <= 1e-3
    assert model.n_iter_ <= 8


def test_corners_that_cut_the_steps_short_end_in_the_full_method():
    X, y = small(300, 100)
    model = estimator("squared_hinge", penalty="l1", alpha=1e-6).fit(X, y)
    assert model.solver_ == "newton"
    assert model.gap_ <= 1e-3


def test_values_too_large_to_square_are_refused():
    X, y = small()
    with pytest.raises(ValueError, match="too large to square"):
        estimator("log_loss").fit(X * 1e160, y)


def test_a_strong_l1_needs_no_copy_of_the_whole_matrix(monkeypatch, text):
    monkeypatch.delattr(blocks, "split")
    X, y = text[0][:5000], text[1][:5000]
    model = estimator("log_loss", penalty="l1", alpha=3e-4).fit(X, y)
    reached, used = objective(model, X, y), model.coef_ != 0
    options = {"C": 2 / 3, "l1_ratio": 1, "intercept_scaling": 100, "tol": 1e-6, "random_state": 0}
    peer = LogisticRegression(solver="liblinear", **options).fit(X, y)
    model.coef_, model.intercept_ = peer.coef_, peer.intercept_
    assert reached / objective(model, X, y) - 1 <= model.gap_ <= 1e-3
    assert used.sum() > np.cbrt(validation.as_matrix(X, 1).cost)  # more than it starts with
    assert np.count_nonzero(used != (peer.coef_ != 0)) <= 0.1 * used.sum()


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
def test_repaired_duals_give_a_true_bound_sooner(monkeypatch, click, loss):
    X, y = click[0][:15_000], click[1][:15_000]
    weights = np.random.default_rng(0).integers(3, size=len(y))
    model = estimator(loss, penalty="l1", alpha=2e-4, n_jobs=1).fit(X, y, weights)
    monkeypatch.setattr(wide, "_SETTLED", -1.0)
    plain = clone(model).fit(X, y, weights)
    assert model.n_passes_ < 0.8 * plain.n_passes_
    assert model.objective_ / (1 + model.gap_) <= objective(plain, X, y, weights)
    assert model.gap_ <= 1e-3


def test_a_weak_l1_on_classes_that_almost_separate_is_not_slow(monkeypatch, text):
    X, y = text[0][:4000], text[1][:4000]
    model = estimator("squared_hinge", penalty="l1", C=10, n_jobs=1).fit(X, y)
    monkeypatch.setattr(choice, "_CROWDED", np.inf)
    alone = clone(model).fit(X, y)
    assert model.n_passes_ < 0.7 * alone.n_passes_
    assert model.objective_ / (1 + model.gap_) <= objective(alone, X, y)
    assert objective(model, X, y) <= 1.001 * objective(alone, X, y)


@pytest.mark.parametrize("crowded", [0.0, np.inf])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_first_epoch_of_a_wide_fit_takes_a_step(monkeypatch, text, crowded):
    monkeypatch.setattr(choice, "_CROWDED", crowded)
    model = estimator("log_loss", penalty="l1", C=10, max_iter=1).fit(*text)
    assert np.count_nonzero(model.coef_) > 1000


def test_an_offset_column_costs_a_wide_fit_nothing(text):
    X, y = text[0][:4000], text[1][:4000]
    noisy = np.random.default_rng(0).normal(size=(4000, 1)) + 0.3 * y[:, None]
    model = estimator("log_loss", penalty="l1", C=30, n_jobs=1, max_iter=60)
    centred = clone(model).fit(sparse.hstack([X, noisy]), y)
    model.fit(sparse.hstack([X, noisy + 1e4]), y)
    assert model.objective_ == pytest.approx(centred.objective_, rel=1e-3)
    assert model.n_passes_ < 2 * centred.n_passes_


def test_huber_loss_far_beyond_its_corner_is_not_slow(text):
    X, y = text[0][:2000], text[1][:2000] + np.random.default_rng(0).standard_t(2, 2000)
    model = estimator("huber", penalty="l1", alpha=3e-5, tol=1e-2, max_iter=40).fit(X, y)
    assert model.solver_ == "cd"
    assert model.gap_ <= 1e-2


def test_many_classes_are_not_charged_for_each_other(monkeypatch, text):
    """With twice the budget that its passes need, the fit never asks for another solver."""
    X, y = text[0][:2000], np.arange(2000) % 40
    monkeypatch.setattr(choice, "_usual_cost", lambda _: 0.0)
    monkeypatch.setattr(choice, "_sure_solver", lambda *_: (np.inf, None))
    model = estimator("squared_hinge", penalty="l1", alpha=1e-4, n_jobs=1).fit(X, y)
    needed = cost_of_epochs(validation.as_matrix(X, 1).cost, model.n_iter_, model.n_passes_)
    budget = 2 * needed / choice._L1_PATIENCE
    monkeypatch.setattr(choice, "_sure_solver", lambda *_: (budget, pytest.fail))
    assert clone(model).fit(X, y).n_passes_ == model.n_passes_
