"""The kernel that turns cells into features, each known by its key: a 64-bit fingerprint."""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.features.cells import buffers
from hogwild.data.features.layout import CATEGORY, EXACT, NONE, Cells, Layout
from hogwild.data.features.ragged import copy, cut, pooled
from hogwild.data.features.roles import FIRST_EDGE
from hogwild.data.features.words import Alphabet, alphabet, category, mix, u64, word_at
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import fetch_add, prefetch
from hogwild.kernels.jit import compiled, inlined

# An origin says where a feature was met, for its name: a part, and a row or a span of the bytes.
PART_BITS, LENGTH_BITS = 15, 12

_BLOCK = 24_000  # room for a block's entries: what stays in the cache against keys that recur
_FEWEST_ROWS = 32  # that a block of a wide table has room for, as it is read down each column
_GAP = 16  # numbers between two threads' scratch, which keeps them off each other's cache lines
_COST_PER_ENTRY = 10


class Entries(NamedTuple):
    """The features of some rows, each with a number's scaled value or an n-gram's count.

    A block of rows lists each of its keys once, so that later steps count it and look it up once.
    """

    blocks: np.ndarray  # the first row of each, and then the number of rows
    spans: np.ndarray  # each block's start and end in `keys`, where they stand as first met
    keys: np.ndarray
    bounds: np.ndarray  # each row's first entry, the end of what is not text, and of each text
    codes: np.ndarray  # each entry's place among its block's keys
    values: np.ndarray
    most: int  # entries that one block can have


class Trace(NamedTuple):
    """What a vocabulary needs to know of `Entries.keys`."""

    counts: np.ndarray  # of the rows in the block that hold the key
    origins: np.ndarray
    strings: Any  # whose bytes the origins point into


