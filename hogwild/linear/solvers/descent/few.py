"""Narrow descent on wide data, for as long as L1 keeps all but a few columns out of play."""

import math
from typing import NamedTuple

import numpy as np

from hogwild.data import validation
from hogwild.data.columns import Columns
from hogwild.data.matrix import Matrix
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.descent.base import NEAR
from hogwild.linear.solvers.descent.narrow import NarrowDescent, Part
from hogwild.linear.solvers.newton import cost, products

_STAYING = 0.3  # the share of the columns in play that usually end with a weight


class FewColumnsDescent(NarrowDescent):
    """It is stuck once a fit of the columns in play would cost more than the budget."""

    def __init__(self, problem: Problem, start: np.ndarray | None, budget: float) -> None:
        self._budget, self._has_outgrown = budget, False
        super().__init__(problem, start, None)
        self._ready: np.ndarray | None = self._survey()  # for the first epoch

    @property
    def is_stuck(self) -> bool:
        return self._has_outgrown or super().is_stuck

    def expected_gap(self) -> float:
        """The estimate sees only the columns that have been brought in."""
        return math.inf if self._is_short else super().expected_gap()

    def share_in_play(self, columns: Columns) -> float:
        """Of the non-zeros."""
        return float(columns.share[self._in_play[:-1]].sum() / (columns.share.sum() + 1e-300))

    def epoch(self) -> bool:
        if not self.is_stuck:
            pulls = self._survey() if self._ready is None else self._ready
            self._ready = None
            if not self._has_outgrown:
                self._step(pulls)
        return True

    def _survey(self) -> np.ndarray:
        """Bring in the columns that want a weight, and return the pulls."""
        pulls = self._pulls(self._rows.forces)
        urges, l1 = np.abs(pulls), self.problem.l1
        urges[self._weights != 0] = urges[-1] = np.inf
        in_play = self._in_play = np.flatnonzero(urges > NEAR * l1)
        wanted = urges > l1
        is_loose = self._part is not None and 2 * len(in_play) < len(self._part.places)
        if is_loose or self._lacks(wanted):
            self._has_outgrown = not self._choose(in_play, urges[in_play])
        self._is_short = self._has_outgrown or self._lacks(wanted)
        return pulls

    def _lacks(self, wanted: np.ndarray) -> bool:
        return self._part is None or bool(wanted[self._part.places].sum() < wanted.sum())

    def _choose(self, in_play: np.ndarray, urges: np.ndarray) -> bool:
        """The weights that are not 0, and as many again of those that are pulled hardest.

        Says whether the budget allows them.
        """
        problem, n_used = self.problem, int(np.isinf(urges).sum())
        fewest = int(np.cbrt(problem.matrix.cost))  # solving so many costs less than a pass
        count = min(n_used + max(n_used, fewest), len(in_play))
        size = max(count, int(_STAYING * len(in_play)))
        if cost.of_narrow_descent(problem, size, 0.0) > self._budget:
            return False
        places = np.sort(in_play[np.argsort(-urges)[:count]])
        matrix = select(problem.matrix, places[:-1], problem.n_threads)
        gram = products.Gram(matrix, problem.n_threads)
        if cost.of_narrow_descent(problem, size, gram.cost) > self._budget:
            return False
        self._part, self._rows.bends[:] = Part.of(problem, gram, places), self._rows.curvatures
        return True


def select(matrix: Matrix, columns: np.ndarray, n_threads: int) -> Matrix:
    """A copy of these columns."""
    numbers = np.zeros(matrix.n_columns, np.uint32)
    numbers[columns] = np.arange(1, len(columns) + 1)
    starts = np.zeros(matrix.n_rows + 1, np.int64)
    task = _Select(
        matrix, numbers, starts, np.empty(0, np.uint32), np.empty_like(matrix.values[:0])
    )
    threads.run(task, matrix.n_rows, n_threads, matrix.cost)
    size = np.cumsum(starts, out=starts)[-1]
    if size:
        task = task._replace(
            indices=np.empty(size, np.uint32), values=np.empty(size, task.values.dtype)
        )
        threads.run(task, matrix.n_rows, n_threads, matrix.cost)
    return validation.csr(starts, task.indices, task.values, len(columns))


@compiled
class _Select(NamedTuple):
    """Counts each row's entries or, once it has `indices` to fill, copies them."""

    matrix: Matrix
    numbers: np.ndarray  # from 1, and 0 for a column that is left out
    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for row in range(start, stop):
            if len(self.indices):
                self.copy(row)
            else:
                count = 0
                for i in range(self.matrix.n_touched(row)):
                    count += load(self.numbers, self.matrix.touched(row, i), 0) > 0
                store(self.starts, row + 1, 0, count)

    def copy(self, row: int) -> None:
        """Every entry is written, and most are written over: a branch would be mispredicted."""
        position = first = self.matrix.span(row)[0]
        place, end = load(self.starts, row, 0), load(self.starts, row + 1, 0)
        while place < end:
            column, value = self.matrix.entry(position, first)
            number = np.int64(load(self.numbers, column, 0))
            store(self.indices, place, 0, number - 1)
            store(self.values, place, 0, value)
            place += number > 0
            position += 1
