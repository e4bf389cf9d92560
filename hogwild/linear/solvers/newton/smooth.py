"""A smooth loss at given margins: its value, slopes and curvatures, and its part of the gap."""

import math
from typing import NamedTuple

import numpy as np

from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, lane_sum, load, store, width, zero
from hogwild.linear.losses.base import MARGIN
from hogwild.linear.objective import Examples, Problem
from hogwild.linear.solvers.newton.products import packed

_PRIVATE_ROWS = 16  # enough to keep threads off each other's cache lines
_ROW_COST = 10  # in visits to a non-zero
_NOISE = 1e-12  # the share of the duals that may lie outside their range through rounding


class Expansion(NamedTuple):
    """To second order. The arrays have shape (rows, outputs), and leave out the rows' shares."""

    value: float
    slopes: np.ndarray
    curvatures: np.ndarray


def expand(problem: Problem, margins: np.ndarray) -> Expansion:
    slopes, curvatures = np.empty((2, len(margins), *problem.shape))
    scratch = np.empty((problem.n_threads, _PRIVATE_ROWS, *problem.shape))
    totals = np.zeros((problem.n_threads, _PRIVATE_ROWS))
    task = _Expand(problem.examples, packed(margins), slopes, curvatures, scratch, totals)
    threads.run(task, len(margins), problem.n_threads, _ROW_COST * margins.size)
    slopes, curvatures = (lanes.unpack(array, problem.n_outputs) for array in (slopes, curvatures))
    if problem.loss.couples_outputs:  # the others' sum keeps the digits that 1 − p has lost
        likeliest = np.arange(len(slopes)), curvatures.argmax(axis=1)
        slopes[likeliest] = 0
        slopes[likeliest] = -slopes.sum(axis=1)
    return Expansion(float(totals[:, 0].sum()), slopes, curvatures)


def dual_value(problem: Problem, margins: np.ndarray, duals: np.ndarray) -> float:
    """The mean of  gain(a) − a · margin,  or −∞ if the duals are out of their range."""
    totals = np.zeros((problem.n_threads, _PRIVATE_ROWS))
    task = _DualValue(problem.examples, packed(margins), packed(duals), totals)
    threads.run(task, len(margins), problem.n_threads, _ROW_COST * margins.size)
    value, outside, size = totals.sum(axis=0)[:3].tolist()
    return value if outside <= _NOISE * size else -math.inf


@compiled
class _Expand(NamedTuple):
    examples: Examples
    margins: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    scratch: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        examples, loss, scratch = self.examples, self.examples.loss, self.scratch[thread]
        total = zero(scratch)
        for row in range(start, stop):
            for k in range(width(scratch)):
                store(scratch, MARGIN, k, load(self.margins, row, k))
            loss.normalise(scratch, examples.targets, row)
            for k in range(width(scratch)):
                margin, target = load(scratch, MARGIN, k), load(examples.targets, row, k)
                slope = loss.slope(margin, target)
                total += examples.share(row) * loss.value(margin, target)
                store(self.slopes, row, k, slope)
                store(self.curvatures, row, k, loss.curvature(slope, target))
        add(self.totals, thread, 0, lane_sum(total))


@compiled
class _DualValue(NamedTuple):
    examples: Examples
    margins: np.ndarray
    duals: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        examples, loss = self.examples, self.examples.loss
        value = outside = size = zero(self.duals)
        for row in range(start, stop):
            for k in range(width(self.duals)):
                share, target = examples.share(row), load(examples.targets, row, k)
                dual = loss.nearest(load(self.duals, row, k), target)
                value += share * (loss.gain(dual, target) - dual * load(self.margins, row, k))
                outside += share * abs(dual - load(self.duals, row, k))
                size += share * abs(dual)
        add(self.totals, thread, 0, lane_sum(value))
        add(self.totals, thread, 1, lane_sum(outside))
        add(self.totals, thread, 2, lane_sum(size))
