"""Convergence guarantees as functions, with their constants estimated from data."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from hogwild.data import validation
from hogwild.data.validation import NO_WEIGHTS
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.linear.losses import CLASSIFICATION
from hogwild.linear.passes import Duals
from hogwild.theory import spectrum
from hogwild.theory.guarantees import (
    Constants,
    HogwildGuarantee,
    gd_gradient_norm,
    gd_suboptimality,
    hogwild_guarantee,
    sgd_distance,
    subgradient_step,
    subgradient_suboptimality,
)
from hogwild.theory.report import analyze_conflicts

__all__ = [
    "Constants",
    "HogwildGuarantee",
    "estimate_constants",
    "gd_gradient_norm",
    "gd_suboptimality",
    "hogwild_guarantee",
    "sgd_distance",
    "subgradient_step",
    "subgradient_suboptimality",
]


def estimate_constants(
    X: Any, y: Any, loss: str = "log_loss", alpha: float = 1e-4, optimum: Any = None
) -> Constants:
    """The constants for an L2 penalty, no intercept and a start at 0.

    x* is `optimum`, or is found by a fit. M, G and B must hold along iterates that are not known in
    advance. They are estimated as the largest at 0, x* and 2x*, the ends and the centre of the ball
    that holds gradient descent's iterates. fᵢ carries its own features' penalty, as `sgd` has it.
    """
    kind = HogwildClassifier if loss in CLASSIFICATION else HogwildRegressor
    model = kind(loss, alpha=alpha, fit_intercept=False, tol=1e-8, random_state=0)
    matrix = validation.as_matrix(X if sparse.issparse(X) else sparse.csr_matrix(X), 1)
    X = validation.to_scipy(matrix).astype(float)
    encoded, _ = model._targets(y, NO_WEIGHTS, matrix.n_rows)
    if encoded.n_outputs > 1:
        raise ValueError("the bounds are for two classes or for regression")
    optimum = np.ravel(model.fit(X, y).coef_ if optimum is None else optimum)
    problem = model._problem(matrix, encoded)
    slopes = Duals(problem, lanes.zeros(matrix.n_rows, (), float))
    rarity = matrix.n_rows / np.maximum(np.bincount(X.indices, minlength=X.shape[1]), 1)

    objectives, each, whole = [], [], []
    for multiple in range(3):
        point = problem.new_table(float)
        weights = point[N_GLOBALS:] = multiple * optimum
        rows = slopes.sweep(point, derive=True, multiply=True)
        gradients = X.copy()
        gradients.data = (
            alpha * (rarity * weights)[X.indices]
            - np.repeat(slopes.values, np.diff(X.indptr)) * X.data
        )
        objectives.append(rows.loss + problem.penalty(point))
        each.append(gradients.power(2) @ np.ones(X.shape[1]))
        whole.append(np.linalg.norm(alpha * weights - rows.product[N_GLOBALS:]))
    return Constants(
        L=problem.examples.loss.smoothness * spectrum.top_eigenvalue(matrix, NO_WEIGHTS, False)
        + alpha,
        mu=alpha,
        M=math.sqrt(np.max(each)),
        G=math.sqrt(np.mean(each, axis=1).max()),
        B=float(np.max(whole)),
        R=float(np.linalg.norm(optimum)),
        initial_gap=objectives[0] - objectives[1],
        n=matrix.n_rows,
        average_degree=analyze_conflicts(X).average_degree,
    )
