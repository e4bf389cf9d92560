"""Each row of the "In place of" table in docs/estimators.md, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from sklearn.utils import compute_sample_weight

from tests.support import estimator, objective, small

WEIGHTS = np.random.default_rng(0).uniform(0.5, 6, 120)
EXACT = {"tol": 1e-9, "max_iter": 100_000}
weighted = pytest.mark.parametrize("weights", [None, WEIGHTS])
many = pytest.mark.parametrize("n_classes", [2, 3])


def assert_same(ours, theirs, X, tolerance=2e-3):
    scores = (getattr(each, "decision_function", each.predict)(X) for each in (ours, theirs))
    np.testing.assert_allclose(*scores, atol=tolerance)


@weighted
@many
@pytest.mark.parametrize("class_weight", [None, {1: 4.0}, "balanced"])
def test_logistic_regression(weights, n_classes, class_weight):
    if class_weight == "balanced" and weights is not None:
        pytest.importorskip("sklearn", "1.7")  # earlier ones balance by counts, not by weights
    X, y = small(n_classes=n_classes)
    options = {"C": 0.3, "class_weight": class_weight, **EXACT}
    ours = estimator("log_loss", **options).fit(X, y, weights)
    theirs = LogisticRegression(**options).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@weighted
@pytest.mark.parametrize(("n_classes", "class_weight"), [(2, None), (2, {1: 4.0}), (3, None)])
def test_linear_svc_and_its_penalised_intercept(weights, n_classes, class_weight):
    X, y = small(n_classes=n_classes)
    options = {"C": 0.05, "class_weight": class_weight, **EXACT}
    ours = estimator("squared_hinge", **options).fit(X, y, weights)
    assert_same(ours, LinearSVC(intercept_scaling=300, **options).fit(X, y, weights), X)

    theirs = LinearSVC(**options).fit(X, y, weights)
    assert np.abs(ours.intercept_ - theirs.intercept_).max() > 0.01
    with_ones = np.column_stack([X.toarray(), np.ones(len(y))])
    ours.set_params(fit_intercept=False).fit(with_ones, y, weights)
    np.testing.assert_allclose(ours.coef_, np.c_[theirs.coef_, theirs.intercept_], atol=1e-3)


def test_class_weights_of_many_classes_act_as_sample_weights_in_linear_svc():
    X, y = small(n_classes=3)
    options = {"C": 0.05, "fit_intercept": False, **EXACT}
    ours = estimator("squared_hinge", class_weight={1: 4.0}, **options).fit(X, y)
    assert_same(ours, LinearSVC(**options).fit(X, y, compute_sample_weight({1: 4.0}, y)), X)
    theirs = LinearSVC(class_weight={1: 4.0}, **options).fit(X, y)
    assert np.abs(ours.coef_ - theirs.coef_).max() > 0.01


def descent(loss):
    return SGDClassifier(loss, alpha=0.1, tol=None, max_iter=4000, random_state=0)


@weighted
@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 2), ("hinge", 3), ("log_loss", 2)])
def test_sgd_classifier(weights, loss, n_classes):
    X, y = small(n_classes=n_classes)
    alpha = 0.1 if weights is None else 0.1 / weights.mean()
    ours = estimator(loss, alpha=alpha, tol=1e-5).fit(X, y, weights)
    theirs = descent(loss).fit(X.toarray(), y, sample_weight=weights).set_params(alpha=alpha)
    assert objective(theirs, X, y, weights) == pytest.approx(ours.objective_, rel=1e-3)


def test_sgd_classifier_takes_many_classes_each_against_the_rest():
    X, y = small(n_classes=3)
    ours = OneVsRestClassifier(estimator("log_loss", alpha=0.1, **EXACT)).fit(X, y)
    assert_same(ours, descent("log_loss").fit(X.toarray(), y), X, 0.02)


@weighted
def test_ridge_and_lasso(weights):
    X, y = small(n_classes=0)
    ridge = estimator("squared_error", C=1 / 20, **EXACT).fit(X, y, weights)
    assert_same(ridge, Ridge(alpha=20).fit(X.toarray(), y, weights), X)
    lasso = estimator("squared_error", penalty="l1", alpha=0.1, **EXACT).fit(X, y, weights)
    assert_same(lasso, Lasso(alpha=0.1, **EXACT).fit(X.toarray(), y, weights), X)
