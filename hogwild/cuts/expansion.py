"""Better labels among many, by exact cuts with two (Boykov, Veksler and Zabih, 2001).

A move lets each node keep its label or take one given label. Where no move helps, the energy is at
most twice the minimum, however the weights are scaled.
"""

import numpy as np

from hogwild.cuts.costs import Costs, energy
from hogwild.cuts.graph import Graph
from hogwild.cuts.paths import Paths


def improve(
    graph: Graph, costs: Costs, labels: np.ndarray, tol: float, n_threads: int
) -> np.ndarray:
    """Make a move for each label in turn, until a round gains no more than `tol` of the energy."""
    best = energy(graph, costs, labels, n_threads)
    while True:
        before = best
        for label in range(costs.n_labels):
            trial = _move(graph, costs, labels, label, n_threads)
            if (found := energy(graph, costs, trial, n_threads)) < best:
                labels, best = trial, found
        if before - best <= tol * best:
            return labels


def _move(graph: Graph, costs: Costs, labels: np.ndarray, label: int, n_threads: int) -> np.ndarray:
    # An edge that is cut now stays cut unless both ends move. That is the same as an edge of half
    # its weight, and half its weight more for each end that does not move.
    n_nodes, (first, second) = len(labels), labels[graph.ends].T
    cut, weights = np.flatnonzero(first != second), graph.weights.copy()
    weights[cut] /= 2
    gains = costs.table[np.arange(n_nodes), labels] - costs.table[:, label]
    gains += np.bincount(graph.ends[cut].ravel(), weights[cut].repeat(2), n_nodes)
    gains[costs.table[:, label] > graph.strength] = -np.inf  # too dear, or forbidden
    gains[labels == label] = np.inf
    paths = Paths(graph._replace(weights=weights), gains, n_threads, n_threads)
    while not paths.finished:
        paths.epoch()
    return np.where(paths.labels, label, labels)
