"""The exact cut with two labels: augmenting paths (Boykov and Kolmogorov, 2004).

A node's excess is what label 0 costs it more than label 1. Flow runs from nodes with an excess
(sources) to nodes with a deficit (sinks), along arcs that have spare capacity. Each unit raises the
lower bound by one. When no path is left, the nodes that a source can still reach take label 1.

Trees grow from all sources and all sinks. Where two kinds meet there is a path, and it is filled.
That cuts some nodes off from their roots. These orphans find new parents, or leave the trees.

Threads first fill the paths within their own ranges of nodes, which then widen (Liu and Sun, 2010).
"""

from typing import NamedTuple

import numpy as np

from hogwild.cuts.graph import Graph
from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled

_SOURCE, _FREE, _SINK = 1, 0, -1  # the kinds of tree
_ROOT, _ORPHAN = 2**32 - 2, 2**32 - 1  # in place of a parent
_FAR = 2**31  # deeper than any tree
_STEPS_PER_EPOCH = 2**27  # about a second: how soon Ctrl-C is seen against regrowing the trees


class Paths:
    """A maximum flow, from epoch to epoch. `flows` are those to start from, if any.

    `excess` must allow for those flows, and is changed in place.
    """

    def __init__(
        self,
        graph: Graph,
        excess: np.ndarray,
        n_threads: int,
        n_ranges: int,
        flows: np.ndarray | None = None,
    ) -> None:
        self._n_threads, self._n_ranges, self.finished = n_threads, n_ranges, False
        n_nodes, n_edges = len(excess), len(graph.weights)
        arc = np.uint32 if 2 * n_edges < 2**32 else np.int64
        starts = np.zeros(n_nodes + 1, arc)
        np.cumsum(graph.degrees, out=starts[1:])
        heads, reverse, spare = (lanes.zeros(2 * n_edges, (), t) for t in (np.uint32, arc, float))
        arcs = _Arcs(starts, heads, reverse, spare)
        flows = np.empty(0, np.float32) if flows is None else flows
        task = _LinkArcs(graph.ends, graph.weights, flows, starts.copy(), arcs)
        threads.run(task, n_edges, 1, 4 * n_edges)  # more threads would need slow atomic adds
        self._trees = _Trees(
            arcs,
            excess,
            kinds=np.empty(n_nodes, np.int8),
            parents=np.empty(n_nodes, np.uint32),
            parent_arcs=np.empty(n_nodes, arc),
            cursors=starts[:-1].copy(),
            depths=np.empty(n_nodes, np.uint32),
            stamps=np.empty(n_nodes, np.uint32),
            queue=np.empty(n_nodes, np.uint32),
            queued=np.empty(n_nodes, bool),
            orphans=np.empty(n_nodes, np.uint32),
            totals=np.zeros((n_threads, 16)),
        )

    @property
    def labels(self) -> np.ndarray:
        return (self._trees.kinds == _SOURCE).view(np.uint8)

    @property
    def wants_check(self) -> bool:
        return self.finished

    @property
    def carried(self) -> float:
        """All the flow so far from sources to sinks."""
        return float(self._trees.totals[:, 0].sum())

    def epoch(self) -> None:
        n_nodes, unfinished = len(self._trees.excess), self._trees.totals[:, 1]
        unfinished[:] = 0
        size = -(-n_nodes // self._n_ranges)
        threads.run(self._trees, n_nodes, min(self._n_threads, self._n_ranges), n_nodes, size)
        if not unfinished.any():
            self.finished = self._n_ranges == 1
            self._n_ranges = -(-self._n_ranges // 2)


@compiled
class _Arcs(NamedTuple):
    """Both directions of each edge, listed by the node that they leave."""

    starts: np.ndarray
    heads: np.ndarray
    reverse: np.ndarray
    spare: np.ndarray

    def leaving(self, node: int) -> range:
        return range(np.intp(self.starts[node]), np.intp(self.starts[node + 1]))

    def after(self, arc: int, node: int) -> int:
        """The node's next arc, going round."""
        return arc + 1 if arc + 1 < self.starts[node + 1] else self.starts[node]

    def outward(self, arc: int, kind: int) -> int:
        """For an arc from parent to child in this kind of tree, the one that flow takes."""
        return arc if kind == _SOURCE else self.reverse[arc]

    def inward(self, arc: int, kind: int) -> int:
        """The same for an arc from child to parent."""
        return self.outward(arc, -kind)

    def send(self, arc: int, amount: float) -> None:
        self.spare[arc] -= amount
        self.spare[self.reverse[arc]] += amount


@compiled
class _LinkArcs(NamedTuple):
    ends: np.ndarray
    weights: np.ndarray
    flows: np.ndarray
    next_arcs: np.ndarray
    arcs: _Arcs

    def work(self, thread: int, start: int, stop: int) -> None:
        arcs = self.arcs
        for edge in range(start, stop):
            u, v = self.ends[edge, 0], self.ends[edge, 1]
            there, back = self.next_arcs[u], self.next_arcs[v]
            self.next_arcs[u], self.next_arcs[v] = there + 1, back + 1
            weight = np.float64(self.weights[edge])
            flow = self.flows[edge] if len(self.flows) else 0.0
            arcs.heads[there], arcs.reverse[there], arcs.spare[there] = v, back, weight - flow
            arcs.heads[back], arcs.reverse[back], arcs.spare[back] = u, there, weight + flow


@compiled
class _Range(NamedTuple):
    """A thread's nodes. It keeps its queue and its orphans in the same range of their arrays."""

    start: int
    stop: int

    def holds(self, node: int) -> bool:
        return self.start <= node < self.stop

    def after(self, place: int) -> int:
        return place + 1 if place + 1 < self.stop else self.start


@compiled
class _Trees(NamedTuple):
    arcs: _Arcs
    excess: np.ndarray
    kinds: np.ndarray
    parents: np.ndarray
    parent_arcs: np.ndarray  # the arc between a node and its parent that flow takes
    cursors: np.ndarray  # where a node's last search stopped: a hub must not start over each time
    depths: np.ndarray
    stamps: np.ndarray  # the number of the path after which a node's depth was last known
    queue: np.ndarray  # a ring of the nodes from which a tree may grow
    queued: np.ndarray
    orphans: np.ndarray  # those of the last path, and their descendants
    totals: np.ndarray  # each thread's flow, and whether it left paths unfilled

    def work(self, thread: int, start: int, stop: int) -> None:
        nodes = _Range(start, stop)
        front, back = start, self.plant(nodes)
        n_paths, steps_left = 0, _STEPS_PER_EPOCH
        while self.queued[self.queue[front]] and steps_left > 0:
            node = self.queue[front]
            bridge, back = self.grow(node, nodes, back)
            if bridge < 0:
                self.queued[node], front = False, nodes.after(front)
                continue
            n_paths += 1
            amount, length, last = self.fill(bridge, start)
            self.totals[thread, 0] += amount
            place = start
            while place < last:
                if not self.adopt(self.orphans[place], nodes, n_paths):
                    back, last = self.release(self.orphans[place], nodes, back, last)
                place += 1
            steps_left -= 1 + length + last - start
        self.totals[thread, 1] += steps_left <= 0

    def plant(self, nodes: _Range) -> int:
        """Make a root of each source and sink, and queue those next to another kind.

        Like `enqueue`, it returns the back of the queue.
        """
        for node in range(nodes.start, nodes.stop):
            self.kinds[node] = int(self.excess[node] > 0) - int(self.excess[node] < 0)
        back = nodes.start
        for node in range(nodes.start, nodes.stop):
            self.parents[node], self.depths[node], self.stamps[node] = _ROOT, 0, 0
            self.queued[node], self.queue[node] = False, node
            if self.kinds[node] == _FREE:
                continue
            for arc in self.arcs.leaving(node):
                other = self.arcs.heads[arc]
                if self.kinds[other] != self.kinds[node] and nodes.holds(other):
                    back = self.enqueue(node, nodes, back)
                    break
        return back

    def enqueue(self, node: int, nodes: _Range, back: int) -> int:
        if self.queued[node]:
            return back
        self.queue[back], self.queued[node] = node, True
        return nodes.after(back)

    def disown(self, node: int, last: int) -> int:
        self.parents[node], self.orphans[last] = _ORPHAN, node
        return last + 1

    def attach(self, node: int, parent: int, arc: int) -> None:
        self.parents[node], self.parent_arcs[node] = parent, arc
        self.stamps[node], self.depths[node] = self.stamps[parent], self.depths[parent] + 1

    def grow(self, node: int, nodes: _Range, back: int) -> tuple[int, int]:
        """Take in free neighbours. Returns an arc from a source's tree to a sink's, or −1."""
        arcs, kind = self.arcs, self.kinds[node]
        if kind == _FREE:
            return -1, back
        arc = self.cursors[node] - 1
        for _ in arcs.leaving(node):
            arc = arcs.after(arc, node)
            other = arcs.heads[arc]
            if not nodes.holds(other):
                continue
            # A neighbour in the same kind of tree moves here only if that brings it nearer a root.
            if self.kinds[other] == kind and not (
                self.depths[other] > self.depths[node] + 1
                and self.stamps[other] <= self.stamps[node]
            ):
                continue
            link = arcs.outward(arc, kind)
            if arcs.spare[link] <= 0:
                continue
            if self.kinds[other] == -kind:
                self.cursors[node] = arc
                return link, back
            if self.kinds[other] == _FREE:
                self.kinds[other], back = kind, self.enqueue(other, nodes, back)
            self.attach(other, node, link)
        return -1, back

    def fill(self, bridge: int, last: int) -> tuple[float, int, int]:
        """Send all that fits along the path through this arc.

        Returns that amount, the path's length, and where the list of orphans now ends.
        """
        arcs = self.arcs
        ends = arcs.heads[arcs.reverse[bridge]], arcs.heads[bridge]
        amount, length = arcs.spare[bridge], 0
        for node in ends:
            while self.parents[node] != _ROOT:
                amount = min(amount, arcs.spare[self.parent_arcs[node]])
                node, length = self.parents[node], length + 1
            amount = min(amount, abs(self.excess[node]))
        arcs.send(bridge, amount)
        for node in ends:
            while self.parents[node] != _ROOT:
                parent, arc = self.parents[node], self.parent_arcs[node]
                arcs.send(arc, amount)
                if arcs.spare[arc] <= 0:
                    last = self.disown(node, last)
                node = parent
            self.excess[node] -= self.kinds[node] * amount
            if self.excess[node] == 0:
                last = self.disown(node, last)
        return amount, length, last

    def depth(self, node: int, now: int) -> int:
        """A node's distance from its root, or _FAR if it descends from an orphan."""
        ancestor, depth = node, 0
        while self.stamps[ancestor] != now and self.parents[ancestor] < _ROOT:
            ancestor, depth = self.parents[ancestor], depth + 1
        if self.parents[ancestor] == _ORPHAN:
            return _FAR
        depth += self.depths[ancestor]
        self.stamps[ancestor] = now
        for known in range(depth, self.depths[ancestor], -1):  # later walks can stop here
            self.stamps[node], self.depths[node] = now, known
            node = self.parents[node]
        return depth

    def adopt(self, orphan: int, nodes: _Range, now: int) -> bool:
        """Attach an orphan to the neighbour that is nearest to a root, if any can reach one."""
        arcs, kind, best, least = self.arcs, self.kinds[orphan], 0, _FAR
        arc = self.cursors[orphan] - 1
        for _ in arcs.leaving(orphan):
            arc = arcs.after(arc, orphan)
            other = arcs.heads[arc]
            depth = self.depth(other, now) if self.could_feed(other, arc, kind, nodes) else _FAR
            if depth < least:
                best, least = arc, depth
            if depth < max(self.depths[orphan], 1):  # as good as the parent that it lost
                break
        if least < _FAR:
            self.cursors[orphan] = best
            self.attach(orphan, arcs.heads[best], arcs.inward(best, kind))
        return least < _FAR

    def could_feed(self, other: int, arc: int, kind: int, nodes: _Range) -> bool:
        """Whether the neighbour at the head of this arc could be its tail's parent."""
        return (
            nodes.holds(other)
            and self.kinds[other] == kind
            and self.arcs.spare[self.arcs.inward(arc, kind)] > 0
        )

    def release(self, orphan: int, nodes: _Range, back: int, last: int) -> tuple[int, int]:
        """Free an orphan. Its children become orphans, and its neighbours may take it in again."""
        arcs, kind = self.arcs, self.kinds[orphan]
        self.kinds[orphan] = _FREE
        for arc in arcs.leaving(orphan):
            other = arcs.heads[arc]
            if self.could_feed(other, arc, kind, nodes):
                back = self.enqueue(other, nodes, back)
            if nodes.holds(other) and self.parents[other] == orphan:
                last = self.disown(other, last)
        return back, last
