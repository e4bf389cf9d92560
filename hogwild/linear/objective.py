"""The objective that every linear solver minimises:

P(w, b) = Σᵢ shareᵢ · loss(w·xᵢ + b, yᵢ)  +  l1 ‖w‖₁ + l2 ‖w‖² / 2,    shareᵢ = sᵢ / Σ s
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import FAR, NEAR, NEXT, Matrix
from hogwild.data.validation import read_only
from hogwild.engine.engine import new_table
from hogwild.engine.order import Order
from hogwild.engine.weights import N_GLOBALS, Weights
from hogwild.kernels import lanes, sums
from hogwild.kernels.intrinsics import prefetch, prefetch_all
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store, width, zero
from hogwild.linear.losses.base import DUAL, MARGIN, RAREST, TINY, Loss

INTERCEPT = -1  # its coordinate
INTERCEPT_ROW = 1  # and its row in a table, where the coefficients start at N_GLOBALS
OVERFLOW = "the fit overflowed; X or y holds values too large to square"
_RESOLUTION = 1e-12  # of the mean target
_SEPARATED = 1e-2  # times tol: an objective this far below the constant model's counts as 0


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
        prefetch_all(self.targets, furthest)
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
    prior: (
        np.ndarray
    )  # for each output, the weighted mean target, or share of rows that are positive
    mode: str = "hogwild"  # how threads write

    @property
    def matrix(self) -> Matrix:
        return self.examples.matrix

    @property
    def loss(self) -> Loss:
        return self.examples.loss

    @property
    def shares(self) -> np.ndarray:
        weights = self.examples.weights
        return self.examples.unit * (weights if len(weights) else np.ones(self.matrix.n_rows))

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
    def pass_cost(self) -> float:
        """In visits to a non-zero."""
        return self.row_cost * self.n_rows

    @property
    def is_regression(self) -> bool:
        return self.loss.is_regression

    @property
    def has_certificate(self) -> bool:
        return self.l1 + self.l2 > 0

    def new_table(self, dtype: np.dtype | type) -> np.ndarray:
        return new_table(self.matrix.n_columns, self.shape, dtype)

    def constant_model(self, dtype: np.dtype | type) -> np.ndarray:
        """The best intercept alone, or one near it."""
        table = self.new_table(dtype)
        if self.fit_intercept:
            start = self.loss.start(np.ravel(self.prior)[: self.n_outputs])
            lanes.unpack(table, self.n_outputs)[INTERCEPT_ROW] = start
        return table

    def weights_of(self, table: np.ndarray) -> np.ndarray:
        """A table as a plain array: a row for each column, and a last for any intercept."""
        rows = lanes.unpack(table, self.n_outputs)
        weights = np.vstack([rows[N_GLOBALS:], rows[INTERCEPT_ROW]], dtype=float)
        return weights if self.fit_intercept else weights[:-1]

    def table_of(self, weights: np.ndarray) -> np.ndarray:
        table, n_columns = self.new_table(float), self.matrix.n_columns
        rows = lanes.unpack(table, self.n_outputs)
        rows[N_GLOBALS:], rows[INTERCEPT_ROW] = weights[:n_columns], weights[n_columns:].sum(axis=0)
        return table

    def output(self, k: int) -> "Problem":
        """The problem of one output alone."""
        targets = read_only(lanes.unpack(self.examples.targets, self.n_outputs)[:, k])
        examples = self.examples._replace(targets=targets)
        return replace(self, examples=examples, n_outputs=1, prior=np.asarray(self.prior.flat[k]))

    def negligible(self, tol: float) -> float:
        """An objective that counts as 0, since rounding in the loss hides anything smaller.

        With no penalty, classes that can be separated have no optimum, so a larger one will do.
        Nor has a label that never varies, whose intercept could grow for ever.
        """
        if self.loss.sees_only_residuals:
            return 0.0
        prior = np.ravel(self.prior)[: self.n_outputs]
        spread = float((prior * (1 - prior)).sum())
        if not self.is_regression and self.fit_intercept and spread < _RESOLUTION:
            return 2 * RAREST * self.n_outputs
        if self.has_certificate or self.is_regression:
            return _RESOLUTION * float(prior.sum()) + 2 * TINY  # for counts that are all 0
        return _SEPARATED * tol * spread

    def penalty(self, model: np.ndarray) -> float:
        total, squares = sums.norms(model[N_GLOBALS:], 0.0, self.n_threads)
        return self.l1 * total + self.l2 * squares / 2

    def typical_curvature(self, objective: float) -> float:
        return self.loss.typical_curvature(self.prior, objective)
