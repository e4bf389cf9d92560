"""A small, dense L1 problem, solved exactly:

    minimise  (u − w)ᵀ H (u − w) / 2  −  force · (u − w)  +  Σⱼ l1ⱼ |uⱼ|

The weights w are the solution for some other force. As that turns into the given one, the solution
moves along a line until a weight reaches 0, or the force left on a zero weight reaches its l1. Each
such event costs one pivot, so collinear columns, on which coordinate steps crawl, cost no more.
"""

from typing import NamedTuple

import numpy as np

from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load

_RIDGE = 1e-8  # of H's diagonal: pivots on collinear columns keep half their digits
_MAX_EVENTS = 10  # for each weight. Only ties that rounding makes can cause more than a few


class Lasso:
    def __init__(self, hessian: np.ndarray, l1: np.ndarray) -> None:
        self._l1, self._is_free = l1, np.zeros(len(l1), bool)
        self._tableau = np.vstack([-hessian, np.zeros(len(l1))])
        self._tableau[np.diag_indices(len(l1))] *= 1 + _RIDGE

    def solve(self, weights: np.ndarray, force: np.ndarray) -> np.ndarray:
        state, signs = weights.copy(), np.sign(weights)
        path = _Path(self._tableau, self._is_free, self._l1, force - self._l1 * signs, state, signs)
        threads.run(path, 1, 1, 1)
        return state * self._is_free


@compiled
class _Path(NamedTuple):
    """The `state` of a free weight is its value, and that of a zero one is the force left on it.

    Row j of the `tableau` says how the states answer to what is held fixed for j: the force on a
    free weight, or the value of a zero one. The last row says how they move along the path.
    """

    tableau: np.ndarray
    is_free: np.ndarray
    l1: np.ndarray
    change: np.ndarray  # of the force, along the whole path
    state: np.ndarray
    signs: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        state, size = self.state, len(self.state)
        rates = self.tableau[size]
        for j in range(size):
            if self.is_free[j] != (state[j] != 0 or self.l1[j] == 0):
                self.pivot(j)
        for j in range(size):
            rates[j] = 0.0 if self.is_free[j] else self.change[j]
        for j in range(size):
            self.subtract(size, j, self.change[j] * self.is_free[j])
        left = 1.0
        for _ in range(_MAX_EVENTS * size):
            length, event = self.next_event(left)
            left -= length
            for j in range(size):
                state[j] += length * rates[j]
            if event < 0:
                return
            if not self.is_free[event]:
                self.signs[event] = 1.0 if rates[event] > 0 else -1.0
            state[event] = self.l1[event] * self.signs[event] * self.is_free[event]
            self.pivot(event)

    def next_event(self, length: float) -> tuple[float, int]:
        event = -1
        for j in range(len(self.state)):
            rate = self.tableau[len(self.state), j]
            if not self.is_free[j]:
                room = (self.l1[j] if rate > 0 else -self.l1[j]) - self.state[j]
            elif rate * self.signs[j] * self.l1[j] < 0:
                room = -self.state[j]
            else:
                continue
            if rate != 0 and room / rate < length:
                length, event = room / rate, j
        return length if length > 0 else 0.0, event

    def pivot(self, k: int) -> None:
        """Swap what is fixed and what moves for weight k: one step of Gauss and Jordan."""
        tableau, inverse = self.tableau, 1.0 / self.tableau[k, k]
        for i in range(len(tableau)):
            if i != k:
                factor = tableau[i, k] * inverse
                self.subtract(i, k, factor)
                tableau[i, k] = -factor
        for j in range(len(self.state)):
            tableau[k, j] *= inverse
        tableau[k, k] = inverse
        self.is_free[k] = not self.is_free[k]

    def subtract(self, row: int, other: int, factor: float) -> None:
        target, source = self.tableau[row], self.tableau[other]
        for j in range(len(target)):
            add(target, j, 0, -factor * load(source, j, 0))
