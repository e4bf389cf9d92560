"""From shares of many labels to one label a node, where the largest share is not good enough."""

import numpy as np

from hogwild.cuts.graph import Graph
from hogwild.cuts.relaxation import Relaxation

_TRIALS = 8


def improve(
    graph: Graph,
    relaxation: Relaxation,
    labels: np.ndarray,
    energy: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """The best of these labels and of a few of Kleinberg and Tardos's random roundings.

    Those draw a label and a threshold at a time, so that neighbours with like shares stay together.
    """
    shares, (first, second) = relaxation.shares, graph.ends.T
    undecided = np.flatnonzero(shares.max(axis=1) < 1)
    for _ in range(_TRIALS):
        trial, waiting = shares.argmax(axis=1), undecided
        while len(waiting):
            label = rng.integers(relaxation.costs.n_labels)
            taken = shares[waiting, label] > rng.uniform(0.05, 0.95) * shares[waiting].max()
            trial[waiting[taken]], waiting = label, waiting[~taken]
        found = relaxation.costs.of(trial) + float(
            graph.weights[trial[first] != trial[second]].sum(dtype=float)
        )
        if found < energy:
            labels, energy = trial, found
    return labels, energy