def scan(layout: Layout, rows: Cells, n_threads: int, trace: bool = False) -> tuple[Entries, Trace]:
    n_rows, n_parts, strings = rows.n_rows, len(layout.parts), rows.all_strings()
    offsets, text = buffers(strings)
    # Room for the worst case, a word a byte. Pages that are never written take no memory.
    rooms = np.arange(0, (n_rows + 1) * n_parts, n_parts)
    for column in layout.texts:
        ends = offsets[column * n_rows : (column + 1) * n_rows + 1]
        rooms += (ends - ends[0]) * max(layout.ngrams, 2)
    room = int(rooms[-1])
    blocks, most = cut(rooms, max(_BLOCK, _FEWEST_ROWS * n_parts))
    cost = _COST_PER_ENTRY * (room // 4 + n_parts * n_rows)
    n_threads = max(1, min(threads.threads_for(cost, n_threads), room // max(most, 1)))
    entries = Entries(
        blocks,
        np.empty((len(blocks) - 1, 2), np.int64),
        pooled(room, np.uint64),
        np.empty((n_rows, len(layout.texts) + 2), np.int64),
        pooled(room, np.int32),
        pooled(room, np.float32),
        most,
    )
    traced = Trace(pooled(room * trace, np.int32), pooled(room * trace, np.int64), strings)
    numbers, size = np.ascontiguousarray(rows.numbers), most + _GAP
    task = _Scan(
        _Features(*layout.arrays, layout.ngrams, offsets, text, numbers, alphabet()),
        rooms,
        np.empty((n_threads, 3, size), np.uint64),
        np.empty((n_threads, 3, size), np.int32),
        np.empty((n_threads, 2, size), np.float32),
        np.empty((n_threads, 4 * size), np.int32),
        np.empty((n_threads, 2 * size), np.uint64),
        np.zeros(2, np.int64),
        entries,
        traced.counts,
        traced.origins,
    )
    threads.run(task, len(blocks) - 1, n_threads, cost)
    n_entries, n_keys = task.claimed.tolist()
    return entries._replace(keys=entries.keys[:n_keys], codes=entries.codes[:n_entries]), traced


@inlined
def clear(seen: np.ndarray, least: int) -> Any:
    """Empty a hash table of at least this many slots, and return its mask."""
    size = 16
    while size < least:
        size *= 2
    for slot in range(size):
        seen[u64(slot)] = NONE
    return u64(size - 1)


@inlined
def seat(seen: np.ndarray, mask: Any, keys: np.ndarray, key: Any, end: int) -> int:
    """Where the key is among `keys`. A new one is given `end`, where the caller must put it."""
    slot = u64(key) & mask
    while seen[slot] != NONE:
        if keys[u64(seen[slot])] == key:
            return seen[slot]
        slot = (slot + u64(1)) & mask
    seen[slot] = end
    return end


@compiled
class _Features(NamedTuple):
    """`Layout.arrays`, and the cells."""

    seeds: np.ndarray  # of each part
    # First factor, end, column of text, fewest words. Texts are last.
    parts: np.ndarray
    factors: np.ndarray  # kind, and column of strings or of numbers
    scale_starts: np.ndarray
    scales: np.ndarray  # `roles.scale` of each column of numbers
    ngrams: int
    offsets: np.ndarray
    text: np.ndarray
    numbers: np.ndarray
    alphabet: Alphabet

    def span(self, column: int, row: int) -> tuple[int, int]:
        cell = column * self.numbers.shape[1] + row
        return self.offsets[u64(cell)], self.offsets[u64(cell + 1)]

    def fill(
        self,
        part: int,
        top: int,
        n_rows: int,
        keys: np.ndarray,
        values: np.ndarray,
        bins: np.ndarray,
    ) -> None:
        """A part's key and value in some rows. For a text, that is the key its n-grams extend."""
        for i in range(n_rows):
            keys[u64(i)], values[u64(i)] = self.seeds[part], 1.0
        for factor in range(self.parts[part, 0], self.parts[part, 1]):
            kind, column = self.factors[factor, 0], self.factors[factor, 1]
            if kind == CATEGORY:
                for i in range(n_rows):
                    start, stop = self.span(column, top + i)
                    keys[u64(i)] = mix(keys[u64(i)] + category(self.text, start, stop))
                continue
            numbers = self.numbers[column][top:]
            scale = self.scales[self.scale_starts[column] : self.scale_starts[column + 1]]
            if kind == NONE:
                for i in range(n_rows):
                    values[u64(i)] = _scaled(numbers[u64(i)], scale)
            elif kind == EXACT:
                for i in range(n_rows):
                    keys[u64(i)] = mix(keys[u64(i)] + _exact(numbers[u64(i)]))
            else:
                _find_bins(numbers, scale[FIRST_EDGE - 1 :], bins[:n_rows])
                for i in range(n_rows):
                    code = NONE if math.isnan(numbers[u64(i)]) else np.int64(bins[u64(i)])
                    keys[u64(i)] = mix(keys[u64(i)] + u64(code))


@inlined
def _exact(number: float) -> Any:
    """A fraction would never recur, and counts as missing."""
    is_whole = abs(number) < 2.0**63 and np.int64(number) == number
    return u64(np.int64(number)) if is_whole else u64(1 << 63)


@inlined
def _find_bins(numbers: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """How many of `edges[1:]` are at most each number. All are bisected in step, with no branch."""
    for i in range(len(bins)):
        bins[u64(i)] = 0
    n_left = len(edges)
    while n_left > 1:
        half = n_left >> 1
        for i in range(len(bins)):
            bins[u64(i)] += half * (edges[u64(bins[u64(i)] + half)] <= numbers[u64(i)])
        n_left -= half


@inlined
def _scaled(number: float, scale: np.ndarray) -> float:
    value, linear = (number - scale[0]) / scale[1], scale[2]
    if not abs(value) > linear:
        return 0.0 if math.isnan(value) else value
    tail = linear + math.log(abs(value) / linear)
    return math.copysign(tail, value) if math.isfinite(value) else 0.0


@compiled
class _Block(NamedTuple):
    """One thread's scratch, for the block at hand."""

    mask: Any
    seen: np.ndarray
    keys: np.ndarray
    origins: np.ndarray
    counts: np.ndarray
    latest: np.ndarray  # each n-gram's last entry
    codes: np.ndarray
    values: np.ndarray
    words: np.ndarray

    def code(self, key: Any, origin: int, n_keys: int) -> Any:
        """The key's place, which is `n_keys` if it is new."""
        new, slot = u64(n_keys), key & self.mask
        self.keys[new], self.origins[new], self.counts[new], self.latest[new] = key, origin, 0, NONE
        # With no sign NONE is the largest number. So only a collision branches.
        code = min(u64(self.seen[slot]), new)
        while self.keys[code] != key:
            slot = (slot + u64(1)) & self.mask
            code = min(u64(self.seen[slot]), new)
        self.seen[slot] = code
        return code

    def put(self, entry: int, code: Any, value: float) -> None:
        self.codes[u64(entry)], self.values[u64(entry)] = code, value
        self.counts[code] += 1

    def count_ngrams(
        self, start: int, n_keys: int, n_words: int, ngrams: int, seed: Any, part: int
    ) -> tuple[int, int]:
        """Returns the end of the text's entries, and the new number of keys."""
        words, end = self.words, start
        for first in range(n_words):
            key, (_, begin, _) = seed, word_at(words, first)
            # Words touch only in scripts with no spaces, where one character says too little.
            paired = ngrams == 1 and word_at(words, first)[2] >= word_at(words, first + 1)[1]
            for last in range(first, min(first + ngrams + paired, n_words)):
                word, _, stop = word_at(words, last)
                key = mix(key + word)
                span = begin << LENGTH_BITS | min(stop - begin, (1 << LENGTH_BITS) - 1)
                code = self.code(key, span << PART_BITS | part, n_keys)
                n_keys += code == u64(n_keys)
                is_first = self.latest[code] < start
                entry = u64(max(self.latest[code], end * is_first))
                self.values[u64(end)] = 0
                self.values[entry] += 1
                self.codes[entry], self.latest[code] = code, entry
                self.counts[code] += is_first
                end += is_first
        return end, n_keys


@compiled
class _Scan(NamedTuple):
    features: _Features
    rooms: np.ndarray  # the most entries that can come before each row
    longs: np.ndarray  # the threads' scratch
    integers: np.ndarray
    floats: np.ndarray
    seen: np.ndarray
    words: np.ndarray
    claimed: np.ndarray  # of the entries, and of the keys
    entries: Entries
    counts: np.ndarray
    origins: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        longs, integers, floats = self.longs[thread], self.integers[thread], self.floats[thread]
        for block in range(start, stop):
            top, bottom = self.entries.blocks[block], self.entries.blocks[block + 1]
            mask = clear(self.seen[thread], 5 * (self.rooms[bottom] - self.rooms[top]) // 4)
            own = _Block(
                mask,
                self.seen[thread],
                keys=longs[0],
                origins=longs[1],
                counts=integers[0],
                latest=integers[1],
                codes=integers[2],
                values=floats[0],
                words=self.words[thread],
            )
            n_entries, n_keys = self.collect(own, top, bottom - top, longs[2], floats[1])
            self.publish(own, block, n_entries, n_keys)

    def collect(
        self, own: _Block, top: int, n_rows: int, keys: np.ndarray, values: np.ndarray
    ) -> tuple[int, int]:
        """Returns the numbers of entries and of keys. `keys` and `values` go down each part."""
        features, bounds, end, n_keys = self.features, self.entries.bounds, 0, 0
        n_parts = len(features.parts)
        n_plain = n_parts - (bounds.shape[1] - 2)
        for part in range(n_parts):
            features.fill(
                part, top, n_rows, keys[part * n_rows :], values[part * n_rows :], own.codes
            )
        for row in range(top, top + n_rows):
            bounds[row, 0], bounds[row, 1] = end, end + n_plain
            for part in range(n_plain):
                cell = u64(part * n_rows + row - top)
                prefetch(own.seen, keys[cell + u64(1)] & own.mask)
                code = own.code(keys[cell], row << LENGTH_BITS + PART_BITS | part, n_keys)
                n_keys += code == u64(n_keys)
                own.put(end, code, values[cell])
                end += 1
            for part in range(n_plain, n_parts):
                start, stop = features.span(features.parts[part, 2], row)
                n_words = features.alphabet.split(features.text, start, stop, own.words)
                if n_words >= features.parts[part, 3]:
                    seed = keys[part * n_rows + row - top]
                    end, n_keys = own.count_ngrams(
                        end, n_keys, n_words, features.ngrams, seed, part
                    )
                bounds[row, part - n_plain + 2] = end
        return end, n_keys

    def publish(self, own: _Block, block: int, n_entries: int, n_keys: int) -> None:
        entries, first = self.entries, fetch_add(self.claimed, 0, n_entries)
        copy(own.codes, entries.codes[first:], n_entries)
        copy(own.values, entries.values[first:], n_entries)
        for row in range(entries.blocks[block], entries.blocks[block + 1]):
            for group in range(entries.bounds.shape[1]):
                entries.bounds[row, group] += first
        first = fetch_add(self.claimed, 1, n_keys)
        entries.spans[block, 0], entries.spans[block, 1] = first, first + n_keys
        copy(own.keys, entries.keys[first:], n_keys)
        if len(self.counts):
            copy(own.counts, self.counts[first:], n_keys)
            copy(own.origins, self.origins[first:], n_keys)
