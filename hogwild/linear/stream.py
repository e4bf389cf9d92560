"""Learning from a stream: what `partial_fit` keeps, and how a batch changes it.

A batch is centred, and learnt on a copy of the rows of the state that it touches. Only then is the
copy written back, so a batch that fails leaves no trace.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hogwild.data import columns, running
from hogwild.data.matrix import Matrix
from hogwild.data.running import Centring
from hogwild.data.validation import NO_WEIGHTS
from hogwild.engine import order, planner
from hogwild.engine.engine import new_table
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes
from hogwild.linear.objective import INTERCEPT_ROW, OVERFLOW, Problem
from hogwild.linear.solvers import adagrad

_RATE = 0.7  # the margin that a row of new features can move: early progress against noise
_CAUTION = 0.25  # in typical squared slopes: slow first steps against wild ones
_STEEPEST = 2.0  # a residual beyond this many times the targets' reach comes from a wild row
_CLASS_REACH = 2.0  # from one label to the other
_ENTRIES_PER_COLUMN = 4  # a batch this large can afford to plan for replicas
_GLOBALS = np.arange(N_GLOBALS)


class Lesson(NamedTuple):
    """What a batch has taught, before it is written to the stream's arrays."""

    stream: "Stream"
    plan: Plan
    features: np.ndarray  # that the batch touches
    table: np.ndarray  # their rows of the stream's arrays
    moments: np.ndarray

    def commit(self) -> None:
        """Doing this again is harmless."""
        self.stream.table[:N_GLOBALS] = self.table[:N_GLOBALS]
        _put_rows(self.stream.table[N_GLOBALS:], self.features, self.table[N_GLOBALS:])
        _put_rows(self.stream.moments, self.features, self.moments)


