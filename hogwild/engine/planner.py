"""Chooses threads, the hot set and the merge period from the data, never from timings."""

import math
import sys
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from hogwild.data import columns
from hogwild.data.columns import Columns
from hogwild.data.matrix import Matrix
from hogwild.engine import order
from hogwild.engine.plan import MODES, Plan
from hogwild.kernels import threads

# Costs are in visits to one non-zero.
_COST_PER_THREAD = 1_000_000  # an epoch's share below which a thread costs more than it saves
_MIN_ROWS_PER_THREAD = 32  # even when threads are asked for by number
_MERGES_PER_EPOCH = 32  # by each thread, at least: staleness against the cost of merging
_OVERLAP = 1 / 256  # of an epoch: the staleness that needs too little damping to slow a solver
_MERGE_OVERHEAD = 1000  # the locks and cache misses of a merge, in hot coordinates
_CHEAP_MERGE, _DEAR_MERGE = 1 / 8, 1.0  # coordinates merged per visit: negligible, and a fifth
_VECTOR_MERGE = 2  # visits to vectors are SIMD already, so next to them a merge is this much dearer
_WHOLE_MERGE = 6  # how much dearer a pair may merge to save renumbering and all shared writes
_MIN_HOT, _MIN_HOT_PER_THREAD = 4096, 768  # fewer leave a tail on which threads collide
_MIN_HOT_TERMS = 4
# The sample must show every column that is frequent enough to need damping, and cost little.
_SAMPLED_SHARE, _MIN_SAMPLED_ENTRIES = 1 / 32, 500_000
_MIN_VECTOR_PERIOD = 256  # a pair that must merge sooner has too few rows to gain


@dataclass(frozen=True)
class Resources:
    """What the user allows. `n_workers` asks for a simulation."""

    mode: str = "hogwild"
    n_jobs: int | None = None
    hot_features: int | str = "auto"
    n_workers: int | None = None
    cores: int = sys.maxsize  # that are ours, on a machine that is shared

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f"mode must be one of {MODES}, not {self.mode!r}")
        if self.n_workers is not None and not (
            isinstance(self.n_workers, Integral) and self.n_workers >= 1
        ):
            raise ValueError(f"n_workers must be a positive integer, not {self.n_workers!r}")

    @property
    def real_threads(self) -> int:
        """For passes that share no weights."""
        alone = self.mode == "serial" or self.n_workers is not None
        return 1 if alone else min(threads.available_threads(self.n_jobs), self.cores)


@dataclass(frozen=True)
class Layout:
    """A matrix with its hot columns first, and the plan for it."""

    matrix: Matrix
    origin: np.ndarray | None  # each column's number in the user's data, if it has changed
    columns: Columns
    plan: Plan


