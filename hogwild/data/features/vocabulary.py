"""Counting the rows that hold each key.

Keys are dealt into shards by their top bits, and a shard is counted by one thread. So no counter is
shared, however common its word, and the order of the keys does not depend on the threads.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hogwild.data.features import names
from hogwild.data.features.cells import buffers
from hogwild.data.features.layout import NONE, Cells, Layout
from hogwild.data.features.ragged import cut, gather, pooled, running_total
from hogwild.data.features.rows import Entries, Trace, clear, scan, seat
from hogwild.data.features.weighing import slots_for
from hogwild.data.features.words import u64
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled

CHUNK = 1 << 22  # features handled at once: memory against how often threads are joined
# Keys short of min_count that are remembered: memory against features whose rows are far apart.
MAX_RARE = 1 << 23
_SHARD_BITS = 8  # stored models do not depend on it, but the order of tied columns does
_N_SHARDS = 1 << _SHARD_BITS
_HAND = 1 << 15  # keys dealt at once: what stays in the cache against short runs in a shard
_COST_PER_KEY = 10


@dataclasses.dataclass(eq=False, repr=False)
class Vocabulary:
    """Column i has `keys[i]`, which `counts[i]` of `n_rows` rows held."""

    keys: np.ndarray
    counts: np.ndarray
    n_rows: int
    ends: np.ndarray  # of each column's spelling in `text`, for `names.readable`
    text: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.keys, self.counts, self.n_rows, self.ends, self.text)

    def slots(self, n_threads: int) -> np.ndarray:
        """The hash table, which is built on first use."""
        if "_slots" not in vars(self):
            self._slots = slots_for(self.keys, self.counts, self.n_rows, n_threads)
        return self._slots


class _Tally(NamedTuple):
    """Every key so far, by shard and then by first row. `ends` bounds the shards."""

    ends: np.ndarray
    keys: np.ndarray
    counts: np.ndarray
    tags: np.ndarray  # a place in the trace at hand, or NONE, or -2 - the number of its name


def learn(
    layout: Layout,
    batches: Iterable[Cells],
    min_count: int,
    n_threads: int,
    scanned: list[Entries] | None = None,
) -> Vocabulary:
    """Each chunk's entries are added to `scanned`, which spares `fit_transform` a second scan."""
    tally = _Tally(np.zeros(_N_SHARDS + 1, np.int64), np.empty(0, u64), *np.empty((2, 0), np.int64))
    spellings: list[Any] = []
    n_rows = n_named = 0
    # Each chunk copies the tally, so chunks grow with it to keep the time linear.
    for rows in _chunks(layout, batches, lambda: max(CHUNK // 2, len(tally.keys))):  # noqa: B023
        n_rare = len(tally.keys) - n_named
        if n_rare > max(MAX_RARE, n_named):
            kept = np.flatnonzero(tally.counts >= min_count)
            tally = _Tally(np.searchsorted(kept, tally.ends), *(array[kept] for array in tally[1:]))
        entries, trace = scan(layout, rows, n_threads, trace=True)
        tally = _count(tally, entries, trace, min_count, n_threads)
        if scanned is not None:
            scanned.append(entries)
        # A key that has just reached min_count is in these rows, so only then is it named.
        new = np.flatnonzero(tally.tags >= 0)
        origins = trace.origins[tally.tags[new]]
        order, spelt = names.spell(layout, rows, trace.strings, origins, n_threads)
        tally.tags[new[order]] = -2 - np.arange(n_named, n_named + len(new))
        spellings += spelt
        n_rows, n_named = n_rows + rows.n_rows, n_named + len(new)
    if n_named == 0:
        raise ValueError(
            f"no feature is in min_count={min_count} of the {n_rows} rows: give more, or lower it"
        )
    kept = np.flatnonzero(tally.tags < NONE)
    # Sorting plain numbers is several times as fast as a stable argsort.
    bits = len(tally.keys).bit_length()
    kept = np.sort(-tally.counts[kept] << bits | kept) & (1 << bits) - 1
    starts, text = buffers(pa.concat_arrays(spellings))
    numbers = -2 - tally.tags[kept]
    ends = running_total(np.diff(starts)[numbers])
    text = gather(text, starts[numbers], ends, n_threads)
    return Vocabulary(tally.keys[kept], tally.counts[kept], n_rows, ends, text)


def _chunks(layout: Layout, batches: Iterable[Cells], least: Callable[[], int]) -> Iterable[Cells]:
    """The same rows, in pieces of at least `least()` features and at most CHUNK more."""
    waiting: list[Cells] = []
    size = 0
    for batch in batches:
        for piece in layout.split(batch, CHUNK):
            waiting.append(piece)
            size += layout.size(piece)
            if size >= least():
                yield Cells.join(waiting)
                waiting, size = [], 0
    if size:
        yield Cells.join(waiting)


def _count(old: _Tally, entries: Entries, trace: Trace, min_count: int, n_threads: int) -> _Tally:
    block_ends = running_total(entries.spans[:, 1] - entries.spans[:, 0])
    n_keys, hands = int(block_ends[-1]), cut(block_ends, _HAND)[0]
    runs = np.zeros((len(hands) - 1, _N_SHARDS + 1), np.int64)
    dealt = pooled(2 * n_keys, u64).reshape(-1, 2)
    cost = _COST_PER_KEY * (n_keys + len(old.keys))
    deal = _Deal(entries.spans, entries.keys, trace.counts, hands, block_ends, runs, dealt)
    threads.run(deal, len(runs), n_threads, cost)

    room = np.diff(runs.sum(axis=0) + old.ends)
    n_threads = threads.threads_for(cost, n_threads)
    seen = pooled(n_threads * (4 * room.max() + 16), np.int32).reshape(n_threads, -1)
    starts, lengths = running_total(room), np.empty(_N_SHARDS, np.int64)
    new = _Tally(
        starts,
        *(pooled(starts[-1], array.dtype) for array in old[1:]),
    )
    task = _Count(old, runs, dealt, min_count, seen, new, lengths)
    threads.run(task, _N_SHARDS, n_threads, cost)

    ends = running_total(lengths)
    return _Tally(ends, *(gather(array, starts[:-1], ends, n_threads) for array in new[1:]))


@compiled
class _Deal(NamedTuple):
    """Sorts hands of blocks by shard. Hand h's shard s is `dealt[runs[h, s]:runs[h, s + 1]]`."""

    spans: np.ndarray
    keys: np.ndarray
    counts: np.ndarray
    hands: np.ndarray
    block_ends: np.ndarray
    runs: np.ndarray
    dealt: np.ndarray  # each key, and then its place in the trace above its count

    def work(self, thread: int, start: int, stop: int) -> None:
        spans, keys, shift = self.spans, self.keys, u64(64 - _SHARD_BITS)
        for hand in range(start, stop):
            first, last, run = self.hands[hand], self.hands[hand + 1], self.runs[hand]
            for block in range(first, last):
                for i in range(spans[block, 0], spans[block, 1]):
                    run[keys[u64(i)] >> shift] += 1
            run[0] += self.block_ends[first]
            for shard in range(_N_SHARDS):
                run[shard + 1] += run[shard]
            # Backwards, which leaves each cursor at the start of its shard.
            for block in range(last - 1, first - 1, -1):
                for i in range(spans[block, 1] - 1, spans[block, 0] - 1, -1):
                    key = keys[u64(i)]
                    run[key >> shift] -= 1
                    place = u64(run[key >> shift])
                    self.dealt[place, 0], self.dealt[place, 1] = key, i << 32 | self.counts[u64(i)]


@compiled
class _Count(NamedTuple):
    old: _Tally
    runs: np.ndarray
    dealt: np.ndarray
    min_count: int
    seen: np.ndarray
    new: _Tally
    lengths: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        old, new, seen = self.old, self.new, self.seen[thread]
        for shard in range(start, stop):
            first, end = new.ends[shard], 0
            keys, counts, tags = new.keys[first:], new.counts[first:], new.tags[first:]
            mask = clear(seen, 2 * (new.ends[shard + 1] - first))
            for i in range(old.ends[shard], old.ends[shard + 1]):
                seat(seen, mask, keys, old.keys[i], end)
                keys[end], counts[end], tags[end] = old.keys[i], old.counts[i], old.tags[i]
                end += 1
            for hand in range(len(self.runs)):
                later = self.runs[min(hand + 1, len(self.runs) - 1)]
                for i in range(
                    later[shard], min(later[shard + 1], later[shard] + _HAND // _N_SHARDS), 4
                ):
                    prefetch(self.dealt, i)
                for i in range(self.runs[hand, shard], self.runs[hand, shard + 1]):
                    key, rest = self.dealt[u64(i), 0], np.int64(self.dealt[u64(i), 1])
                    place = u64(seat(seen, mask, keys, key, end))
                    if place == u64(end):
                        keys[place], counts[place], tags[place] = key, 0, NONE
                        end += 1
                    counts[place] += rest & 0xFFFFFFFF
                    tags[place] = rest >> 32 if tags[place] == NONE else tags[place]
            for i in range(end):
                tags[u64(i)] = NONE if counts[u64(i)] < self.min_count else tags[u64(i)]
            self.lengths[shard] = end
