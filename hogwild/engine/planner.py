"""Chooses threads, the hot set and the merge period from the data, never from timings."""

import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from hogwild.data import columns
from hogwild.data.columns import Columns
from hogwild.data.matrix import Matrix
from hogwild.engine import costs, order
from hogwild.engine.costs import Workload
from hogwild.engine.plan import MODES, Plan
from hogwild.kernels import lanes, threads

_WORTH_SHARING = 2_000_000  # visits in a run, below which threads cost more than they save
_LAUNCH, _PASSING = 200_000, 4  # the same within a fit: for a run, and for each float of the model
_SAMPLED_SHARE = 1 / 32  # of the rows: showing every column that needs damping, against its cost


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
        hot = self.hot_features
        if hot != "auto" and not (isinstance(hot, Integral) and hot >= 0):
            raise ValueError(f"hot_features must be 'auto' or a count, not {hot!r}")
        if self.n_workers is not None and not (
            isinstance(self.n_workers, Integral) and self.n_workers >= 1
        ):
            raise ValueError(f"n_workers must be a positive integer, not {self.n_workers!r}")

    def generator(self, random_state: Any) -> np.random.Generator:
        """A simulation repeats even with no seed."""
        return order.generator(0 if self.n_workers and random_state is None else random_state)

    @property
    def is_exact(self) -> bool:
        """Whether the threads were asked for by number."""
        return self.n_jobs is not None or self.n_workers is not None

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
    describe: Callable[[], Columns]
    plan: Plan

    @functools.cached_property
    def columns(self) -> Columns:
        """A small fit by Newton's method never asks."""
        return self.describe()


