"""Least squares on few columns, where one Gram matrix serves a fold's whole path:

    P(w) = (spread − 2 w·c + wᵀ G w) / 2 + penalty(w)

G holds the covariances of the columns, c theirs with the target, and `spread` the target's own.
"""

import math

import numpy as np
from scipy import linalg

from hogwild.kernels import lanes
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.descent.lasso import Lasso
from hogwild.linear.solvers.newton import products

_SEARCH_PASSES, _SEARCH_OVERHEAD = 100, 20_000_000  # what other solvers would spend on a fold
_MAX_COLUMNS = 2000  # every fold keeps its own G
_PATH_COST = 100  # in passes over G
_ROUNDING = 1e-13  # of a mean square: what centring may leave of a constant column


def suits(problem: Problem) -> bool:
    loss, matrix = problem.loss, problem.matrix
    if not (loss.sees_only_residuals and math.isinf(loss.largest_slope)):
        return False
    cost = products.gram_cost(matrix) + _PATH_COST * matrix.n_columns**2
    return (
        matrix.n_columns <= _MAX_COLUMNS and cost <= _SEARCH_PASSES * matrix.cost + _SEARCH_OVERHEAD
    )


class GramFold:
    def __init__(self, problem: Problem) -> None:
        self._problem, shares, matrix = problem, problem.shares, problem.matrix
        y = lanes.unpack(problem.examples.targets, problem.n_outputs)
        moments = products.Gram(matrix, problem.n_threads)(shares)
        self._means = moments[-1, :-1] * problem.fit_intercept
        self._level = shares @ y * problem.fit_intercept
        y = y - self._level
        self._cross = products.transposed(matrix, shares[:, None] * y, problem.n_threads)[:-1]
        self._gram = moments[:-1, :-1] - np.outer(self._means, self._means)
        self._gram[np.diag_indices(matrix.n_columns)] += _ROUNDING * moments.diagonal()[:-1]
        self._weights = np.zeros((problem.n_outputs, matrix.n_columns))

    def fit(self, alpha: float) -> np.ndarray:
        problem = self._problem
        gram = self._gram + (alpha * problem.l2 + 1e-300) * np.eye(len(self._gram))
        if problem.l1:
            l1 = np.full(len(gram), alpha * problem.l1)
            for weights, cross in zip(self._weights, self._cross.T, strict=True):
                weights[:] = Lasso(gram, l1).solve(weights, cross - gram @ weights)
        else:
            self._weights = linalg.lapack.dgesv(gram, self._cross)[2].T
        intercepts = self._level - self._weights @ self._means
        return problem.table_of(np.vstack([self._weights.T, intercepts]))
