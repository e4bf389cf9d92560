"""Counts with the mean μ = exp(margin). The loss is half the deviance, and a = y − μ."""

import math
from typing import Any

import numpy as np

from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import Value, exp, if_positive, log, minimum
from hogwild.linear.losses.base import TINY, Loss, entropy


def poisson(**_: Any) -> Loss:
    return Poisson(reach=math.inf, smoothing=1.0)


@compiled
class Poisson(Loss):
    def slope(self, margin: Value, target: Value) -> Value:
        return target - exp(margin)

    def gain(self, dual: Value, target: Value) -> Value:
        return entropy(target - dual) - entropy(target) - dual

    def value(self, margin: Value, target: Value) -> Value:
        return exp(margin) - target * (1.0 + margin) - entropy(target)

    def curvature(self, slope: Value, target: Value) -> Value:
        return target - slope

    def nearest(self, dual: Value, target: Value) -> Value:
        return minimum(dual, target)

    def ascend(self, margin: Value, target: Value, dual: Value, curvature: Value) -> Value:
        """Newton's method on  u + exp(u) = goal,  where exp(u) = curvature · μ."""
        shift = log(curvature + TINY)
        goal = margin + curvature * (target - dual) + shift
        u = if_positive(goal - 1.0, log(abs(goal)), goal)
        for _ in range(5):
            u -= (u + exp(u) - goal) / (1.0 + exp(u))
        return target - exp(u - shift)

    @property
    def smoothness(self) -> float:
        return math.inf

    def check_targets(self, y: np.ndarray) -> None:
        if (y < 0).any():
            raise ValueError(f"loss='poisson' needs y of 0 or more, but y holds {y.min():g}")

    def link(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(margins)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, TINY))

    def typical_curvature(self, mean: np.ndarray, objective: float) -> float:
        return max(float(np.max(mean)), TINY)
