"""A cut with two labels: lock-free steps where they pay, and augmenting paths for the rest."""

import math

import numpy as np

from hogwild.cuts.costs import Costs, energy
from hogwild.cuts.graph import Graph
from hogwild.cuts.paths import Paths
from hogwild.cuts.relaxation import Found, Relaxation, edge_cost, plan_for
from hogwild.engine.loop import Reading, Solver
from hogwild.engine.planner import Resources
from hogwild.engine.progress import relative_gap

# A lock-free epoch moves flow by about one edge. That pays where costs are strong and noisy, so
# that much of the flow runs between neighbours. Elsewhere paths are faster from the start.
_LOCAL_FLOW = 0.07  # of the edges' weight
_SAMPLED_EDGES = 4096
_GAP_FALL = 0.6  # the factor by which the gap must shrink between checks, or paths take over
_PATH_COST = 30.0  # for each edge of an easy cut, in visits to a non-zero


def _is_local(graph: Graph, costs: Costs, rng: np.random.Generator) -> bool:
    """Whether many edges could be filled straight from one end's excess to the other's deficit."""
    sample = rng.integers(len(graph.ends), size=min(len(graph.ends), _SAMPLED_EDGES))
    ends, weights = costs.values[graph.ends[sample]], graph.weights[sample].astype(float)
    flows = np.minimum(ends.max(axis=1), -ends.min(axis=1)).clip(0, weights)
    return bool(flows.sum() > _LOCAL_FLOW * weights.sum())


class TwoLabels(Solver):
    def __init__(
        self, graph: Graph, costs: Costs, resources: Resources, rng: np.random.Generator, tol: float
    ) -> None:
        self._graph, self._costs, self._gap = graph, costs, math.inf
        self._method: Relaxation | Paths
        self._stalled: Found | None = None
        if _is_local(graph, costs, rng):
            self.plan = plan_for(graph, edge_cost(costs), resources)
            self._method = Relaxation(graph, costs, self.plan, rng, tol)
        else:
            self.plan = plan_for(graph, _PATH_COST, resources)
            self._start_paths(None)

    def _start_paths(self, found: Found | None) -> None:
        excess, flows, self._first_bound = -self._costs.values, None, self._costs.forced
        # No flow need exceed the energy, and the rounding errors of one that does could.
        if found and abs(found.flows).max() <= found.bound:
            excess, flows, self._first_bound = excess - found.inflows, found.flows, found.bound
        self._method = Paths(
            self._graph, excess, self.plan.real_threads, self.plan.n_threads, flows
        )

    def epoch(self) -> bool:
        if self._stalled:
            self._start_paths(self._stalled)
            self._stalled = None
        self._method.epoch()
        return True

    def expected_gap(self) -> float:
        return 0.0 if self._method.wants_check else math.inf

    def check(self) -> Reading:
        method, self.model = self._method, self._method.labels
        reached = energy(self._graph, self._costs, self.model, self.plan.real_threads)
        if isinstance(method, Paths):
            bound = reached if method.finished else self._first_bound + method.carried
            return Reading(reached, bound)
        found = method.check()
        if method.wants_check:
            before, self._gap = self._gap, relative_gap(reached, found.bound)
            self._stalled = None if self._gap < _GAP_FALL * before else found
        return Reading(reached, found.bound)
