"""Each row's margin, slope and curvature, and the passes over them, LANES rows at a time."""

from typing import NamedTuple

import numpy as np

from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import (
    LANES,
    add,
    if_positive,
    lane_sum,
    load,
    maximum,
    minimum,
    store,
    zero,
)
from hogwild.linear.losses.base import TINY, Loss
from hogwild.linear.objective import Problem

_ROW_COST = 5  # in visits to a non-zero
_FLATTEST = 1e-6  # of the mean curvature, so that a column of flat rows takes a finite step
_N_FIELDS, _N_SUMS = 10, 16  # the latter with room to keep threads off each other's cache lines
_TARGET, _SHARE, _MARGIN, _GOAL, _SLOPE, _CURVATURE, _DUAL, _FORCE, _BEND, _RESULT = range(
    _N_FIELDS
)


class Score(NamedTuple):
    """Sums over the rows, each by its share, at margins m with slopes a and curvatures h."""

    loss: float
    curvature: float
    pull: float  # a m
    bend: float  # h m²
    promise: float  # the current slopes, times the way from the current margins to the goals


class Masses(NamedTuple):
    """Of the duals of each sign."""

    positive: float
    negative: float
    slack: float  # about how far they are from agreeing with the margins


class Rows:
    """
    Attributes:
        margins: Of the current weights.
        goals: The margins of the weights that the quadratic model prefers. The solver sets them.
        forces: Each row's share times its slope.
        bends: Its share times its curvature or, with `stale`, times the change in that.
        result: What `weigh` or `shift` has left.
    """

    def __init__(self, problem: Problem, stale: float) -> None:
        """A curvature may be off by the share `stale`. The duals are then the quadratic model's."""
        self._problem, self._stale, n_rows = problem, stale, problem.n_rows
        fields = np.zeros((_N_FIELDS, -(-n_rows // LANES) * LANES))
        fields[_TARGET, :n_rows], fields[_SHARE, :n_rows] = problem.examples.targets, problem.shares
        self._fields = fields.reshape(_N_FIELDS, -1, LANES)
        self.margins, self.goals = fields[_MARGIN, :n_rows], fields[_GOAL, :n_rows]
        self.forces, self.bends = fields[_FORCE, :n_rows], fields[_BEND, :n_rows]
        self.result = fields[_RESULT, :n_rows]

    @property
    def curvatures(self) -> np.ndarray:
        """With `stale`, the sum of all `bends` so far."""
        product = self._fields[_SHARE] * self._fields[_CURVATURE]
        return product.ravel()[: len(self.bends)]

    def score(self, keep: float, take: float) -> Score:
        """At  keep · margins + take · goals."""
        return Score(*self._run(_Score, keep, take)[:5])

    def move(self, keep: float, take: float, score: Score) -> Masses:
        """Go where `score` has been."""
        flattest = _FLATTEST * score.curvature + TINY
        return Masses(*self._run(_Move, keep, take, flattest, self._stale)[:3])

    def weigh(self, positive: float, negative: float) -> float:
        """The mean gain, with these factors on the duals of each sign. Leaves their forces."""
        return self._run(_Weigh, positive, negative)[0]

    def shift(self, positive: float, negative: float) -> Masses:
        """Apply such factors for good, and change the duals as margins that rose by `goals` would.

        Leaves each row's share times the curvature that belongs to its new dual.
        """
        return Masses(*self._run(_Shift, positive, negative)[:3])

    def _run(self, kind: type, *numbers: float) -> list[float]:
        problem = self._problem
        totals = np.zeros((problem.n_threads, _N_SUMS))
        task = kind(problem.loss, self._fields, totals, *numbers)
        threads.run(task, self._fields.shape[1], problem.n_threads, _ROW_COST * problem.n_rows)
        return np.add.reduce(totals).tolist()


@compiled
class _Score(NamedTuple):
    loss: Loss
    fields: np.ndarray
    totals: np.ndarray
    keep: float
    take: float

    def work(self, thread: int, start: int, stop: int) -> None:
        loss, fields = self.loss, self.fields
        value = curved = pull = bend = promise = zero(fields)
        for i in range(start, stop):
            target, share = load(fields, _TARGET, i), load(fields, _SHARE, i)
            old, goal = load(fields, _MARGIN, i), load(fields, _GOAL, i)
            margin = self.keep * old + self.take * goal
            slope = loss.slope(margin, target)
            curvature = share * loss.bend(margin, slope, target)
            value += share * loss.value(margin, target)
            curved += curvature
            pull += share * slope * margin
            bend += curvature * margin * margin
            promise += load(fields, _FORCE, i) * (goal - old)
        totals = value, curved, pull, bend, promise
        for k in range(len(totals)):
            add(self.totals, thread, k, lane_sum(totals[k]))


@compiled
class _Move(NamedTuple):
    loss: Loss
    fields: np.ndarray
    totals: np.ndarray
    keep: float
    take: float
    flattest: float
    stale: float

    def work(self, thread: int, start: int, stop: int) -> None:
        loss, fields = self.loss, self.fields
        positive = negative = slack = zero(fields)
        for i in range(start, stop):
            target, share = load(fields, _TARGET, i), load(fields, _SHARE, i)
            old, goal = load(fields, _MARGIN, i), load(fields, _GOAL, i)
            margin = self.keep * old + self.take * goal
            slope = dual = loss.slope(margin, target)
            curvature = change = maximum(loss.bend(margin, slope, target), self.flattest)
            if self.stale:
                held = load(fields, _CURVATURE, i)
                dual = loss.nearest(load(fields, _SLOPE, i) - held * (goal - old), target)
                slack += share * (slope - dual) * (slope - dual) / (curvature + held)
                change = curvature - held
                change = if_positive(abs(change) - self.stale * curvature, change, 0.0)
                store(fields, _CURVATURE, i, held + change)
                store(fields, _SLOPE, i, slope)
            positive += share * maximum(dual, 0.0)
            negative -= share * minimum(dual, 0.0)
            store(fields, _MARGIN, i, margin)
            store(fields, _DUAL, i, dual)
            store(fields, _FORCE, i, share * slope)
            store(fields, _BEND, i, share * change)
        add(self.totals, thread, 0, lane_sum(positive))
        add(self.totals, thread, 1, lane_sum(negative))
        add(self.totals, thread, 2, lane_sum(slack))


@compiled
class _Weigh(NamedTuple):
    loss: Loss
    fields: np.ndarray
    totals: np.ndarray
    positive: float
    negative: float

    def work(self, thread: int, start: int, stop: int) -> None:
        fields, gain = self.fields, zero(self.fields)
        for i in range(start, stop):
            share, dual = load(fields, _SHARE, i), load(fields, _DUAL, i)
            dual *= if_positive(dual, self.positive, self.negative)
            gain += share * self.loss.gain(dual, load(fields, _TARGET, i))
            store(fields, _RESULT, i, share * dual)
        add(self.totals, thread, 0, lane_sum(gain))


@compiled
class _Shift(NamedTuple):
    loss: Loss
    fields: np.ndarray
    totals: np.ndarray
    positive: float
    negative: float

    def work(self, thread: int, start: int, stop: int) -> None:
        loss, fields = self.loss, self.fields
        positive = negative = zero(fields)
        for i in range(start, stop):
            target, share = load(fields, _TARGET, i), load(fields, _SHARE, i)
            dual = load(fields, _DUAL, i)
            dual *= if_positive(dual, self.positive, self.negative)
            dual = loss.nearest(
                dual - loss.curvature(dual, target) * load(fields, _GOAL, i), target
            )
            positive += share * maximum(dual, 0.0)
            negative -= share * minimum(dual, 0.0)
            store(fields, _DUAL, i, dual)
            store(fields, _RESULT, i, share * loss.curvature(dual, target))
        add(self.totals, thread, 0, lane_sum(positive))
        add(self.totals, thread, 1, lane_sum(negative))
