"""The two halves of a turn. The step rule's terms are columns, which read and write rows."""

from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import NEAR, NEXT, Matrix
from hogwild.engine.order import Order
from hogwild.engine.weights import Weights, plain
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store
from hogwild.linear.losses.base import soft_threshold


@compiled
class ColumnStep(NamedTuple):
    """The best weight for one column under a quadratic model of the loss.

    The threads share the rows' `forces`: minus that model's slope in each row's margin.
    """

    columns: Matrix
    curvatures: np.ndarray
    weights: np.ndarray
    l1: float
    l2: float

    def footprint(self) -> Matrix:
        return self.columns

    def look_ahead(self, order: Order, position: int, forces: Weights) -> None:
        prefetch(self.columns.indptr, order.term_at(position + NEAR))
        prefetch(self.weights, order.term_at(position + NEAR))
        self.columns.prefetch_row(order.term_at(position + NEXT))

    def step(self, column: int, tick: int, forces: Weights, scratch: np.ndarray) -> bool:
        start, stop = self.columns.span(column)
        force, curvature = 0.0, 1e-300
        for position in range(start, stop):
            row, value = self.columns.entry(position, start)
            force += value * forces.get(row, 0)
            curvature += value * load(self.curvatures, row, 0) * value
        old = load(self.weights, column, 0)
        new = soft_threshold(force + curvature * old, self.l1) / (curvature + self.l2)
        store(self.weights, column, 0, new)
        store(scratch, 0, 0, old - new)
        return new != old

    def write(self, column: int, forces: Weights, scratch: np.ndarray) -> None:
        self.columns.add_row(column, load(scratch, 0, 0), self.curvatures, forces, 0)


@compiled
class CoreStep(NamedTuple):
    """Ends a turn: the forces follow a change in the core's weights, and then run on ahead."""

    core: Matrix
    change: np.ndarray
    curvatures: np.ndarray
    momentum: float
    forces: np.ndarray
    ended: np.ndarray  # the forces at the end of the last turn

    def work(self, thread: int, start: int, stop: int) -> None:
        intercept = self.change[self.core.n_columns]
        for row in range(start, stop):
            moved = self.core.dot(row, plain(self.change, 0), 0, 0.0) + intercept
            force = load(self.forces, row, 0) - load(self.curvatures, row, 0) * moved
            store(self.forces, row, 0, force + self.momentum * (force - load(self.ended, row, 0)))
            store(self.ended, row, 0, force)
