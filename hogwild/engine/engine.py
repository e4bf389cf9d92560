"""Owns the shared weights, and runs a step rule over them as a plan says."""

import math

import numpy as np
from numpy.typing import DTypeLike

from hogwild.engine import replicas
from hogwild.engine.epoch import Epoch, Rule
from hogwild.engine.order import Order
from hogwild.engine.plan import Plan
from hogwild.engine.simulation import Simulation
from hogwild.engine.weights import N_GLOBALS, Weights
from hogwild.kernels import lanes, threads

_SCRATCH_ROWS = 32  # more than any rule needs, so that two threads never share a cache line
_PADDING_ROWS = 32  # the same, between replicas
_UNREPLICATED_GRAIN = 256  # terms per visit to the shared cursor, where no merge period sets it


def new_table(n_coordinates: int, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zero weights: the global coordinates, then one row of `shape` for each other one."""
    return lanes.zeros(N_GLOBALS + n_coordinates, shape, dtype)


class Engine:
    """Runs epochs on a table from `new_table`.

    With replicas it works on a copy, so read the result from `table`, or from its two parts
    `globals` and `weights`. A rule that needs more scratch than usual asks for `scratch_rows`.
    """

    def __init__(self, plan: Plan, table: np.ndarray, scratch_rows: int = 0) -> None:
        self.plan, self._scratch_rows = plan, scratch_rows
        self.ticks = 0
        self.merged_floats = 0
        n_threads, shape, n_rows = plan.n_threads, table.shape[1:], len(table)
        n_hot = min(plan.n_hot, n_rows - N_GLOBALS) if n_threads > 1 else 0
        hot_rows = N_GLOBALS + n_hot if n_hot else 0
        self._stride = _padded(hot_rows) if n_hot else 0
        first = _padded(n_rows) if n_hot else 0
        if n_hot:
            whole = lanes.zeros(first + n_threads * self._stride, shape, table.dtype)
            whole[:n_rows] = table
            table = whole
        self.table = table[:n_rows]
        self.globals, self.weights = table[:N_GLOBALS], table[N_GLOBALS:n_rows]

        racing = n_threads > 1 and not plan.simulated
        has_tail = hot_rows < n_rows
        self._view = Weights(
            table,
            hot_start=first + N_GLOBALS,
            n_hot=n_hot if n_hot and has_tail else None,
            atomic_from=n_hot if racing and plan.mode == "atomic" and has_tail else None,
            atomic_globals=racing and not n_hot,
        )
        row = math.prod(shape)
        own = table[first : first + n_threads * self._stride].reshape(n_threads, self._stride * row)
        self._replicas = replicas.new_replicas(table[:hot_rows].reshape(-1), own)
        self._locks = np.zeros(n_rows, np.uint8) if racing and plan.mode == "locked" else None
        scratch = lanes.zeros(n_threads * (_SCRATCH_ROWS + scratch_rows), shape, table.dtype)
        self._scratch = scratch.reshape(n_threads, -1, *shape)

    def replanned(self, plan: Plan) -> "Engine":
        """An engine that carries on from this one's weights and counts."""
        engine = Engine(plan, self.table, self._scratch_rows)
        engine.ticks, engine.merged_floats = self.ticks, self.merged_floats
        return engine

    def damp_merges(self, rates: np.ndarray) -> None:
        """For rules that take gradient steps: merge only part of each replica's change.

        `rates` has the share of its error that one update removes from each hot row of the table,
        globals first. Replicas that have each removed all of it are averaged; those that have
        barely moved are added up.
        """
        hot = self.table[: len(rates)]
        rates = rates.reshape(rates.shape + (1,) * (hot.ndim - rates.ndim))
        gains = np.maximum(1 / (1 + self.plan.overlap * rates), 1 / self.plan.n_threads)
        flat = np.broadcast_to(gains, hot.shape).astype(hot.dtype).reshape(-1)
        self._replicas = self._replicas._replace(gains=flat)

    def run(
        self,
        rule: Rule,
        order: Order,
        term_cost: float,
        period: int | None = None,
        alone: bool = False,
    ) -> None:
        """Apply the rule to each term of the order. With `alone`, one thread takes them all."""
        plan, period = self.plan, period or self.plan.period
        epoch = Epoch(
            rule,
            order,
            self.ticks,
            self._view,
            self._stride,
            self._replicas,
            self._locks,
            self._scratch,
        )
        cost = term_cost * order.length
        if alone and self._stride:
            period = max(order.length, 1)
        elif not self._stride:  # short enough that every thread gets several
            grain = max(period, _UNREPLICATED_GRAIN)
            period = max(1, min(grain, order.length // (4 * plan.n_threads)))
        try:
            if plan.simulated and not alone:
                threads.run(self._simulation(epoch, period), order.length, 1, cost, order.length)
            else:
                n_ranges = max(order.length - 1, 0) // period + 1
                n_threads = 1 if alone else min(plan.n_threads, n_ranges)
                threads.run(epoch, order.length, n_threads, cost, period)
        finally:  # after Ctrl-C too, the hot weights must match the tail
            if self._stride:
                replicas.settle(self._replicas, plan.real_threads)
        self.ticks += order.length
        self.merged_floats += len(self._replicas.first) * (order.length // period + plan.n_threads)

    def _simulation(self, epoch: Epoch, period: int) -> Simulation:
        plan = self.plan
        return Simulation(
            epoch,
            period,
            locked=plan.mode == "locked",
            lossy_from=plan.n_hot if plan.mode == "hogwild" else len(self.weights),
            workers=np.tile([0, 0, -1], (plan.n_threads, 1)),
            written_in=np.zeros(len(self.weights), np.int64),
            survivors=np.empty_like(self.weights),
        )


def _padded(n_rows: int) -> int:
    return (n_rows // _PADDING_ROWS + 2) * _PADDING_ROWS
