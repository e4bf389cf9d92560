"""AdaGrad (Duchi, Hazan and Singer) on columns of any scale. For each value x in a row:

    Gⱼ += (slope · x / sⱼ)²        wⱼ += rate · slope · x / (sⱼ² √Gⱼ)

where sⱼ is the typical size of column j's values. The penalty is spread over rows by frequency,
as in sgd.py, and applied as a proximal step. One wild value cannot swamp a G, which would stop
its weight for good: both x / sⱼ and the slope are limited.
"""

from typing import NamedTuple

import numpy as np

from hogwild.data import columns
from hogwild.data.matrix import Matrix
from hogwild.data.running import GUARD, N_VALUES, SQUARE
from hogwild.engine.engine import Engine
from hogwild.engine.order import Order
from hogwild.engine.plan import Plan
from hogwild.engine.weights import N_GLOBALS, Weights
from hogwild.kernels import lanes
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, maximum, sqrt, store, zero
from hogwild.linear.losses.base import DUAL, clip, soft_threshold
from hogwild.linear.objective import INTERCEPT, Examples, Problem

_TINY = 1e-200


def row_shape(n_outputs: int) -> tuple[int, ...]:
    """Each row of the table holds the weights, then their G."""
    chunks, *rest = lanes.shape_for(n_outputs) or (1,)
    return 2 * chunks, *rest


@compiled
class AdaptiveStep(NamedTuple):
    examples: Examples
    scales: np.ndarray  # each column's SQUARE, N_VALUES and GUARD
    l1: float  # both times the weight of the rows seen
    l2: float
    rate: float
    intercept_rate: float
    steepest: float  # the limit on the slope of a row of weight 1
    caution: float  # added to every G, so that a faint first gradient moves little
    experience: float  # added to G for each value of a column, on behalf of rows that `fit` saw
    n_rows: float

    def footprint(self) -> Matrix:
        return self.examples.matrix

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        self.examples.look_ahead(order, position, weights, self.scales)

    def step(self, row: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        self.examples.slopes(row, weights, scratch)
        steepest = self.steepest * self.examples.weight_of(row)
        for k in range(self.examples.chunks()):
            store(scratch, DUAL, k, clip(load(scratch, DUAL, k), -steepest, steepest))
        return True

    def write(self, row: int, weights: Weights, scratch: np.ndarray) -> None:
        matrix, chunks = self.examples.matrix, self.examples.chunks()
        start, stop = matrix.span(row)
        caution, moved = self.caution + _TINY, zero(scratch)
        for position in range(start, stop):
            column, value = matrix.entry(position, start)
            if value == 0:
                continue
            count, least = load(self.scales, column, N_VALUES), load(self.scales, column, GUARD)
            square = maximum(load(self.scales, column, SQUARE), least * value * value)
            shared = 1.0 / (square * count)  # one division serves for two
            inverse, start_of_g = shared * count, caution + self.experience * count
            l1, l2 = self.rate * self.l1 * shared, self.rate * self.l2 * shared
            for k in range(chunks):
                slope, old = load(scratch, DUAL, k), weights.get(column, k)
                scaled = slope * (value * inverse)
                gain = scaled * (slope * value)
                root = sqrt(weights.get(column, chunks + k) + gain + start_of_g)
                change = soft_threshold(root * old + self.rate * scaled, l1) / (root + l2) - old
                weights.increase(column, k, change)
                weights.increase(column, chunks + k, gain)
                moved += change
        for k in range(chunks):
            slope = load(scratch, DUAL, k)
            total = weights.get(INTERCEPT, chunks + k) + slope * slope
            total += caution + self.experience * self.n_rows
            weights.increase_global(INTERCEPT, k, self.intercept_rate * slope / sqrt(total))
            # An overflow in any weight thus shows as NaN in the intercept's row.
            weights.increase_global(INTERCEPT, chunks + k, slope * slope + 0.0 * moved)


def one_pass(
    rule: AdaptiveStep, problem: Problem, plan: Plan, table: np.ndarray, rows: Order, reach: float
) -> np.ndarray:
    """The table after the pass. `reach` is the rate, in units of the targets' spread."""
    engine = Engine(plan, table)
    if plan.n_hot:
        engine.damp_merges(_contraction(rule, problem, plan.n_hot, reach))
    engine.run(rule, rows, 2 * problem.row_cost)
    return engine.table


def _contraction(rule: AdaptiveStep, problem: Problem, n_hot: int, reach: float) -> np.ndarray:
    """The share of a hot weight's error that one row removes, a quarter into the batch."""
    count, square = rule.scales[:n_hot, N_VALUES], rule.scales[:n_hot, SQUARE]
    counts = np.concatenate([[0, rule.n_rows], count])
    so_far = 1 - 0.75 * problem.n_rows / rule.n_rows
    rates = np.zeros((len(counts), 2 * problem.width))  # G is added up whole
    alone = 0.5 * reach * np.sqrt(counts / so_far) / rule.n_rows
    together = alone * columns.crowding(counts / rule.n_rows)
    # In a column of small values, the penalty pulls harder than the loss.
    together[N_GLOBALS:] += np.minimum(alone[N_GLOBALS:] * rule.l2 / (count * square), 1.0)
    rates[:, : problem.width] = together[:, None]
    return rates
