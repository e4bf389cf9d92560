"""The edges that can still move: those whose ends have not both settled on one label."""

from typing import NamedTuple

import numpy as np

from hogwild.engine.pairs import Pairs
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import fetch_add
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store

_BATCH = 4096  # edges that a thread sifts before it claims room in the list


class Frontier:
    """The owner keeps `states` at 1 + the label of each node that has only one, and otherwise 0."""

    def __init__(self, edges: Pairs, n_nodes: int, n_labels: int, n_threads: int) -> None:
        self.states = np.zeros(n_nodes, np.min_scalar_type(n_labels))
        self._task = _Sift(
            edges,
            self.states,
            np.empty((n_threads, _BATCH), np.int64),
            np.empty(len(edges.ends) // 2, np.int64),
            np.zeros(1, np.int64),
        )

    def edges(self) -> np.ndarray | None:
        """None where they are more than half of all, so that a list would not pay."""
        if 4 * np.count_nonzero(self.states) < len(self.states):
            return None
        task, n_edges = self._task, len(self._task.edges.ends)
        task.length[0] = 0
        threads.run(task, n_edges, len(task.batches), n_edges)
        return task.listed[: task.length[0]] if task.length[0] <= len(task.listed) else None


@compiled
class _Sift(NamedTuple):
    edges: Pairs
    states: np.ndarray
    batches: np.ndarray
    listed: np.ndarray
    length: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        batch = self.batches[thread]
        for first in range(start, stop, _BATCH):
            found = 0
            for edge in range(first, min(first + _BATCH, stop)):
                u, v = self.edges.both(edge)
                state = load(self.states, u, 0)
                store(batch, found, 0, edge)  # with no branch to mispredict
                found += (state != load(self.states, v, 0)) | (state == 0)
            place = fetch_add(self.length, 0, found)
            for i in range(min(found, len(self.listed) - place)):
                store(self.listed, place + i, 0, load(batch, i, 0))
