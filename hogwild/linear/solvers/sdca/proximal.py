"""The quadratic term that SDCA works under, and how it moves between epochs.

Each epoch runs on the objective with its L1 term replaced by a tangent, tilt·w, plus

    Σⱼ κⱼ (wⱼ − zⱼ)² / 2  +  γ (b + μ·w − level)² / 2,      κⱼ ≈ γ · varianceⱼ

for column means μ. The centre (z, level) then moves to the result. This one term frees the
intercept, makes steps indifferent to the columns' scales and offsets, allows l2 = 0, and damps the
directions in which stale threads would overshoot together. At its optimum

    w = W + drift · scale · μ,      W = scale · (v + κz − tilt),      scale = 1 / (l2 + κ)

where v = Σ shareᵢ aᵢ xᵢ. The engine holds W, which changes as sparsely as the rows are, and the two
numbers `drift` and b. Between epochs, v takes the place of W.
"""

import functools
from typing import NamedTuple

import numpy as np

from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import (
    Value,
    add,
    if_positive,
    load,
    maximum,
    minimum,
    rounded,
    sqrt,
    store,
    width,
    zero,
)
from hogwild.linear.losses.base import clip, soft_threshold
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.passes import DualSums
from hogwild.linear.solvers.sdca.stiffness import Stiffness

_DRIFT_ROW = 0
# What the two kernels sum over the columns, for each output.
ENERGY, MEAN_OF_W, SPREAD, MEAN_OF_RESULT, TRAVEL, PENALTY, ALIGNMENT, CONJUGATE, LARGEST = range(9)
N_SUMS = 16  # with room to keep threads off each other's cache lines
_STIFFENING = 2.0  # how fast an L1 weight's κ follows whether it is 0: speed against cycling


class _Columns(NamedTuple):
    l1: float
    l2: float
    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray  # one a column or, with L1, one a weight
    centre: np.ndarray  # z; with no momentum, the very array `previous`
    tilt: np.ndarray | None
    result: np.ndarray  # until an epoch ends, the one before `previous`
    previous: np.ndarray


