"""HOGWILD! (Niu, Recht, Ré and Wright, 2011): stochastic gradient steps with no lock.

A row's term of the objective carries the penalty of its own features, each divided by the share of
rows that hold it. The terms then average to the objective, and a step touches only its row.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hogwild.data import columns
from hogwild.data.columns import Columns
from hogwild.data.matrix import Matrix
from hogwild.engine import order
from hogwild.engine.engine import Engine
from hogwild.engine.order import Order
from hogwild.engine.plan import Plan
from hogwild.engine.weights import Weights
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import Value, lane_max, load, minimum, rounded, store
from hogwild.linear.losses.base import DUAL, soft_threshold
from hogwild.linear.objective import INTERCEPT, Examples, Problem
from hogwild.linear.passes import scorer
from hogwild.linear.solvers.primal import PrimalSolver, refuse_divergence

_RATE = 2  # the row of scratch that carries the step size to the write
_DEFAULT_STEP = 0.25  # of the step that would fit an average row exactly: speed against noise
_MAX_SNAPSHOTS = 16  # an epoch's iterates that enter the average; each costs a pass over the model
_ABOVE_START = 1.05  # leaves room for the noise of a sound run whose optimum is near its start


class Schedule(NamedTuple):
    learning_rate: str
    eta0: float | None
    average: bool
    sampling: str


@inlined
def _with_l1(old: Value, change: Value, l1: float | None, rate: float) -> Value:
    """The change, followed by L1's pull, which stops at 0."""
    if l1 is None:
        return change
    return soft_threshold(old + change, rate * l1) - old


@compiled
class GradientStep(NamedTuple):
    """The k-th step has size 1 / (1 / first_step + slowdown · (k − 1))."""

    examples: Examples
    rarity: np.ndarray  # rows / rows that hold the column
    l1: float | None
    l2: float
    intercept_rate: float
    first_step: float
    slowdown: float

    def footprint(self) -> Matrix:
        return self.examples.matrix

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        self.examples.look_ahead(order, position, weights, self.rarity)

    def step(self, row: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        self.examples.slopes(row, weights, scratch)
        store(scratch, _RATE, 0, 1 / (1 / self.first_step + self.slowdown * tick))
        return True

    def write(self, row: int, weights: Weights, scratch: np.ndarray) -> None:
        matrix, rate = self.examples.matrix, lane_max(load(scratch, _RATE, 0))
        decay, whole = rounded(rate * self.l2, rate), rounded(1.0, rate)
        start, stop = matrix.span(row)
        for k in range(self.examples.chunks()):
            step = rate * load(scratch, DUAL, k)
            weights.increase_global(INTERCEPT, k, self.intercept_rate * step)
            for position in range(start, stop):
                column, value = matrix.entry(position, start)
                old, rarity = weights.get(column, k), load(self.rarity, column, 0)
                # A step may take a weight to 0, but not through it.
                change = step * rounded(value, step) - minimum(decay * rarity, whole) * old
                weights.increase(column, k, _with_l1(old, change, self.l1, rate * rarity))


class Sgd(PrimalSolver):
    name = "sgd"

    def __init__(
        self,
        problem: Problem,
        statistics: Columns,
        plan: Plan,
        rng: np.random.Generator,
        start: np.ndarray | None,
        schedule: Schedule,
    ) -> None:
        dtype = problem.matrix.values.dtype
        super().__init__(problem, dtype)
        if schedule.learning_rate == "optimal" and problem.l2 == 0:
            raise ValueError("learning_rate='optimal' is 1/(μk), so it needs an L2 penalty μ > 0")
        self._statistics, self._rng, self._schedule = statistics, rng, schedule
        self._scorer = scorer(problem, dtype)
        self._engine = Engine(plan, problem.new_table(dtype))
        if start is not None:
            self._engine.table[:] = start
        self._average = self._engine.table.copy() if schedule.average else None
        self._snapshots = self._epochs = 0
        self._start = self._sampled_objective()
        self._curvature = problem.typical_curvature(self._start)
        square = statistics.mean_square.sum() + problem.fit_intercept
        self._first_step = schedule.eta0 or _DEFAULT_STEP / max(
            self._curvature * square + problem.l2, 1e-300
        )
        counts = columns.count(problem.matrix, problem.n_threads)
        self._rarity = np.divide(problem.n_rows, np.maximum(counts, 1), dtype=dtype)
        if start is not None:
            self._engine.weights[counts == 0] = 0  # no step would ever take them there

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        return self._engine.table if self._average is None else self._average

    @property
    def plan(self) -> Plan:
        return self._engine.plan

    @property
    def work(self) -> tuple[float, int]:
        return self._engine.ticks / self.problem.n_rows, self._engine.merged_floats

    def _sampled_objective(self) -> float:
        """Always on the same rows, so that two values compare."""
        table = self._engine.table
        rows = self._scorer.sweep(table, sample=np.random.default_rng(0))
        return (
            rows if rows.weight else self._scorer.sweep(table)
        ).mean_loss + self.problem.penalty(table)

    def epoch(self) -> bool:
        engine = self._engine
        average = None if self._average is None else self._average.copy()
        self._saved = engine.table.copy(), engine.ticks, average, self._snapshots
        self._run()
        objective = self._sampled_objective()
        can_back_off = self._schedule.eta0 is None or self.plan.n_threads > 1
        if can_back_off and not objective <= _ABOVE_START * self._start:
            return False
        refuse_divergence(objective, self._start)
        self._epochs += 1
        return True

    def undo(self) -> None:
        self._engine = self._engine.replanned(self.plan.backed_off())
        self._engine.table[:], self._engine.ticks, self._average, self._snapshots = self._saved
        if self._schedule.eta0 is None:
            self._first_step /= 2

    def _run(self) -> None:
        problem, engine, schedule = self.problem, self._engine, self._schedule
        step = self._first_step / (1 + self._epochs if schedule.learning_rate == "decay" else 1)
        rule = GradientStep(
            problem.examples,
            self._rarity,
            problem.l1 or None,
            problem.l2,
            float(problem.fit_intercept),
            float(step),
            problem.l2 if schedule.learning_rate == "optimal" else 0.0,
        )
        if self.plan.n_hot:
            engine.damp_merges(self._contraction / (1 / step + rule.slowdown * engine.ticks))
        draw = order.with_replacement if schedule.sampling == "with_replacement" else order.shuffled
        rows = draw(problem.n_rows, self._rng)
        if self._average is None:
            engine.run(rule, rows, problem.row_cost)
            return
        affordable = int(problem.matrix.cost / (_MAX_SNAPSHOTS * problem.matrix.n_columns))
        for part in order.split(rows, min(max(affordable, 1), _MAX_SNAPSHOTS)):
            engine.run(rule, part, problem.row_cost)
            # Weighting the t-th iterate by t forgets the start, which a plain mean never does.
            self._snapshots += 1
            self._average += (engine.table - self._average) * (2 / (self._snapshots + 1))

    @cached_property
    def _contraction(self) -> np.ndarray:
        """For each hot row of the table, a bound on the error that a unit step removes."""
        hot = self._statistics.take(slice(self.plan.n_hot))
        share, square = (np.concatenate([[0, 1], each]) for each in (hot.share, hot.mean_square))
        rates = self._curvature * columns.crowding(share) * square + self.problem.l2
        return rates.astype(self.model.dtype)
