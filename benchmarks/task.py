"""A problem to race on, and its objective, computed without the package."""

from dataclasses import dataclass
from functools import cached_property

import joblib
import numpy as np
from scipy import sparse
from scipy.special import logsumexp

import hogwild


@dataclass
class Task:
    X: object
    y: np.ndarray
    loss: str
    intercept: bool = True
    penalty: str = "l2"
    C: float = 1.0
    alpha: float | None = None  # in place of C

    def __post_init__(self):
        if sparse.issparse(self.X):
            self.X.sort_indices()  # as some peers need
        self.alpha = self.alpha or 1 / (self.C * len(self.y))
        self.C = 1 / (self.alpha * len(self.y))
        self.classes = np.unique(self.y)
        self.many = len(self.classes) > 2 and self.loss != "squared_error"

    @cached_property
    def X64(self):
        return self.X.astype(np.float64, copy=False)

    @cached_property
    def X32(self):
        return self.X.astype(np.float32, copy=False)

    @property
    def shape(self):
        return "{:,} × {:,}".format(*self.X.shape)

    @property
    def fingerprint(self):
        data = joblib.hash((self.X.shape, self.X[:100].sum(axis=0), self.y))
        return data, self.X.size, self.loss, self.intercept, self.penalty, self.alpha

    def model(self, **options):
        kind = (
            hogwild.HogwildRegressor if self.loss == "squared_error" else hogwild.HogwildClassifier
        )
        return kind(
            self.loss,
            penalty=self.penalty,
            alpha=self.alpha,
            fit_intercept=self.intercept,
            **options,
        )

    def fit(self, **options):
        return self.model(**options).fit(self.X, self.y)

    def objective(self, coef, intercept):
        W = np.atleast_2d(coef).T.astype(float)
        margins = self.X64 @ W + np.asarray(intercept, float)
        signs = np.where(self.y[:, None] == self.classes, 1, -1) if self.many else self.y[:, None]
        if self.loss == "log_loss" and self.many:
            losses = logsumexp(margins, axis=1) - margins[signs > 0]
        elif self.loss == "log_loss":
            losses = np.logaddexp(0, -signs * margins)
        elif self.loss == "squared_error":
            losses = (signs - margins) ** 2 / 2
        else:
            losses = np.maximum(0, 1 - signs * margins) ** (1 if self.loss == "hinge" else 2)
        penalty = np.abs(W).sum() if self.penalty == "l1" else (W**2).sum() / 2
        return losses.sum() / len(self.y) + self.alpha * penalty

    @cached_property
    def optimum(self):
        """From a fit whose duality gap is a tenth of the target."""
        model = self.fit(tol=1e-4, max_iter=5000)
        return self.objective(model.coef_, model.intercept_)

    def error(self, coef, intercept):
        return self.objective(coef, intercept) / self.optimum - 1
