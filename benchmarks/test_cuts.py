"""Cuts against PyMaxflow."""

import importlib.util

import numpy as np
import pytest
from scipy import sparse

import hogwild
from benchmarks import corpora, generators
from benchmarks.timing import Timing, measure, once, times


def is_missing(module):
    return importlib.util.find_spec(module) is None


def minimum_cut(n_nodes, ends, forward, backward, if_one, if_zero):
    """PyMaxflow's labels, energy, and the time of its solve alone."""
    import maxflow

    graph = maxflow.Graph[float](n_nodes, len(forward))
    nodes = graph.add_nodes(n_nodes)
    graph.add_edges(*ends, forward, backward)
    graph.add_grid_tedges(nodes, if_one, if_zero)
    elapsed, energy = once(graph.maxflow)
    return graph.get_grid_segments(nodes), energy, elapsed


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
    if is_missing("maxflow"):
        record("cuts", row | {"peer": "PyMaxflow is missing"})
        return
    edges = sparse.triu(adjacency, 1).tocoo()
    if costs.shape[1] == 2:
        runs = [
            minimum_cut(
                len(costs), (edges.row, edges.col), edges.data, edges.data, costs[:, 1], costs[:, 0]
            )
            for _ in range(2)
        ]
        name, peer, energy = "PyMaxflow's solve", Timing([run[2] for run in runs]), runs[0][1]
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
