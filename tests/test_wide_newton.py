"""Newton's method by conjugate gradients, whose solutions are never exact."""

import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import hogwild
from hogwild.linear.solvers.newton import cost, wide
from tests.support import TRAIN, estimator, objective, optimum, small


@pytest.fixture
def no_proof_is_exact(monkeypatch):
    monkeypatch.setattr(cost, "_MAX_HESSIAN", 0)
    monkeypatch.setattr(wide, "_CORE", 3)
    monkeypatch.setattr(wide, "_MAX_ITERATIONS", 30)
    monkeypatch.setattr(wide, "_TIGHT", 1e-300)
    return small(60, 40)


def test_l2_is_certified_though_a_force_is_left(no_proof_is_exact):
    X, y = no_proof_is_exact
    model = estimator("log_loss", solver="newton", alpha=1e-3).fit(X, y)
    assert objective(model, X, y) / optimum(model, X, y) - 1 <= model.gap_ + 1e-9 <= 1e-3


def test_a_proof_that_failed_is_not_sought_again(no_proof_is_exact, monkeypatch):
    X, y = no_proof_is_exact
    sought, solve = [], wide.WideHessian.solve_exactly
    monkeypatch.setattr(
        wide.WideHessian, "solve_exactly", lambda *given: sought.append(1) or solve(*given)
    )
    with pytest.warns(ConvergenceWarning):
        estimator("squared_error", penalty=None, max_iter=50).fit(X, y)
    assert len(sought) == 1


def test_text_that_is_nearly_separable_with_no_penalty(monkeypatch):
    monkeypatch.setattr(cost, "_MAX_HESSIAN", 0)
    X, y = (part[:2000] for part in hogwild.load_svmlight(TRAIN))
    model = estimator("log_loss", penalty=None).fit(X, y)
    reached = objective(model, X, y)
    peer = LogisticRegression(C=1e12, tol=1e-8, max_iter=2000).fit(X.astype(float), y)
    model.coef_, model.intercept_ = peer.coef_, peer.intercept_
    assert reached == pytest.approx(objective(model, X, y), rel=1e-3)
