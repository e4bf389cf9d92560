"""The default score: minus the loss on held-out rows.

A hinge loss says little about a rare class, and accuracy says less. So an SVM is scored by the log
loss of its margins, once they are multiplied by the one number that suits them best (Platt, 1999).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hogwild.data.targets import Targets
from hogwild.data.validation import read_only
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes
from hogwild.linear import losses
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.prediction import Scorer
from hogwild.linear.solvers.newton import smooth

_MAX_STEPS, _PRECISION = 12, 1e-4  # of the search for that number. With no errors it has no end
_SUREST = 36.0  # log odds beyond which a probability rounds to 1


class HeldOut:
    def __init__(self, problem: Problem, rows: np.ndarray, encoded: Targets) -> None:
        self._rows, self._loss = rows, problem.loss
        self._is_svm = not (problem.is_regression or problem.loss.has_probabilities)
        if self._is_svm:
            exclusive = encoded.n_outputs > 1 and encoded.strata is not None
            self._loss = losses.named("log_loss", exclusive=exclusive)
        self._problem, self._limits = problem, _limits(problem)

    def score(self, model: np.ndarray) -> float:
        problem, rows = self._problem, self._rows
        table = lanes.unpack(model, problem.n_outputs)
        intercepts = table[INTERCEPT_ROW].astype(float)
        margins = Scorer(problem.matrix, table[N_GLOBALS:], intercepts, problem.n_threads).margins(
            rows
        )
        if self._loss.couples_outputs:
            margins = margins - margins.max(axis=1, keepdims=True)
        margins = np.clip(margins, *self._limits)
        weights = problem.shares[rows]
        examples = problem.examples._replace(
            targets=read_only(problem.examples.targets[rows]),
            weights=read_only(weights / weights.sum()),
            unit=1.0,
            loss=self._loss,
        )
        held = replace(problem, examples=examples)
        return -(
            _least_log_loss(held, margins) if self._is_svm else smooth.expand(held, margins).value
        )


def _limits(problem: Problem) -> tuple[Any, Any]:
    """Of margins. With none, one wild row can cost more than all the others gain from a model."""
    if not problem.is_regression:
        return -_SUREST, _SUREST
    y = lanes.unpack(problem.examples.targets, problem.n_outputs)[problem.shares > 0]
    low, high = y.min(axis=0), y.max(axis=0)
    return problem.loss.start(2 * low - high), problem.loss.start(2 * high - low)


def _least_log_loss(held: Problem, margins: np.ndarray) -> float:
    """Newton's method on the factor, from one that suits margins of about ±1."""
    shares, factor, least = held.examples.weights, 2.0, np.inf
    for _ in range(_MAX_STEPS):
        loss, slopes, curvatures = smooth.expand(held, factor * margins)
        least = min(least, loss)
        slope = np.einsum("i,ik,ik", shares, slopes, margins)
        weighed = curvatures * margins
        curvature = np.einsum("i,ik,ik", shares, weighed, margins)
        if held.loss.couples_outputs:
            curvature -= shares @ weighed.sum(axis=1) ** 2
        if not curvature > 0 or slope**2 / (2 * curvature) < _PRECISION * loss:
            return least
        factor = max(factor + slope / curvature, factor / 3)
    return least
