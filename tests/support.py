"""Data, and objectives that owe nothing to the package."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, kl_div, logsumexp

import hogwild
from benchmarks import generators

ROOT = Path(__file__).parents[1]
TRAIN, TEST = ROOT / "data/wordnet.train.svm", ROOT / "data/wordnet.test.svm"
REGRESSION = ("squared_error", "huber", "epsilon_insensitive", "quantile", "poisson")
LOSSES = ["hinge", "squared_hinge", "log_loss", *REGRESSION]
EPSILON, QUANTILE = 0.1, 0.8


def documents():
    return generators.text_like(40_000, 8_000, words=60)


def clicks():
    return generators.click_like(40_000, 100_000)


def small(n_rows=120, n_features=12, n_classes=2, seed=0):
    """Sparse float64 rows, with noisy labels, or real targets if there are no classes."""
    rng = np.random.default_rng(seed)
    X = sparse.csr_matrix(
        rng.normal(0.5, 1, (n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.4)
    )
    scores = X @ rng.normal(size=(n_features, max(n_classes, 1)))
    scores += rng.normal(size=scores.shape)
    if n_classes == 0:
        return X, scores[:, 0] + 3
    labels = (scores - scores.mean(axis=0)).argmax(axis=1)
    return X, 2 * labels - 1 if n_classes == 2 else labels


def data_for(loss, **options):
    X, y = small(n_classes=0 if loss in REGRESSION else 2, **options)
    return X, np.maximum(y.round(), 0) if loss == "poisson" else y


def estimator(loss, **parameters):
    kind = hogwild.HogwildRegressor if loss in REGRESSION else hogwild.HogwildClassifier
    own = {"quantile": QUANTILE} if loss == "quantile" else {}
    return kind(loss, **{"random_state": 0, **own, **parameters})


def losses(loss, margins, y):
    residual = np.abs(y - margins)
    return {
        "hinge": lambda: np.maximum(0, 1 - y * margins),
        "squared_hinge": lambda: np.maximum(0, 1 - y * margins) ** 2,
        "log_loss": lambda: np.logaddexp(0, -y * margins),
        "squared_error": lambda: residual**2 / 2,
        "huber": lambda: np.where(
            residual < EPSILON, residual**2 / 2, EPSILON * (residual - EPSILON / 2)
        ),
        "epsilon_insensitive": lambda: np.maximum(0, residual - EPSILON),
        "quantile": lambda: residual * np.where(y > margins, QUANTILE, 1 - QUANTILE),
        "poisson": lambda: kl_div(y, np.exp(margins)),
    }[loss]()


def slopes(loss, margins, y):
    """The derivative of the loss in the margin."""
    return {
        "hinge": lambda: -y * (y * margins < 1),
        "squared_hinge": lambda: -2 * y * np.maximum(0, 1 - y * margins),
        "log_loss": lambda: -y * expit(-y * margins),
        "squared_error": lambda: margins - y,
        "huber": lambda: np.clip(margins - y, -EPSILON, EPSILON),
        "epsilon_insensitive": lambda: np.sign(margins - y) * (np.abs(margins - y) > EPSILON),
        "quantile": lambda: (margins > y) - QUANTILE,
        "poisson": lambda: np.exp(margins) - y,
    }[loss]()


def strengths(model):
    ratio = {"l1": 1, "elasticnet": model.l1_ratio}.get(model.penalty, 0)
    return (model.alpha * ratio, model.alpha * (1 - ratio)) if model.penalty else (0, 0)


def objective(model, X, y, weights=None):
    """The documented objective at a fitted model's coefficients."""
    W = np.atleast_2d(model.coef_).T.astype(float)
    margins = X @ W + model.intercept_
    if model.loss in REGRESSION:
        each = losses(model.loss, margins, y.reshape(margins.shape)).sum(axis=1)
    else:
        positive = y == 1 if y.ndim == 2 else y[:, None] == model.classes_[-W.shape[1] :]
        if model.loss == "log_loss" and W.shape[1] > 1 and y.ndim == 1:
            each = logsumexp(margins, axis=1) - margins[positive]
        else:
            each = losses(model.loss, margins, 2.0 * positive - 1).sum(axis=1)
    l1, l2 = strengths(model)
    return np.average(each, weights=weights) + l1 * np.abs(W).sum() + l2 * (W**2).sum() / 2


def optimum(model, X, y):
    """The optimal objective for one output, from SciPy's constrained solvers on dense data."""
    X, (l1, l2), loss = X.toarray() if sparse.issparse(X) else X, strengths(model), model.loss
    n, d = X.shape
    kinked = loss in ("hinge", "epsilon_insensitive", "quantile")
    # The variables are w⁺, w⁻, b and, for a kink, each row's loss.
    design = np.hstack([X, -X, np.full((n, 1), float(model.fit_intercept))])

    def function(v):
        w, margins = v[:d] - v[d : 2 * d], design @ v[: 2 * d + 1]
        gradient = np.concatenate([l1 + l2 * w, l1 - l2 * w, [0]])
        penalty = l1 * v[: 2 * d].sum() + l2 * w @ w / 2
        if kinked:
            return v[2 * d + 1 :].mean() + penalty, np.append(gradient, np.full(n, 1 / n))
        return losses(loss, margins, y).mean() + penalty, gradient + design.T @ slopes(
            loss, margins, y
        ) / n

    sides = {  # each row's loss is at least  low − slope · margin,  and at least 0
        "hinge": [(y, np.ones(n))],
        "quantile": [(s * np.ones(n), s * y) for s in (QUANTILE, QUANTILE - 1)],
    }.get(loss, [(s * np.ones(n), s * y - EPSILON) for s in (1, -1)])
    constraints = [
        optimize.LinearConstraint(np.hstack([s[:, None] * design, np.eye(n)]), low)
        for s, low in sides
    ]
    bounds = [(0, None)] * (2 * d) + [(None, None)] + [(0, None)] * (n * kinked)
    return optimize.minimize(
        function,
        np.zeros(len(bounds)),
        jac=True,
        bounds=bounds,
        method="SLSQP",
        constraints=constraints * kinked,
        options={"ftol": 1e-13, "maxiter": 2000},
    ).fun


def run_python(code, timeout=240, **variables):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **variables},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout
