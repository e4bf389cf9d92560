"""The kernel that turns cells into features, each known by its key: a 64-bit fingerprint."""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.features.layout import CATEGORY, EXACT, NONE, Cells, Layout
from hogwild.data.features.ragged import pooled
from hogwild.data.features.roles import FIRST_EDGE
from hogwild.data.features.words import Alphabet, alphabet, category, mix, u64, word_at
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import fetch_add
from hogwild.kernels.jit import compiled, inlined

# An origin says where a feature was met, for its name: a part, and a row or a span of the bytes.
PART_BITS, LENGTH_BITS = 15, 12

_SLAB = 1 << 14  # entries that a thread claims at once: unused room against a shared counter
_GAP = 16  # numbers between two threads' scratch, which keeps them off each other's cache lines
_TILE = 256  # rows that are read down one column before the next: long loops against the cache
_COST_PER_ENTRY = 10


class Entries(NamedTuple):
    """Each row's distinct keys, with a number's scaled value or an n-gram's count.

    Row r starts at `bounds[r, 0]`. The next bound ends what is not text, and the rest each text.
    """

    bounds: np.ndarray
    keys: np.ndarray
    values: np.ndarray


def scan(
    layout: Layout, rows: Cells, n_threads: int, trace: bool = False
) -> tuple[Entries, np.ndarray, np.ndarray]:
    """The entries, their origins if they are traced, and the bytes that origins point into."""
    n_rows, (offsets, text) = rows.n_rows, rows.buffers()
    n_bytes = np.zeros(n_rows, np.int64)
    for column in layout.texts:
        ends = offsets[column * n_rows : (column + 1) * n_rows + 1]
        n_bytes += ends[1:] - ends[:-1]
    # Room for the worst case, a word a byte. Pages that are never written take no memory.
    per_byte, n_parts = max(layout.ngrams, 2), len(layout.parts)
    longest, total = int(n_bytes.max(initial=0)), int(n_bytes.sum())
    most, bound = longest * per_byte + n_parts, total * per_byte + n_parts * n_rows
    cost = _COST_PER_ENTRY * (total // 2 + n_parts * n_rows)
    n_threads = max(1, min(threads.threads_for(cost, n_threads), bound // most))
    slab, room = (0, bound) if n_threads == 1 else (_SLAB, 2 * bound + n_threads * _SLAB)
    task = _Scan(
        _Features(
            *layout.arrays,
            layout.ngrams,
            offsets,
            text,
            np.ascontiguousarray(rows.numbers),
            alphabet(),
        ),
        _Scratch(
            np.empty((n_threads, 3 * longest + _GAP), np.uint64),
            np.empty((n_threads, most + _GAP), np.uint64),
            np.empty((n_threads, most + _GAP), np.float32),
            np.empty((n_threads, most + _GAP), np.int64),
            np.empty((n_threads, 8 * most + 2 * _GAP), np.int32),
        ),
        np.empty((n_threads, n_parts, min(_TILE + _GAP, n_rows)), np.uint64),
        np.empty((n_threads, n_parts, min(_TILE + _GAP, n_rows)), np.float32),
        slab,
        np.zeros((n_threads + 1) * _GAP, np.int64),
        np.empty((n_rows, len(layout.texts) + 2), np.int64),
        pooled(room, np.uint64),
        pooled(room, np.float32),
        pooled(room * trace, np.int64),
    )
    threads.run(task, n_rows, n_threads, cost)
    used = task.cursors[0]
    return Entries(task.bounds, task.keys[:used], task.values[:used]), task.origins, text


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
    slot = key & mask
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

    def fill(self, part: int, top: int, n_rows: int, keys: np.ndarray, values: np.ndarray) -> None:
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
            for i in range(n_rows):
                number = numbers[u64(i)]
                if kind == NONE:
                    values[u64(i)] = _scaled(number, scale)
                else:
                    code = _exact(number) if kind == EXACT else u64(_bin(number, scale))
                    keys[u64(i)] = mix(keys[u64(i)] + code)


@inlined
def _exact(number: float) -> Any:
    """A fraction would never recur, and counts as missing."""
    is_whole = abs(number) < 2.0**63 and np.int64(number) == number
    return u64(np.int64(number)) if is_whole else u64(1 << 63)


@inlined
def _bin(number: float, scale: np.ndarray) -> int:
    """How many edges are at most the number, or NONE if it is missing."""
    low: Any = FIRST_EDGE - 1
    n_left = len(scale) - FIRST_EDGE + 1
    while n_left > 1:
        half = n_left >> 1
        low += half & -np.int64(scale[u64(low + half)] <= number)
        n_left -= half
    return NONE if math.isnan(number) else low + 1 - FIRST_EDGE


@inlined
def _scaled(number: float, scale: np.ndarray) -> float:
    value, linear = (number - scale[0]) / scale[1], scale[2]
    if not abs(value) > linear:
        return 0.0 if math.isnan(value) else value
    tail = linear + math.log(abs(value) / linear)
    return math.copysign(tail, value) if math.isfinite(value) else 0.0


@compiled
class _Scratch(NamedTuple):
    """The row at hand: with a first axis of threads, or as one thread's own."""

    words: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    origins: np.ndarray
    seen: np.ndarray

    def put(self, i: int, key: Any, value: float, origin: int) -> int:
        self.keys[u64(i)], self.values[u64(i)], self.origins[u64(i)] = key, value, origin
        return i + 1

    def count_ngrams(self, end: int, n_words: int, ngrams: int, seed: Any, part: int) -> int:
        words, mask = self.words, clear(self.seen, 4 * n_words * max(ngrams, 2))
        for first in range(n_words):
            key, (_, begin, _) = seed, word_at(words, first)
            # Words touch only in scripts with no spaces, where one character says too little.
            paired = ngrams == 1 and word_at(words, first)[2] >= word_at(words, first + 1)[1]
            for last in range(first, min(first + ngrams + paired, n_words)):
                word, _, stop = word_at(words, last)
                key = mix(key + word)
                place = seat(self.seen, mask, self.keys, key, end)
                if place < end:
                    self.values[u64(place)] += 1
                else:
                    span = begin << LENGTH_BITS | min(stop - begin, (1 << LENGTH_BITS) - 1)
                    end = self.put(end, key, 1.0, span << PART_BITS | part)
        return end


@compiled
class _Scan(NamedTuple):
    features: _Features
    scratch: _Scratch
    tile_keys: np.ndarray  # (threads, parts, rows)
    tile_values: np.ndarray
    slab: int
    cursors: np.ndarray  # how much is claimed, and then each thread's place and end in its slab
    bounds: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    origins: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        words, keys, values, origins, seen = self.scratch
        own = _Scratch(words[thread], keys[thread], values[thread], origins[thread], seen[thread])
        tile_keys, tile_values = self.tile_keys[thread], self.tile_values[thread]
        n_plain = len(tile_keys) - (self.bounds.shape[1] - 2)
        for row in range(start, stop):
            place = (row - start) % _TILE
            if place == 0:
                n_rows = min(_TILE, stop - row)
                for part in range(len(tile_keys)):
                    self.features.fill(part, row, n_rows, tile_keys[part], tile_values[part])
            n_ngrams = self.collect(own, row, n_plain, tile_keys[:, place])
            first = self.claim(thread, n_plain + n_ngrams)
            for group in range(self.bounds.shape[1]):
                self.bounds[row, group] += first
            for part in range(n_plain):
                self.keys[u64(first + part)] = tile_keys[u64(part), u64(place)]
                self.values[u64(first + part)] = tile_values[u64(part), u64(place)]
                if len(self.origins):
                    self.origins[u64(first + part)] = row << LENGTH_BITS + PART_BITS | part
            first += n_plain
            for i in range(n_ngrams):
                self.keys[u64(first + i)] = own.keys[u64(i)]
                self.values[u64(first + i)] = own.values[u64(i)]
                if len(self.origins):
                    self.origins[u64(first + i)] = own.origins[u64(i)]

    def collect(self, own: _Scratch, row: int, n_plain: int, keys: np.ndarray) -> int:
        """Put the n-grams of a row's texts in `own`, and return their number."""
        features, bounds, end = self.features, self.bounds[row], 0
        bounds[0], bounds[1] = 0, n_plain
        for part in range(n_plain, len(features.parts)):
            start, stop = features.span(features.parts[part, 2], row)
            n_words = features.alphabet.split(features.text, start, stop, own.words)
            if n_words >= features.parts[part, 3]:
                end = own.count_ngrams(end, n_words, features.ngrams, keys[part], part)
            bounds[part - n_plain + 2] = n_plain + end
        return end

    def claim(self, thread: int, n_entries: int) -> int:
        mine = (thread + 1) * _GAP
        if self.cursors[mine] + n_entries > self.cursors[mine + 1]:
            size = max(n_entries, self.slab)
            self.cursors[mine] = fetch_add(self.cursors, 0, size)
            self.cursors[mine + 1] = self.cursors[mine] + size
        self.cursors[mine] += n_entries
        return self.cursors[mine] - n_entries
