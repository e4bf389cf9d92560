"""`graph_cut`, and its result."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.cuts import costs as node_costs
from hogwild.cuts import graph as graphs
from hogwild.cuts.many_labels import ManyLabels
from hogwild.cuts.two_labels import TwoLabels
from hogwild.engine import order
from hogwild.engine.loop import Loop
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.progress import Check, Progress, relative_gap, warn_unfinished


@dataclass(frozen=True)
class Cut:
    """
    Attributes:
        labels: Each node's label.
        energy: Their energy.
        lower_bound: No labelling has less.
        gap: (energy − lower_bound) / (lower_bound − Σ min costs).
        relaxed_gap: The same for the relaxation, which with many labels is what `tol` stops.
    """

    labels: np.ndarray
    energy: float
    lower_bound: float
    gap: float
    relaxed_gap: float
    n_iter: int
    history: list[Check]
    plan: Plan


class _CutProgress(Progress):
    """Solvers count energy from the costs' baseline, and users from zero."""

    baseline = 0.0

    def record(self, epoch: int, objective: float, gap: float, held_out: float = math.nan) -> Check:
        return super().record(epoch, self.baseline + objective, gap, held_out)


def graph_cut(
    adjacency: Any,
    costs: Any,
    *,
    fixed: Any = None,
    tol: float = 1e-3,
    max_iter: int = 10_000,
    mode: str = "hogwild",
    n_jobs: int | None = None,
    n_workers: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
) -> Cut:
    """Minimise Σᵥ costs[v, labelᵥ] + Σ w_uv [label_u ≠ label_v], each edge counted once.

    `adjacency` is symmetric, and `costs` has shape (nodes, labels); +inf forbids a label. `fixed`
    gives each node's label, or −1 where it is free. `n_workers` simulates that many threads.
    """
    if not tol >= 0 or max_iter < 1:
        raise ValueError("tol must be 0 or more, and max_iter 1 or more")
    progress, rng = _CutProgress(verbose), order.generator(random_state)
    resources = Resources(mode, n_jobs, 0, n_workers)
    graph = graphs.read(adjacency, resources.real_threads)
    costs = node_costs.read(costs, fixed, graph.strength, resources.real_threads)
    progress.baseline = costs.baseline
    solver: TwoLabels | ManyLabels
    solver = (TwoLabels if costs.n_labels == 2 else ManyLabels)(graph, costs, resources, rng, tol)
    loop = Loop(solver, progress, tol, max_iter)
    finished = loop.run()

    bound = min(max(loop.bound, costs.forced), loop.objective)
    relaxed = solver.relaxed if isinstance(solver, ManyLabels) else loop.objective
    cut = Cut(
        labels=loop.model.astype(np.intp),
        energy=costs.baseline + loop.objective,
        lower_bound=costs.baseline + bound,
        gap=relative_gap(loop.objective, bound),
        relaxed_gap=relative_gap(relaxed, bound),
        n_iter=loop.n_iter,
        history=progress.history,
        plan=solver.plan,
    )
    if not finished:
        warn_unfinished(cut.n_iter, cut.relaxed_gap, tol, "Raise max_iter.", stacklevel=2)
    return cut
