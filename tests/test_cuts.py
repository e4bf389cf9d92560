import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components, maximum_flow
from sklearn.exceptions import ConvergenceWarning

from benchmarks import generators, photographs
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


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("seed", range(60))
def test_huge_weights_and_costs_against_brute_force(seed, n_labels):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1e6, 1e10, 2.0**63, 1e200], 2)

    def draw(shape, huge_share):
        return np.where(rng.random(shape) < huge_share, rng.choice(sizes, shape), rng.random(shape))

    upper = np.triu(draw((7, 7), 0.3) * (rng.random((7, 7)) < 0.5), 1)
    adjacency, costs = upper + upper.T, draw((7, n_labels), 0.1 * (seed % 3))
    costs[np.arange(7), rng.integers(n_labels, size=7)] = 0
    every = np.array(list(itertools.product(range(n_labels), repeat=7)))
    best = energies(adjacency, costs, every).min()
    cut = graph_cut(adjacency, costs)
    assert cut.energy == pytest.approx(energies(adjacency, costs, cut.labels), rel=1e-12)
    assert cut.lower_bound <= best * (1 + 1e-12)
    assert cut.energy <= best * 1.001
    assert cut.gap == pytest.approx(cut.energy / cut.lower_bound - 1 if best else 0, abs=1e-12)


def least_energy(adjacency, costs):
    """By SciPy's maximum flow, which takes integers."""
    costs, empty = costs.astype(np.int32), sparse.csr_array((1, 1))
    blocks = [[adjacency, None, costs[:, :1]], [costs[:, 1:].T, empty, None], [None, empty, None]]
    network = sparse.block_array(blocks, format="csr", dtype=np.int32)
    return maximum_flow(network, len(costs), len(costs) + 1).flow_value


