"""X in two blocks: the core, which is its fullest columns, and the tail, stored by column."""

import itertools
from typing import NamedTuple

import numpy as np

from hogwild.data import validation
from hogwild.data.columns import Columns
from hogwild.data.matrix import Matrix
from hogwild.engine.weights import plain
from hogwild.kernels import sums, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store
from hogwild.linear.solvers.newton import products

_ROWS = 32  # for each column, in a sample that shows a Hessian to within about a third
_PIVOTING = 2  # solving the core costs about its size cubed, over this
_PART = 0.5  # what the core may cost an epoch, in passes: fewer turns against dearer ones


class Blocks(NamedTuple):
    """Weights are laid out as the core's, the intercept, and the tail's."""

    core: Matrix
    tail: Matrix  # transposed: its rows are columns of X
    origin: np.ndarray  # the number in X of each column: the core's, and then the tail's
    typical: np.ndarray  # each core column's variance, over the share of rows that store it
    gram: products.Gram  # of the core
    sampled: float  # how many rows the core's Hessian can afford

    def places(self, listed: np.ndarray) -> np.ndarray:
        """Of the core's weights, the intercept, and those of the tail's that are listed."""
        size = self.core.n_columns + 1
        return np.concatenate([np.arange(size), size + listed])

    def times_into(self, margins: np.ndarray, weights: np.ndarray, n_threads: int) -> None:
        size = self.core.n_columns + 1
        products.times_into(margins, self.core, weights[:size], n_threads)
        margins += products.transposed_packed(self.tail, weights[size:], n_threads)[:-1]

    def pulls(self, forces: np.ndarray, listed: np.ndarray, n_threads: int) -> np.ndarray:
        """The rows' forces, summed on the weights at those `places`."""
        on_core = products.transposed_packed(self.core, forces, n_threads)
        return np.concatenate([on_core, self.on_tail(forces, listed, n_threads)])

    def on_tail(
        self, forces: np.ndarray, listed: np.ndarray, n_threads: int, squared: bool = False
    ) -> np.ndarray:
        """With `squared`, by the squares of the columns' entries."""
        task = _Gather(self.tail, listed, forces, squared, np.empty(len(listed)))
        threads.run(task, len(listed), n_threads, self.tail.cost)
        return task.totals


def split(matrix: Matrix, columns: Columns, n_threads: int) -> Blocks:
    """Copies X."""
    budget = _PART * matrix.cost
    fullest, per_row = _fullest(columns.share, matrix.n_rows, budget)
    core, tail, origin = _copy(matrix, fullest, n_threads)
    own = columns.take(origin[: core.n_columns])
    typical = np.maximum(own.mean_square - own.mean**2, 0) / np.maximum(own.share, 1 / own.n_rows)
    return Blocks(core, tail, origin, typical, products.Gram(core, n_threads), budget / per_row)


def _fullest(share: np.ndarray, n_rows: int, budget: float) -> tuple[np.ndarray, float]:
    """As many columns as the budget allows, and what a row costs their Hessian."""
    most = min(int(np.cbrt(_PIVOTING * budget)), len(share))
    fullest = np.argpartition(-share, most - 1)[:most]
    fullest = fullest[np.argsort(-share[fullest], kind="stable")]
    sizes = np.arange(1, most + 1)
    per_row = np.minimum(*products.gram_row_costs(sizes, 1 + np.cumsum(share[fullest]) ** 2))
    size = int(np.count_nonzero(np.minimum(_ROWS * sizes, n_rows) * per_row <= budget)) or 1
    return fullest[:size], per_row[size - 1]


def _copy(matrix: Matrix, core: np.ndarray, n_threads: int) -> tuple[Matrix, Matrix, np.ndarray]:
    """A counting sort. Each thread has a stripe of the rows, and its own place in every column."""
    n_stripes = sums.affordable_copies(matrix.cost, matrix.n_columns, n_threads)
    edges = np.arange(n_stripes + 1) * matrix.n_rows // n_stripes
    places = np.zeros((n_stripes, matrix.n_columns), np.int64)
    starts = np.zeros(matrix.n_rows + 1, np.int64)
    is_core = np.zeros(matrix.n_columns, np.uint8)
    is_core[core] = 1
    indices, values = np.empty(len(matrix.values), np.uint32), np.empty_like(matrix.values)
    task = _Sort(matrix, edges, is_core, places, starts, indices[:0], values)
    threads.run(task, n_stripes, n_stripes, matrix.cost, grain=1)

    in_core = np.cumsum(starts, out=starts)[-1]
    lengths = places.sum(axis=0)
    used = np.flatnonzero(lengths)
    ends = np.cumsum(lengths)
    places[-1] = in_core + ends - places[-1]
    for later, stripe in itertools.pairwise(places[::-1]):
        np.subtract(later, stripe, out=stripe)
    places[:, core] = np.arange(len(core))
    threads.run(task._replace(indices=indices), n_stripes, n_stripes, matrix.cost, grain=1)
    return (
        validation.csr(starts, indices[:in_core], values[:in_core], len(core)),
        validation.csr(np.append(0, ends[used]), indices[in_core:], values[in_core:], edges[-1]),
        np.concatenate([core, used]),
    )


@compiled
class _Sort(NamedTuple):
    """Counts or, once it has `indices` to fill, moves. A core column's place is its new number.

    The choice between core and tail is arithmetic, since a branch would be mispredicted.
    """

    matrix: Matrix
    edges: np.ndarray
    is_core: np.ndarray
    places: np.ndarray
    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def work(self, thread: int, stripe: int, _: int) -> None:
        places, moving = self.places[stripe], len(self.indices) > 0
        for row in range(self.edges[stripe], self.edges[stripe + 1]):
            first, last = self.matrix.span(row)
            in_row = load(self.starts, row, 0) if moving else 0
            for position in range(first, last):
                column, value = self.matrix.entry(position, first)
                core, place = np.int64(load(self.is_core, column, 0)), load(places, column, 0)
                if moving:
                    target = place + core * (in_row - place)
                    store(self.indices, target, 0, row + core * (place - row))
                    store(self.values, target, 0, value)
                store(places, column, 0, place + 1 - core)
                in_row += core
            if not moving:
                store(self.starts, row + 1, 0, in_row)


@compiled
class _Gather(NamedTuple):
    tail: Matrix
    listed: np.ndarray
    forces: np.ndarray
    squared: bool
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for i in range(start, stop):
            column, total = load(self.listed, i, 0), 0.0
            if self.squared:
                first, last = self.tail.span(column)
                for position in range(first, last):
                    row, value = self.tail.entry(position, first)
                    total += value * load(self.forces, row, 0) * value
            else:
                total = self.tail.dot(column, plain(self.forces, 0), 0, total)
            store(self.totals, i, 0, total)
