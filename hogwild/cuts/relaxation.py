"""The state of a cut's relaxation from epoch to epoch. flows.py has the method."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hogwild.analysis import planner
from hogwild.analysis.planner import Resources
from hogwild.cuts.flows import FlowStep, Recentre, SumEdges, SumNodes
from hogwild.cuts.graph import Graph
from hogwild.engine import lanes, order, sums, threads
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.pairs import Pairs

_MOBILITY = 3.0  # over a node's total weight: how fast shares move against how fast flows settle
_MAX_COLLISIONS = (
    1e-3  # past this, as at hubs, lost writes cost more epochs than atomic adds do time
)
_EDGE_COST = 3.0  # in visits to a non-zero
_BLOCK_SHIFT = 12  # neighbouring edges share nodes, so long blocks keep them in cache


class Found(NamedTuple):
    labels: np.ndarray
    energy: float
    relaxed: float
    bound: float


class Relaxation:
    """`costs` has shape (nodes, labels), with a 0 in each row. Energies are counted from there."""

    def __init__(
        self,
        graph: Graph,
        costs: np.ndarray,
        resources: Resources,
        rng: np.random.Generator,
        tol: float,
    ) -> None:
        self._graph, self._rng, self._n_threads = graph, rng, resources.real_threads
        self._n_nodes, self.n_labels = costs.shape
        usual = float(graph.strength.mean()) or 1.0
        dtype = np.float32 if tol >= 1e-5 and 1e-20 < usual < 1e20 else np.float64
        self.noise = usual * float(np.finfo(dtype).eps)
        strength = np.maximum(graph.strength, 1e-9 * usual)
        self._mobility = np.divide(_MOBILITY, strength, out=np.empty(self._n_nodes, dtype))
        # A label that costs more than all its node's edges is never taken, so it need cost no more.
        strength *= 1 + 2 / _MOBILITY
        if self.n_labels == 2:
            self._costs, self._share = np.clip(costs[:, 1] - costs[:, 0], -strength, strength), 1.0
        else:
            self._costs, self._share = (
                lanes.zeros(self._n_nodes, lanes.shape_for(self.n_labels), float),
                0.5,
            )
            self._costs[:] = strength[:, None, None]
            np.minimum(costs, strength[:, None], out=lanes.unpack(self._costs, self.n_labels))
        self._offset = -float(np.minimum(self._costs, 0).sum())

        shape, n_edges = self._costs.shape[1:], len(graph.weights)
        self._edge_cost = _EDGE_COST * (3 * shape[0] if shape else 1)
        plan = planner.plan_for(n_edges, 2, self._edge_cost, self._n_nodes, resources)
        if plan.mode == "hogwild":
            collisions = (plan.n_threads - 1) * graph.conflicts
            crowded = collisions > _MAX_COLLISIONS
            plan = replace(plan, mode="atomic") if crowded else replace(plan, collisions=collisions)
        self.engine = Engine(plan, new_table(self._n_nodes, shape, dtype))
        # Rounded down: a flow above its true capacity would void the bound.
        capacity = np.multiply(
            graph.weights,
            self._share * (1 - 2 * float(np.finfo(dtype).eps)),
            out=np.empty(n_edges, dtype),
        )
        flows = lanes.zeros(n_edges, shape, dtype)
        self._rule = FlowStep(Pairs(graph.ends), capacity, flows, self._mobility)
        self._centre = lanes.zeros(self._n_nodes, shape, dtype)
        lanes.unpack(self._centre, self.n_labels)[:] = 1 / self.n_labels
        self._sum_nodes(np.zeros_like(self._costs), np.zeros((self._n_threads, 16)))

    def _over_nodes(self, task: threads.Task) -> None:
        threads.run(task, self._n_nodes, self._n_threads, 2 * self._costs.size)

    def _sum_nodes(self, inflows: np.ndarray, totals: np.ndarray) -> None:
        self._over_nodes(
            SumNodes(
                self._costs, inflows, self._centre, self._mobility, self.engine.weights, totals
            )
        )

    def epoch(self) -> None:
        edges = order.shuffled(len(self._graph.weights), self._rng, _BLOCK_SHIFT)
        self.engine.run(self._rule, edges, self._edge_cost)
        self._over_nodes(Recentre(self.engine.weights, self._centre))

    @property
    def shares(self) -> np.ndarray:
        return lanes.unpack(self._centre, self.n_labels)

    def label_costs(self, labels: np.ndarray) -> float:
        if self.n_labels == 2:
            return self._offset + float(np.einsum("i,i", self._costs, labels))
        return float(
            lanes.unpack(self._costs, self.n_labels)[np.arange(self._n_nodes), labels].sum()
        )

    def check(self) -> Found:
        """Rebuild the inflows from the flows, which undoes lost writes, and judge the result."""
        graph, n_edges = self._graph, len(self._graph.weights)
        labels = (
            (self._centre > 0.5).view(np.uint8)
            if self.n_labels == 2
            else self.shares.argmax(axis=1)
        )
        cost = 2 * self._edge_cost * n_edges
        n_copies = sums.affordable_copies(cost, self._n_nodes, self._n_threads)
        inflows = lanes.zeros(n_copies * self._n_nodes, self._costs.shape[1:], float).reshape(
            n_copies, *self._costs.shape
        )
        totals = np.zeros((self._n_threads, 16))
        task = SumEdges(
            self._rule.edges, graph.weights, self._rule.flows, self._centre, labels, inflows, totals
        )
        threads.run(task, n_edges, n_copies, cost)
        self._sum_nodes(sums.add_up(inflows), totals)
        cut, relaxed_cut, relaxed_costs, bound = totals.sum(axis=0)[:4].tolist()
        relaxed = self._share * relaxed_cut + relaxed_costs + self._offset
        return Found(labels, cut + self.label_costs(labels), relaxed, bound + self._offset)
