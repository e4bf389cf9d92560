"""The objective that every linear solver minimises:

P(w, b) = Σᵢ shareᵢ · loss(w·xᵢ + b, yᵢ)  +  l1 ‖w‖₁ + l2 ‖w‖² / 2,    shareᵢ = sᵢ / Σ s
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import FAR, NEAR, NEXT, Matrix
from hogwild.engine.engine import new_table
from hogwild.engine.order import Order
from hogwild.engine.weights import N_GLOBALS, Weights
from hogwild.kernels import sums
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store, width, zero
from hogwild.linear.losses import DUAL, MARGIN, Loss, Quadratic, Softmax

INTERCEPT = -1  # its coordinate
INTERCEPT_ROW = 1  # and its row in a table, where the coefficients start at N_GLOBALS
OVERFLOW = "the fit overflowed; X or y holds values too large to square"


@compiled
class Examples(NamedTuple):
    matrix: Matrix
    targets: np.ndarray
    weights: np.ndarray  # empty for all ones
    unit: float  # 1 / Σ weights
    loss: Loss

    def chunks(self) -> int:
        """How many floats or vectors hold one row's outputs."""
        return width(self.targets)

    def weight_of(self, row: int) -> float:
        return load(self.weights, row, 0) if len(self.weights) else 1.0

    def share(self, row: int) -> float:
        return self.unit * self.weight_of(row)

    def look_ahead(
        self, order: Order, position: int, weights: Weights, companion: np.ndarray | None
    ) -> int:
        """Prefetch in three stages, each located by the last. Returns the furthest row."""
        furthest = order.term_at(position + FAR)
        prefetch(self.matrix.indptr, furthest)
        prefetch(self.targets, furthest)
        prefetch(self.weights, furthest)
        self.matrix.prefetch_row(order.term_at(position + NEAR))
        self.matrix.prefetch_weights(order.term_at(position + NEXT), weights, companion)
        return furthest

    def score(self, row: int, weights: Weights, scratch: np.ndarray) -> None:
        """Leave the row's margins in `scratch`, computed in its precision."""
        for k in range(self.chunks()):
            margin = self.matrix.dot(row, weights, k, zero(scratch)) + weights.get(INTERCEPT, k)
            store(scratch, MARGIN, k, margin)

    def slopes(self, row: int, weights: Weights, scratch: np.ndarray) -> None:
        """Leave the row's weight times −∂loss/∂margin in the DUAL row of `scratch`."""
        self.score(row, weights, scratch)
        self.loss.normalise(scratch, self.targets, row)
        for k in range(self.chunks()):
            slope = self.loss.slope(load(scratch, MARGIN, k), load(self.targets, row, k))
            store(scratch, DUAL, k, self.weight_of(row) * slope)


@dataclass(frozen=True)
class Problem:
    examples: Examples
    n_outputs: int
    l1: float
    l2: float
    fit_intercept: bool
    n_threads: int  # for passes that share no weights
    n_rows: int  # of all the data, which on a cluster are more than `examples` holds
    prior: np.ndarray  # for each output, the weighted share of rows that are positive
    mode: str = "hogwild"  # how threads write

    @property
    def matrix(self) -> Matrix:
        return self.examples.matrix

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row of weights, duals or targets."""
        return self.examples.targets.shape[1:]

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_cost(self) -> float:
        return self.matrix.row_cost * (2 * self.width if self.shape else 1)

    @property
    def is_regression(self) -> bool:
        return isinstance(self.examples.loss, Quadratic) and self.examples.loss.reach > 0

    @property
    def has_certificate(self) -> bool:
        return self.l1 + self.l2 > 0

    def new_table(self, dtype: np.dtype | type) -> np.ndarray:
        return new_table(self.matrix.n_columns, self.shape, dtype)

    def constant_model(self, dtype: np.dtype | type) -> np.ndarray:
        """The best intercept alone. Regression's targets are centred already."""
        table, loss = self.new_table(dtype), self.examples.loss
        if self.fit_intercept and not self.is_regression:
            prior = np.clip(self.prior, 1e-9, 1 - 1e-9)
            odds = prior if isinstance(loss, Softmax) else prior / (1 - prior)
            table[INTERCEPT_ROW] = 2 * prior - 1 if isinstance(loss, Quadratic) else np.log(odds)
        return table

    def penalty(self, model: np.ndarray) -> float:
        total, squares = sums.norms(model[N_GLOBALS:], 0.0, self.n_threads)
        return self.l1 * total + self.l2 * squares / 2

    def typical_curvature(self, objective: float) -> float:
        """The loss's second derivative; for a kink, its slope over a typical residual."""
        loss = self.examples.loss
        if self.is_regression and isinstance(loss, Quadratic):
            return min(loss.smoothness, loss.bound**2 / max(objective, 1e-300))
        return 1.0 if math.isinf(loss.smoothness) else min(loss.smoothness, 2.0)
