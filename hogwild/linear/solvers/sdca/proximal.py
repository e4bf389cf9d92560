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

from typing import NamedTuple

import numpy as np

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

# What the two kernels sum over the columns, for each output.
ENERGY, MEAN_OF_W, SPREAD, MEAN_OF_RESULT, TRAVEL, PENALTY, ALIGNMENT, CONJUGATE, LARGEST = range(9)
N_SUMS = 16  # with room to keep threads off each other's cache lines
_STIFFENING = 3.0  # how fast an L1 weight's κ follows whether it is 0: speed against cycling


class Stiffness(NamedTuple):
    """κⱼ is `root` · √varianceⱼ, kept between `lowest` and `highest` times the variance.

    With L1 it is `highest` times the variance, rising to `resting` while the weight stays at 0.
    """

    lowest: float
    highest: float
    root: float
    resting: float


class Term(NamedTuple):
    l1: float
    l2: float
    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray  # one a column or, with L1, one a weight
    centre: np.ndarray  # z; with no momentum, the very array `previous`
    tilt: np.ndarray | None
    result: np.ndarray
    previous: np.ndarray


@inlined
def _tilt(tilts: np.ndarray | None, j: int, k: int) -> Value:
    if tilts is None:
        return 0.0
    return load(tilts, j, k)


@inlined
def _set_tilt(tilts: np.ndarray | None, j: int, k: int, pull: Value, l1: float) -> None:
    if tilts is not None:
        store(tilts, j, k, clip(pull, -l1, l1))


@inlined
def _kappa(tilts: np.ndarray | None, term: Term, stiffness: Stiffness, j: int, k: int) -> Value:
    variance = load(term.variance, j, 0)
    highest = stiffness.highest * variance
    if tilts is None:
        return clip(stiffness.root * sqrt(variance), stiffness.lowest * variance, highest)
    # The tangent alone would let a weight that belongs at 0 roam.
    last = 1.0 / load(term.scale, j, k) - term.l2
    moved = last * if_positive(abs(load(term.result, j, k)), 1 / _STIFFENING, _STIFFENING)
    return maximum(minimum(moved, stiffness.resting * variance), highest)


@compiled
class Recentre(NamedTuple):
    """Before an epoch: move the centre to the last result, or past it, and turn v into W."""

    term: Term
    weights: np.ndarray
    stiffness: Stiffness
    momentum: float
    drift: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        term, totals = self.term, self.totals[thread]
        centres = term.centre if self.momentum else term.result
        for k in range(width(self.weights)):
            for j in range(start, stop if self.momentum else start):
                result = load(term.result, j, k)
                push = self.momentum * (result - load(term.previous, j, k))
                store(term.centre, j, k, result + push)
            energy = mean_of_w = spread = zero(totals)
            drift = rounded(load(self.drift, 0, k), self.weights)
            for j in range(start, stop):
                centre, mean = load(centres, j, k), load(term.mean, j, 0)
                kappa = _kappa(term.tilt, term, self.stiffness, j, k)
                store(term.previous, j, k, load(term.result, j, k))
                store(term.scale, j, k, 1.0 / (term.l2 + kappa))
                # With κ as Settle will find it, or rounding in the scale would leak into v.
                kappa = 1.0 / rounded(load(term.scale, j, k), totals) - term.l2
                pull = load(self.weights, j, k) + kappa * centre
                _set_tilt(term.tilt, j, k, pull + drift * mean, term.l1)
                pull -= _tilt(term.tilt, j, k)
                store(self.weights, j, k, load(term.scale, j, k) * pull)
                weight = rounded(load(self.weights, j, k), totals)
                energy += weight * pull
                mean_of_w += mean * weight
                spread += mean * rounded(load(term.scale, j, k), totals) * mean
            add(totals, ENERGY, k, energy)
            add(totals, MEAN_OF_W, k, mean_of_w)
            add(totals, SPREAD, k, spread)


@compiled
class Settle(NamedTuple):
    """After an epoch: turn W into v, unless that was rebuilt, and form the result."""

    term: Term
    weights: np.ndarray
    rebuilt: bool
    drift: np.ndarray
    imbalance: np.ndarray  # Σ shareᵢ aᵢ, with an intercept
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        term, totals = self.term, self.totals[thread]
        for k in range(width(self.weights)):
            energy = mean_of_w = mean_of_result = travel = zero(totals)
            penalty = alignment = conjugate = largest = zero(totals)
            drift, imbalance = load(self.drift, 0, k), load(self.imbalance, 0, k)
            for j in range(start, stop):
                scale, mean = rounded(load(term.scale, j, k), totals), load(term.mean, j, 0)
                inverse, tilt = 1.0 / scale, _tilt(term.tilt, j, k)
                anchor = (inverse - term.l2) * rounded(load(term.centre, j, k), totals)
                product = rounded(load(self.weights, j, k), totals)
                if not self.rebuilt:
                    product = product * inverse - anchor + tilt
                weight = scale * (product + anchor - tilt)
                result = scale * soft_threshold(product + drift * mean + anchor, term.l1)
                store(self.weights, j, k, product)
                store(term.result, j, k, result)

                moved, balanced = result - load(term.previous, j, k), product - imbalance * mean
                excess = soft_threshold(balanced, term.l1)
                energy += weight * weight * inverse
                mean_of_w += mean * weight
                mean_of_result += mean * result
                travel += (inverse - term.l2) * moved * moved
                penalty += abs(result) * (term.l1 + 0.5 * term.l2 * abs(result))
                alignment += result * balanced
                conjugate += excess * excess
            # Apart, since a maximum would keep the loop above from being vectorised.
            for j in range(start, start if term.l2 else stop):
                balanced = load(self.weights, j, k) - imbalance * load(term.mean, j, 0)
                largest = maximum(largest, abs(balanced))
            add(totals, ENERGY, k, energy)
            add(totals, MEAN_OF_W, k, mean_of_w)
            add(totals, MEAN_OF_RESULT, k, mean_of_result)
            add(totals, TRAVEL, k, travel)
            add(totals, PENALTY, k, penalty)
            add(totals, ALIGNMENT, k, alignment)
            add(totals, CONJUGATE, k, conjugate)
            store(totals, LARGEST, k, maximum(load(totals, LARGEST, k), largest))
