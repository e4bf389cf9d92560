"""Learning from a stream: AdaGrad (Duchi, Hazan and Singer), whatever the columns' scales.

    step for weight j = rate / √(Gⱼ · sⱼ²)

where Gⱼ sums its squared gradients and sⱼ² is the mean square of column j's stored values. The
penalty is spread over rows by frequency, as in sgd.py, and applied as a proximal step.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hogwild.data import columns
from hogwild.data.columns import COUNT, SQUARES
from hogwild.data.matrix import Matrix
from hogwild.engine import order, planner
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.order import Order
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.weights import N_GLOBALS, Weights
from hogwild.kernels import lanes
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, sqrt
from hogwild.linear.losses import DUAL, soft_threshold
from hogwild.linear.objective import INTERCEPT, INTERCEPT_ROW, Examples, Problem

_RATE = 0.7  # the margin that a row of new features can move: early progress against noise
_CAUTION = 0.25  # in squared slopes, added to every G, so that a faint first gradient moves little
_ENTRIES_PER_COLUMN = 4  # a batch this large can afford to touch every column, for replicas
_TINY = 1e-200


@compiled
class AdaptiveStep(NamedTuple):
    """Each row of the table holds the weights, then their G."""

    examples: Examples
    moments: np.ndarray
    l1: float  # both times the number of rows seen
    l2: float
    rate: float
    intercept_rate: float
    caution: float
    experience: float  # G per unit of a column's squares, on behalf of rows that `fit` saw
    n_rows: float
    usual_square: float

    def footprint(self) -> Matrix:
        return self.examples.matrix

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        self.examples.look_ahead(order, position, weights, self.moments)

    def step(self, row: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        self.examples.slopes(row, weights, scratch)
        return True

    def write(self, row: int, weights: Weights, scratch: np.ndarray) -> None:
        matrix, chunks = self.examples.matrix, self.examples.chunks()
        start, stop = matrix.span(row)
        for k in range(chunks):
            slope = load(scratch, DUAL, k)
            total = weights.get(INTERCEPT, chunks + k) + slope * slope
            total += self.caution + self.experience * self.n_rows
            weights.increase_global(INTERCEPT, k, self.intercept_rate * slope / sqrt(total))
            weights.increase_global(INTERCEPT, chunks + k, slope * slope)
            for position in range(start, stop):
                column, value = matrix.entry(position, start)
                rarity, squares = (
                    1.0 / load(self.moments, column, COUNT),
                    load(self.moments, column, SQUARES),
                )
                # A column's first few values may be freakishly small, so its scale starts usual.
                square = (squares + self.usual_square * rarity * rarity * rarity) * rarity
                gradient, old = slope * value, weights.get(column, k)
                total = weights.get(column, chunks + k) + gradient * gradient
                root = sqrt((total + self.caution * square + self.experience * squares) * square)
                pull = soft_threshold(
                    root * old + self.rate * gradient, self.rate * self.l1 * rarity
                )
                new = pull / (root + (self.rate * self.l2 * rarity + _TINY))
                weights.increase(column, k, new - old)
                weights.increase(column, chunks + k, gradient * gradient)


def _row_shape(n_outputs: int) -> tuple[int, ...]:
    chunks, *rest = lanes.shape_for(n_outputs) or (1,)
    return 2 * chunks, *rest


@dataclass
class Stream:
    """Everything that `partial_fit` keeps between calls."""

    table: np.ndarray
    moments: np.ndarray  # each column's COUNT, SUM and SQUARES
    seed: int
    head_start: float  # the squared slopes of the rows that `fit` saw, if it came first
    n_rows: int = 0
    n_entries: int = 0
    weight: float = 0.0
    target_mean: float = 0.0
    target_variance: float = 0.0

    @classmethod
    def begin(cls, n_columns: int, n_outputs: int, seed: int, head_start: float) -> "Stream":
        table = new_table(n_columns, _row_shape(n_outputs), np.float64)
        return cls(table, np.zeros((n_columns, 3)), seed, head_start)

    def require_shape(self, n_columns: int, n_outputs: int) -> None:
        """State from a file or a pickle reaches unchecked kernels, and may be read-only."""
        expected = (N_GLOBALS + n_columns, *_row_shape(n_outputs)), (n_columns, 3)
        if (self.table.shape, self.moments.shape) != expected:
            raise ValueError(
                "the state of partial_fit does not match the model's features and classes"
            )
        self.table, self.moments = (
            np.require(array, float, ["C", "W"]) for array in (self.table, self.moments)
        )

    def learn(self, problem: Problem, resources: Resources, rate: float | None) -> Plan:
        """One pass over a batch."""
        examples, matrix = problem.examples, problem.matrix
        weight = 1 / examples.unit
        if problem.is_regression:
            self._track_targets(problem, weight)
        self.n_rows += matrix.n_rows
        self.n_entries += len(matrix.values)
        self.weight += weight
        columns.moments(matrix, problem.n_threads, examples.weights[:0], into=self.moments)

        if len(matrix.values) < _ENTRIES_PER_COLUMN * matrix.n_columns:
            shared = replace(resources, hot_features=0)
            plan = planner.plan_for(
                matrix.n_rows, matrix.row_length, problem.row_cost, matrix.n_columns, shared
            )
            self._run(problem, plan, self.table, self.moments, rate)
            return plan
        layout = planner.arrange(matrix, examples.weights[:0], resources, 2 * problem.width)
        problem = replace(problem, examples=examples._replace(matrix=layout.matrix))
        if layout.origin is None:
            self._run(problem, layout.plan, self.table, self.moments, rate)
        else:
            places = np.concatenate([np.arange(N_GLOBALS), N_GLOBALS + layout.origin])
            table = self.table[places]
            self._run(problem, layout.plan, table, self.moments[layout.origin], rate)
            self.table[places] = table
        return layout.plan

    def _track_targets(self, problem: Problem, weight: float) -> None:
        targets, weights = problem.examples.targets, problem.examples.weights
        share = weight / (self.weight + weight)
        mean = (
            np.average(targets, weights=weights if len(weights) else None) * problem.fit_intercept
        )
        variance = np.average((targets - mean) ** 2, weights=weights if len(weights) else None)
        if self.weight == 0 and not self.table[INTERCEPT_ROW, 0]:  # not from an earlier fit
            self.table[INTERCEPT_ROW, 0] = mean
        shift = mean - self.target_mean
        self.target_variance += share * (variance - self.target_variance + (1 - share) * shift**2)
        self.target_mean += share * shift

    def _run(
        self,
        problem: Problem,
        plan: Plan,
        table: np.ndarray,
        moments: np.ndarray,
        rate: float | None,
    ) -> None:
        spread = math.sqrt(self.target_variance) if problem.is_regression else 1.0
        slope = (
            min(spread, getattr(problem.examples.loss, "bound", 1.0)) * self.weight / self.n_rows
        )
        row_length = max(self.n_entries / self.n_rows, 1.0)
        rate = (rate or _RATE) * spread / math.sqrt(row_length)
        rule = AdaptiveStep(
            problem.examples,
            moments,
            problem.l1 * self.weight,
            problem.l2 * self.weight,
            rate,
            intercept_rate=rate * problem.fit_intercept,
            caution=_CAUTION * slope**2 + _TINY,
            experience=self.head_start / self.n_rows,
            n_rows=float(self.n_rows),
            usual_square=1 / row_length,
        )
        engine = Engine(plan, table)
        if plan.n_hot:
            engine.damp_merges(self._contraction(engine, problem, moments, rate / (spread or 1.0)))
        rows = order.shuffled(problem.n_rows, np.random.default_rng([self.seed, self.n_rows]))
        engine.run(rule, rows, 2 * problem.row_cost)
        if plan.n_hot:
            table[:] = engine.table

    def _contraction(
        self, engine: Engine, problem: Problem, moments: np.ndarray, reach: float
    ) -> np.ndarray:
        """The share of a hot weight's error that one row removes, a quarter into the batch."""
        counts = np.concatenate([[0, self.n_rows], moments[: engine.plan.n_hot, COUNT]])
        so_far = 1 - 0.75 * problem.n_rows / self.n_rows
        rates = np.zeros((len(counts), 2 * problem.width))  # G is added up whole
        alone = 0.5 * reach * np.sqrt(counts / so_far) / self.n_rows
        together = alone * columns.crowding(counts / self.n_rows) + problem.l2
        rates[:, : problem.width] = together[:, None]
        return rates
