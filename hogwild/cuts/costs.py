"""The nodes' costs, checked and put in the form that the solvers work on."""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.cuts.graph import Graph
from hogwild.data.validation import read_only
from hogwild.engine.pairs import Pairs
from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load, maximum, minimum, store

_CAP = 2.0  # times its node's total weight. A label that costs more than once that is never taken


class Costs(NamedTuple):
    """What each label costs more than its node's cheapest allowed one.

    Solvers add up only these, so that a huge cost that is not paid cannot swamp those that are.
    """

    values: np.ndarray  # in the layout of kernels.lanes; for two labels, label 1's minus label 0's
    n_labels: int
    baseline: float  # the sum of each node's cheapest cost
    forced: float  # what fixing nodes adds to that

    @property
    def table(self) -> np.ndarray:
        """A view of `values` with a row for each node, and no padding."""
        return lanes.unpack(self.values, self.n_labels)


def read(costs: Any, fixed: Any, strength: np.ndarray, n_threads: int) -> Costs:
    costs, n_nodes, taken_out = np.asarray(costs), len(strength), 0.0
    if costs.ndim != 2 or costs.shape[0] != n_nodes or costs.shape[1] < 2:
        raise ValueError(
            f"costs must have shape ({n_nodes}, labels) with 2 labels or more, not {costs.shape}"
        )
    if costs.dtype.kind in "iu" and max(costs.max(), -int(costs.min())) > 2**53:
        least = costs.min(axis=1, keepdims=True)  # floats would round the differences away
        costs, taken_out = (costs - least).astype(np.uint64), least.sum(dtype=float)
    n_labels = costs.shape[1]
    values = lanes.zeros(n_nodes, lanes.shape_for(1 if n_labels == 2 else n_labels), float)
    totals = np.zeros((n_threads, 16))
    task = _Normalise(
        read_only(costs.astype(float, copy=False)),
        read_only(_checked(fixed, n_nodes, n_labels)),
        strength,
        values.reshape(n_nodes, -1),
        totals,
    )
    threads.run(task, n_nodes, n_threads, 2 * costs.size)
    baseline, forced = totals.sum(axis=0)[:2].tolist()
    if not math.isfinite(baseline):
        raise ValueError("costs hold NaN or -inf, or a node has no label of finite cost")
    if not math.isfinite(forced):
        raise ValueError("a node is fixed to a label of infinite cost")
    return Costs(values, n_labels, float(baseline + taken_out), forced)


def _checked(fixed: Any, n_nodes: int, n_labels: int) -> np.ndarray:
    if fixed is None:
        return np.empty(0, np.intp)
    fixed = np.asarray(fixed)
    whole = fixed.shape == (n_nodes,) and fixed.dtype.kind in "iu"
    if not (whole and -1 <= fixed.min() <= fixed.max() < n_labels):
        raise ValueError(f"fixed must hold an integer from -1 to {n_labels - 1} for each node")
    return fixed.astype(np.intp, copy=False)


def energy(graph: Graph, costs: Costs, labels: np.ndarray, n_threads: int) -> float:
    """The energy of some labels, above the costs' baseline."""
    totals, n_nodes, n_edges = np.zeros((n_threads, 16)), len(labels), len(graph.weights)
    task = _Energy(
        Pairs(graph.ends), graph.weights, costs.values.reshape(n_nodes, -1), labels, totals
    )
    threads.run(task, n_nodes + n_edges, n_threads, n_nodes + n_edges)
    return costs.forced + float(totals[:, 0].sum())


@compiled
class _Normalise(NamedTuple):
    costs: np.ndarray
    fixed: np.ndarray  # empty if no node is
    strength: np.ndarray
    values: np.ndarray  # (nodes, 1), or (nodes, labels and padding)
    totals: np.ndarray

    def above_cheapest(self, node: int, label: int, cheapest: float, fixed: int) -> float:
        cap = _CAP * load(self.strength, node, 0)
        if fixed >= 0 or label >= self.costs.shape[1]:
            return 0.0 if label == fixed else cap
        return minimum(load(self.costs, node, label) - cheapest, cap)

    def work(self, thread: int, start: int, stop: int) -> None:
        costs, values, n_labels = self.costs, self.values, self.costs.shape[1]
        baseline = forced = 0.0
        for node in range(start, stop):
            cheapest = load(costs, node, 0)
            for label in range(1, n_labels):
                cheapest = np.minimum(cheapest, load(costs, node, label))  # keeps a NaN
            baseline += cheapest
            fixed = load(self.fixed, node, 0) if len(self.fixed) else -1
            if fixed >= 0:
                forced += abs(
                    load(costs, node, fixed) - cheapest
                )  # abs keeps this difference whole
            if n_labels == 2:
                first = self.above_cheapest(node, 0, cheapest, fixed)
                store(values, node, 0, self.above_cheapest(node, 1, cheapest, fixed) - first)
                continue
            for label in range(values.shape[1]):
                store(values, node, label, self.above_cheapest(node, label, cheapest, fixed))
        add(self.totals, thread, 0, baseline)
        add(self.totals, thread, 1, forced)


@compiled
class _Energy(NamedTuple):
    """The items are the nodes, and then the edges."""

    edges: Pairs
    weights: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        labels, n_nodes, total = self.labels, len(self.labels), 0.0
        for node in range(start, min(stop, n_nodes)):
            label = load(labels, node, 0)
            if self.values.shape[1] == 1:
                total += maximum(load(self.values, node, 0) * (2.0 * label - 1), 0.0)
            else:
                total += load(self.values, node, label)
        for edge in range(max(start - n_nodes, 0), stop - n_nodes):
            u, v = self.edges.both(edge)
            total += load(self.weights, edge, 0) * (load(labels, u, 0) != load(labels, v, 0))
        add(self.totals, thread, 0, total)
