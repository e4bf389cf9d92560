"""Degrees in the conflict graph, without building it.

Each pass over the matrix gives the exact degrees of a few probe rows. Every column gets a bit mask
of the probes that hold it, so the OR of a row's masks says which probes that row meets.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hogwild.data.matrix import Matrix
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load

PROBES = 128  # in each of the two graphs of a pass: with all columns, and with the cold ones
CONFIDENCE, _Z = 0.95, 1.96
QUANTILES = (0.0, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0)
_HEAVIEST = 4  # probes spent on the rows most likely to have the largest degree
_LOW_BITS = np.uint64(0x0101010101010101)
_ROWS_PER_FLUSH = 255  # what a byte can count


@dataclass(frozen=True)
class Degrees:
    """In an estimate, `max_degree` is the largest among the probes, so a lower bound."""

    average_degree: float
    interval: tuple[float, float]
    max_degree: int
    quantiles: dict[float, int]


def exact(matrix: Matrix, cold: np.ndarray, n_threads: int) -> list[Degrees]:
    """The degrees with all columns, and with only those marked in `cold`."""
    prober = _Prober(matrix, cold, n_threads)
    batches = np.split(np.arange(matrix.n_rows), range(PROBES, matrix.n_rows, PROBES))
    degrees = np.concatenate([prober.degrees(np.array([rows, rows])) for rows in batches], axis=1)
    return [_summary(each, np.ones(len(each)), (each.mean(),) * 3) for each in degrees]


def sum_rows(matrix: Matrix, first: np.ndarray, second: np.ndarray, n_threads: int) -> np.ndarray:
    """For two numbers a column, their sums over each row's columns: shape (2, rows)."""
    sums = np.empty((2, matrix.n_rows), np.float32)
    task = _SumRows(matrix, np.column_stack([first, second]).astype(np.int32), sums)
    threads.run(task, matrix.n_rows, n_threads, matrix.cost)
    return sums


def estimate(
    matrix: Matrix, counts: np.ndarray, cold: np.ndarray, n_threads: int, rng: np.random.Generator
) -> list[Degrees]:
    """The same from one pass. Rows that can have a high degree are the likelier probes."""
    n_rows, n_drawn = matrix.n_rows, PROBES - _HEAVIEST
    # A row meets no more rows than its columns hold, and no more than there are.
    caps = np.minimum(sum_rows(matrix, counts - 1, (counts - 1) * cold, n_threads), n_rows - 1)
    caps_means = caps.mean(axis=1, dtype=float)
    probes = np.zeros((2, PROBES), np.intp)
    for graph in np.flatnonzero(caps_means):
        # Half of the chance is spread evenly, so that rows of low degree are seen too.
        ladder = np.cumsum(caps[graph] + caps_means[graph])
        probes[graph, :n_drawn] = np.searchsorted(ladder, rng.random(n_drawn) * ladder[-1])
        parts = np.array_split(caps[graph], min(_HEAVIEST, n_rows))
        heaviest = np.cumsum([0, *map(len, parts)])[:-1] + [part.argmax() for part in parts]
        probes[graph, n_drawn:] = np.resize(heaviest, _HEAVIEST)

    results = []
    degrees = _Prober(matrix, cold, n_threads).degrees(probes)
    for cap, mean, rows, found in zip(caps, caps_means, probes, degrees, strict=True):
        weights = 2 * mean / (cap[rows] + mean) if mean else np.ones(PROBES)
        weights[n_drawn:] = 0
        largest = 2 * mean * cap.max() / (cap.max() + mean) if mean else 0.0
        results.append(
            _summary(found, weights, _interval((found * weights)[:n_drawn], largest, mean))
        )
    return results


def _interval(samples: np.ndarray, largest: float, ceiling: float) -> tuple[float, float, float]:
    """Agresti and Coull's device, two extra samples at each extreme, covers what went undrawn."""
    padded = np.concatenate([samples, [0, 0, largest, largest]])
    reach, mean = _Z * padded.std(ddof=1) / math.sqrt(len(padded)), min(samples.mean(), ceiling)
    return (
        mean,
        max(0, min(mean, padded.mean() - reach)),
        min(ceiling, max(mean, padded.mean() + reach)),
    )


