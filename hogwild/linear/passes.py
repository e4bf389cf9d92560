"""Dual variables, and the parallel passes over them and the rows, all summed in float64."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from hogwild.data import validation
from hogwild.engine import order
from hogwild.engine.order import Order
from hogwild.engine.weights import N_GLOBALS, plain
from hogwild.kernels import lanes, sums, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import (
    Value,
    add,
    if_positive,
    lane_sum,
    load,
    maximum,
    minimum,
    rounded,
    store,
    width,
    zero,
)
from hogwild.linear.losses.base import MARGIN
from hogwild.linear.objective import INTERCEPT_ROW, Examples, Problem

_PRIVATE_ROWS = 16  # of a thread's sums or scratch: enough to keep threads off each other's lines
_WEIGHT, _LOSS, _SLACK = range(3)
_GAIN, _POSITIVE, _NEGATIVE = range(3)
_EMPTY = np.empty(0)
_VECTOR_COPY = 4  # how much dearer a copy of wide rows is, as it soon outgrows the cache
# Rows that estimate the gap: the noise of the estimate against a sixteenth of a pass at most.
_SAMPLED_SHARE, _MIN_SAMPLE, _MAX_SAMPLE = 16, 256, 16384


@compiled
class _Shrink(NamedTuple):
    by_sign: np.ndarray
    by_row: np.ndarray  # empty for all ones

    def applied(self, duals: np.ndarray, row: int, k: int) -> Value:
        dual = rounded(load(duals, row, k), self.by_sign)
        factor = if_positive(dual, load(self.by_sign, 0, k), load(self.by_sign, 1, k))
        return dual * factor * (load(self.by_row, row, 0) if len(self.by_row) else 1.0)


class Factors(NamedTuple):
    """Shrink the duals: each output's positive and negative ones, and each class's rows."""

    by_sign: np.ndarray
    by_class: np.ndarray | None = None

    def squared_shortfall(self) -> np.ndarray:
        """How far below 1 the factor on each output's positive rows is, squared."""
        if self.by_class is None:
            return (1 - self.by_sign[0]) ** 2
        return np.mean((1 - self.by_class) ** 2)

    def scaled(self, by_output: np.ndarray) -> "Factors":
        return self._replace(by_sign=self.by_sign * by_output)


class RowSums(NamedTuple):
    """Sums of shareᵢ times something, over the rows visited."""

    weight: float
    loss: float
    slack: float  # loss − gain + a·margin: the rows' part of the duality gap
    product: np.ndarray  # aᵢ xᵢ, as a table whose intercept has aᵢ alone

    @property
    def mean_loss(self) -> float:
        return self.loss / self.weight if self.weight else math.nan


class DualSums(NamedTuple):
    gain: float
    positive: np.ndarray  # for each output, Σ shareᵢ max(aᵢ, 0)
    negative: np.ndarray  # and Σ shareᵢ max(−aᵢ, 0)


class DualRows(Protocol):
    """The passes that a certificate needs. `Duals` says what each does."""

    problem: Problem

    def sweep(
        self,
        model: np.ndarray | None,
        factors: Factors | None = None,
        *,
        sample: np.random.Generator | None = None,
        derive: bool = False,
        multiply: bool = False,
    ) -> RowSums: ...

    def sums(self, factors: Factors | None = None) -> DualSums: ...

    def by_class(self) -> np.ndarray: ...


