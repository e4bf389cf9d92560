"""The losses whose gain is  a·y − ε|a| − smoothing·a²/2.  They share one compiled kernel."""

import math
from typing import Any

import numpy as np

from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import Value, if_positive, minimum
from hogwild.linear.losses.base import TINY, Loss, Piece, soft_threshold


def hinge(**_: Any) -> Loss:
    return Quadratic(reach=0.0, smoothing=0.0, low=-1.0, high=1.0)


def squared_hinge(**_: Any) -> Loss:
    return Quadratic(reach=0.0, smoothing=0.5)


def squared_error(**_: Any) -> Loss:
    return Quadratic(reach=math.inf, smoothing=1.0)


def huber(epsilon: float, **_: Any) -> Loss:
    if epsilon == 0:
        raise ValueError("loss='huber' is 0 everywhere with epsilon=0")
    return Quadratic(reach=math.inf, smoothing=1.0, low=-float(epsilon), high=float(epsilon))


def epsilon_insensitive(epsilon: float, **_: Any) -> Loss:
    return Quadratic(reach=math.inf, smoothing=0.0, low=-1.0, high=1.0, epsilon=float(epsilon))


def quantile(quantile: float, **_: Any) -> Loss:
    return Quadratic(reach=math.inf, smoothing=0.0, low=float(quantile) - 1, high=float(quantile))


@compiled
class Quadratic(Loss):
    def slope(self, margin: Value, target: Value) -> Value:
        return self.ascend(margin, target, 0.0, 0.0)

    def gain(self, dual: Value, target: Value) -> Value:
        return dual * (target - 0.5 * self.smoothing * dual) - self.epsilon * abs(dual)

    def curvature(self, slope: Value, target: Value) -> Value:
        return if_positive(abs(slope) + self.reach, 1.0 / self.smoothing, 0.0)

    def bend(self, margin: Value, slope: Value, target: Value) -> Value:
        """Where Huber's loss is straight, the flattest parabola that stays above it."""
        secant = (abs(slope) + TINY) / (abs(target - margin) + self.smoothing * TINY)
        return minimum(self.curvature(slope, target), secant)

    def ascend(self, margin: Value, target: Value, dual: Value, curvature: Value) -> Value:
        pull = soft_threshold(target - margin + curvature * dual, self.epsilon)
        return self.nearest(pull / (curvature + (self.smoothing + TINY)), target)

    @property
    def sees_only_residuals(self) -> bool:
        return self.is_regression

    def start(self, mean: np.ndarray) -> np.ndarray:
        return mean if self.is_regression else 2 * mean - 1

    def typical_curvature(self, mean: np.ndarray, objective: float) -> float:
        """For a kink, its slope over a typical residual."""
        if not self.is_regression:
            return self.smoothness if self.smoothing else 1.0
        return min(self.smoothness, -self.low * self.high / max(objective, 1e-150))

    def pieces(self, targets: np.ndarray) -> list[Piece]:
        if not self.is_regression:
            low, high = np.where(targets < 0, self.low, 0), np.where(targets > 0, self.high, 0)
            return [Piece(targets, low, high, self.smoothing)]
        if math.isinf(self.largest_slope):
            return []
        if self.epsilon == 0:
            return [Piece(targets, self.low, self.high, self.smoothing)]
        return [
            Piece(targets - self.epsilon, 0.0, self.high, self.smoothing),
            Piece(targets + self.epsilon, self.low, 0.0, self.smoothing),
        ]
