"""What a plan is expected to cost, for any number of threads. docs/threads.md explains it.

    time = terms / threads · (term + tail + merge / period) · (1 + staleness · period) · (1 + lost)

The unit is a visit to one non-zero whose weight is in the cache.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hogwild.engine.plan import Plan
from hogwild.kernels.lanes import LANES

CACHED_LINES = 16_384  # 1 MB, about what a core keeps to itself
_LINE = 5.0  # passing a cache line from one core to another
_MERGE = 1000  # the fixed part of a merge
_RENUMBERING = 0.5  # for each non-zero, if there is a tail: moving and then finding the hot ones
_STALENESS = 80  # extra epochs, as a share, if updates missed a whole epoch of a crowd's
_MOST_STALE = 1 / 3  # extra epochs, as a share, past which hard problems do much worse than that
_CROWD = 48  # threads that may be twice as stale, rather than merge after every other term
_LOST = 20  # extra epochs, as a share, if every write were lost
TERMS_PER_THREAD = 60  # at least, even when threads are asked for by number


class Costs(NamedTuple):
    """A row for each number of threads, and a column for each size of the hot set."""

    alone: np.ndarray  # a term, with its tail
    merge: np.ndarray
    staleness: np.ndarray  # for each term in a period
    collisions: np.ndarray
    n_threads: np.ndarray

    def best_period(self) -> np.ndarray:
        """Where merges take the same share of the time as extra epochs do."""
        balanced = np.sqrt(self.merge / (self.alone * self.staleness))
        most = _MOST_STALE * (1 + (self.n_threads - 2) / _CROWD)
        return np.maximum(np.minimum(balanced, most / self.staleness).astype(int), 1)

    def epochs(self, period: np.ndarray | int) -> np.ndarray:
        """Relative to one thread's."""
        return (1 + self.staleness * period) * (1 + _LOST * self.collisions)

    def time(self, period: np.ndarray | int) -> np.ndarray:
        """For each term of one thread's fit."""
        return (self.alone + self.merge / period) * self.epochs(period) / self.n_threads


class Workload:
    """An epoch's terms. `share` of them touch each coordinate, which holds `floats` weights."""

    def __init__(self, n_terms: int, term_cost: float, share: np.ndarray, floats: int = 1) -> None:
        self.n_terms, self.term_cost, self.share = n_terms, term_cost, share
        self._size = floats / LANES  # in cache lines
        self._lines = max(self._size, 1.0)  # that a visit touches

    @cached_property
    def _ranked(self) -> np.ndarray:
        return np.sort(self.share[np.flatnonzero(self.share > 0)])[::-1]

    @cached_property
    def _length(self) -> float:
        return max(float(self._ranked.sum()), 1.0)

    def _missed(self, n_coordinates: np.ndarray | int) -> np.ndarray:
        """The share of so many coordinates that the cache has no room for."""
        return 1 - CACHED_LINES / np.maximum(self._size * n_coordinates, CACHED_LINES)

    @property
    def serial_time(self) -> float:
        """Of one term. A visit costs twice as much if its weight is not in the cache."""
        return self.term_cost + float(self._missed(len(self.share))) * self._length * self._lines

    def hot_sizes(self) -> np.ndarray:
        """Those worth trying. The rarest coordinates stand for all that a sample has missed."""
        ranked = self._ranked
        frequent = max(int(np.count_nonzero(ranked > ranked[-1:])), 1)
        return np.union1d(_ladder(frequent), [frequent, len(self.share)])

    def costs(self, threads: np.ndarray, n_hot: np.ndarray) -> Costs:
        """For two threads or more."""
        n_threads, ranked = threads[:, None], np.append(self._ranked, 0.0)
        # Coordinates of about the same frequency are taken together. The last group is empty.
        tails = np.minimum(n_hot, len(ranked) - 1)
        edges = np.union1d(_ladder(len(ranked)), [0, len(ranked) - 1, *tails])
        visits, squares = (np.add.reduceat(each, edges) for each in (ranked, ranked**2))
        share = visits / np.diff(edges, append=len(ranked))

        def over_tail(groups: np.ndarray) -> np.ndarray:
            return groups[..., ::-1].cumsum(axis=-1)[..., ::-1][..., edges.searchsorted(tails)]

        # A line must be fetched from another core if that wrote it last, and still holds it.
        cached_terms = CACHED_LINES / (self._size * self._length)
        others = 1 - 1 / n_threads
        fetched = others * -np.expm1(-n_threads * cached_terms * share)
        tail = 2 * _LINE * self._lines * over_tail(visits * fetched)  # to read, and to write
        tail += _RENUMBERING * self._length * (n_hot < len(self.share))
        passes = (1 + np.ceil(np.log2(n_threads))) / 2  # a post, and each level of the tree
        streamed = 1 + self._missed(n_hot) ** 2  # reading in order hides the first misses
        return Costs(
            alone=self.serial_time + tail,
            merge=passes * (_MERGE + _LINE * self._size * n_hot * streamed),
            staleness=_STALENESS * others**3 * (n_threads - 1) / self.n_terms,
            collisions=np.minimum((n_threads - 1) * over_tail(squares) / self._length, 1.0),
            n_threads=n_threads,
        )

    def costs_of(self, plan: Plan) -> Costs:
        return self.costs(np.array([plan.n_threads]), np.array([plan.n_hot]))

    def speed_up(self, plan: Plan) -> float:
        """Of the epochs of a fit with replicas, over those of one thread."""
        if plan.n_threads == 1:
            return 1.0
        return self.serial_time / self.costs_of(plan).time(plan.period).item()


def _ladder(limit: int) -> np.ndarray:
    """The powers of √2 below the limit."""
    return (2 ** np.arange(0, np.log2(limit), 0.5)).astype(int)
