"""The scales and offsets of a stream's columns, estimated so that wild values do not count.

A column's scale is its root mean square, unless that is due to a few values far above the rest.
Those are wild, as long as they stay few. Once they recur they are the column's tail, and count.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hogwild.data import validation
from hogwild.data.matrix import Matrix
from hogwild.kernels import sums, threads
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, add_atomically, load, log, maximum, store

# Over a column's values other than 0: Σ 1, Σ log x², Σ x², and how many were wild.
COUNT, LOGS, SQUARES, N_WILD = range(4)
# A column's scale squared, its COUNT or 1, and 1 / the limit on (x / scale)², or 0 for none.
SQUARE, N_VALUES, GUARD = range(3)
_HAS_SUSPECTS, _TOO_LARGE = range(2)
_AHEAD = 32  # non-zeros: enough to cover a trip to memory
WILD = 6.0  # times the scale: harm from a wild value against learning from a long tail
_FEW, _FEW_SHARE = 4, 1e-3  # wild values in a column: so many, and this share of all
_SUSPECT = 1.2  # times the usual square: a mean square above it calls for counting them
RECURRING = 1e200  # an N_WILD that is never few again
_HEAVIEST_TAIL = 9.0  # the mean of x² over its geometric mean: 3.6 for normal values
_SAMPLED_ROWS = 64  # put a median within a sixth of a standard deviation
_NO_SAMPLE = [np.empty(0)] * _SAMPLED_ROWS
_TRIMMED_ROWS = 3  # of the sample: values that are rarer than this can be wild
_FIRST_SURVEY, _SURVEY_SPACING = 8, 1.25  # in rows, and their growth: fresh centres against time
# Centring copies the batch. It pays if one column lies this many deviations from 0, or if the
# squares of all such distances add up to this share of a row's length.
_FAR, _CROWDING = 4.0, 0.5


def add_moments(matrix: Matrix, moments: np.ndarray, n_threads: int) -> None:
    """Add to each column's COUNT, LOGS and SQUARES."""
    n_copies = sums.affordable_copies(matrix.cost, matrix.n_columns, n_threads)
    copies = np.zeros((n_copies, *moments.shape)) if n_copies > 1 else moments[None]
    threads.run(_Moments(matrix, copies), matrix.n_rows, n_copies, matrix.cost)
    if n_copies > 1:
        moments += sums.add_up(copies)


@compiled
class _Moments(NamedTuple):
    matrix: Matrix
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        totals, end = self.totals[thread], len(self.matrix.values) - 1
        for row in range(start, stop):
            first, last = self.matrix.span(row)
            for position in range(first, last):
                column, value = self.matrix.entry(position, first)
                prefetch(totals, self.matrix.entry(min(position + _AHEAD, end), first)[0])
                square = np.float64(value) * value
                if square:
                    add(totals, column, COUNT, 1.0)
                    add(totals, column, SQUARES, square)
                    if square != 1:
                        add(totals, column, LOGS, log(square))


def usual_scales(moments: np.ndarray, prior: float, n_threads: int) -> tuple[np.ndarray, bool]:
    """Each column's SQUARE, N_VALUES and GUARD, and whether some may have wild values."""
    scales, flags = np.empty((len(moments), 3)), np.zeros(2, bool)
    threads.run(_Scales(moments, prior, scales, flags), len(scales), n_threads, 8 * len(scales))
    if flags[_TOO_LARGE]:
        raise ValueError("X holds values too large to square")
    return scales, flags[_HAS_SUSPECTS]


@compiled
class _Scales(NamedTuple):
    """A column's mean square, unless that is far above what the geometric mean suggests."""

    moments: np.ndarray
    prior: float  # what a column starts out as, for its first few values may be freakishly small
    scales: np.ndarray
    flags: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        moments, scales = self.moments, self.scales
        for column in range(start, stop):
            count = maximum(load(moments, column, COUNT), 1.0)
            rarity = 1 / count
            usual = whole = load(moments, column, SQUARES) * rarity
            limit = math.log(_HEAVIEST_TAIL) + load(moments, column, LOGS) * rarity
            if log(whole) > limit:
                usual = math.exp(limit)
            usual += self.prior * rarity**4
            # A limit on values that recur would bias the fit, so their columns have none.
            store(scales, column, GUARD, (load(moments, column, N_WILD) < RECURRING) / WILD**2)
            store(scales, column, SQUARE, usual)
            store(scales, column, N_VALUES, count)
            if whole > _SUSPECT * usual:
                self.flags[_HAS_SUSPECTS] = True
            if not whole * count < 1e280:
                self.flags[_TOO_LARGE] = True


