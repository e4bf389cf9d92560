"""Cuts against PyMaxflow."""

from functools import partial
from importlib.util import find_spec
from itertools import product
from statistics import geometric_mean

import numpy as np
import pytest
from scipy import sparse

import hogwild
from benchmarks import corpora, generators, photographs
from benchmarks.timing import Timing, measure, once, times

PHOTOGRAPHS = "astronaut", "chelsea", "rocket", "immunohistochemistry", "coffee", "camera"
ROUNDS = 3


def minimum_cut(n_nodes, ends, forward, backward, if_one, if_zero):
    """PyMaxflow's labels, energy, and the time of its solve alone."""
    import maxflow

    graph = maxflow.Graph[float](n_nodes, len(forward))
    nodes = graph.add_nodes(n_nodes)
    graph.add_edges(*ends, forward, backward)
    graph.add_grid_tedges(nodes, if_one, if_zero)
    elapsed, energy = once(graph.maxflow)
    return graph.get_grid_segments(nodes), energy, elapsed


def peer_cut(edges, costs):
    """PyMaxflow's energy, and the time of its solve alone."""
    ends = edges.row, edges.col
    return minimum_cut(len(costs), ends, edges.data, edges.data, costs[:, 1], costs[:, 0])[1:]


def expansion(edges, costs):
    """Alpha-expansion (Boykov, Veksler and Zabih) over PyMaxflow. Returns the energy."""
    nodes, (u, v), weights = np.arange(len(costs)), (edges.row, edges.col), edges.data
    labels, best = costs.argmin(axis=1), np.inf
    while (energy := costs[nodes, labels].sum() + weights @ (labels[u] != labels[v])) < best:
        best = energy
        for label in range(costs.shape[1]):
            neither, only_v, only_u = (
                weights * differ
                for differ in (labels[u] != labels[v], labels[u] != label, labels[v] != label)
            )
            switch = costs[:, label] - costs[nodes, labels]
            switch += np.bincount(u, only_u - neither, len(nodes)) - np.bincount(
                v, only_u, len(nodes)
            )
            joint = only_v + only_u - neither
            labels[
                minimum_cut(
                    len(nodes), (u, v), joint, 0 * joint, switch.clip(0), (-switch).clip(0)
                )[0]
            ] = label
    return best


@pytest.mark.parametrize("data", ["volume", "image", "cora", "pubmed"])
def test_cuts(ours, record, data):
    makers = {
        "volume": lambda: generators.noisy_image((160, 160, 160)),
        "image": lambda: generators.noisy_image((400, 400), 5),
    }
    try:
        adjacency, costs, _ = makers.get(data, lambda: corpora.citations(data))()
    except OSError as error:
        pytest.skip(str(error))
    timing, cut = ours(lambda: hogwild.graph_cut(adjacency, costs))
    row = {
        "graph": f"{data}, {len(costs):,} nodes",
        "labels": costs.shape[1],
        "hogwild": str(timing),
    }
    if not find_spec("maxflow"):
        record("cuts", row | {"peer": "PyMaxflow is missing"})
        return
    edges = sparse.triu(adjacency, 1).tocoo()
    if costs.shape[1] == 2:
        wholes, runs = zip(*(once(lambda: peer_cut(edges, costs)) for _ in range(2)), strict=True)
        peer, energy = Timing(solve for _, solve in runs), runs[0][0]
        name = f"PyMaxflow: {Timing(wholes)} with its graph building; its solve"
    else:
        name, (peer, energy) = "alpha-expansion", measure(lambda: expansion(edges, costs), 1)
    assert cut.lower_bound <= energy * (1 + 1e-9)
    record(
        "cuts",
        row
        | {
            "peer": f"{name}: {peer}",
            "ratio": times(peer / timing),
            "our energy over theirs": f"{cut.energy / energy - 1:+.3%}",
        },
    )


def race_two_labels(adjacency, costs, fixed):
    """Our timing and PyMaxflow's, in turns. Its arrays are made beforehand."""
    edges, terminals = sparse.triu(adjacency, 1).tocoo(), costs.copy()
    terminals[fixed >= 0, 1 - fixed[fixed >= 0]] += 2 * adjacency.sum(axis=1).max() + costs.max()
    runs = []
    for _ in range(ROUNDS):
        ours, cut = once(lambda: hogwild.graph_cut(adjacency, costs, fixed=fixed))
        theirs, (energy, _) = once(lambda: peer_cut(edges, terminals))
        assert cut.lower_bound <= energy * (1 + 1e-9)
        assert cut.energy <= energy * 1.001
        runs.append((ours, theirs))
    return map(Timing, zip(*runs, strict=True))


def tied_grid(weights):
    """A grid of 200 × 500 with no costs, whose first and last columns are fixed."""
    upper, fixed = sparse.triu(generators.grid((200, 500)), format="csr"), np.full((200, 500), -1)
    if weights == "random":
        upper.data = np.random.default_rng(0).uniform(0.1, 1, upper.nnz)
    fixed[:, 0], fixed[:, -1] = 0, 1
    return upper + upper.T, np.zeros((fixed.size, 2)), fixed.ravel()


def test_long_paths(record):
    pytest.importorskip("maxflow")
    problems = {
        f"{name}, {n_neighbours} neighbours, {'colour costs' if colours else 'scribbles alone'}": (
            partial(photographs.segmentation, name, n_neighbours, colours)
        )
        for name, n_neighbours, colours in product(PHOTOGRAPHS, (4, 8), (True, False))
    } | {f"tied grid, {kind} weights": partial(tied_grid, kind) for kind in ("equal", "random")}
    ratios = []
    race_two_labels(*tied_grid("equal"))  # compiles
    for name, make in problems.items():
        ours, theirs = race_two_labels(*make())
        ratios.append(theirs / ours)
        row = {"hogwild": str(ours), "PyMaxflow": str(theirs), "ratio": times(ratios[-1])}
        record("photographs", {"problem": name} | row)
    record("photographs", {"problem": "geometric mean", "ratio": times(geometric_mean(ratios))})