def _summary(degrees: np.ndarray, weights: np.ndarray, average: tuple[float, ...]) -> Degrees:
    levels = np.quantile(degrees, QUANTILES, weights=weights, method="inverted_cdf").tolist()
    quantiles = dict(zip(QUANTILES, [*levels[:-1], int(degrees.max())], strict=True))
    return Degrees(
        float(average[0]), (float(average[1]), float(average[2])), quantiles[1.0], quantiles
    )


@compiled
class _SumRows(NamedTuple):
    matrix: Matrix
    numbers: np.ndarray
    sums: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for row in range(start, stop):
            one = other = 0
            position, last = self.matrix.span(row)
            while position < last:
                column, _ = self.matrix.entry(position, 0)
                one += load(self.numbers, column, 0)
                other += load(self.numbers, column, 1)
                position += 1
            self.sums[0, row], self.sums[1, row] = one, other


class _Prober:
    def __init__(self, matrix: Matrix, cold: np.ndarray, n_threads: int) -> None:
        self._matrix, self._cold, self._n_threads = matrix, cold, n_threads
        self._slots = np.zeros(matrix.n_columns, np.uint32)  # 0 for columns that no probe holds

    def degrees(self, probes: np.ndarray) -> np.ndarray:
        """For two lists of rows, their degrees in the first and in the second graph."""
        matrix = self._matrix
        n_entries = int((matrix.indptr[probes + 1] - matrix.indptr[probes]).sum())
        masks = np.zeros((min(n_entries, matrix.n_columns) + 1, 4), np.uint64)
        columns = np.zeros(len(masks), np.intp)
        threads.run(_Mark(matrix, probes, self._cold, self._slots, columns, masks), 1, 1, n_entries)
        met = np.zeros((self._n_threads, 4, 64), np.int64)
        counters = np.zeros((self._n_threads, 8, 8), np.uint64)
        threads.run(
            _Meet(matrix, self._slots, masks, counters, met),
            matrix.n_rows,
            self._n_threads,
            matrix.cost,
        )
        self._slots[columns] = 0
        # A probe with any column meets itself.
        return np.maximum(met.sum(axis=0).reshape(2, PROBES)[:, : probes.shape[1]] - 1, 0)


@compiled
class _Mark(NamedTuple):
    matrix: Matrix
    probes: np.ndarray
    cold: np.ndarray
    slots: np.ndarray
    columns: np.ndarray
    masks: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        n_slots = 0
        for graph in range(2):
            for probe in range(self.probes.shape[1]):
                row = self.probes[graph, probe]
                for i in range(self.matrix.n_touched(row)):
                    column = self.matrix.touched(row, i)
                    if graph == 0 or self.cold[column]:
                        if self.slots[column] == 0:
                            n_slots += 1
                            self.slots[column], self.columns[n_slots] = n_slots, column
                        bit = np.uint64(1) << np.uint64(probe % 64)
                        self.masks[self.slots[column], 2 * graph + probe // 64] |= bit


@compiled
class _Meet(NamedTuple):
    matrix: Matrix
    slots: np.ndarray
    masks: np.ndarray
    counters: np.ndarray  # [word, b] counts bit b of each of the word's bytes, in that byte
    met: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        counters, met = self.counters[thread], self.met[thread]
        for batch in range(start, stop, _ROWS_PER_FLUSH):
            for row in range(batch, min(batch + _ROWS_PER_FLUSH, stop)):
                words = self.union(row)
                for word in range(4):
                    for bit in range(8):
                        counters[word, bit] += (words[word] >> np.uint64(bit)) & _LOW_BITS
            for word in range(4):
                for probe in range(64):
                    met[word, probe] += np.uint8(counters[word, probe % 8] >> np.uint64(probe & 56))
                for bit in range(8):
                    counters[word, bit] = 0

    def union(self, row: int) -> tuple[np.uint64, ...]:
        a = b = c = d = np.uint64(0)
        position, last = self.matrix.span(row)
        while position < last:
            slot = load(self.slots, self.matrix.entry(position, 0)[0], 0)
            a, b = a | load(self.masks, slot, 0), b | load(self.masks, slot, 1)
            c, d = c | load(self.masks, slot, 2), d | load(self.masks, slot, 3)
            position += 1
        return a, b, c, d