def _take_rows(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`array[places]`, with any vectors on whole cache lines."""
    if array.ndim < 3:
        return array.take(places, axis=0)
    raw = np.empty(len(places) * array.strides[0] + lanes.CACHE_LINE, np.uint8)
    shape, offset = (len(places), *array.shape[1:]), -raw.ctypes.data % lanes.CACHE_LINE
    return array.take(places, 0, np.ndarray(shape, array.dtype, raw, offset), "clip")


def _put_rows(array: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """`array[places] = rows`, but several times as fast, as each row moves as one item."""
    item = f"V{rows.strides[0]}"
    np.frombuffer(array, item).put(places, np.frombuffer(rows, item))


class _Seed(np.random.bit_generator.ISeedSequence):
    """SFC64 mixes its seed itself. NumPy's own mixing takes longer than learning a row does."""

    def __init__(self, *numbers: int) -> None:
        self.numbers = numbers

    def generate_state(self, n_words: int, dtype: Any = None) -> np.ndarray:
        return np.array([*self.numbers, 1], np.uint64)


@dataclass
class Stream:
    """Everything that `partial_fit` keeps between calls."""

    table: np.ndarray  # see adagrad.row_shape; its intercept is that of columns as they come
    moments: np.ndarray  # see running.add_moments
    seed: int
    head_start: float  # the squared slopes of the rows that `fit` saw, if it came first
    centring: Centring = field(default_factory=Centring)
    n_rows: int = 0
    n_entries: int = 0
    weight: float = 0.0
    target_mean: float = 0.0
    target_variance: float = 0.0
    target_reach: float = 0.0  # the furthest that a target has been from their mean

    @classmethod
    def begin(cls, problem: Problem, seed: int, n_fitted: int, objective: float) -> "Stream":
        """After a fit of `n_fitted` rows that reached `objective`, or of none."""
        n_columns = problem.matrix.n_columns
        table = new_table(n_columns, adagrad.row_shape(problem.n_outputs), np.float64)
        each = objective / problem.n_outputs if objective > 0 else 0.0
        # For the usual losses, the mean squared slope is about the objective.
        slopes = problem.typical_curvature(each) * each if problem.is_regression else min(each, 1.0)
        return cls(table, np.zeros((n_columns, 4)), seed, slopes * n_fitted)

    def hold(self, coefficients: np.ndarray, intercepts: np.ndarray) -> None:
        """Take up the model, which the user may have assigned, unless it is a view of the table."""
        n_columns, n_outputs = coefficients.shape
        expected = (N_GLOBALS + n_columns, *adagrad.row_shape(n_outputs)), (n_columns, 4)
        if (self.table.shape, self.moments.shape) != expected:  # kernels would not notice
            raise ValueError(
                "the state of partial_fit does not match the model's features and classes"
            )
        if not (self.table.flags.carray and self.moments.flags.carray):  # read-only under joblib
            self.table, self.moments = self.table.copy(), self.moments.copy()
        table = lanes.unpack(self.table, n_outputs)
        if table[N_GLOBALS:].__array_interface__ != coefficients.__array_interface__:
            table[N_GLOBALS:] = coefficients
        table[INTERCEPT_ROW] = intercepts

    def learn(self, problem: Problem, resources: Resources, rate: float | None) -> Lesson:
        """One pass over a batch, which leaves this stream as it is."""
        stream, matrix = self._counting(problem), problem.matrix
        rng = np.random.Generator(np.random.SFC64(_Seed(self.seed, stream.n_rows)))  # type: ignore[arg-type]
        rows = order.shuffled(matrix.n_rows, rng)
        # Only an intercept can make up for centring.
        stream.centring = self.centring.after(matrix, rng) if problem.fit_intercept else Centring()
        centring = stream.centring
        matrix, features, plan = _arranged(
            centring.applied(matrix, problem.n_threads), problem, resources
        )
        problem = replace(problem, examples=problem.examples._replace(matrix=matrix))

        moments = self.moments.take(features, axis=0)
        table = _take_rows(self.table, np.concatenate([_GLOBALS, N_GLOBALS + features]))
        if (
            problem.is_regression
            and self.n_rows == 0
            and problem.fit_intercept
            and not table[INTERCEPT_ROW].any()
        ):
            table[INTERCEPT_ROW, 0] = problem.loss.start(np.asarray(stream.target_mean))
        centred, centres, variances = centring.among(features)
        _move_origin(table, problem.n_outputs, centred, centres)
        if centring.columns is not self.centring.columns:  # squares from before centring are void
            fresh = ~np.isin(features[centred], self.centring.columns)
            counts = moments[centred[fresh], running.COUNT]
            moments[centred[fresh], running.SQUARES] = counts * variances[fresh]

        running.add_moments(matrix, moments, problem.n_threads)
        scales, suspect = running.usual_scales(moments, 1 / stream._row_length, problem.n_threads)
        if suspect or len(centred):
            scales[centred, running.SQUARE] = variances
            grown, growth = running.admit_tails(matrix, moments, scales, problem.n_threads)
            if not self.head_start:  # steps on the new scale could not bring the weights back
                lanes.unpack(table, problem.n_outputs)[N_GLOBALS + grown] /= growth[:, None]

        table = stream._run(problem, plan, table, scales, rate or _RATE, rows)
        _move_origin(table, problem.n_outputs, centred, -centres)
        if not math.isfinite(table[INTERCEPT_ROW].sum() + stream.target_variance):
            raise ValueError(OVERFLOW)
        return Lesson(stream, plan, features, table, moments)

    @property
    def _row_length(self) -> float:
        return max(self.n_entries / self.n_rows, 1.0)

    def _counting(self, problem: Problem) -> "Stream":
        """A stream with the same arrays, whose totals take in the batch."""
        examples, weight = problem.examples, 1 / problem.examples.unit
        stream = Stream(**vars(self))
        stream.n_rows += problem.matrix.n_rows
        stream.n_entries += len(problem.matrix.values)
        stream.weight += weight
        if problem.is_regression:
            targets, weights = examples.targets, examples.weights if len(examples.weights) else None
            mean = float(np.average(targets, weights=weights)) * problem.fit_intercept
            variance = float(np.average((targets - mean) ** 2, weights=weights))
            share, shift = weight / stream.weight, mean - self.target_mean
            stream.target_variance += share * (
                variance - self.target_variance + (1 - share) * shift * shift
            )
            stream.target_mean += share * shift
            reach = float(np.abs(targets - stream.target_mean).max())
            stream.target_reach = max(self.target_reach, reach)
        return stream

    def _run(
        self,
        problem: Problem,
        plan: Plan,
        table: np.ndarray,
        scales: np.ndarray,
        rate: float,
        rows: order.Order,
    ) -> np.ndarray:
        variance, squared_slope, reach = 1.0, 1.0, _CLASS_REACH
        if problem.is_regression:
            if problem.loss.sees_only_residuals:  # otherwise margins do not grow with the targets
                variance = self.target_variance
            squared_slope = problem.typical_curvature(variance) * variance
            reach = max(self.target_reach, math.sqrt(squared_slope))
        rate /= math.sqrt(self._row_length)
        step = rate * math.sqrt(variance)
        rule = adagrad.AdaptiveStep(
            problem.examples,
            scales,
            problem.l1 * self.weight,
            problem.l2 * self.weight,
            step,
            intercept_rate=step * problem.fit_intercept,
            steepest=_STEEPEST * reach,
            caution=_CAUTION * squared_slope * (self.weight / self.n_rows) ** 2,
            experience=self.head_start / self.n_rows,
            n_rows=float(self.n_rows),
        )
        return adagrad.one_pass(rule, problem, plan, table, rows, rate)


def _arranged(
    matrix: Matrix, problem: Problem, resources: Resources
) -> tuple[Matrix, np.ndarray, Plan]:
    """The batch with no more columns than non-zeros, the feature in each column, and a plan."""
    if len(matrix.values) < _ENTRIES_PER_COLUMN * matrix.n_columns:
        matrix, features = columns.compacted(matrix, problem.n_threads)
        plan = planner.without_replicas(matrix.n_rows, problem.row_cost, resources)
    else:
        floats = 2 * int(np.prod(adagrad.row_shape(problem.n_outputs)))  # the table is float64
        layout = planner.arrange(matrix, NO_WEIGHTS, resources, 2 * problem.width, floats=floats)
        matrix, features, plan = layout.matrix, layout.origin, layout.plan
    return matrix, np.arange(matrix.n_columns) if features is None else features, plan


def _move_origin(table: np.ndarray, n_outputs: int, places: np.ndarray, shift: np.ndarray) -> None:
    """The model w·x + b is the model w·(x − shift) + (b + w·shift)."""
    if len(places):
        model = lanes.unpack(table, n_outputs)
        model[INTERCEPT_ROW] += shift @ model[N_GLOBALS + places]
