"""Least squares on few columns, where one Gram matrix serves a fold's whole path:

    P(w) = (spread − 2 w·c + wᵀ G w) / 2 + penalty(w)

G holds the covariances of the columns, c theirs with the target, and `spread` the target's own.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load
from hogwild.linear.losses.base import soft_threshold
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.descent.lasso import Lasso
from hogwild.linear.solvers.newton import products

_SEARCH_PASSES, _SEARCH_OVERHEAD = 100, 20_000_000  # what other solvers would spend on a fold
_MAX_COLUMNS = 2000  # every fold keeps its own G
_SWEEPS = 100  # over G. Then come pivots, which cost more but do not mind collinear columns
_SETTLED = 1e-7  # of the objective: a sweep's gain that ends the descent
_ROUNDING = 1e-13  # of a mean square: what centring may leave of a constant column


def suits(problem: Problem) -> bool:
    loss, matrix = problem.loss, problem.matrix
    if not (loss.sees_only_residuals and math.isinf(loss.largest_slope)):
        return False
    cost = products.gram_cost(matrix) + _SWEEPS * matrix.n_columns**2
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
        self._spread = shares @ y**2
        self._cross = products.transposed(matrix, shares[:, None] * y, problem.n_threads)[:-1]
        self._gram = moments[:-1, :-1] - np.outer(self._means, self._means)
        self._gram[np.diag_indices(matrix.n_columns)] += _ROUNDING * moments.diagonal()[:-1]
        self._weights = np.zeros((problem.n_outputs, matrix.n_columns))

    def fit(self, alpha: float) -> np.ndarray:
        problem = self._problem
        gram = self._gram + (alpha * problem.l2 + 1e-300) * np.eye(len(self._gram))
        if problem.l1:
            pull = self._cross.T - self._weights @ gram
            left = self._spread - ((self._cross.T + pull) * self._weights).sum(axis=1)
            l1, crawls = alpha * problem.l1, np.ones(len(pull), bool)
            task = _Descent(gram, self._weights, np.ascontiguousarray(pull), left / 2, l1, crawls)
            threads.run(task, len(pull), problem.n_threads, _SWEEPS * len(pull) * gram.size)
            for k in np.flatnonzero(crawls):
                lasso = Lasso(gram, np.full(len(gram), l1))
                self._weights[k] = lasso.solve(self._weights[k], task.pull[k])
        else:
            self._weights = linalg.lapack.dgesv(gram, self._cross)[2].T
        intercepts = self._level - self._weights @ self._means
        return problem.table_of(np.vstack([self._weights.T, intercepts]))


@compiled
class _Descent(NamedTuple):
    """Cyclic coordinate descent (Friedman, Hastie and Tibshirani, 2010), for each output."""

    gram: np.ndarray
    weights: np.ndarray
    pull: np.ndarray  # c − G w
    smooth: np.ndarray  # the objective without its L1 term, at the start
    l1: float
    crawls: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for k in range(start, stop):
            for _ in range(_SWEEPS):
                if self.sweep(k) <= _SETTLED * self.smooth[k]:
                    self.crawls[k] = False
                    break

    def sweep(self, k: int) -> float:
        """Returns what it gained, or a little less."""
        gram, gain = self.gram, 0.0
        for j in range(len(gram)):
            old, curvature = self.weights[k, j], gram[j, j]
            step = soft_threshold(old * curvature + self.pull[k, j], self.l1) / curvature - old
            if step != 0:
                self.weights[k, j] += step
                self.smooth[k] -= step * (self.pull[k, j] - curvature * step / 2)
                gain += curvature * step * step / 2
                for i in range(len(gram)):
                    add(self.pull, k, i, -step * load(gram, j, i))
        return gain
