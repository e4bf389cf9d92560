"""A small, dense L1 problem, solved exactly:

    minimise  (u − w)ᵀ H (u − w) / 2  −  force · (u − w)  +  Σⱼ l1ⱼ |uⱼ|

The weights w are the solution for some other force. As that turns into the given one, the solution
moves along a line until a weight reaches 0, or the force left on a zero weight reaches its l1. Each
such event changes one row of a Cholesky factor, so collinear columns, on which coordinate steps
crawl, cost no more than others. A few coordinate steps come first, and spare most of the events.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.kernels import threads
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import add, load, store
from hogwild.linear.losses.base import soft_threshold

RIDGE = 1e-8  # of H's diagonal: the factor of collinear columns keeps half its digits
_SWEEPS = 8  # each costs about as much as an event
_MAX_EVENTS = 10  # for each weight. Only ties that rounding makes can cause more than a few


class Lasso:
    """H's first rows and columns count, one for each l1. Any other weights stay as they are."""

    def __init__(self, hessian: np.ndarray, l1: np.ndarray) -> None:
        size = len(l1)
        self._hessian, self._l1, self._state = hessian, l1, np.zeros((3, size))
        self._factor = _Factor(np.empty((size, size)), np.empty(size, int), np.zeros(1, int))

    def solve(self, weights: np.ndarray, force: np.ndarray) -> np.ndarray:
        solution = weights.copy()
        path = _Path(self._hessian, self._factor, self._l1, force.copy(), solution, *self._state)
        threads.run(path, 1, 1, 1)
        return solution


@inlined
def _dot(left: np.ndarray, right: np.ndarray, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += load(left, i, 0) * load(right, i, 0)
    return total


@inlined
def _subtract(target: np.ndarray, factor: float, source: np.ndarray, length: int) -> None:
    for i in range(length if factor else 0):
        add(target, i, 0, -factor * load(source, i, 0))


@inlined
def _sweep(hessian: np.ndarray, l1: np.ndarray, weights: np.ndarray, force: np.ndarray) -> None:
    """One coordinate step for each weight, which `force` follows."""
    for j in range(len(l1)):
        old, curvature = weights[j], hessian[j, j]
        weights[j] = soft_threshold(old * curvature + force[j], l1[j]) / curvature
        _subtract(force, weights[j] - old, hessian[j], len(l1))


@compiled
class _Factor(NamedTuple):
    """L, where L Lᵀ is H among the first `size` weights of `free`."""

    lower: np.ndarray
    free: np.ndarray
    size: np.ndarray

    def forward(self, vector: np.ndarray) -> None:
        for p in range(self.size[0]):
            row = self.lower[p]
            store(vector, p, 0, (load(vector, p, 0) - _dot(row, vector, p)) / load(row, p, 0))

    def backward(self, vector: np.ndarray) -> None:
        for p in range(self.size[0] - 1, -1, -1):
            vector[p] /= self.lower[p, p]
            _subtract(vector, vector[p], self.lower[p], p)

    def append(self, j: int, column: np.ndarray) -> None:
        count = self.size[0]
        row = self.lower[count]
        for p in range(count):
            row[p] = column[self.free[p]]
        self.forward(row)
        row[count] = math.sqrt(max(column[j] - _dot(row, row, count), 0.0) + RIDGE * column[j])
        self.free[count], self.size[0] = j, count + 1

    def remove(self, place: int) -> None:
        """The rows below move up, and Givens rotations make L triangular again."""
        lower, count = self.lower, self.size[0] - 1
        for p in range(place, count):
            self.free[p] = self.free[p + 1]
            for i in range(p + 2):
                store(lower, p, i, load(lower, p + 1, i))
        for p in range(place, count):
            length = math.sqrt(lower[p, p] ** 2 + lower[p, p + 1] ** 2)
            cosine, sine = lower[p, p] / length, lower[p, p + 1] / length
            for i in range(p, count):
                first, second = load(lower, i, p), load(lower, i, p + 1)
                store(lower, i, p, cosine * first + sine * second)
                store(lower, i, p + 1, cosine * second - sine * first)
        self.size[0] = count


@compiled
class _Path(NamedTuple):
    """The `state` of a free weight is its value, and that of a zero one is the force left on it."""

    hessian: np.ndarray
    factor: _Factor
    l1: np.ndarray
    change: np.ndarray  # at first the force, and then how it changes along the whole path
    state: np.ndarray
    signs: np.ndarray  # 0 unless the weight is free
    rates: np.ndarray  # of the states, along the path
    scratch: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        state, signs, factor, size = self.state, self.signs, self.factor, len(self.l1)
        self.begin()
        left = 1.0
        for _ in range(_MAX_EVENTS * size):
            self.find_rates()
            length, event = self.next_event(left)
            left -= length
            _subtract(state, -length, self.rates, size)
            if event < 0:
                break
            state[event] = self.l1[event] * signs[event]
            if signs[event]:
                signs[event] = 0.0
                self.drop_zeros()
            else:
                signs[event] = 1.0 if self.rates[event] > 0 else -1.0
                factor.append(event, self.hessian[event])
        for j in range(size):
            state[j] *= abs(signs[j])

    def begin(self) -> None:
        state, signs, l1 = self.state, self.signs, self.l1
        for _ in range(_SWEEPS if len(l1) and l1[0] and not self.factor.size[0] else 0):
            _sweep(self.hessian, l1, state, self.change)
        for j in range(len(l1)):
            was_free = signs[j] != 0
            signs[j] = -1.0 if state[j] < 0 else 1.0 if state[j] > 0 or l1[j] == 0 else 0.0
            self.change[j] -= l1[j] * signs[j]
            if signs[j] and not was_free:
                self.factor.append(j, self.hessian[j])
        self.drop_zeros()

    def drop_zeros(self) -> None:
        for place in range(self.factor.size[0] - 1, -1, -1):
            if not self.signs[self.factor.free[place]]:
                self.factor.remove(place)

    def find_rates(self) -> None:
        factor, rates, moves, size = self.factor, self.rates, self.scratch, len(self.l1)
        count = factor.size[0]
        for p in range(count):
            moves[p] = self.change[factor.free[p]]
        factor.forward(moves)
        factor.backward(moves)
        for j in range(size):
            rates[j] = 0.0
        for p in range(count):
            rates[factor.free[p]] = moves[p]
        for j in range(size):
            moves[j] = rates[j]
        for j in range(size):
            if not self.signs[j]:
                rates[j] = self.change[j] - _dot(self.hessian[j], moves, size)

    def next_event(self, length: float) -> tuple[float, int]:
        event = -1
        for j in range(len(self.l1)):
            rate = self.rates[j]
            if not self.signs[j]:
                room = (self.l1[j] if rate > 0 else -self.l1[j]) - self.state[j]
            elif rate * self.signs[j] * self.l1[j] < 0:
                room = -self.state[j]
            else:
                continue
            if rate != 0 and room / rate < length:
                length, event = room / rate, j
        return length if length > 0 else 0.0, event
