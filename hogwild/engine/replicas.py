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
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import add, load, store

# A stamp is (the posts that a sum includes) * _POST + its board. Board 0 stays all zeros.
_POST = 1 << 20
_STAMP_SPACING = lanes.CACHE_LINE // 8
_READS = 2
_TILE = 512  # floats that are posted and then refreshed while they are still in the first cache


def tree_depth(n_threads: int) -> int:
    return (n_threads - 1).bit_length()


@compiled
class Replicas(NamedTuple):
    first: np.ndarray  # the hot weights as the run found them, flat
    own: np.ndarray  # for each thread, its replica
    bases: np.ndarray  # and that replica as its last merge left it
    in_use: np.ndarray  # whether the thread has merged in this run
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

    def merge(self, thread: int) -> None:
        """Post the replica's changes, then bring it up to date, and the sums above its leaf."""
        node, size = self.leaf(thread), len(self.first)
        last = below = self.stamp(node, 0)
        is_posting = self.in_use[thread]
        if is_posting:
            posts = last // _POST + 1
            below = posts * _POST + self.board(thread, 0, posts)
            self.stamp(self.label(below % _POST), below)
        else:
            self.in_use[thread] = True
        own_posts, stamp = below // _POST, below
        for level in range(1, self.depth + 1):
            board = self.board(thread, level, own_posts)
            for _ in range(_READS):
                beside = self.stamp(node ^ 1, 0)
                left, right = self.boards[below % _POST], self.boards[beside % _POST]
                if level < self.depth:
                    stamp = (below // _POST + beside // _POST) * _POST + board
                    self.stamp(self.label(board), stamp)
                for start in range(0, size, _TILE):
                    stop = min(start + _TILE, size)
                    if is_posting:
                        self.post(thread, self.boards[last % _POST], left, start, stop)
                    if level < self.depth:
                        _add(left, right, self.boards[board], start, stop)
                    else:
                        self.replicate(thread, left, right, start, stop)
                if is_posting:
                    self.stamp(node, below)
                    is_posting = False
                if self.stamp(self.label(beside % _POST), 0) == beside:
                    break
            node, below = node // 2, stamp
            if level < self.depth:
                self.stamp(node, stamp)

    def post(self, thread: int, old: np.ndarray, new: np.ndarray, start: int, stop: int) -> None:
        """Add to a sum what the thread has changed since its last merge."""
        own, base = self.own[thread], self.bases[thread]
        for i in range(start, stop):
            change = load(own, i, 0) - load(base, i, 0)
            if len(self.gains):
                change *= load(self.gains, i, 0)
            store(new, i, 0, load(old, i, 0) + change)

    def replicate(
        self, thread: int, left: np.ndarray, right: np.ndarray, start: int, stop: int
    ) -> None:
        own, base = self.own[thread], self.bases[thread]
        for i in range(start, stop):
            value = load(self.first, i, 0) + load(left, i, 0) + load(right, i, 0)
            store(own, i, 0, value)
            store(base, i, 0, value)

    def work(self, thread: int, start: int, stop: int) -> None:
        """Add all that each thread has changed to these first weights."""
        for writer in range(len(self.own)):
            if self.in_use[writer]:
                posts, last = divmod(self.stamps[self.leaf(writer) * _STAMP_SPACING], _POST)
                total = self.boards[self.board(writer, 0, posts + 1)]
                self.post(writer, self.boards[last], total, start, stop)
                for i in range(start, stop):
                    add(self.first, i, 0, load(total, i, 0))


@inlined
def _add(left: np.ndarray, right: np.ndarray, total: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        store(total, i, 0, load(left, i, 0) + load(right, i, 0))


def new_replicas(hot: np.ndarray, own: np.ndarray) -> Replicas:
    """For the flat hot weights, and a row of `own` for each thread."""
    depth = tree_depth(len(own))
    bases = lanes.zeros(own.size, (), own.dtype).reshape(own.shape)
    n_boards = 1 + 2 * depth * len(own)
    boards = lanes.zeros(n_boards * own.shape[1], (), own.dtype).reshape(n_boards, own.shape[1])
    stamps = np.zeros(((2 << depth) + n_boards) * _STAMP_SPACING, np.int64)
    in_use = np.zeros(len(own), bool)
    return Replicas(hot, own, bases, in_use, np.empty(0, own.dtype), boards, stamps, depth)


def settle(replicas: Replicas, n_threads: int) -> None:
    """End a run: move the replicas' changes into the weights."""
    size = len(replicas.first)
    threads.run(replicas, size, n_threads, size * len(replicas.own) / lanes.LANES)
    replicas.stamps[:], replicas.in_use[:] = 0, False
