"""`graph_cut`. flows.py has the method."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.cuts import costs as node_costs
from hogwild.cuts import graph as graphs
from hogwild.cuts import rounding
from hogwild.cuts.relaxation import Relaxation
from hogwild.engine import order
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.progress import Check, Progress, relative_gap, warn_unfinished

_CHECK_SPACING, _FIRST_CHECK = 1.3, 4  # a check costs about two epochs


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
    progress, rng = Progress(verbose), order.generator(random_state)
    resources = Resources(mode, n_jobs, 0, n_workers)
    graph = graphs.read(adjacency, resources.real_threads)
    costs = node_costs.read(costs, fixed, graph.strength, resources.real_threads)
    flows, floor = Relaxation(graph, costs, resources, rng, tol), costs.floor
    labels, energy, relaxed, bound, next_check = np.empty(0), math.inf, math.inf, 0.0, _FIRST_CHECK
    two_labels, lift = costs.n_labels == 2, floor - costs.baseline

    with progress.epochs(max_iter) as epochs:
        for epoch in epochs:
            flows.epoch()
            if epoch < min(next_check, max_iter):
                continue
            next_check = math.ceil(_CHECK_SPACING * epoch)
            found = flows.check()
            if found.energy < energy:
                labels, energy = found.labels, found.energy
            relaxed, bound = min(relaxed, found.relaxed, energy), max(bound, found.bound)
            gap = relative_gap(
                lift + (energy if two_labels else relaxed) - flows.noise, lift + bound
            )
            progress.record(epoch, floor + energy, gap)
            if gap <= tol:
                break
        else:
            warn_unfinished(epoch, gap, tol, "Raise max_iter.", stacklevel=2)
    if not two_labels and relative_gap(lift + energy, lift + bound) > tol:
        labels, energy = rounding.improve(graph, flows, labels, energy, rng)
    bound = min(bound, energy)
    gaps = (
        relative_gap(lift + energy, lift + bound),
        min(gap, relative_gap(lift + relaxed, lift + bound)),
    )
    return Cut(
        labels.astype(np.intp),
        floor + energy,
        floor + bound,
        *gaps,
        epoch,
        progress.history,
        flows.engine.plan,
    )
