"""The loop that every method shares: take a term, read its coordinates, step, write them."""

from typing import NamedTuple, Protocol

import numpy as np

from hogwild.engine.order import Order
from hogwild.engine.replicas import Replicas
from hogwild.engine.weights import Weights
from hogwild.kernels.intrinsics import acquire, release
from hogwild.kernels.jit import compiled, inlined


class Footprint(Protocol):
    """Which coordinates each term reads and writes, apart from the global ones."""

    def n_touched(self, term: int) -> int: ...

    def touched(self, term: int, i: int) -> int:
        """The term's i-th coordinate. For locked mode they must ascend."""


class Rule(Protocol):
    """The mathematics of one update. `tick` counts the updates that started before this one."""

    def footprint(self) -> Footprint: ...

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        """Prefetch for the terms after this position, each thing as soon as it can be located."""

    def step(self, term: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        """Read the weights, leave the step in `scratch`, and say if there is anything to write."""

    def write(self, term: int, weights: Weights, scratch: np.ndarray) -> None: ...


@inlined
def _lock(locks: np.ndarray | None, rule: Rule, term: int) -> None:
    if locks is not None:
        for i in range(rule.footprint().n_touched(term)):
            acquire(locks, rule.footprint().touched(term, i))


@inlined
def _unlock(locks: np.ndarray | None, rule: Rule, term: int) -> None:
    if locks is not None:
        for i in range(rule.footprint().n_touched(term)):
            release(locks, rule.footprint().touched(term, i))


@compiled
class Epoch(NamedTuple):
    rule: Rule
    order: Order
    first_tick: int
    weights: Weights  # thread 0's view
    view_stride: int
    replicas: Replicas
    locks: np.ndarray | None
    scratch: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        rule, order, scratch = self.rule, self.order, self.scratch[thread]
        weights = self.weights.moved(thread * self.view_stride)
        if self.view_stride:
            self.replicas.merge(thread)
        for position in range(start, stop):
            rule.look_ahead(order, position, weights)
            term = order.term_at(position)
            _lock(self.locks, rule, term)
            if rule.step(term, self.first_tick + position, weights, scratch):
                rule.write(term, weights, scratch)
            _unlock(self.locks, rule, term)
