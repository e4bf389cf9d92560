"""How threads share their changes to the hot weights, with no lock and no wait.

The threads are the leaves of a binary tree. A node's sum is all that the threads below it have
changed in this run, so the first weights plus the root's sum are the current weights. A thread
walks up from its leaf, adds each sibling's sum to its own, and posts the result for the parent.
That is log₂(threads) additions, and a thread that stalls holds back only its own last changes.

Sums are posted on boards. Each has one writer, which fills one board while the others read its
second. A node's stamp names the board with its newest sum. A board is stamped before it is filled,
so a reader can tell if it was lapped, and reads once more. If it is lapped again it goes on with a
mix of two sums, which costs one period's accuracy and loses nothing.
"""

from typing import NamedTuple

import numpy as np

from hogwild.kernels import lanes, threads
from hogwild.kernels.intrinsics import fetch_max
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load, store

# A stamp is (the posts that a sum includes) * _POST + its board. Board 0 stays all zeros.
_POST = 1 << 20
_STAMP_SPACING = lanes.CACHE_LINE // 8
_READS = 2


def tree_depth(n_threads: int) -> int:
    return (n_threads - 1).bit_length()


@compiled
class Replicas(NamedTuple):
    first: np.ndarray  # the hot weights as the run found them, flat
    own: np.ndarray  # for each thread, its replica
    bases: np.ndarray  # and that replica as it was last refreshed
    gains: np.ndarray  # the share of each float's change that is posted; empty for all of it
    boards: np.ndarray
    stamps: np.ndarray  # node k has the children 2k and 2k + 1
    depth: int

    def leaf(self, thread: int) -> int:
        return (1 << self.depth) + thread

    def label(self, board: int) -> int:
        """Where a board's stamp is kept, after those of the nodes."""
        return (2 << self.depth) + board

    def stamp(self, place: int, at_least: int) -> int:
        """Stamps only rise, so that a thread which wakes late cannot bring back an old sum."""
        return fetch_max(self.stamps, place * _STAMP_SPACING, at_least)

    def board(self, thread: int, level: int, own_posts: int) -> int:
        return 1 + 2 * (thread * self.depth + level) + own_posts % 2

    def post(self, thread: int) -> None:
        """Add to the thread's leaf what it has changed since its refresh."""
        posts, last = divmod(self.stamp(self.leaf(thread), 0), _POST)
        board = self.board(thread, 0, posts + 1)
        stamp = (posts + 1) * _POST + board
        own, base = self.own[thread], self.bases[thread]
        old, new = self.boards[last], self.boards[board]
        self.stamp(self.label(board), stamp)
        for i in range(len(self.first)):
            change = load(own, i, 0) - load(base, i, 0)
            if len(self.gains):
                change *= load(self.gains, i, 0)
            store(new, i, 0, load(old, i, 0) + change)
        self.stamp(self.leaf(thread), stamp)

    def refresh(self, thread: int) -> None:
        """Bring a replica up to date, and with it the sums above its leaf."""
        node = self.leaf(thread)
        below = stamp = self.stamp(node, 0)
        own_posts = below // _POST
        for level in range(1, self.depth + 1):
            for _ in range(_READS):
                beside = self.stamp(node ^ 1, 0)
                left, right = self.boards[below % _POST], self.boards[beside % _POST]
                if level == self.depth:
                    self.replicate(thread, left, right)
                else:
                    board = self.board(thread, level, own_posts)
                    stamp = (below // _POST + beside // _POST) * _POST + board
                    self.stamp(self.label(board), stamp)
                    total = self.boards[board]
                    for i in range(len(self.first)):
                        store(total, i, 0, load(left, i, 0) + load(right, i, 0))
                if self.stamp(self.label(beside % _POST), 0) == beside:
                    break
            node, below = node // 2, stamp
            if level < self.depth:
                self.stamp(node, stamp)

    def replicate(self, thread: int, left: np.ndarray, right: np.ndarray) -> None:
        own, base = self.own[thread], self.bases[thread]
        for i in range(len(self.first)):
            value = load(self.first, i, 0) + load(left, i, 0) + load(right, i, 0)
            store(own, i, 0, value)
            store(base, i, 0, value)

    def work(self, thread: int, start: int, stop: int) -> None:
        """Add every leaf's sum to these first weights."""
        for writer in range(len(self.own)):
            total = self.boards[load(self.stamps, self.leaf(writer) * _STAMP_SPACING, 0) % _POST]
            for i in range(start, stop):
                add(self.first, i, 0, load(total, i, 0))


def new_replicas(hot: np.ndarray, own: np.ndarray) -> Replicas:
    """For the flat hot weights, and a row of `own` for each thread."""
    depth = tree_depth(len(own))
    bases = lanes.zeros(own.size, (), own.dtype).reshape(own.shape)
    n_boards = 1 + 2 * depth * len(own)
    boards = lanes.zeros(n_boards * own.shape[1], (), own.dtype).reshape(n_boards, own.shape[1])
    stamps = np.zeros(((2 << depth) + n_boards) * _STAMP_SPACING, np.int64)
    return Replicas(hot, own, bases, np.empty(0, own.dtype), boards, stamps, depth)


def settle(replicas: Replicas, n_threads: int) -> None:
    """End a run: move all that was posted into the weights."""
    size = len(replicas.first)
    threads.run(replicas, size, n_threads, size * len(replicas.own) / lanes.LANES)
    replicas.stamps[:] = 0
