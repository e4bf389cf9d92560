"""From keys and counts to a CSR matrix of columns and tf-idf.

In each text, an n-gram met c times has the value (1 + ln c) · idf, and then the text is scaled to
length one. The idf is 1 + ln((1 + rows) / (1 + rows that hold it)), or 1 when hashing.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.features.layout import NONE
from hogwild.data.features.ragged import copy, running_total
from hogwild.data.features.rows import Entries, clear, seat
from hogwild.data.features.words import u64
from hogwild.data.validation import read_only
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import fetch_add, prefetch
from hogwild.kernels.jit import compiled, inlined

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, int]  # CSR: indptr, indices, values, width

# A slot of the hash table from keys to columns. A free one has the column NONE.
_SLOT = np.dtype([("key", np.uint64), ("column", np.int32), ("idf", np.float32)])
NO_SLOTS = np.empty(0, _SLOT)
# Spares a branch on each count.
_LOG_COUNTS = (1 + np.log(np.arange(64).clip(1))).astype(np.float32)
_AHEAD = 24  # entries whose slots are on their way from memory
_COST_PER_ENTRY = 10


def slots_for(keys: np.ndarray, counts: np.ndarray, n_rows: int, n_threads: int) -> np.ndarray:
    slots = np.full(4 << len(keys).bit_length(), NONE, np.int64).view(_SLOT)
    task = _Insert(
        read_only(keys), read_only(counts), n_rows, slots, np.zeros(len(slots), np.int32)
    )
    threads.run(task, len(keys), n_threads, 3 * _COST_PER_ENTRY * len(keys))
    return slots


def weigh(
    pieces: Iterable[Entries], room: int, slots: np.ndarray, width: int, n_threads: int
) -> Arrays:
    """The rows of all the pieces, which it uses up. With NO_SLOTS, keys are hashed to `width`.

    `room` is a guess at the number of entries, which saves growing the result.
    """
    columns, data = np.empty(room, np.int32), np.empty(room, np.float32)
    row_ends = [np.zeros(1, np.int64)]
    n_entries = 0
    for piece in pieces:
        ends = running_total(_weigh_in_place(piece, slots, width, n_threads)) + n_entries
        n_entries = int(ends[-1])
        if n_entries > len(data):
            _resize(n_entries, columns, data)
        threads.run(
            _Pack(piece, ends, columns, data), len(piece.spans), n_threads, len(piece.codes)
        )
        row_ends.append(ends[1:])
    _resize(n_entries, columns, data)
    return np.concatenate(row_ends), columns, data, width


def weigh_one(row: Entries, slots: np.ndarray, width: int) -> Arrays:
    """One row needs no packing, which is a good part of the time that a server takes over it."""
    end = _weigh_in_place(row, slots, width, 1)[0]
    return np.array([0, end]), row.codes[:end].copy(), row.values[:end].copy(), width


def _weigh_in_place(piece: Entries, slots: np.ndarray, width: int, n_threads: int) -> np.ndarray:
    """Returns the rows' lengths."""
    busy = max(1, min(n_threads, len(piece.codes) // max(piece.most, 1)))
    found = np.empty((busy, piece.most), _SLOT)
    seen = np.empty((busy, 0 if len(slots) else 8 * piece.most + 32), np.int32)
    task = _Weigh(piece, slots, width, found, seen, np.empty(len(piece.bounds), np.int64))
    threads.run(task, len(piece.spans), busy, _COST_PER_ENTRY * len(piece.codes))
    return task.lengths


def _resize(size: int, *arrays: np.ndarray) -> None:
    for array in arrays:
        array.resize(size, refcheck=False)


@inlined
def _find(slots: np.ndarray, key: Any) -> Any:
    """The slot that holds the key, or else a free one."""
    mask = u64(len(slots) - 1)
    place = key & mask
    while (slots[place].key != key) & (slots[place].column != NONE):
        place = (place + u64(1)) & mask
    return slots[place]


@compiled
class _Weigh(NamedTuple):
    """In place: columns take the places of codes, and each block closes up towards its start."""

    entries: Entries
    slots: np.ndarray
    width: int
    found: np.ndarray  # for each thread, the slots of its block's keys
    seen: np.ndarray
    lengths: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        blocks, bounds, found = self.entries.blocks, self.entries.bounds, self.found[thread]
        for block in range(start, stop):
            self.look_up(self.entries.spans[block, 0], self.entries.spans[block, 1], found)
            end = bounds[blocks[block], 0]
            for row in range(blocks[block], blocks[block + 1]):
                first = end
                for group in range(bounds.shape[1] - 1):
                    end = self.group(
                        found, bounds[row, group], bounds[row, group + 1], end, group > 0
                    )
                if len(self.slots) == 0:
                    end = self.sum_collisions(self.seen[thread], first, end)
                self.lengths[row] = end - first

    def look_up(self, start: int, stop: int, found: np.ndarray) -> None:
        keys, slots = self.entries.keys, self.slots
        for i in range(start, stop):
            key, result = keys[u64(i)], found[u64(i - start)]
            if len(slots):
                later: Any = keys[u64(min(i + _AHEAD, len(keys) - 1))]
                prefetch(slots, later & u64(len(slots) - 1))
                slot = _find(slots, key)
                result.column, result.idf = slot.column, slot.idf
            else:
                result.column, result.idf = (key >> u64(32)) * u64(self.width) >> u64(32), 1.0

    def group(self, found: np.ndarray, start: int, stop: int, first: int, is_text: bool) -> int:
        codes, values, end, square = self.entries.codes, self.entries.values, first, 0.0
        for i in range(start, stop):
            slot, value = found[u64(codes[u64(i)])], values[u64(i)]
            if is_text:
                few = value < len(_LOG_COUNTS)
                value = slot.idf * (
                    _LOG_COUNTS[np.uint32(value)] if few else np.float32(1 + math.log(value))
                )
            column = slot.column
            codes[u64(end)], values[u64(end)] = column, value
            end += (column != NONE) & (value != 0)
        if is_text:
            for i in range(first, end):
                square += np.float64(values[u64(i)]) ** 2
            factor = np.float32(1 / math.sqrt(square))
            for i in range(first, end):
                values[u64(i)] *= factor
        return end

    def sum_collisions(self, seen: np.ndarray, start: int, stop: int) -> int:
        columns, values = self.entries.codes[start:], self.entries.values[start:]
        mask, end = clear(seen, 4 * (stop - start)), 0
        for i in range(stop - start):
            column, value = columns[u64(i)], values[u64(i)]
            place = u64(seat(seen, mask, columns, column, end))
            is_new = place == u64(end)
            columns[place], values[place] = column, value + (0 if is_new else values[place])
            end += is_new
        return start + end


@compiled
class _Pack(NamedTuple):
    entries: Entries
    ends: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        entries = self.entries
        for block in range(start, stop):
            top, bottom = entries.blocks[block], entries.blocks[block + 1]
            source, target = entries.bounds[top, 0], self.ends[top]
            copy(entries.codes[source:], self.indices[target:], self.ends[bottom] - target)
            copy(entries.values[source:], self.data[target:], self.ends[bottom] - target)


@compiled
class _Insert(NamedTuple):
    """Which key gets a disputed slot depends on the threads, but what a search finds does not."""

    keys: np.ndarray
    counts: np.ndarray
    n_rows: int
    slots: np.ndarray
    claims: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        mask = len(self.slots) - 1
        for column in range(start, stop):
            later: Any = np.int64(self.keys[min(column + _AHEAD, stop - 1)]) & mask
            prefetch(self.slots, later)
            prefetch(self.claims, later)
            place = np.int64(self.keys[column]) & mask
            while fetch_add(self.claims, place, 1):
                place = (place + 1) & mask
            slot = self.slots[place]
            slot.key, slot.column = self.keys[column], column
            slot.idf = 1 + math.log((1 + self.n_rows) / (1 + self.counts[column]))
