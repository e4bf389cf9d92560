"""Losses, each written through its dual variable a = −∂loss/∂margin:

    loss(margin, y) = max over a of  gain(a, y) − a · margin

Class targets are ±1, and 0 in the lanes that only pad a vector.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import (
    Value,
    exp,
    if_positive,
    lane_max,
    lane_sum,
    load,
    log,
    maximum,
    minimum,
    store,
    width,
    zero,
)

MARGIN, DUAL, CURVATURE, _SPARE = range(4)  # rows of a thread's scratch
_RATE = MARGIN  # softmax has spent the margins by the time it sets its rates
_TINY = 1e-30
_STIFF = 1.0  # below this, Newton's step is near enough exact to save a logarithm
_FLATTEST = 1 / 16  # bounds a secant that cancellation has spoilt
# Rates that were set for goals this many times smaller would overshoot, so they are set again.
_RESCALE_FROM, _MAX_RESCALINGS = 2.0, 8


@inlined
def clip(x: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(x, low), high)


@inlined
def soft_threshold(x: Value, threshold: Value) -> Value:
    return x - clip(x, -threshold, threshold)


@compiled
class Quadratic(NamedTuple):
    """gain = a·y − ε|a| − smoothing·a²/2 for |a| ≤ bound: every loss but the logistic ones."""

    smoothing: float
    bound: float
    epsilon: float
    reach: float  # 0 keeps a on the side of its label; infinity, for regression, frees it

    @property
    def smoothness(self) -> float:
        return 1 / self.smoothing if self.smoothing else math.inf

    def ascend(self, margin: Value, target: Value, dual: Value, curvature: Value) -> Value:
        """The a that maximises gain(a) − a·margin − curvature·(a − dual)²/2."""
        pull = soft_threshold(target - margin + curvature * dual, self.epsilon)
        low = if_positive(self.reach - target, -self.bound, 0.0)
        high = if_positive(self.reach + target, self.bound, 0.0)
        return clip(pull / (curvature + (self.smoothing + _TINY)), low, high)

    def slope(self, margin: Value, target: Value) -> Value:
        return self.ascend(margin, target, 0.0, 0.0)

    def gain(self, dual: Value, target: Value) -> Value:
        return dual * (target - 0.5 * self.smoothing * dual) - self.epsilon * abs(dual)

    def value(self, margin: Value, target: Value) -> Value:
        dual = self.slope(margin, target)
        return self.gain(dual, target) - dual * margin

    def curvatures(self, slopes: np.ndarray) -> np.ndarray:
        """In NumPy: the second derivatives where the loss has these slopes, for no bound."""
        return ((slopes != 0) | (self.reach > 0)) / self.smoothing

    def normalise(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        pass

    def dual_step(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        _ascend_each(self, scratch, targets, row)


@compiled
class Logistic(NamedTuple):
    """gain = the entropy of |a|, which is the probability given to the wrong label."""

    smoothness: float = 0.25

    def ascend(self, margin: Value, target: Value, dual: Value, curvature: Value) -> Value:
        """Newton's step with the largest second derivative on the way, so it never overshoots.

        Where that holds it far back, one secant step follows.
        """
        goal = self.slope(margin, target)
        steepest = clip(0.5, minimum(abs(dual), abs(goal)), maximum(abs(dual), abs(goal)))
        bend = steepest * (1.0 - steepest)
        if lane_max(curvature * bend) > _STIFF:
            first = abs(dual + (goal - dual) / (1.0 + curvature * bend))
            secant = (first - abs(goal)) / (log(first / (1.0 - first)) + target * margin)
            bend = clip(secant, _FLATTEST * bend, bend)
        return dual + (goal - dual) / (1.0 + curvature * bend)

    def slope(self, margin: Value, target: Value) -> Value:
        return target / (1.0 + exp(target * margin))

    def gain(self, dual: Value, target: Value) -> Value:
        return _entropy(abs(dual)) + _entropy(1.0 - abs(dual))

    def value(self, margin: Value, target: Value) -> Value:
        return abs(target) * (maximum(-target * margin, 0.0) + log(1.0 + exp(-abs(margin))))

    def curvatures(self, slopes: np.ndarray) -> np.ndarray:
        return abs(slopes) - slopes * slopes

    def normalise(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        pass

    def dual_step(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        _ascend_each(self, scratch, targets, row)


@compiled
class Softmax(NamedTuple):
    """a = [label] − p, and gain = the entropy of p. `slope` and `value` take log-probabilities."""

    smoothness: float = 0.5

    def slope(self, margin: Value, target: Value) -> Value:
        return maximum(target, 0.0) - abs(target) * exp(margin)

    def gain(self, dual: Value, target: Value) -> Value:
        return _entropy(maximum(target, 0.0) - dual)

    def value(self, margin: Value, target: Value) -> Value:
        return -maximum(target, 0.0) * margin

    def normalise(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        """Turn the margins into log-probabilities."""
        largest, total = _exponentiate(scratch, targets, row)
        shift = largest + log(total)
        for k in range(width(targets)):
            store(scratch, MARGIN, k, load(scratch, MARGIN, k) - shift)

    def dual_step(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        """Each class takes the logistic's step, to a goal scaled so that p still sums to 1."""
        scale = 1.0 / _exponentiate(scratch, targets, row)[1]
        for _ in range(_MAX_RESCALINGS):
            correction = self.set_rates(scratch, targets, row, scale)
            scale *= correction
            if correction < _RESCALE_FROM:
                break
        for k in range(width(targets)):
            now = maximum(load(targets, row, k), 0.0) - load(scratch, DUAL, k)
            rate, goal = load(scratch, _RATE, k), scale * load(scratch, _SPARE, k)
            probability = now - rate * now + rate * goal
            store(scratch, DUAL, k, maximum(load(targets, row, k), 0.0) - probability)

    def set_rates(self, scratch: np.ndarray, targets: np.ndarray, row: int, scale: float) -> float:
        """How far each class moves to its goal. Returns the factor that the goals still need."""
        leaving, arriving = zero(scratch), zero(scratch)
        for k in range(width(targets)):
            now = maximum(load(targets, row, k), 0.0) - load(scratch, DUAL, k)
            goal = load(scratch, _SPARE, k) * scale
            curvature, bend = load(scratch, CURVATURE, k), maximum(now, goal)
            if lane_max(curvature * bend) > _STIFF:
                first = now + (goal - now) / (1.0 + curvature * bend)
                bend = clip((first - goal) / log(abs(first / goal)), _FLATTEST * bend, bend)
            rate = 1.0 / (1.0 + curvature * bend)
            store(scratch, _RATE, k, rate)
            leaving += rate * now
            arriving += rate * goal
        return lane_sum(leaving) / lane_sum(arriving)