class ProximalTerm:
    """Its `model`, a table, is the latest result. Unless `warm`, its weights start at 0."""

    def __init__(
        self,
        problem: Problem,
        model: np.ndarray,
        mean: np.ndarray,
        variance: np.ndarray,
        warm: bool,
    ) -> None:
        self.problem, self.model = problem, model
        n_columns, shape, dtype = problem.matrix.n_columns, problem.shape, model.dtype

        def array() -> np.ndarray:
            return lanes.zeros(n_columns, shape, dtype)

        scale = array() if problem.l1 else lanes.zeros(n_columns, (), dtype)
        self._last_model, self._pushed = problem.new_table(dtype), functools.cache(array)
        previous = self._last_model[N_GLOBALS:]
        self.columns = _Columns(
            problem.l1,
            problem.l2,
            mean,
            variance,
            scale,
            centre=previous,
            tilt=array() if problem.l1 else None,
            result=model[N_GLOBALS:],
            previous=previous,
        )
        self.coupling = lanes.zeros(3, shape, dtype)  # see DualStep
        self._drift = np.zeros((1, *shape))
        # The level is the model's margin at the mean row.
        at_mean = np.einsum("j,j...", mean, self.columns.result, dtype=float) if warm else 0.0
        self._level = self._last_level = self._centre = model[INTERCEPT_ROW].astype(float) + at_mean

    def recentre(
        self,
        table: np.ndarray,
        stiffness: Stiffness,
        intercept: np.ndarray,
        momentum: float,
        totals: DualSums,
    ) -> float:
        """Turn v in `table` into the next epoch's weights, and return its dual objective there."""
        previous = self.model[N_GLOBALS:]
        self.columns = self.columns._replace(
            centre=self._pushed() if momentum else previous,
            result=self._last_model[N_GLOBALS:],
            previous=previous,
        )
        self._before = self.model, self._last_model, self._drift.copy()
        sums = self._run(
            _Recentre(
                self.columns, table[N_GLOBALS:], stiffness, momentum, self._drift, self._sums()
            )
        )
        self._centre = self._level + momentum * (self._level - self._last_level)
        self._last_level = self._level
        self._gamma, self._spread = intercept, sums[SPREAD]
        offset = self._centre - sums[MEAN_OF_W]
        if self.problem.fit_intercept:
            self._rate = self._spread + 1 / self._gamma
            self.coupling[0], self.coupling[1] = self._rate, -1
            table[_DRIFT_ROW] = totals.negative - totals.positive
            table[INTERCEPT_ROW] = offset + self._rate * (totals.positive - totals.negative)
        else:
            self._rate = self._gamma / (1 + self._gamma * self._spread)
            self.coupling[2] = -self._rate
            table[_DRIFT_ROW], table[INTERCEPT_ROW] = self._rate * offset, 0
        return self.value(sums, totals)

    def settle(self, table: np.ndarray, totals: DualSums, rebuilt: bool) -> np.ndarray:
        """Take an epoch's result from `table`, which holds W or a rebuilt v. Returns the sums."""
        fit_intercept = self.problem.fit_intercept
        imbalance = np.asarray((totals.positive - totals.negative) * fit_intercept)[None]
        self._drift[0] = -imbalance[0] if fit_intercept else table[_DRIFT_ROW]
        sums = self._run(
            _Settle(self.columns, table[N_GLOBALS:], rebuilt, self._drift, imbalance, self._sums())
        )
        at_mean = sums[MEAN_OF_RESULT]
        self._level = self._centre + imbalance[0] / self._gamma if fit_intercept else at_mean
        self._last_model, self.model, _ = self._before
        self.model[INTERCEPT_ROW] = self._level - at_mean
        return sums

    def undo(self) -> None:
        """Go back to the result before the last `recentre`. The caller must rebuild v."""
        self.model, self._last_model, self._drift = self._before
        self._level = self._last_level

    def value(self, sums: np.ndarray, totals: DualSums) -> float:
        """The epoch's dual objective, up to a constant. Exact steps can only raise it."""
        offset = self._centre - sums[MEAN_OF_W]
        if self.problem.fit_intercept:
            imbalance = totals.positive - totals.negative
            dense = imbalance * (offset + self._rate * imbalance / 2)
        else:
            dense = -self._rate * offset**2 / 2
        return totals.gain - float((sums[ENERGY] / 2 + dense).sum())

    def _sums(self) -> np.ndarray:
        return np.zeros((self.problem.n_threads, N_SUMS, *self.problem.shape))

    def _run(self, task: "_Recentre | _Settle") -> np.ndarray:
        threads.run(task, len(task.weights), self.problem.n_threads, 2 * self.model.size)
        sums = task.totals.sum(axis=0)
        sums[LARGEST] = task.totals[:, LARGEST].max(axis=0)
        return sums


@inlined
def _tilted(tilts: np.ndarray | None, j: int, k: int, pull: Value, sign: float) -> Value:
    if tilts is None:
        return pull
    return pull + rounded(sign, pull) * load(tilts, j, k)


@inlined
def _beyond_l1(tilts: np.ndarray | None, pull: Value, l1: float) -> Value:
    if tilts is None:
        return pull
    return soft_threshold(pull, rounded(l1, pull))


@inlined
def _set_tilt(tilts: np.ndarray | None, j: int, k: int, pull: Value, l1: float) -> None:
    if tilts is not None:
        store(tilts, j, k, clip(pull, -l1, l1))


@inlined
def _kappa(
    tilts: np.ndarray | None, columns: _Columns, stiffness: Stiffness, j: int, k: int
) -> Value:
    variance = load(columns.variance, j, 0)
    lowest, highest = stiffness.lowest * variance, stiffness.highest * variance
    free = clip(stiffness.root * sqrt(variance), lowest, highest)
    if tilts is None:
        return free
    # The tangent alone would let a weight that belongs at 0 roam.
    scale = load(columns.scale, j, k)
    last = if_positive(scale, 1.0 / scale - columns.l2, _STIFFENING**2 * free)
    moved = last * if_positive(abs(load(columns.previous, j, k)), 1 / _STIFFENING, _STIFFENING)
    return maximum(minimum(moved, stiffness.resting * variance), free)


