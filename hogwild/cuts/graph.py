"""A symmetric adjacency matrix, checked and turned into a list of edges."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hogwild.data import validation
from hogwild.data.matrix import Matrix
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import load, store

_SYMMETRY = 1e-6  # relative: what rounding in the making of the weights can explain
_MAX_STRENGTH = 1e280  # so that no sum of weights overflows


class Graph(NamedTuple):
    ends: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    strength: np.ndarray  # each node's total weight, but never 0
    conflicts: float  # the chance that two random edges share a node


def read(adjacency: Any, n_threads: int) -> Graph:
    if not sparse.issparse(adjacency):
        adjacency = sparse.csr_matrix(np.asarray(adjacency))
    if adjacency.shape[0] != adjacency.shape[-1] or adjacency.shape[0] == 0:
        raise ValueError(
            f"adjacency must be square with a node or more, not of shape {adjacency.shape}"
        )
    matrix = validation.as_matrix(adjacency, n_threads)
    n_nodes = matrix.n_rows
    starts, strength = np.zeros(n_nodes + 1, np.int64), np.empty(n_nodes)
    degrees, verdicts = np.empty(n_nodes, np.uint32), np.zeros((n_threads, 16), np.uint64)
    bits = matrix.values.view(f"u{matrix.values.itemsize}")
    survey = _Survey(matrix, bits, starts[1:], degrees, strength, verdicts)
    threads.run(survey, n_nodes, n_threads, matrix.cost)
    checksum, negative, meetings = verdicts.sum(axis=0)[:3].tolist()
    if negative:
        raise ValueError("adjacency holds a negative weight; a cut needs weights of 0 or more")
    if checksum:
        _require_symmetry(validation.to_scipy(matrix))
    if not strength.max() <= _MAX_STRENGTH:
        raise ValueError(f"a node's weights add up to more than {_MAX_STRENGTH:g}")
    np.maximum(strength, 1e-9 * (strength.mean() or 1.0), out=strength)
    np.cumsum(starts, out=starts)
    n_edges = int(starts[-1])
    ends, weights = np.empty((n_edges, 2), np.int32), np.empty(n_edges, matrix.values.dtype)
    graph = Graph(ends, weights, degrees, strength, meetings / max(n_edges, 1) ** 2)
    threads.run(_ListEdges(matrix, starts, graph), n_nodes, n_threads, matrix.cost)
    return graph


def merged(graph: Graph, chosen: np.ndarray, n_threads: int) -> tuple[Graph, np.ndarray]:
    """The graph with the ends of each chosen edge made one node, and each old node's new number."""
    from scipy.sparse.csgraph import connected_components  # slow to import, and rarely needed

    n_nodes = len(graph.strength)
    links = sparse.coo_array((chosen[chosen], graph.ends[chosen].T), shape=(n_nodes, n_nodes))
    n_groups, groups = connected_components(links, directed=False)
    rest = graph.weights[~chosen].astype(float), groups[graph.ends[~chosen]].T
    half = sparse.csr_array(rest, shape=(n_groups, n_groups))
    return read(half + half.T, n_threads), groups


def _require_symmetry(adjacency: sparse.csr_matrix) -> None:
    excess = (abs(adjacency - adjacency.T) - _SYMMETRY * adjacency).tocoo()
    if excess.nnz and excess.data.max() > 0:
        u, v = excess.row[excess.data.argmax()], excess.col[excess.data.argmax()]
        raise ValueError(
            f"adjacency is not symmetric: [{u}, {v}] is {adjacency[u, v]:g} but [{v}, {u}] is "
            f"{adjacency[v, u]:g}. If it lists each edge once, pass adjacency + adjacency.T"
        )


@compiled
class _Survey(NamedTuple):
    """Hashes that cancel between the two triangles prove symmetry without a transpose."""

    matrix: Matrix
    bits: np.ndarray
    n_edges: np.ndarray  # to nodes with higher numbers
    degrees: np.ndarray
    strength: np.ndarray
    verdicts: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        checksum, negative, meetings = np.uint64(0), False, 0
        for node in range(start, stop):
            n_edges, degree, strength = 0, 0, 0.0
            position, last = self.matrix.span(node)
            meetings += (last - position) ** 2
            while position < last:
                other, weight = self.matrix.entry(position, 0)
                negative |= weight < 0
                if weight != 0 and other != node:
                    key = _mix(
                        _mix(np.uint64(min(node, other) << 32 | max(node, other)))
                        + load(self.bits, position, 0)
                    )
                    checksum = checksum + key if other > node else checksum - key
                    n_edges += other > node
                    degree += 1
                    strength += weight
                position += 1
            self.n_edges[node], self.degrees[node], self.strength[node] = n_edges, degree, strength
        self.verdicts[thread, 0] += checksum
        self.verdicts[thread, 1] += np.uint64(negative)
        self.verdicts[thread, 2] += np.uint64(meetings)


@inlined
def _mix(key: np.uint64) -> np.uint64:
    key = (key ^ (key >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return key ^ (key >> np.uint64(32))


@compiled
class _ListEdges(NamedTuple):
    matrix: Matrix
    starts: np.ndarray
    graph: Graph

    def work(self, thread: int, start: int, stop: int) -> None:
        edge = self.starts[start]
        for node in range(start, stop):
            position, last = self.matrix.span(node)
            while position < last:
                other, weight = self.matrix.entry(position, 0)
                if weight != 0 and other > node:
                    store(self.graph.ends, edge, 0, node)
                    store(self.graph.ends, edge, 1, other)
                    store(self.graph.weights, edge, 0, weight)
                    edge += 1
                position += 1
