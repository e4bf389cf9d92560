"""From keys and counts to a CSR matrix of columns and tf-idf.

In each text, an n-gram met c times has the value (1 + ln c) · idf, and then the text is scaled to
length one. The idf is 1 + ln((1 + rows) / (1 + rows that hold it)), or 1 when hashing.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.features.layout import NONE
from hogwild.data.features.ragged import running_total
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
    for bounds, keys, values in pieces:
        longest = 0 if len(slots) else int((bounds[:, -1] - bounds[:, 0]).max(initial=0))
        busy = max(1, min(n_threads, len(keys) // max(longest, 1)))
        seen = np.empty((busy, 8 * longest + 32), np.int32)
        lengths = np.empty(len(bounds), np.int64)
        task = _Weigh(bounds, keys, values, slots, width, seen, lengths)
        threads.run(task, len(bounds), busy, _COST_PER_ENTRY * len(keys))
        ends = running_total(lengths) + n_entries
        n_entries = int(ends[-1])
        if n_entries > len(data):
            _resize(n_entries, columns, data)
        threads.run(
            _Pack(bounds, keys, values, ends, columns, data), len(bounds), n_threads, len(keys)
        )
        row_ends.append(ends[1:])
    _resize(n_entries, columns, data)
    return np.concatenate(row_ends), columns, data, width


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
    """In place: a row's columns take the places of its keys."""

    bounds: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    slots: np.ndarray
    width: int
    seen: np.ndarray
    lengths: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for row in range(start, stop):
            first = end = self.bounds[row, 0]
            for group in range(self.bounds.shape[1] - 1):
                end = self.group(
                    self.bounds[row, group], self.bounds[row, group + 1], end, group > 0
                )
            if len(self.slots) == 0:
                end = self.sum_collisions(self.seen[thread], first, end)
            self.lengths[row] = end - first

    def group(self, start: int, stop: int, first: int, is_text: bool) -> int:
        keys, values, end, square = self.keys, self.values, first, 0.0
        for i in range(start, stop):
            key, value = keys[u64(i)], values[u64(i)]
            if len(self.slots):
                later: Any = keys[u64(min(i + _AHEAD, len(keys) - 1))]
                prefetch(self.slots, later & u64(len(self.slots) - 1))
                slot = _find(self.slots, key)
                column, idf = np.int64(slot.column), slot.idf
            else:
                column, idf = np.int64((key >> u64(32)) * u64(self.width) >> u64(32)), np.float32(1)
            if is_text:
                few = value < len(_LOG_COUNTS)
                value = idf * (
                    _LOG_COUNTS[np.uint32(value)] if few else np.float32(1 + math.log(value))
                )
            keys[u64(end)], values[u64(end)] = column, value
            end += (column != NONE) & (value != 0)
        if is_text:
            for i in range(first, end):
                square += np.float64(values[u64(i)]) ** 2
            factor = np.float32(1 / math.sqrt(square))
            for i in range(first, end):
                values[u64(i)] *= factor
        return end

    def sum_collisions(self, seen: np.ndarray, start: int, stop: int) -> int:
        keys, values, mask, end = (
            self.keys[start:],
            self.values[start:],
            clear(seen, 4 * (stop - start)),
            0,
        )
        for i in range(stop - start):
            key, value = keys[u64(i)], values[u64(i)]
            place = seat(seen, mask, keys, key, end)
            keys[u64(place)], values[u64(place)] = (
                key,
                value + (values[u64(place)] if place < end else 0),
            )
            end += place == end
        return start + end


@compiled
class _Pack(NamedTuple):
    bounds: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    ends: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for row in range(start, stop):
            shift = self.bounds[row, 0] - self.ends[row]
            for i in range(self.ends[row], self.ends[row + 1]):
                self.indices[u64(i)] = self.keys[u64(i + shift)]
                self.data[u64(i)] = self.values[u64(i + shift)]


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
