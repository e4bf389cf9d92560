"""The state of a cut's relaxation from epoch to epoch. flows.py has the method."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hogwild.cuts.costs import Costs
from hogwild.cuts.flows import FlowStep, MoveCentre, SumEdges, SumNodes
from hogwild.cuts.frontier import Frontier
from hogwild.cuts.graph import Graph
from hogwild.engine import order, planner
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.pairs import Pairs
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.kernels import lanes, sums, threads

_MOBILITY = 2.0  # over a node's total weight: how fast shares move against how fast flows settle
# Past this, as at hubs, lost writes cost more epochs than atomic adds do time.
_MAX_COLLISIONS = 1e-3
_FRONTIER_SWEEPS = 2  # more would wait on the edges just beyond it
_EDGE_COST = 3.0  # in visits to a non-zero
_BLOCK_SHIFT = 12  # neighbouring edges share nodes, so long blocks keep them in cache
_FIRST_CHECK, _CHECK_SPACING = 4, 1.3  # a check costs about two epochs
_ROUNDING = 2.0**-48  # of the flows' total size: more than adding them up in float64 loses


class Found(NamedTuple):
    """Energies are counted from the costs' baseline."""

    relaxed: float  # the shares' energy, if there are many labels
    bound: float
    flows: np.ndarray
    inflows: np.ndarray


def edge_cost(costs: Costs) -> float:
    return _EDGE_COST * (1 if costs.n_labels == 2 else 3 * costs.values.shape[1])


def plan_for(graph: Graph, cost_per_edge: float, resources: Resources) -> Plan:
    plan = planner.without_replicas(len(graph.weights), cost_per_edge, resources)
    if plan.mode != "hogwild":
        return plan
    collisions = (plan.n_threads - 1) * graph.conflicts
    crowded = collisions > _MAX_COLLISIONS
    return replace(plan, mode="atomic") if crowded else replace(plan, collisions=collisions)


class Relaxation:
    def __init__(
        self, graph: Graph, costs: Costs, plan: Plan, rng: np.random.Generator, tol: float
    ) -> None:
        self.graph, self._rng, self._n_threads = graph, rng, plan.real_threads
        self.costs, self._n_nodes = costs, len(costs.values)
        self.n_epochs, self._next_check, self.wants_check = 0, _FIRST_CHECK, False
        usual = float(graph.strength.mean())
        dtype = np.float32 if tol >= 1e-5 and 1e-20 < usual < 1e20 else np.float64
        self._mobility = np.divide(_MOBILITY, graph.strength, out=np.empty(self._n_nodes, dtype))
        self._share = 1.0 if costs.n_labels == 2 else 0.5

        shape, n_edges = costs.values.shape[1:], len(graph.weights)
        self._edge_cost = edge_cost(costs)
        self._engine = Engine(plan, new_table(self._n_nodes, shape, dtype))
        # Rounded down: a flow above its true capacity would void the bound.
        capacity = self._share * (1 - 2 * float(np.finfo(dtype).eps))
        flows, edges = lanes.zeros(n_edges, shape, dtype), Pairs(graph.ends)
        self._rule = FlowStep(edges, graph.weights, capacity, flows, self._mobility)
        self._frontier = Frontier(edges, self._n_nodes, costs.n_labels, self._n_threads)
        self._numbers = np.arange(1, 1 + math.prod(shape), dtype=dtype).reshape(1, *shape)
        self._centre = lanes.zeros(self._n_nodes, shape, dtype)
        lanes.unpack(self._centre, costs.n_labels)[:] = 1 / costs.n_labels
        self._sum_nodes(np.zeros(costs.values.shape), np.zeros((self._n_threads, 16)))

    def _over_nodes(self, task: threads.Task) -> None:
        threads.run(task, self._n_nodes, self._n_threads, 2 * self.costs.values.size)

    def _sum_nodes(self, inflows: np.ndarray, totals: np.ndarray) -> None:
        self._over_nodes(
            SumNodes(
                self.costs.values,
                inflows,
                self._centre,
                self._mobility,
                self._engine.weights,
                totals,
            )
        )

    def epoch(self) -> None:
        frontier = self._frontier.edges()
        for _ in range(1 if frontier is None else _FRONTIER_SWEEPS):
            if frontier is None:
                edges = order.shuffled(len(self.graph.weights), self._rng, _BLOCK_SHIFT)
            else:
                edges = order.shuffled_subset(frontier, self._rng, _BLOCK_SHIFT)
            if edges.length:
                self._engine.run(self._rule, edges, self._edge_cost, 1 << edges.shift)
        states = self._frontier.states
        self._over_nodes(MoveCentre(self._engine.weights, self._centre, self._numbers, states))
        self.n_epochs += 1
        self.wants_check = self.n_epochs == self._next_check
        if self.wants_check:
            self._next_check = math.ceil(_CHECK_SPACING * self.n_epochs)

    @property
    def labels(self) -> np.ndarray:
        if self.costs.n_labels == 2:
            return (self._centre > 0.5).view(np.uint8)
        labels = self._frontier.states.astype(np.intp) - 1
        unsettled = np.flatnonzero(labels < 0)
        labels[unsettled] = lanes.unpack(self._centre, self.costs.n_labels)[unsettled].argmax(
            axis=1
        )
        return labels

    def check(self) -> Found:
        """Rebuild the inflows from the flows, which undoes lost writes, and judge the result."""
        graph, n_edges = self.graph, len(self.graph.weights)
        cost = 2 * self._edge_cost * n_edges
        n_copies = sums.affordable_copies(cost, self._n_nodes, self._n_threads)
        inflows = lanes.zeros(n_copies * self._n_nodes, self.costs.values.shape[1:], float).reshape(
            n_copies, *self.costs.values.shape
        )
        totals = np.zeros((self._n_threads, 16))
        task = SumEdges(
            self._rule.edges, graph.weights, self._rule.flows, self._centre, inflows, totals
        )
        threads.run(task, n_edges, n_copies, cost)
        inflows = sums.add_up(inflows)
        self._sum_nodes(inflows, totals)
        size, relaxed_cut, relaxed_costs, bound = totals.sum(axis=0)[:4].tolist()
        relaxed, forced = self._share * relaxed_cut + relaxed_costs, self.costs.forced
        return Found(forced + relaxed, forced + bound - _ROUNDING * size, self._rule.flows, inflows)