@compiled
class _Recentre(NamedTuple):
    """Before an epoch: move the centre to the last result, or past it, and turn v into W."""

    columns: _Columns
    weights: np.ndarray
    stiffness: Stiffness
    momentum: float
    drift: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        columns, weights, totals = self.columns, self.weights, self.totals[thread]
        one, l2 = rounded(1.0, weights), rounded(columns.l2, weights)
        for k in range(width(weights)):
            for j in range(start, stop if self.momentum else start):
                last = load(columns.previous, j, k)
                push = rounded(self.momentum, weights) * (last - load(columns.result, j, k))
                store(columns.centre, j, k, last + push)
            for j in range(start, stop if k < width(columns.scale) else start):
                kappa = _kappa(columns.tilt, columns, self.stiffness, j, k)
                store(columns.scale, j, k, one / (l2 + rounded(kappa, weights)))
            energy = mean_of_w = spread = zero(weights)
            drift = rounded(load(self.drift, 0, k), weights)
            for j in range(start, stop):
                scale, mean = load(columns.scale, j, k), load(columns.mean, j, 0)
                # With κ as _Settle will find it, or rounding in the scale would leak into v.
                pull = load(weights, j, k) + (one / scale - l2) * load(columns.centre, j, k)
                _set_tilt(columns.tilt, j, k, pull + drift * mean, columns.l1)
                pull = _tilted(columns.tilt, j, k, pull, -1.0)
                weight = scale * pull
                store(weights, j, k, weight)
                energy += weight * pull
                mean_of_w += mean * weight
                spread += mean * scale * mean
            add(totals, ENERGY, k, energy)
            add(totals, MEAN_OF_W, k, mean_of_w)
            add(totals, SPREAD, k, spread)


@compiled
class _Settle(NamedTuple):
    """After an epoch: turn W into v, unless that was rebuilt, and form the result."""

    columns: _Columns
    weights: np.ndarray
    rebuilt: bool
    drift: np.ndarray
    imbalance: np.ndarray  # Σ shareᵢ aᵢ, with an intercept
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        columns, weights, totals = self.columns, self.weights, self.totals[thread]
        one, l2, tilts = rounded(1.0, weights), rounded(columns.l2, weights), columns.tilt
        for k in range(width(weights)):
            energy = mean_of_w = mean_of_result = travel = zero(weights)
            sizes = squares = alignment = conjugate = largest = zero(weights)
            drift = rounded(load(self.drift, 0, k), weights)
            imbalance = rounded(load(self.imbalance, 0, k), weights)
            for j in range(start, stop):
                scale, mean = load(columns.scale, j, k), load(columns.mean, j, 0)
                inverse = one / scale
                anchor = (inverse - l2) * load(columns.centre, j, k)
                if self.rebuilt:
                    product = load(weights, j, k)
                    pull = _tilted(tilts, j, k, product + anchor, -1.0)
                else:
                    pull = load(weights, j, k) * inverse
                    product = _tilted(tilts, j, k, pull - anchor, 1.0)
                weight = scale * pull
                untilted = _tilted(tilts, j, k, pull, 1.0)
                result = scale * _beyond_l1(tilts, untilted + drift * mean, columns.l1)
                store(weights, j, k, product)
                store(columns.result, j, k, result)

                moved, balanced = result - load(columns.previous, j, k), product - imbalance * mean
                excess = _beyond_l1(tilts, balanced, columns.l1)
                energy += weight * pull
                mean_of_w += mean * weight
                mean_of_result += mean * result
                travel += (inverse - l2) * moved * moved
                sizes += abs(result)
                squares += result * result
                alignment += result * balanced
                conjugate += excess * excess
            # Apart, since a maximum would keep the loop above from being vectorised.
            for j in range(start, start if columns.l2 else stop):
                balanced = load(weights, j, k) - imbalance * load(columns.mean, j, 0)
                largest = maximum(largest, abs(balanced))
            add(totals, ENERGY, k, energy)
            add(totals, MEAN_OF_W, k, mean_of_w)
            add(totals, MEAN_OF_RESULT, k, mean_of_result)
            add(totals, TRAVEL, k, travel)
            add(totals, PENALTY, k, columns.l1 * sizes + columns.l2 / 2 * squares)
            add(totals, ALIGNMENT, k, alignment)
            add(totals, CONJUGATE, k, conjugate)
            store(totals, LARGEST, k, maximum(load(totals, LARGEST, k), rounded(largest, totals)))
