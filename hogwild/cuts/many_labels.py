"""A cut with many labels: the lock-free relaxation, with help where edges are too heavy for it.

A node's shares move in inverse proportion to its total weight, so a heavy edge stalls both ends.
Expansion then finds good labels. An edge that could be cut only at more than their energy is in no
minimum cut, so its ends are merged, and the relaxation starts again on the smaller graph.
"""

import math

import numpy as np

from hogwild.cuts import costs as node_costs
from hogwild.cuts import expansion
from hogwild.cuts import graph as graphs
from hogwild.cuts.costs import Costs, energy
from hogwild.cuts.graph import Graph
from hogwild.cuts.relaxation import Found, Relaxation, edge_cost, plan_for
from hogwild.engine.loop import Reading, Solver
from hogwild.engine.planner import Resources
from hogwild.engine.progress import relative_gap

# Both are multiples of the energy per node.
_HEAVY = 1000  # the heaviest weight times the epochs so far: wasted epochs against an expansion
_MAX_STRENGTH = 16  # the total weight that slows a node: how fast flows grow against shares


class ManyLabels(Solver):
    """`model` has the best labels so far, and `relaxed` the least energy that shares have had."""

    def __init__(
        self, graph: Graph, costs: Costs, resources: Resources, rng: np.random.Generator, tol: float
    ) -> None:
        self._graph, self._costs, self._rng, self._tol = graph, costs, rng, tol
        self._resources = resources
        self._relax(graph, costs)
        self._groups: np.ndarray | None = None  # each node's number after merging
        self._heaviest = float(graph.weights.max(initial=0))
        self._energy = self.relaxed = math.inf
        self._bound = costs.forced

    def _relax(self, graph: Graph, costs: Costs) -> None:
        self.plan = plan_for(graph, edge_cost(costs), self._resources)
        self._relaxation = Relaxation(graph, costs, self.plan, self._rng, self._tol)

    def epoch(self) -> bool:
        self._relaxation.epoch()
        return True

    def expected_gap(self) -> float:
        return 0.0 if self._relaxation.wants_check else math.inf

    def check(self) -> Reading:
        found, labels = self._relaxation.check(), self._relaxation.labels
        self._offer(labels if self._groups is None else labels[self._groups])
        self.relaxed, self._bound = min(self.relaxed, found.relaxed), max(self._bound, found.bound)
        solved = relative_gap(self.relaxed, self._bound) <= self._tol
        if solved and relative_gap(self._energy, self._bound) > self._tol:
            self._expand()
        elif not solved and self._relaxation.wants_check:
            self._lighten(found)
        return Reading(self._energy, self._bound, solved=solved)

    def _offer(self, labels: np.ndarray) -> None:
        reached = energy(self._graph, self._costs, labels, self.plan.real_threads)
        if reached < self._energy:
            self.model, self._energy, self.relaxed = labels, reached, min(self.relaxed, reached)

    def _expand(self) -> None:
        n_threads = self.plan.real_threads
        self._offer(expansion.improve(self._graph, self._costs, self.model, self._tol, n_threads))

    def _per_node(self, total: float) -> float:
        return (total - self._costs.forced) / len(self.model)

    def _lighten(self, found: Found) -> None:
        if self._groups is None:
            if self._heaviest * self._relaxation.n_epochs <= _HEAVY * self._per_node(self._bound):
                return
            self._expand()
        # Labels that cut an edge cost at least the bound, plus the weight that its flows leave
        # unused. That holds for these flows, and for no flows at all.
        weights = self._relaxation.graph.weights.astype(float)
        unused = weights - 2 * abs(found.flows).max(axis=(1, 2))
        least = np.maximum(found.bound + unused, self._relaxation.costs.forced + weights)
        uncut = least > self._energy * (1 + 1e-9)  # with a margin for rounding
        if self._groups is None or weights[uncut].sum() > weights[~uncut].sum():
            self._merge(uncut)

    def _merge(self, edges: np.ndarray) -> None:
        old, n_threads = self._relaxation, self.plan.real_threads
        graph, groups = graphs.merged(old.graph, edges, n_threads)
        self._groups = groups if self._groups is None else groups[self._groups]
        summed = np.zeros((len(graph.strength), old.costs.n_labels))
        np.add.at(summed, groups, old.costs.table)
        costs = node_costs.read(summed, None, graph.strength, n_threads)
        costs = costs._replace(forced=old.costs.forced + costs.baseline)
        limit = _MAX_STRENGTH * self._per_node(self._energy) * np.bincount(self._groups)
        np.minimum(graph.strength, limit, out=graph.strength, where=limit > 0)
        self._relax(graph, costs)
