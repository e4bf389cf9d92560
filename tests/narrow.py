"""Generated narrow problems with awkward columns, and their optima from Clarabel.

Each X is an affine image of well-behaved columns. The oracle is told the map, and solves in their
basis. The package is not.
"""

import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from tests.support import EPSILON, QUANTILE, REGRESSION, strengths


class Narrow(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    to_plain: np.ndarray  # (X − offsets) @ to_plain is well behaved
    offsets: np.ndarray


def generate(seed, loss, n_rows, n_columns, n_classes=2, fit_intercept=True):
    rng = np.random.default_rng(seed)
    is_sparse = rng.random() < 0.5
    awkward = rng.random(n_columns) < (8 / n_columns if is_sparse else 0.5)
    plain = rng.normal(size=(n_rows, n_columns))
    plain *= awkward | (rng.random(plain.shape) < (0.1 if is_sparse else 1))
    mix, scales = np.eye(n_columns), 10 ** rng.uniform(-8, 18, n_columns)
    scales[rng.random(n_columns) < rng.choice([0, 0.5, 0.9])] = 1
    # Each near-duplicate is an earlier column, and a little of its own.
    for first, twin in zip(*(np.flatnonzero(awkward)[i::3] for i in (0, 1)), strict=False):
        mix[first, twin], mix[twin, twin] = 1, 10 ** rng.uniform(-7, -2)
        scales[twin] = scales[first] if rng.random() < 0.7 else scales[twin]
    offsets = awkward * scales * 10 ** rng.uniform(-1, 3, n_columns) * fit_intercept
    alone = awkward & (np.count_nonzero(mix, axis=0) + np.count_nonzero(mix, axis=1) == 2)
    offsets[alone] *= 10 ** rng.uniform(0, 5, alone.sum())
    X = plain @ (mix * scales) + offsets

    scores = plain @ (rng.normal(size=(n_columns, n_classes)) * (rng.random((n_columns, 1)) < 0.7))
    scores /= scores.std() or 1.0
    noisy = scores + rng.choice([0.1, 0.5, 2]) * rng.normal(size=scores.shape)
    if loss == "poisson":
        y = rng.poisson(np.exp(scores[:, 0] + rng.uniform(-1, 5)))
    elif loss in REGRESSION:
        y = 10 ** rng.uniform(-1, 4) * (noisy[:, 0] + 3)
    else:
        y = noisy.argmax(axis=1)
        y[:n_classes] = np.arange(n_classes)
    weights = rng.integers(4, size=n_rows) if rng.random() < 0.3 else np.ones(n_rows)
    weights[:n_classes] = 1
    to_plain = np.linalg.inv(mix) / scales[:, None]
    return Narrow(sparse.csr_matrix(X) if is_sparse else X, y, weights, to_plain, offsets)


def _losses(loss, margins, y):
    if loss not in REGRESSION:
        if loss == "log_loss" and margins.shape[1] > 1:
            own = cp.sum(cp.multiply(np.eye(margins.shape[1])[y], margins), axis=1)
            return cp.log_sum_exp(margins, axis=1) - own
        signs = 2 * np.eye(y.max() + 1)[y][:, -margins.shape[1] :] - 1
        wrong = -cp.multiply(signs, margins)
        each = cp.logistic(wrong) if loss == "log_loss" else cp.pos(1 + wrong)
        return cp.sum(cp.square(each) if loss == "squared_hinge" else each, axis=1)
    residuals = y - margins[:, 0]
    return {
        "squared_error": lambda: cp.square(residuals) / 2,
        "huber": lambda: cp.huber(residuals, EPSILON) / 2,
        "epsilon_insensitive": lambda: cp.pos(cp.abs(residuals) - EPSILON),
        "quantile": lambda: cp.maximum(QUANTILE * residuals, (QUANTILE - 1) * residuals),
        "poisson": lambda: cp.exp(margins[:, 0]) - cp.multiply(y, margins[:, 0]),
    }[loss]()


def solve(model, problem):
    """The optimal `coef_` and `intercept_` for a model's parameters."""
    X, y, weights, to_plain, offsets = problem
    plain = ((X.toarray() if sparse.issparse(X) else X) - offsets) @ to_plain
    plain[np.abs(plain) < 1e-12] = 0
    n_outputs = 1 if model.loss in REGRESSION or y.max() == 1 else y.max() + 1
    l1, l2 = strengths(model)
    # One more change of basis evens out directions in which the penalty outweighs the data.
    stiffness = np.vstack([np.eye(len(to_plain)), (l1 + l2**0.5) * to_plain])
    basis = np.linalg.inv(np.linalg.qr(stiffness, "r"))
    u, b = cp.Variable((len(basis), n_outputs)), cp.Variable((1, n_outputs))
    margins = (plain @ basis) @ u + np.full((len(y), 1), float(model.fit_intercept)) @ b
    objective = weights / weights.sum() @ _losses(model.loss, margins, y)
    if l1:
        objective += cp.sum(cp.abs((l1 * to_plain @ basis) @ u))
    if l2:
        objective += cp.sum_squares((l2**0.5 * to_plain @ basis) @ u) / 2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an inexact optimum only makes a test more lenient
        cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    W = to_plain @ (basis @ u.value)
    return W.T, (b.value[0] - offsets @ W) * model.fit_intercept
