"""SDCA's step rule: the best dual for one row, with the other rows held still."""

from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix, times
from hogwild.engine.order import Order
from hogwild.engine.weights import Weights
from hogwild.kernels.intrinsics import prefetch, prefetch_all
from hogwild.kernels.jit import compiled, inlined_in_order
from hogwild.kernels.lanes import Value, add, lane_sum, load, maximum, rounded, store, width, zero
from hogwild.linear.losses.base import CURVATURE, DUAL, MARGIN
from hogwild.linear.objective import INTERCEPT, Examples

DRIFT = -2  # the coordinate that carries the dense part of every update: see proximal.py
_STEP = MARGIN  # the margins are spent by the time the step is known


@compiled
class DualStep(NamedTuple):
    """A row sees the two global coordinates (b, drift) through the features (1, lean).

    `coupling` holds the symmetric 2 × 2 matrix that scales their step, as `scale` does a column's.
    """

    examples: Examples
    before: np.ndarray  # the duals to start from, if they are to be kept; or else `duals` itself
    duals: np.ndarray
    scale: np.ndarray  # a single one stands for every column, and spares a read from memory
    mean: np.ndarray
    coupling: np.ndarray
    lean: np.ndarray  # Σⱼ xᵢⱼ scaleⱼ μⱼ
    square: np.ndarray  # Σⱼ xᵢⱼ² scaleⱼ
    rescaled: bool  # whether those two must be measured again
    least_curvature: float
    residual: np.ndarray  # the square of how far each row's last step was from standing still

    def footprint(self) -> Matrix:
        return self.examples.matrix

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        coming = self.examples.look_ahead(order, position, weights, self.scale)
        prefetch_all(self.before, coming)
        prefetch_all(self.duals, coming)
        prefetch(self.lean, coming)
        prefetch(self.square, coming)
        prefetch(self.residual, coming)

    def step(self, row: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        examples, one = self.examples, rounded(1.0, scratch)
        share, least = rounded(examples.share(row), one), rounded(self.least_curvature, one)
        if self.rescaled:
            self.measure(row)
        examples.score(row, weights, scratch)
        for k in range(width(scratch)):
            lean = load(self.lean, row, k)
            for_intercept, for_drift = self.global_rates(lean, k)
            square = load(self.square, row, k) + for_intercept + lean * for_drift
            add(scratch, MARGIN, k, lean * weights.get(DRIFT, k))
            store(scratch, DUAL, k, load(self.before, row, k))
            store(scratch, CURVATURE, k, maximum(share * square, least))
        examples.loss.dual_step(scratch, examples.targets, row)
        change = zero(scratch)
        for k in range(width(scratch)):
            step = share * (load(scratch, DUAL, k) - load(self.before, row, k))
            store(self.duals, row, k, load(scratch, DUAL, k))
            store(scratch, _STEP, k, step)
            pull = step * ((one + load(scratch, CURVATURE, k)) * rounded(len(self.duals), one))
            change += pull * pull
        store(self.residual, row, 0, lane_sum(change))
        return lane_sum(change) != 0

    def write(self, row: int, weights: Weights, scratch: np.ndarray) -> None:
        matrix = self.examples.matrix
        for k in range(width(scratch)):
            step = load(scratch, _STEP, k)
            if lane_sum(abs(step)) != 0:
                if len(self.scale) == 1:
                    matrix.add_row(row, step * load(self.scale, 0, k), None, weights, k)
                else:
                    matrix.add_row(row, step, self.scale, weights, k)
                for_intercept, for_drift = self.global_rates(load(self.lean, row, k), k)
                weights.increase_global(INTERCEPT, k, step * for_intercept)
                weights.increase_global(DRIFT, k, step * for_drift)

    def global_rates(self, lean: Value, k: int) -> tuple[Value, Value]:
        cross = load(self.coupling, 1, k)
        return load(self.coupling, 0, k) + cross * lean, cross + load(self.coupling, 2, k) * lean

    def measure(self, row: int) -> None:
        matrix, scale = self.examples.matrix, self.scale
        for k in range(width(scale)):
            if len(scale) == 1:
                lean, square = _moments(matrix, row, self.mean, None, k, zero(scale))
                lean, square = lean * load(scale, 0, k), square * load(scale, 0, k)
            else:
                lean, square = _moments(matrix, row, self.mean, scale, k, zero(scale))
            store(self.lean, row, k, lean)
            store(self.square, row, k, square)


@inlined_in_order
def _moments(
    matrix: Matrix, row: int, mean: np.ndarray, scale: np.ndarray | None, k: int, zero: Value
) -> tuple[Value, Value]:
    start, stop = matrix.span(row)
    lean = square = zero
    for position in range(start, stop):
        column, value = matrix.entry(position, start)
        scaled = times(rounded(value, zero), scale, column, k)
        lean += scaled * load(mean, column, 0)
        square += scaled * rounded(value, zero)
    return lean, square