@pytest.mark.parametrize("seed", range(60))
def test_exact_cuts_of_random_graphs(seed):
    """With no tolerance the paths always run: from the start, or from the lock-free flows."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        upper = sparse.triu(generators.grid(rng.integers(2, 30, 2)), format="csr")
    else:
        upper = sparse.triu(sparse.random(400, 400, rng.uniform(0.005, 0.05), rng=rng), 1, "csr")
    upper.data = rng.integers(rng.choice([2, 20, 200]), size=upper.nnz)
    adjacency, n_nodes = upper + upper.T, upper.shape[0]
    costs = rng.integers(100, size=(n_nodes, 2)) * (
        rng.random((n_nodes, 1)) < rng.choice([0.05, 1])
    )
    cut = graph_cut(adjacency, costs, tol=0, n_workers=rng.choice([1, 3, 64]))
    best = least_energy(adjacency, costs)
    assert cut.energy == energies(adjacency, costs, cut.labels) == best
    assert cut.lower_bound == pytest.approx(best, rel=1e-12)


def tied_grid(share, weight, dtype):
    """A grid with weights of 4, and a share of heavy ones."""
    upper = sparse.triu(generators.grid((40, 40)), format="csr").astype(dtype)
    heavy = np.random.default_rng(0).random(upper.nnz) < share
    upper.data = np.where(heavy, dtype(weight), dtype(4))
    return upper + upper.T


@pytest.mark.parametrize("share", [0.03, 0.4, 0.7])
@pytest.mark.parametrize(
    ("weight", "dtype"), [(1e6, np.int32), (1e10, float), (2**63 - 1, np.int64), (2**63, np.uint64)]
)
@pytest.mark.parametrize("n_labels", [2, 4])
def test_unbreakable_edges(n_labels, weight, dtype, share):
    adjacency = tied_grid(share, weight, dtype)
    costs = np.random.default_rng(1).integers(20, size=(1600, n_labels))
    cut = graph_cut(adjacency, costs)
    assert cut.energy == energies(adjacency.astype(float), costs, cut.labels)
    if n_labels == 2:
        best = least_energy(tied_grid(share, 1e6, np.int32), costs)
        assert cut.lower_bound <= best <= cut.energy <= 1.001 * best
    else:  # the same problem with each heavy component as one node
        _, groups = connected_components(adjacency > 4)
        member = sparse.csr_array((np.ones(1600), (groups, np.arange(1600))))
        same = graph_cut(member @ tied_grid(share, 0, float) @ member.T, member @ costs)
        assert cut.lower_bound <= same.energy
        assert cut.energy <= 1.003 * same.lower_bound


@pytest.mark.parametrize("n_labels", [2, 4])
def test_heavy_edges_that_must_be_cut(n_labels):
    rng, fixed = np.random.default_rng(0), np.full(1600, -1)
    fixed[rng.choice(1600, 8)] = np.arange(8) % n_labels
    costs = rng.integers(20, size=(1600, n_labels))
    cut = graph_cut(tied_grid(0.7, 2**62, np.int64), costs, fixed=fixed)
    assert ((cut.labels == fixed) | (fixed < 0)).all()
    assert 2**62 < cut.lower_bound <= cut.energy <= 1.001 * cut.lower_bound


def test_integer_costs_that_floats_cannot_tell_apart():
    costs = np.array([[2**62 + 3, 2**62], [0, 1], [2**63 - 1, -(2**63)]])
    assert graph_cut([[0, 2, 0], [2, 0, 0], [0, 0, 0]], costs).labels.tolist() == [1, 1, 1]


@pytest.mark.parametrize("colours", [True, False])
@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"n_workers": 64}])
def test_a_photograph_ends_within_a_few_epochs(colours, options):
    photograph = photographs.load("astronaut")[::6, ::6]
    fixed = photographs.scribbles(photograph)
    adjacency = (10 * photographs.contrast(photograph, 8)).astype(np.int32)
    costs = (10 * colours * photographs.colour_costs(photograph, fixed)).astype(np.int32)
    cut = graph_cut(adjacency, costs, fixed=fixed, max_iter=7, **options)
    costs[fixed >= 0, 1 - fixed[fixed >= 0]] = 10**5
    assert cut.energy == cut.lower_bound == least_energy(adjacency, costs)


@pytest.fixture(scope="module")
def image():
    adjacency, costs, _ = generators.noisy_image((120, 120))
    adjacency, costs = (100 * adjacency).astype(np.int32), (100 * costs).astype(np.int32)
    return adjacency, costs, least_energy(adjacency, costs)


@pytest.mark.parametrize("stiffness", [1, 20])  # lock-free steps, and paths
def test_a_cut_that_runs_out_of_epochs(image, stiffness):
    adjacency, costs = stiffness * image[0], image[1] + 5
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        cut = graph_cut(adjacency, costs, max_iter=1, n_workers=8)
    assert cut.lower_bound < least_energy(adjacency, costs) < cut.energy
    assert cut.energy == energies(adjacency, costs, cut.labels) == cut.history[-1].objective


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


@pytest.mark.parametrize("n_labels", [2, 3])
def test_no_edges_at_64_workers(n_labels):
    cut = graph_cut(np.zeros((2, 2)), -np.eye(2, n_labels), n_workers=64)
    assert (cut.labels.tolist(), cut.energy, cut.gap) == ([0, 1], -2, 0)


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
        ([[0, 1e308], [1e308, 0]], np.eye(2), {}, "add up to more"),
        (np.ones((2, 2)), [[0, np.inf], [0, 0]], {"fixed": [1, -1]}, "infinite cost"),
        (np.ones((2, 3)), np.eye(2), {}, "square"),
        (np.ones((2, 2)), np.eye(3), {}, "shape"),
        (np.ones((2, 2)), [[0, np.nan], [0, 0]], {}, "NaN"),
        (np.ones((2, 2)), np.eye(2), {"fixed": [0, 2]}, "fixed"),
    ],
)
def test_bad_input(adjacency, costs, options, cause):
    with pytest.raises(ValueError, match=cause):
        graph_cut(adjacency, costs, **options)
