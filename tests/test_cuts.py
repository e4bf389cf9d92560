import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from benchmarks import generators
from hogwild import graph_cut


def energies(adjacency, costs, labellings):
    edges = sparse.triu(adjacency, 1).tocoo()
    cut = (labellings[..., edges.row] != labellings[..., edges.col]) @ edges.data
    return costs[np.arange(len(costs)), labellings].sum(axis=-1) + cut


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("seed", range(40))
def test_small_graphs_against_brute_force(seed, n_labels):
    rng = np.random.default_rng(seed)
    n_nodes, scale = rng.integers(1, 9), 10.0 ** rng.integers(-6, 6)
    upper = sparse.random(n_nodes, n_nodes, 0.3, rng=rng) * scale
    adjacency, costs = upper + upper.T, rng.normal(size=(n_nodes, n_labels)) * scale
    fixed = np.where(
        rng.random(n_nodes) < 0.3 * (seed % 2), rng.integers(n_labels, size=n_nodes), -1
    )
    every = np.array(list(itertools.product(range(n_labels), repeat=n_nodes)))
    best = energies(adjacency, costs, every[((every == fixed) | (fixed < 0)).all(axis=1)]).min()
    cut = graph_cut(adjacency, costs, fixed=fixed)
    assert ((cut.labels == fixed) | (fixed < 0)).all()
    assert cut.energy == pytest.approx(energies(adjacency, costs, cut.labels))
    assert cut.lower_bound <= best + 1e-9 * scale
    assert cut.relaxed_gap <= 1e-3
    assert (
        cut.energy - best
        <= (1e-3 if n_labels == 2 else 0.01) * (best - costs.min(axis=1).sum()) + 1e-9 * scale
    )


@pytest.fixture(scope="module")
def image():
    adjacency, costs, _ = generators.noisy_image((120, 120))
    adjacency, costs = (100 * adjacency).astype(np.int32), (100 * costs).astype(np.int32)
    network = sparse.block_array(
        [
            [adjacency, None, costs[:, :1]],
            [costs[:, 1:].T, sparse.csr_array((1, 1)), None],
            [None, sparse.csr_array((1, 1)), None],
        ],
        format="csr",
        dtype=np.int32,
    )
    return adjacency, costs, maximum_flow(network, len(costs), len(costs) + 1).flow_value


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "serial"},
        {"n_jobs": 2},
        {"n_jobs": 2, "mode": "atomic"},
        {"n_jobs": 2, "mode": "locked"},
        {"n_workers": 64},
    ],
)
def test_an_image_against_maximum_flow(image, options):
    adjacency, costs, best = image
    cut = graph_cut(adjacency, costs, **options)
    assert cut.lower_bound <= best <= energies(adjacency, costs, cut.labels) <= 1.001 * best
    assert cut.plan.n_threads == options.get("n_jobs", options.get("n_workers", 1))


def test_many_labels_with_hubs_at_64_workers():
    rng = np.random.default_rng(0)
    ends = generators.zipf(rng, 3000, 10_000), rng.integers(3000, size=10_000)
    upper = sparse.csr_matrix((np.full(10_000, 0.2), ends), (3000, 3000))
    adjacency, costs = upper + upper.T, rng.random((3000, 20))
    serial, crowd = graph_cut(adjacency, costs), graph_cut(adjacency, costs, n_workers=64)
    assert crowd.relaxed_gap <= 1e-3
    assert crowd.lower_bound <= serial.energy
    assert crowd.energy < 1.01 * serial.energy


def test_forbidden_labels_and_weights_that_differ_by_rounding():
    cut = graph_cut([[0, 5], [5 + 1e-12, 0]], [[0, 1, np.inf], [np.inf, 1, 0]])
    assert (cut.labels.tolist(), cut.energy) == ([1, 1], 2)


@pytest.mark.parametrize(
    ("adjacency", "costs", "options", "cause"),
    [
        ([[0, -1], [-1, 0]], np.eye(2), {}, "negative"),
        ([[0, 1], [0, 0]], np.eye(2), {}, r"not symmetric: \[1, 0\]"),
        ([[0, 1], [2, 0]], np.eye(2), {}, "not symmetric"),
        ([[0, np.nan], [np.nan, 0]], np.eye(2), {}, "NaN"),
        (np.ones((2, 3)), np.eye(2), {}, "square"),
        (np.ones((2, 2)), np.eye(3), {}, "shape"),
        (np.ones((2, 2)), [[0, np.nan], [0, 0]], {}, "NaN"),
        (np.ones((2, 2)), np.eye(2), {"fixed": [0, 2]}, "fixed"),
    ],
)
def test_bad_input(adjacency, costs, options, cause):
    with pytest.raises(ValueError, match=cause):
        graph_cut(adjacency, costs, **options)