Loss = Quadratic | Logistic | Softmax


@inlined
def _entropy(p: Value) -> Value:
    return -p * log(abs(p))


@inlined
def _exponentiate(scratch: np.ndarray, targets: np.ndarray, row: int) -> tuple[float, float]:
    """Leave exp(margin − largest) in the spare row; return the largest and their sum."""
    largest, total = zero(scratch) - np.inf, zero(scratch)
    for k in range(width(targets)):
        margin = if_positive(abs(load(targets, row, k)), load(scratch, MARGIN, k), -np.inf)
        largest = maximum(largest, margin)
    shift = lane_max(largest)
    for k in range(width(targets)):
        store(
            scratch, _SPARE, k, abs(load(targets, row, k)) * exp(load(scratch, MARGIN, k) - shift)
        )
        total += load(scratch, _SPARE, k)
    return shift, lane_sum(total)


@inlined
def _ascend_each(
    loss: Quadratic | Logistic, scratch: np.ndarray, targets: np.ndarray, row: int
) -> None:
    for k in range(width(targets)):
        margin, dual = load(scratch, MARGIN, k), load(scratch, DUAL, k)
        target, curvature = load(targets, row, k), load(scratch, CURVATURE, k)
        store(scratch, DUAL, k, loss.ascend(margin, target, dual, curvature))


def named(name: str, epsilon: float = 0.0) -> Loss:
    losses: dict[str, Loss] = {
        "hinge": Quadratic(0.0, 1.0, 0.0, 0.0),
        "squared_hinge": Quadratic(0.5, math.inf, 0.0, 0.0),
        "squared_error": Quadratic(1.0, math.inf, 0.0, math.inf),
        "huber": Quadratic(1.0, float(epsilon), 0.0, math.inf),
        "epsilon_insensitive": Quadratic(0.0, 1.0, float(epsilon), math.inf),
        "log_loss": Logistic(),
        "softmax": Softmax(),
    }
    return losses[name]