def _most_threads(n_terms: int, term_cost: float, resources: Resources) -> int:
    """The threads that were asked for by number, or else as many as there is work for."""
    cost = n_terms * term_cost
    if resources.mode == "serial" or (cost < _WORTH_SHARING and not resources.is_exact):
        return 1
    n_threads = resources.n_workers or resources.real_threads
    if not resources.is_exact:
        n_threads = threads.threads_for(cost, n_threads)
    return max(1, min(n_threads, n_terms // costs.TERMS_PER_THREAD))


def without_replicas(n_terms: int, term_cost: float, resources: Resources) -> Plan:
    n_threads = _most_threads(n_terms, term_cost, resources)
    return Plan(resources.mode, n_threads, simulated=resources.n_workers is not None)


def plan_for(work: Workload, resources: Resources) -> Plan:
    """The cheapest plan that the resources allow. Its hot set is the most frequent coordinates."""
    plan = without_replicas(work.n_terms, work.term_cost, resources)
    if plan.n_threads == 1 or plan.mode == "locked":
        return plan
    hot = resources.hot_features
    if hot != 0:
        may_idle = hot == "auto" and not resources.is_exact
        crowds = np.arange(2 if may_idle else plan.n_threads, plan.n_threads + 1)
        sizes = work.hot_sizes() if hot == "auto" else np.array([min(int(hot), len(work.share))])
        table = work.costs(crowds, sizes)
        periods = table.best_period()
        times = table.time(periods)
        if may_idle and times.min() >= work.serial_time:
            return Plan(plan.mode)
        row, column = np.unravel_index(times.argmin(), times.shape)
        n_threads, n_hot, period = map(int, (crowds[row], sizes[column], periods[row, column]))
        plan = replace(plan, n_threads=n_threads, n_hot=n_hot, period=period)
    if plan.mode == "atomic":
        return plan
    return replace(plan, collisions=work.costs_of(plan).collisions.item())


def period_among(share: float, plan: Plan) -> int:
    """The period for a run over this share of the terms: the best one goes with their root."""
    return int(plan.period * math.sqrt(share)) + 1


def is_for_one_thread(cost: float, n_floats: int) -> bool:
    """Whether threads would spend more on passing weights to and fro than they save on this run."""
    return cost < min(_LAUNCH + _PASSING * n_floats, _WORTH_SHARING)


def hot_first(share: np.ndarray, n_hot: int) -> np.ndarray | None:
    """An order of the columns that starts with the hot set, or None if theirs is good enough."""
    if not 0 < n_hot < len(share):
        return None
    seen = np.flatnonzero(share > 0)
    if not len(seen):
        return None
    ranked = np.sort(share[seen])  # np.partition is many times slower among so many ties
    threshold = ranked[-n_hot - 1] if n_hot < len(seen) else 0.0  # of the first that is not hot
    if share[n_hot:].max() <= 2 * threshold + 8 * ranked[0]:  # within the noise of a sample
        return None
    above, tied = seen[share[seen] > threshold], seen[share[seen] == threshold]
    hot = np.concatenate([above, tied[: n_hot - len(above)]])
    # The hot columns that lie too far back change places with cold ones.
    arriving = hot[hot >= n_hot]
    leaving = np.delete(np.arange(n_hot), hot[hot < n_hot])[: len(arriving)]
    ranking = np.arange(len(share))
    ranking[leaving], ranking[arriving] = arriving, leaving
    return ranking


def _sample(matrix: Matrix) -> np.ndarray:
    """The same few rows each time, but no fewer than cost next to nothing."""
    least = max(_WORTH_SHARING / 4 / max(matrix.row_length, 1), 1000)
    size = int(max(_SAMPLED_SHARE * matrix.n_rows, least))
    if size >= matrix.n_rows:
        return columns.EVERY_ROW
    # Single rows: blocks of sorted data would show some columns many times over, and miss the rest.
    rows = order.sample(matrix.n_rows, size, np.random.default_rng(0), max_shift=0)
    return order.listed(rows) if rows.length < matrix.n_rows else columns.EVERY_ROW


def workload(matrix: Matrix, share: np.ndarray, width: int = 1, floats: int = 0) -> Workload:
    """A matrix's rows as terms. `width` is 1 for a weight a column, and else 2 for each vector.

    A column that holds more than its weights gives its size in `floats` of four bytes.
    """
    vectors = width // 2
    floats = floats or max(vectors * lanes.LANES, 1)
    return Workload(matrix.n_rows, matrix.row_cost * (1 + vectors), share, floats)


def arrange(
    matrix: Matrix,
    weights: np.ndarray,
    resources: Resources,
    width: int = 1,
    ordered: bool = False,
    floats: int = 0,
) -> Layout:
    """Plan a fit, with `width` and `floats` as in `workload`. At most the indices are copied.

    With `ordered`, the hottest columns come first already, and nothing is copied.
    """
    n_threads = resources.real_threads
    matrix, origin = columns.compacted(matrix, n_threads)  # so that cost follows the data
    if matrix.indices is None and resources.hot_features not in (0, "auto"):
        resources = replace(resources, hot_features=matrix.n_columns)
    term_cost = workload(matrix, np.empty(0), width, floats).term_cost
    if (plan := without_replicas(matrix.n_rows, term_cost, resources)).n_threads == 1:
        return Layout(
            matrix, origin, lambda: columns.describe(matrix, 1, weights, _sample(matrix)), plan
        )
    rows = _sample(matrix)
    is_shared = n_threads > 1 and len(rows) * matrix.row_cost >= _WORTH_SHARING
    statistics = columns.describe(matrix, n_threads if is_shared else 1, weights, rows)
    plan = plan_for(workload(matrix, statistics.share, width, floats), resources)
    if is_shared and plan.n_threads == 1:  # which must give the same bits each time
        statistics = columns.describe(matrix, 1, weights, rows)
    ranking = None if ordered else hot_first(statistics.share, plan.n_hot)
    if ranking is not None:
        matrix = columns.renumbered(matrix, ranking, n_threads, in_place=origin is not None)
        statistics = statistics.take(ranking)
        origin = ranking if origin is None else origin[ranking]
    return Layout(matrix, origin, lambda: statistics, plan)
