"""What every loss provides. Each is written through its dual variable a = −∂loss/∂margin:

    loss(margin, y) = max over a of  gain(a, y) − a · margin

A loss is never negative, and a = 0 is always in its range. Class targets are ±1. The lanes that
only pad a vector have a margin of 0, and a target that then costs nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import Value, if_positive, load, log, maximum, minimum, store, width

MARGIN, DUAL, CURVATURE, SPARE = range(4)  # rows of a thread's scratch
TINY = 1e-30
RAREST = 1e-9  # stands for the share of a label that never occurs


@inlined
def clip(x: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(x, low), high)


@inlined
def soft_threshold(x: Value, threshold: Value) -> Value:
    return x - clip(x, -threshold, threshold)


@inlined
def entropy(p: Value) -> Value:
    return -p * log(abs(p))


class Piece(NamedTuple):
    """For each row, the max over low ≤ a ≤ high of  a · (target − margin) − smoothing · a² / 2."""

    target: np.ndarray
    low: np.ndarray | float
    high: np.ndarray | float
    smoothing: float


@compiled
class Loss(NamedTuple):
    """A subclass writes `slope`, `gain`, `curvature` and `ascend`, and overrides what differs."""

    reach: float  # infinity for regression; 0 keeps a on the side of its class label
    smoothing: float  # 1 over the largest second derivative, so 0 for a kink
    low: float = -math.inf  # the range of a
    high: float = math.inf
    epsilon: float = 0.0  # residuals up to this size cost nothing

    # In kernels. Each argument is a float, or a vector of one float for each output.

    def slope(self, margin: Value, target: Value) -> Value:
        """The a that belongs to this margin: minus the loss's derivative."""

    def gain(self, dual: Value, target: Value) -> Value:
        """The min over margins of  loss + a · margin."""

    def curvature(self, slope: Value, target: Value) -> Value:
        """The loss's second derivative, at the margin where it has this slope."""

    def ascend(self, margin: Value, target: Value, dual: Value, curvature: Value) -> Value:
        """SDCA's step: the a that maximises  gain(a) − a · margin − curvature · (a − dual)² / 2."""

    def value(self, margin: Value, target: Value) -> Value:
        dual = self.slope(margin, target)
        return self.gain(dual, target) - dual * margin

    def bend(self, margin: Value, slope: Value, target: Value) -> Value:
        """The curvature that a quadratic model should have at this margin and its slope."""
        return self.curvature(slope, target)

    def nearest(self, dual: Value, target: Value) -> Value:
        """The nearest a in the range."""
        low = if_positive(self.reach - target, self.low, 0.0)
        high = if_positive(self.reach + target, self.high, 0.0)
        return clip(dual, low, high)

    def normalise(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        """Prepare a row's margins for `slope` and `value`."""

    def dual_step(self, scratch: np.ndarray, targets: np.ndarray, row: int) -> None:
        """`ascend` for all of a row's outputs."""
        for k in range(width(targets)):
            margin, dual = load(scratch, MARGIN, k), load(scratch, DUAL, k)
            target, curvature = load(targets, row, k), load(scratch, CURVATURE, k)
            store(scratch, DUAL, k, self.ascend(margin, target, dual, curvature))

    # In Python. `mean` is each output's mean target or, for classes, its share of positive rows.

    @property
    def is_regression(self) -> bool:
        return self.reach > 0

    @property
    def couples_outputs(self) -> bool:
        """Whether a row's duals must sum to 0. Its Hessian is then diag(c) − c cᵀ, not diag(c)."""
        return False

    @property
    def sees_only_residuals(self) -> bool:
        """Whether a constant can move between the targets and the intercept."""
        return False

    @property
    def flattens(self) -> bool:
        """Whether a row's loss fades towards 0 as its margin grows, and never gets there."""
        return False

    @property
    def smoothness(self) -> float:
        """The largest second derivative. If there is none, override `typical_curvature` too."""
        return 1 / self.smoothing if self.smoothing else math.inf

    @property
    def largest_slope(self) -> float:
        return max(-self.low, self.high)

    def check_targets(self, y: np.ndarray) -> None:
        """Refuse targets for which the loss is not defined."""

    def link(self, margins: np.ndarray) -> np.ndarray:
        """A regressor's predictions."""
        return margins

    @property
    def has_probabilities(self) -> bool:
        return False

    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        """A classifier's, if it has any."""
        raise NotImplementedError

    def start(self, mean: np.ndarray) -> np.ndarray:
        """The margin of the best constant model, or one near it."""
        return mean

    def typical_curvature(self, mean: np.ndarray, objective: float) -> float:
        """A second derivative that stands for all rows', at a model with this objective."""
        return self.smoothness

    def pieces(self, targets: np.ndarray) -> list[Piece]:
        """For a loss whose corners upset Newton's steps: pieces that add up to it."""
        return []
