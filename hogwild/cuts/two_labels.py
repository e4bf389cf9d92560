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
_LOCK_FREE_EPOCHS = 12  # cheap epochs that may end the cut, against those that only delay the paths
_GAP_FALL = 0.7  # the factor by which one such epoch is expected to shrink the gap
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
        self._graph, self._costs, self._tol = graph, costs, tol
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
            return Reading(
                reached, reached if method.finished else self._first_bound + method.carried
            )
        found, epochs_left = method.check(), _LOCK_FREE_EPOCHS - method.n_epochs
        last_gap = relative_gap(reached, found.bound) * _GAP_FALL**epochs_left
        if method.wants_check and last_gap > self._tol:
            self._stalled = found
        return Reading(reached, found.bound)