def admit_tails(
    matrix: Matrix, moments: np.ndarray, scales: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Let wild values that recur count in the scales.

    Returns the columns in which this batch is the first to show that, and how their scales grow.
    """
    usual, n_wild = scales[:, SQUARE], moments[:, N_WILD]
    suspects = np.flatnonzero(moments[:, SQUARES] > _SUSPECT * usual * moments[:, COUNT])
    counts = moments[suspects, COUNT]
    whole, undecided = moments[suspects, SQUARES] / counts, n_wild[suspects] < RECURRING
    if undecided.any():
        limits = np.full(len(usual), np.inf)
        limits[suspects] = np.maximum(WILD**2 * usual[suspects], whole)
        threads.run(_CountWild(matrix, limits, moments), matrix.n_rows, n_threads, matrix.cost)
    recurring = n_wild[suspects] > _FEW + _FEW_SHARE * counts
    growth, tails = np.sqrt(whole / usual[suspects]), suspects[recurring]
    n_wild[tails], usual[tails], scales[tails, GUARD] = RECURRING, whole[recurring], 0
    return suspects[recurring & undecided], growth[recurring & undecided]


@compiled
class _CountWild(NamedTuple):
    matrix: Matrix
    limits: np.ndarray
    moments: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for row in range(start, stop):
            first, last = self.matrix.span(row)
            for position in range(first, last):
                column, value = self.matrix.entry(position, first)
                if np.float64(value) * value > load(self.limits, column, 0):
                    add_atomically(self.moments, column, N_WILD, 1.0)


@dataclass(frozen=True)
class Centring:
    """The columns that have an offset, found from a uniform sample of all rows so far.

    Only a column that most rows store can have one, so centring at most doubles the non-zeros.
    """

    indices: list[np.ndarray] = field(default_factory=list)  # of each sampled row
    values: list[np.ndarray] = field(default_factory=list)
    n_rows: int = 0
    next_survey: int = _FIRST_SURVEY
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # ascending
    centres: np.ndarray = field(default_factory=lambda: np.empty(0))
    variances: np.ndarray = field(default_factory=lambda: np.empty(0))

    def after(self, matrix: Matrix, rng: np.random.Generator) -> "Centring":
        """Each place in the sample goes to the batch, with the batch's share of all rows."""
        n_rows = self.n_rows + matrix.n_rows
        indices, values = list(self.indices or _NO_SAMPLE), list(self.values or _NO_SAMPLE)
        drawn = rng.random(_SAMPLED_ROWS)
        for place in (drawn < matrix.n_rows / n_rows).nonzero()[0].tolist():
            row = min(int(drawn[place] * n_rows), matrix.n_rows - 1)
            span = slice(matrix.indptr[row], matrix.indptr[row + 1])
            stored = matrix.values[span].nonzero()[0]
            values[place] = matrix.values[span][stored]
            indices[place] = stored if matrix.indices is None else matrix.indices[span][stored]
        survey = self.next_survey, self.columns, self.centres, self.variances
        result = Centring(indices, values, n_rows, *survey)
        return result._surveyed() if n_rows >= self.next_survey else result

    def _surveyed(self) -> "Centring":
        columns, sample = self._frequent_columns()
        centres = np.median(sample, axis=0)
        squares = np.sort((sample - centres) ** 2, axis=0)
        variances = np.minimum(squares, squares[-1 - _TRIMMED_ROWS]).mean(axis=0)
        is_indicator = ((sample == centres) | (sample == 0)).all(axis=0)
        chosen = (variances > 0) & ~is_indicator
        distances = centres[chosen] ** 2 / variances[chosen]
        row_length = sum(map(len, self.values)) / _SAMPLED_ROWS
        chosen &= distances.max(initial=0) > _FAR**2 or distances.sum() > _CROWDING * row_length
        return replace(
            self,
            next_survey=math.ceil(_SURVEY_SPACING * self.n_rows),
            columns=columns[chosen],
            centres=centres[chosen],
            variances=variances[chosen],
        )

    def _frequent_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that most sampled rows store, and the sample of them as a dense array."""
        indices = np.concatenate(self.indices, dtype=np.int64, casting="unsafe")
        columns, places, counts = np.unique(indices, return_inverse=True, return_counts=True)
        indptr = np.cumsum([0, *map(len, self.values)])
        sample = sparse.csr_array(
            (np.concatenate(self.values, dtype=float), places, indptr),
            (_SAMPLED_ROWS, len(columns)),
        )
        frequent = 2 * counts > _SAMPLED_ROWS
        return columns[frequent], sample[:, frequent].toarray()

    def among(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where these features have centred columns, and their centres and variances."""
        if not len(self.columns):
            return self.columns, self.centres, self.variances
        nearest = self.columns.searchsorted(features, "right") - 1
        places = np.flatnonzero(self.columns[nearest] == features)
        return places, self.centres[nearest[places]], self.variances[nearest[places]]

    def applied(self, matrix: Matrix, n_threads: int) -> Matrix:
        """The batch less the centres. Every row then stores every centred column."""
        if not len(self.columns):
            return matrix
        n_rows, shape = matrix.n_rows, (matrix.n_rows, matrix.n_columns)
        if matrix.indices is None:
            centres = np.zeros(matrix.n_columns)
            centres[self.columns] = self.centres
            values = matrix.values.reshape(shape) - centres
            return matrix._replace(values=validation.read_only(values.reshape(-1)))
        indptr = np.arange(n_rows + 1) * len(self.columns)
        offsets = sparse.csr_matrix(
            (np.tile(self.centres, n_rows), np.tile(self.columns, n_rows), indptr), shape
        )
        # On rows that are not sorted, SciPy would take memory for every column.
        centred = validation.to_scipy(validation.as_matrix(matrix, n_threads, sort=True)) - offsets
        return validation.csr(centred.indptr, centred.indices, centred.data, matrix.n_columns)
