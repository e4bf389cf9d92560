"""The kernels of a cut: a dual method for its linear relaxation.

Each node has a share pₖ of each label, and an edge costs w · ‖p_u − p_v‖₁ / 2. An edge carries a
flow of cost for each label, of at most w / 2 either way. Any flows give the lower bound

    Σ over nodes of  minₖ (costₖ + inflowₖ).

The flows maximise the dual of the relaxation plus ‖p − centre‖² / (2 · mobility), and the centre
then moves to p. The engine holds each node's potential, centre − mobility · (cost + inflow), which
clipped to [0, 1] is p. Two labels need one share only: that of label 1, with flows of at most w.
"""

from typing import NamedTuple

import numpy as np

from hogwild.engine.order import Order
from hogwild.engine.pairs import Pairs
from hogwild.engine.weights import Weights
from hogwild.kernels.intrinsics import prefetch, prefetch_all
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import (
    Value,
    add,
    if_positive,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    rounded,
    store,
    width,
    zero,
)

_AHEAD = 24  # edges: enough to cover a trip to memory
_CAUTION = 0.9  # of the exact step: with the moving centre, longer ones oscillate for ever


@inlined
def _share(potential: Value) -> Value:
    return minimum(maximum(potential, rounded(0.0, potential)), rounded(1.0, potential))


@compiled
class FlowStep(NamedTuple):
    """Move cost from the end with less of a label to the end with more, until the two agree."""

    edges: Pairs
    weights: np.ndarray
    capacity: float  # of an edge of weight 1
    flows: np.ndarray
    mobility: np.ndarray

    def footprint(self) -> Pairs:
        return self.edges

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        if len(order.subset):
            far, near = order.term_at(position + 2 * _AHEAD), order.term_at(position + _AHEAD)
            prefetch(self.edges.ends, far)
            prefetch(self.weights, near)
            prefetch_all(self.flows, near)
            self.edges.prefetch_weights(near, weights)
            for node in self.edges.both(near):
                prefetch(self.mobility, node)

    def step(self, edge: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        u, v = self.edges.both(edge)
        capacity = rounded(self.capacity * load(self.weights, edge, 0), self.flows)
        rate = rounded(_CAUTION, capacity) / (load(self.mobility, u, 0) + load(self.mobility, v, 0))
        for k in range(width(scratch)):
            old = load(self.flows, edge, k)
            new = old + rate * (_share(weights.get(u, k)) - _share(weights.get(v, k)))
            new = minimum(maximum(new, -capacity), capacity)
            store(self.flows, edge, k, new)
            store(scratch, 0, k, new - old)
        return True

    def write(self, edge: int, weights: Weights, scratch: np.ndarray) -> None:
        u, v = self.edges.both(edge)
        for k in range(width(scratch)):
            weights.increase(u, k, -load(self.mobility, u, 0) * load(scratch, 0, k))
            weights.increase(v, k, load(self.mobility, v, 0) * load(scratch, 0, k))


@inlined
def _normalise(potentials: np.ndarray, node: int) -> None:
    """Shift a node's potentials so that its shares sum to 1 (Michelot's projection)."""
    if potentials.ndim == 1:
        return
    largest = zero(potentials) - np.inf
    for k in range(width(potentials)):
        largest = maximum(largest, load(potentials, node, k))
    shift, n_active = lane_max(largest) - 1.0, np.inf
    while True:
        total, count = zero(potentials), zero(potentials)
        for k in range(width(potentials)):
            above = load(potentials, node, k) - shift
            total += maximum(above, 0.0)
            count += if_positive(above, 1.0, 0.0)
        if not 0 < lane_sum(count) < n_active:
            break
        n_active = lane_sum(count)
        shift += (lane_sum(total) - 1.0) / n_active
    for k in range(width(potentials)):
        store(potentials, node, k, load(potentials, node, k) - shift)


@inlined
def _state(potentials: np.ndarray, node: int, numbers: np.ndarray) -> float:
    """1 + the label that holds the node's whole share, or 0 if none does."""
    held, number = zero(potentials), zero(potentials)
    for k in range(width(potentials)):
        potential = load(potentials, node, k)
        if potentials.ndim == 1:
            return if_positive(potential, if_positive(1.0 - potential, 0.0, 2.0), 1.0)
        held += if_positive(potential, 1.0, 0.0)
        number += if_positive(potential, load(numbers, 0, k), 0.0)
    return lane_sum(number) * (lane_sum(held) == 1)


@compiled
class MoveCentre(NamedTuple):
    potentials: np.ndarray
    centre: np.ndarray
    numbers: np.ndarray  # one row: 1 + each label
    states: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for node in range(start, stop):
            _normalise(self.potentials, node)
            for k in range(width(self.centre)):
                potential = load(self.potentials, node, k)
                store(
                    self.potentials,
                    node,
                    k,
                    potential + _share(potential) - load(self.centre, node, k),
                )
                store(self.centre, node, k, _share(potential))
            _normalise(self.potentials, node)
            store(self.states, node, 0, _state(self.potentials, node, self.numbers))


@compiled
class SumEdges(NamedTuple):
    """In float64: the inflows, what the edges cost under the shares, and the flows' total size."""

    edges: Pairs
    weights: np.ndarray
    flows: np.ndarray
    shares: np.ndarray
    inflows: np.ndarray  # a copy for each thread
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        inflows = self.inflows[thread]
        relaxed, size = zero(inflows), zero(inflows)
        for edge in range(start, stop):
            u, v = self.edges.both(edge)
            weight = load(self.weights, edge, 0)
            for k in range(width(inflows)):
                flow = rounded(load(self.flows, edge, k), inflows)
                add(inflows, u, k, flow)
                add(inflows, v, k, -flow)
                size += abs(flow)
                if inflows.ndim > 1:  # two labels are judged by the labels' own energy
                    difference = load(self.shares, u, k) - load(self.shares, v, k)
                    relaxed += weight * rounded(abs(difference), inflows)
        add(self.totals, thread, 0, lane_sum(size))
        add(self.totals, thread, 1, lane_sum(relaxed))


@compiled
class SumNodes(NamedTuple):
    """The nodes' part of the relaxed energy and the lower bound. Also repairs the potentials."""

    costs: np.ndarray
    inflows: np.ndarray
    centre: np.ndarray
    mobility: np.ndarray
    potentials: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        relaxed, bound = zero(self.inflows), 0.0
        for node in range(start, stop):
            cheapest = zero(self.inflows) + np.inf
            for k in range(width(self.costs)):
                cost, share = load(self.costs, node, k), load(self.centre, node, k)
                inflow = load(self.inflows, node, k)
                total = cost + inflow
                cheapest = minimum(cheapest, maximum(cost, 0.0) + inflow)
                if self.costs.ndim == 1:  # a negative cost of label 1 stands for a cost of label 0
                    cheapest = minimum(cheapest, maximum(-cost, 0.0))
                relaxed += share * cost
                store(self.potentials, node, k, share - load(self.mobility, node, 0) * total)
            bound -= lane_max(-cheapest)
            _normalise(self.potentials, node)
        add(self.totals, thread, 2, lane_sum(relaxed))
        add(self.totals, thread, 3, bound)