class Duals:
    """A problem's rows with their dual variables. With `values` empty, it can only score."""

    def __init__(self, problem: Problem, values: np.ndarray) -> None:
        self.problem, self.values = problem, values
        self._no_shrink = _Shrink(np.ones((2, *problem.shape)), _EMPTY)

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.problem.examples.targets.reshape(len(self.values), -1).argmax(axis=1)

    def _shrink(self, factors: Factors | None) -> _Shrink:
        if factors is None:
            return self._no_shrink
        by_class = factors.by_class
        return _Shrink(factors.by_sign, _EMPTY if by_class is None else by_class[self._labels])

    def sweep(
        self,
        model: np.ndarray | None,
        factors: Factors | None = None,
        *,
        sample: np.random.Generator | None = None,
        derive: bool = False,
        multiply: bool = False,
    ) -> RowSums:
        """One pass that scores a model, if there is one, and does what else is asked.

        `derive` first sets the duals to the loss's slopes at the model, and `multiply` forms Xᵀa.
        With `sample`, the pass visits a few random rows only, and measures their slack.
        """
        problem = self.problem
        shape, n_threads, n_rows = problem.shape, problem.n_threads, problem.matrix.n_rows
        size = min(max(n_rows // _SAMPLED_SHARE, _MIN_SAMPLE), _MAX_SAMPLE)
        rows = order.sample(n_rows, size, sample) if sample else order.in_sequence(n_rows)
        n_products = N_GLOBALS + problem.matrix.n_columns if multiply else 0
        copied = n_products * (_VECTOR_COPY * problem.width if problem.width > 1 else 1)
        n_copies = sums.affordable_copies(
            problem.width * len(problem.matrix.values), copied, n_threads
        )
        by_output = multiply and n_copies < min(n_threads, problem.width)
        n_copies = 1 if by_output else n_copies if multiply else n_threads
        products = lanes.zeros(n_copies * n_products, shape, np.float64)
        products = products.reshape(n_copies, n_products, *shape)
        task = _Sweep(
            problem.examples,
            rows,
            self.values[:0] if model is None else model,
            self.values,
            self._shrink(factors),
            derive,
            sample is not None and len(self.values) > 0,
            np.empty((n_threads, 0, *shape)) if by_output else products,
            np.empty((n_threads, _PRIVATE_ROWS, *shape)),
            np.zeros((n_threads, _PRIVATE_ROWS)),
        )
        cost = problem.row_cost * rows.length
        threads.run(task, rows.length, len(task.products), cost)
        if by_output:
            threads.run(_MultiplyByOutput(task, products[0]), problem.width, n_threads, cost)
        weight, loss, slack = task.totals.sum(axis=0)[:3].tolist()
        return RowSums(weight, loss, slack, sums.add_up(products) if multiply else products[0])

    def sums(self, factors: Factors | None = None) -> DualSums:
        problem = self.problem
        totals = np.zeros((problem.n_threads, _PRIVATE_ROWS, *problem.shape))
        task = _SumDuals(problem.examples, self.values, self._shrink(factors), totals)
        threads.run(task, len(self.values), problem.n_threads, 2 * self.values.size)
        totals = totals.sum(axis=0)
        return DualSums(float(totals[_GAIN].sum()), totals[_POSITIVE], totals[_NEGATIVE])

    @cached_property
    def _membership(self) -> Problem:
        """The problem whose features are the rows' own classes."""
        problem, n_rows = self.problem, len(self.values)
        ones = np.ones(n_rows, problem.matrix.values.dtype)
        matrix = validation.csr(
            np.arange(n_rows + 1), self._labels.astype(np.uint32), ones, problem.n_outputs
        )
        return replace(problem, examples=problem.examples._replace(matrix=matrix))

    def by_class(self) -> np.ndarray:
        """Σ shareᵢ aᵢ over the rows of each class: shape (classes, outputs)."""
        product = Duals(self._membership, self.values).sweep(None, multiply=True).product
        return lanes.unpack(product[N_GLOBALS:], self.problem.n_outputs)


def scorer(problem: Problem, dtype: np.dtype) -> Duals:
    return Duals(problem, np.empty((0, *problem.shape), dtype))


@compiled
class _Sweep(NamedTuple):
    examples: Examples
    rows: Order
    model: np.ndarray
    duals: np.ndarray
    shrink: _Shrink
    derive: bool
    measure_slack: bool
    products: np.ndarray
    scratch: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        examples, scratch, products = self.examples, self.scratch[thread], self.products[thread]
        losses, slacks, weight = zero(scratch), zero(scratch), 0.0
        for position in range(start, stop):
            examples.look_ahead(self.rows, position, plain(products, N_GLOBALS), self.model)
            row = self.rows.term_at(position)
            share = examples.share(row)
            weight += share
            if len(self.model):
                loss, slack = self.judge(row, scratch)
                losses += share * loss
                slacks += share * slack
            if len(products):
                for k in range(width(scratch)):
                    self.multiply(row, k, products)
        add(self.totals, thread, _LOSS, lane_sum(losses))
        add(self.totals, thread, _SLACK, lane_sum(losses + slacks))
        add(self.totals, thread, _WEIGHT, weight)

    def multiply(self, row: int, k: int, products: np.ndarray) -> None:
        step = self.examples.share(row) * self.shrink.applied(self.duals, row, k)
        if lane_sum(abs(step)) != 0:
            add(products, INTERCEPT_ROW, k, step)
            self.examples.matrix.add_row(row, step, None, plain(products, N_GLOBALS), k)

    def judge(self, row: int, scratch: np.ndarray) -> tuple[Value, Value]:
        """The row's loss, and a·margin − gain."""
        examples, loss = self.examples, self.examples.loss
        examples.score(row, plain(self.model, N_GLOBALS), scratch)
        slack, value = zero(scratch), zero(scratch)
        if self.measure_slack:
            for k in range(width(scratch)):
                dual = self.shrink.applied(self.duals, row, k)
                gain = loss.gain(dual, load(examples.targets, row, k))
                slack += dual * load(scratch, MARGIN, k) - gain
        loss.normalise(scratch, examples.targets, row)
        for k in range(width(scratch)):
            margin, target = load(scratch, MARGIN, k), load(examples.targets, row, k)
            value += loss.value(margin, target)
            if self.derive:
                store(self.duals, row, k, loss.slope(margin, target))
        return value, slack


@compiled
class _MultiplyByOutput(NamedTuple):
    """Threads that each take some of the outputs, for all rows, need no copies of the product."""

    sweep: _Sweep
    product: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for position in range(self.sweep.rows.length):
            for k in range(start, stop):
                self.sweep.multiply(self.sweep.rows.term_at(position), k, self.product)


@compiled
class _SumDuals(NamedTuple):
    examples: Examples
    duals: np.ndarray
    shrink: _Shrink
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        examples, totals = self.examples, self.totals[thread]
        for k in range(width(self.duals)):
            gain, positive, negative = zero(totals), zero(totals), zero(totals)
            for row in range(start, stop):
                share, dual = examples.share(row), self.shrink.applied(self.duals, row, k)
                gain += share * examples.loss.gain(dual, load(examples.targets, row, k))
                positive += share * maximum(dual, 0.0)
                negative -= share * minimum(dual, 0.0)
            add(totals, _GAIN, k, gain)
            add(totals, _POSITIVE, k, positive)
            add(totals, _NEGATIVE, k, negative)
