"""Under defaults, awkward columns do not keep a narrow problem from its optimum."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from benchmarks import generators
from tests import narrow
from tests.support import LOSSES, estimator, objective

PENALTIES = ["l2", "l1", "elasticnet", None]


def assert_optimal(model, problem):
    data = problem[:3]
    model.fit(*data)
    coef, intercept = narrow.solve(model, problem)
    oracle = SimpleNamespace(**model.get_params(), coef_=coef, intercept_=intercept)
    oracle.classes_ = getattr(model, "classes_", None)
    distance = (objective(model, *data) + 1e-12) / (objective(oracle, *data) + 1e-12) - 1
    assert -0.01 < distance <= np.fmin(model.gap_, 1e-3) + 1e-6


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_scales_offsets_and_near_duplicates(loss, penalty):
    for case, (n_columns, n_classes) in enumerate([(2, 2), (6, 3), (25, 2)]):
        seed = [LOSSES.index(loss), PENALTIES.index(penalty), case]
        fit_intercept = sum(seed) % 4 > 0
        problem = narrow.generate(seed, loss, 400, n_columns, n_classes, fit_intercept)
        assert_optimal(estimator(loss, penalty=penalty, fit_intercept=fit_intercept), problem)


@pytest.mark.parametrize(
    ("loss", "penalty"), [("hinge", "l1"), ("log_loss", "l2"), ("squared_error", None)]
)
def test_500_columns(loss, penalty):
    problem = narrow.generate(3, loss, 1500, 500)
    assert sparse.issparse(problem.X)
    assert_optimal(estimator(loss, penalty=penalty, alpha=1e-3), problem)


def visits(n_rows=500):
    """A start and an end time in seconds, and a target that follows their difference."""
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + rng.uniform(0, 3e7, n_rows), rng.uniform(60, 3600, n_rows)
    return np.column_stack([start, start + length]), length / 1000 + rng.normal(0, 0.3, n_rows)


def least_squares(plain, y):
    design = np.column_stack([plain, np.ones(len(y))])
    return np.mean((design @ np.linalg.lstsq(design, y)[0] - y) ** 2) / 2


@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
@pytest.mark.parametrize("loss", LOSSES)
def test_timestamps_do_as_well_as_durations(loss, unit):
    X, y = visits()
    y = np.abs(y) if hasattr(estimator(loss), "epsilon") else y > 1.8
    plain = np.column_stack([(X[:, 0] - 1.7e9) / 1e7, (X[:, 1] - X[:, 0]) / 1e3])
    best = estimator(loss, penalty=None, tol=1e-6).fit(plain, y).objective_
    assert objective(estimator(loss).fit(unit * X, y), unit * X, y) <= 1.001 * best


def test_powers_of_a_year():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 500).astype(float)[:, None]
    X, plain = year ** [1, 2, 3, 4], (year - 2005) ** [1, 2, 3, 4]
    y = plain[:, 2] / 1e3 + plain[:, 3] / 1e4 + 0.1 * rng.normal(size=500)
    model = estimator("squared_error", penalty=None).fit(X, y)
    assert objective(model, X, y) <= 1.001 * least_squares(plain, y)


@pytest.mark.parametrize("wild", [1e6, 1e10])
def test_one_wild_value_is_no_plateau(wild):
    """Its row hides the others' curvature in that column, so the decrement is tiny early on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X.sum(axis=1) + rng.normal(size=300) > 0
    rest = estimator("log_loss", penalty=None).fit(X[1:], y[1:]).objective_
    X[0, 0], y[0] = wild, True
    assert estimator("log_loss", penalty=None).fit(X, y).objective_ <= rest


def test_l1_gives_exact_zeros_beside_timestamps_and_duplicates():
    X, y = visits()
    noise = np.random.default_rng(1).normal(size=(len(y), 5))
    X = np.column_stack([X, X[:, 1], noise])
    model = estimator("squared_error", penalty="l1", alpha=0.1).fit(X, y)
    assert np.count_nonzero(model.coef_) == 2
    assert not model.coef_[3:].any()
    loss = objective(model, X, y) - 0.1 * np.abs(model.coef_).sum()
    assert loss <= 1.002 * least_squares(X[:, :2] - X[0, :2], y)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_timestamps_among_many_sparse_columns_with_no_penalty(loss, monkeypatch):
    times, y = visits(3000)
    X = sparse.hstack([generators.click_like(3000, 400, 4)[0], times], format="csr")
    y = y if loss == "squared_error" else y > 1.8
    best = estimator(loss, penalty=None, tol=1e-6).fit(X, y).objective_
    monkeypatch.setattr("hogwild.linear.solvers.newton.cost._MAX_HESSIAN", 0)
    assert best * 0.999 <= objective(estimator(loss, penalty=None).fit(X, y), X, y) <= best * 1.001


def test_sdca_does_not_take_a_plateau_for_the_optimum():
    with pytest.warns(ConvergenceWarning, match="no proof"):
        estimator("squared_error", penalty=None, solver="sdca", max_iter=100).fit(*visits())