def plan_for(
    n_terms: int,
    term_length: float,
    term_cost: float,
    n_coordinates: int,
    resources: Resources,
    vectors: bool = False,
) -> Plan:
    """The plan for terms that touch `term_length` coordinates each, the hottest numbered first."""
    n_threads = resources.n_workers or resources.real_threads
    if resources.n_jobs is None and resources.n_workers is None:
        n_threads = min(n_threads, int(n_terms * term_cost // _COST_PER_THREAD))
    n_threads = min(n_threads, n_terms // _MIN_ROWS_PER_THREAD)
    mode, simulated = resources.mode, resources.n_workers is not None
    if n_threads <= 1 or mode == "serial":
        return Plan(mode, simulated=simulated)
    if mode == "locked" or resources.hot_features == 0:
        return Plan(mode, n_threads, simulated=simulated)

    n_hot, period = _hot_set(
        n_terms, max(term_length, 1.0), n_coordinates, n_threads, resources, vectors
    )
    return Plan(mode, n_threads, n_hot, period, simulated=simulated)


def _hot_set(
    n_terms: int,
    length: float,
    n_coordinates: int,
    n_threads: int,
    resources: Resources,
    vectors: bool,
) -> tuple[int, int]:
    """The size of the hot set, and the merge period."""
    pair = n_threads == 2  # two threads can at worst overshoot twofold; more know no limit
    longest = max(1, n_terms // (_MERGES_PER_EPOCH * n_threads))
    ideal = max(1, int(_OVERLAP * n_terms * (2 if pair else 1 / (n_threads - 1))))
    budget = _budget(length, vectors)
    if resources.hot_features != "auto":
        n_hot = min(int(resources.hot_features), n_coordinates)
    elif n_coordinates <= _DEAR_MERGE * budget * (
        _WHOLE_MERGE * longest if pair and not vectors else ideal
    ):
        n_hot = n_coordinates
    else:
        smallest = min(_MIN_HOT, _MIN_HOT_PER_THREAD * n_threads, _MIN_HOT_TERMS * longest * length)
        # Never fewer than a few terms' worth: half of a dense set cannot be damped.
        size = max(_DEAR_MERGE * ideal * budget, smallest, _MIN_HOT_TERMS * length)
        n_hot = min(int(size), n_coordinates)
    affordable = int(n_hot / (_DEAR_MERGE * budget))
    cheap = int((n_hot + _MERGE_OVERHEAD) / (_CHEAP_MERGE * budget)) + 1
    if pair and affordable > 2 * longest:
        longest *= 2
    return n_hot, min(max(ideal, affordable), cheap, longest)


def period_among(share: float, plan: Plan, length: float, vectors: bool) -> int:
    """The period for that share of the terms which move the weights most, and so must merge sooner.

    A pair, which at worst overshoots twofold, shortens it only while merging stays affordable.
    """
    period = int(plan.period * math.sqrt(share)) + 1
    if plan.n_threads > 2:
        return period
    return max(period, min(plan.period, int(plan.n_hot / (_DEAR_MERGE * _budget(length, vectors)))))


def is_for_one_thread(cost: float, plan: Plan) -> bool:
    """Whether a pair would spend more on passing weights to and fro than it saves on this work."""
    return plan.n_threads == 2 and cost < 2 * _COST_PER_THREAD


def _budget(length: float, vectors: bool) -> float:
    """How many coordinates can be merged for the cost of one term."""
    return max(length, 1.0) / (_VECTOR_MERGE if vectors else 1)


def hot_first(share: np.ndarray, n_hot: int) -> np.ndarray | None:
    """An order of the columns that starts with the hot set, or None if theirs is good enough."""
    if not 0 < n_hot < len(share):
        return None
    threshold = np.partition(share, -n_hot)[-n_hot]
    rarest = share[share > 0].min(initial=1.0)
    if share[n_hot:].max() <= 2 * threshold + 8 * rarest:  # within the noise of a sample
        return None
    hot = share > threshold
    hot[np.flatnonzero(share == threshold)[: n_hot - hot.sum()]] = True
    return np.concatenate([np.flatnonzero(hot), np.flatnonzero(~hot)])


def with_collisions(plan: Plan, share: np.ndarray) -> Plan:
    """The plan, with the share of writes that unlocked threads can be expected to lose."""
    if plan.mode != "hogwild" or plan.n_threads == 1 or plan.n_hot == len(share):
        return plan
    tail = share[plan.n_hot :]
    meetings = (plan.n_threads - 1) * np.einsum("i,i", tail, tail) / max(share.sum(), 1.0)
    return replace(plan, collisions=min(1.0, float(meetings)))


def _is_better_alone(plan: Plan, n_columns: int, resources: Resources) -> bool:
    """On few rows, a pair passes more vectors between its cores than a second core makes up for."""
    unasked = resources.n_jobs is None and not plan.simulated and resources.hot_features == "auto"
    has_tail = 0 < plan.n_hot < n_columns
    return unasked and plan.n_threads == 2 and has_tail and plan.period < _MIN_VECTOR_PERIOD


def _sample(matrix: Matrix) -> np.ndarray:
    """The same few rows each time."""
    least = max(_MIN_SAMPLED_ENTRIES / max(matrix.row_length, 1), 1000)
    size = int(max(_SAMPLED_SHARE * matrix.n_rows, least))
    rows = order.sample(matrix.n_rows, size, np.random.default_rng(0))
    return order.listed(rows) if rows.length < matrix.n_rows else columns.EVERY_ROW


def arrange(
    matrix: Matrix, weights: np.ndarray, resources: Resources, width: int = 1, ordered: bool = False
) -> Layout:
    """Plan a fit whose weights have `width` vectors a column. At most the indices are copied.

    With `ordered`, the hottest columns come first already, and nothing is copied.
    """
    n_threads = resources.real_threads
    matrix, origin = columns.compacted(
        matrix, n_threads
    )  # so that an epoch's cost follows the data
    if matrix.indices is None and resources.hot_features != 0:
        resources = replace(resources, hot_features=matrix.n_columns)
    statistics = columns.describe(matrix, n_threads, weights, _sample(matrix))
    plan = plan_for(
        matrix.n_rows,
        matrix.row_length,
        matrix.row_cost * width,
        matrix.n_columns,
        resources,
        width > 1,
    )
    if width > 1 and _is_better_alone(plan, matrix.n_columns, resources):
        plan = Plan(plan.mode)
    ranking = None if ordered else hot_first(statistics.share, plan.n_hot)
    if ranking is not None:
        matrix = columns.renumbered(matrix, ranking, n_threads, in_place=origin is not None)
        statistics = statistics.take(ranking)
        origin = ranking if origin is None else origin[ranking]
    return Layout(matrix, origin, statistics, with_collisions(plan, statistics.share))
