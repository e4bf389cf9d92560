"""Log loss: for each output alone, or over classes that exclude each other."""

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax, logit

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
from hogwild.linear.losses.base import CURVATURE, DUAL, MARGIN, RAREST, SPARE, Loss, clip, entropy

_RATE = MARGIN  # softmax has spent the margins by the time it sets its rates
_LEAST_BEND = 0.01  # times the slope
_STIFF = 1.0  # below this, Newton's step is near enough exact to save a logarithm
_FLATTEST = 1 / 16  # bounds a secant that cancellation has spoilt
# Rates that were set for goals this many times smaller would overshoot, so they are set again.
_RESCALE_FROM, _MAX_RESCALINGS = 2.0, 8


def log_loss(exclusive: bool = False, **_: Any) -> Loss:
    if exclusive:
        return Softmax(reach=0.0, smoothing=2.0, low=-1.0, high=1.0)
    return Logistic(reach=0.0, smoothing=4.0, low=-1.0, high=1.0)


@compiled
class Logistic(Loss):
    """gain = the entropy of |a|, which is the probability given to the wrong label."""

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
        return entropy(abs(dual)) + entropy(1.0 - abs(dual))

    def value(self, margin: Value, target: Value) -> Value:
        return abs(target) * (maximum(-target * margin, 0.0) + log(1.0 + exp(-abs(margin))))

    def curvature(self, slope: Value, target: Value) -> Value:
        return abs(slope) - slope * slope

    def bend(self, margin: Value, slope: Value, target: Value) -> Value:
        """Far on the wrong side the loss is straight, and a step would have no bound."""
        return maximum(self.curvature(slope, target), _LEAST_BEND * abs(slope))

    @property
    def flattens(self) -> bool:
        return True

    @property
    def has_probabilities(self) -> bool:
        return True

    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        return log_expit(margins)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return logit(np.clip(mean, RAREST, 1 - RAREST))


@compiled
class Softmax(Loss):
    """a = [label] − p, and gain = the entropy of p. `slope` and `value` take log-probabilities."""

    def slope(self, margin: Value, target: Value) -> Value:
        return maximum(target, 0.0) - abs(target) * exp(margin)

    def gain(self, dual: Value, target: Value) -> Value:
        return entropy(maximum(target, 0.0) - dual)

    def value(self, margin: Value, target: Value) -> Value:
        return -maximum(target, 0.0) * margin

    def curvature(self, slope: Value, target: Value) -> Value:
        return maximum(target, 0.0) - slope

    def nearest(self, dual: Value, target: Value) -> Value:
        return minimum(dual, maximum(target, 0.0))

    @property
    def couples_outputs(self) -> bool:
        return True

    @property
    def has_probabilities(self) -> bool:
        return True

    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        return log_softmax(margins, axis=1)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, RAREST))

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
            rate, goal = load(scratch, _RATE, k), scale * load(scratch, SPARE, k)
            probability = now - rate * now + rate * goal
            store(scratch, DUAL, k, maximum(load(targets, row, k), 0.0) - probability)

    def set_rates(self, scratch: np.ndarray, targets: np.ndarray, row: int, scale: float) -> float:
        """How far each class moves to its goal. Returns the factor that the goals still need."""
        leaving, arriving = zero(scratch), zero(scratch)
        for k in range(width(targets)):
            now = maximum(load(targets, row, k), 0.0) - load(scratch, DUAL, k)
            goal = load(scratch, SPARE, k) * scale
            curvature, bend = load(scratch, CURVATURE, k), maximum(now, goal)
            if lane_max(curvature * bend) > _STIFF:
                first = now + (goal - now) / (1.0 + curvature * bend)
                bend = clip((first - goal) / log(abs(first / goal)), _FLATTEST * bend, bend)
            rate = 1.0 / (1.0 + curvature * bend)
            store(scratch, _RATE, k, rate)
            leaving += rate * now
            arriving += rate * goal
        return lane_sum(leaving) / lane_sum(arriving)


@inlined
def _exponentiate(scratch: np.ndarray, targets: np.ndarray, row: int) -> tuple[float, float]:
    """Leave exp(margin − largest) in the spare row; return the largest and their sum."""
    largest, total = zero(scratch) - np.inf, zero(scratch)
    for k in range(width(targets)):
        margin = if_positive(abs(load(targets, row, k)), load(scratch, MARGIN, k), -np.inf)
        largest = maximum(largest, margin)
    shift = lane_max(largest)
    for k in range(width(targets)):
        store(scratch, SPARE, k, abs(load(targets, row, k)) * exp(load(scratch, MARGIN, k) - shift))
        total += load(scratch, SPARE, k)
    return shift, lane_sum(total)
