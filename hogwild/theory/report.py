"""`analyze_conflicts`: how much a matrix's rows collide, and what the engine will do about it."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse
from tabulate import tabulate

from hogwild.data import columns, validation
from hogwild.data.matrix import Matrix
from hogwild.data.store import Store
from hogwild.engine import order, planner
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.terms import as_terms
from hogwild.kernels import threads
from hogwild.theory import conflicts, lines
from hogwild.theory.conflicts import Degrees

_EXACT_COST = 4e9  # visits to non-zeros, a few seconds' worth
_N_HOTTEST = 10
_TERMS = ("rows", "ratings", "edges", "coordinates")
_MANY_SHARED_LINES = 0.25  # a passed line costs several writes, so these can undo a second core


@dataclass(frozen=True)
class Conflicts(Degrees):
    """Two rows conflict when they share a non-zero column. A row is not its own neighbour.

    Attributes:
        average_degree: Δ̄_C, which `interval` holds with 95% confidence if it is an estimate.
        quantiles: The degree below which each share of the rows lies.
        omega: Ω, the most non-zeros in a row.
        delta: Δ, the largest share of rows that hold one column.
        rho: ρ, the largest share of rows that meet one row, itself included.
        overlap: n / Δ̄_C, the updates that the theory lets overlap.
    """

    omega: int
    delta: float
    rho: float
    overlap: float


@dataclass(frozen=True)
class ConflictReport(Conflicts):
    """The figures of all columns, with those of the tail in `without_hot`. Print it to read it."""

    n_rows: int
    n_features: int
    n_nonzeros: int
    exact: bool
    hottest: list[tuple[int, float]]  # column, share of rows
    without_hot: Conflicts
    shared_lines: float  # with no replicas, the share of writes whose line is in another core
    plan: Plan
    advice: str

    @property
    def shares_lines(self) -> bool:
        """Whether textbook HOGWILD! may gain nothing from threads for that reason."""
        return self.shared_lines >= _MANY_SHARED_LINES

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        about, at_least = ("", "") if self.exact else ("≈ ", "≥ ")
        figures: dict[str, Callable[[Conflicts], str]] = {
            "average degree Δ̄_C": lambda c: f"{about}{c.average_degree:,.1f}",
            f"{conflicts.CONFIDENCE:.0%} interval": lambda c: "{:,.1f} to {:,.1f}".format(
                *c.interval
            ),
            "quartiles of degree": lambda c: (
                about + " / ".join(f"{c.quantiles[q]:,}" for q in (0.25, 0.5, 0.75))
            ),
            "largest degree": lambda c: f"{at_least}{c.max_degree:,}",
            "Ω, most non-zeros in a row": lambda c: f"{c.omega:,}",
            "Δ, rows in the fullest column": lambda c: f"{c.delta:.3%}",
            "ρ, rows that meet one row": lambda c: f"{at_least}{c.rho:.3%}",
            "overlap allowed, n/Δ̄_C": lambda c: (
                f"{about}{c.overlap:,.1f}" if c.average_degree else "any"
            ),
        }
        graphs = [self, self.without_hot] if self.plan.n_hot else [self]
        table = tabulate(
            [
                [name, *map(cell, graphs)]
                for name, cell in figures.items()
                if not (self.exact and "interval" in name)
            ],
            ["", "all columns", f"without {self.plan.n_hot:,} hot"][: 1 + len(graphs)],
            colalign=["left", *["right"] * len(graphs)],
            disable_numparse=True,
        )
        method = "exact" if self.exact else f"estimated from {conflicts.PROBES} sampled rows"
        size = f"{self.n_rows:,} rows, {self.n_features:,} features, {self.n_nonzeros:,} non-zeros"
        hottest = "Hottest columns: " + ", ".join(
            f"{column} ({share:.1%})" for column, share in self.hottest
        )
        heading = f"{size}. Degrees are {method}."
        sharing = (
            f"Without replicas, about {self.shared_lines:.0%} of writes would find their cache "
            "line in another core, which Δ̄_C does not count."
        )
        if self.shares_lines:
            sharing += " So textbook HOGWILD! may well be no faster than one thread."
        first, *rest = (
            textwrap.fill(text, 80) for text in (heading, hottest, sharing, self.advice)
        )
        return "\n\n".join([first, table, *rest])


def analyze_conflicts(
    X: Any,
    *,
    terms: str = "rows",
    exact: bool | None = None,
    n_jobs: int | None = None,
    n_workers: int | None = None,
    hot_features: int | str = "auto",
    random_state: Any = 0,
) -> ConflictReport:
    """Measure the conflict graph of a matrix or a store.

    The terms are its "rows", as in a linear model; its stored "ratings", as in completion; the
    "edges" of an adjacency matrix; or rows of "coordinates", as `engine.train` takes them.
    `exact=None` is exact where that takes seconds at most. The plan is the one for `n_jobs` on this
    machine or, if given, for `n_workers` threads.
    """
    n_threads = threads.available_threads(n_jobs)
    features, n_features = (X.features, X.n_features) if isinstance(X, Store) else (None, None)
    matrix = validation.as_matrix(_terms(X, terms), n_threads, nonzero=True)
    if matrix.n_rows == 0:
        raise ValueError("X has no rows")
    n_features = n_features or matrix.n_columns
    if features is None:
        matrix, features = columns.compacted(matrix, n_threads)
    resources = Resources(n_jobs=n_jobs, hot_features=hot_features, n_workers=n_workers)
    counts = columns.count(matrix, n_threads).astype(np.int64)
    plan = planner.plan_for(planner.workload(matrix, counts / matrix.n_rows), resources)
    cold = np.ones(len(counts), bool)
    cold[_largest(counts, plan.n_hot)] = False
    if exact is None:
        exact = matrix.cost * matrix.n_rows / conflicts.PROBES <= _EXACT_COST
    if exact:
        everything, tail = conflicts.exact(matrix, cold, n_threads)
    else:
        everything, tail = conflicts.estimate(
            matrix, counts, cold, n_threads, order.generator(random_state)
        )
    hottest = sorted(_largest(counts, _N_HOTTEST).tolist(), key=lambda j: (-counts[j], j))
    return ConflictReport(
        **vars(_figures(everything, counts, int(np.diff(matrix.indptr).max()), matrix.n_rows)),
        n_rows=matrix.n_rows,
        n_features=n_features,
        n_nonzeros=len(matrix.values),
        exact=bool(exact),
        hottest=[
            (int(j if features is None else features[j]), float(counts[j] / matrix.n_rows))
            for j in hottest
            if counts[j]
        ],
        without_hot=_figures(
            tail, counts * cold, _longest_row(matrix, cold, n_threads), matrix.n_rows
        ),
        shared_lines=lines.shared_share(counts / matrix.n_rows, n_workers or max(n_threads, 2)),
        plan=plan,
        advice=_advice(plan, matrix, counts[cold].sum() / max(counts.sum(), 1)),
    )


def _terms(X: Any, terms: str) -> Any:
    """A matrix with a row for each term and a column for each coordinate."""
    if isinstance(X, Store) and terms == "rows":
        return X.matrix
    if terms not in _TERMS:
        raise ValueError(f"terms must be one of {_TERMS}, not {terms!r}")
    if terms == "coordinates":
        return as_terms(X)
    if terms == "ratings" and not sparse.issparse(X):
        raise ValueError("terms='ratings' takes a sparse matrix of users × items, not pairs")
    X = X if sparse.issparse(X) else sparse.csr_matrix(np.asarray(X))
    if terms == "rows":
        return X
    if terms == "edges":
        edges = sparse.triu(validation.to_scipy(validation.as_matrix(X, 1, nonzero=True)), 1)
        first, second, offset = edges.row, edges.col, 0
    else:
        (first, second, _), offset = validation.cells(X), X.shape[0]
    ends = np.column_stack([first, second.astype(np.int64) + offset]).reshape(-1)
    return validation.csr(
        np.arange(0, len(ends) + 1, 2), ends, np.ones(len(ends), np.float32), offset + X.shape[1]
    )


def _largest(counts: np.ndarray, n: int) -> np.ndarray:
    return np.argpartition(-counts, n)[:n] if n < len(counts) else np.arange(len(counts))


def _longest_row(matrix: Matrix, cold: np.ndarray, n_threads: int) -> int:
    if cold.all() or not cold.any():
        return int(np.diff(matrix.indptr).max() * cold.any())
    return int(conflicts.sum_rows(matrix, cold, cold, n_threads).max())


def _figures(degrees: Degrees, counts: np.ndarray, omega: int, n_rows: int) -> Conflicts:
    return Conflicts(
        **vars(degrees),
        omega=omega,
        delta=float(counts.max() / n_rows),
        rho=(degrees.max_degree + 1) / n_rows,
        overlap=n_rows / degrees.average_degree if degrees.average_degree else math.inf,
    )


def _advice(plan: Plan, matrix: Matrix, cold_share: float) -> str:
    if plan.n_threads == 1:
        return "The engine will use one thread: the work or the cores are too few for more to pay."
    start = f"The engine will use {plan.n_threads} threads"
    merges = f"and merge it every {plan.period:,} rows"
    if plan.n_hot == 0:
        return f"{start}, which write all weights with no lock and no replica."
    if plan.n_hot == matrix.n_columns:
        return (
            f"{start}. Each will keep its own copy of all weights, {merges}, so no write is lost."
        )
    return (
        f"{start}. Each will keep its own copy of the {plan.n_hot:,} hottest weights, "
        f"{merges}. The other "
        f"{cold_share:.1%} of writes go to shared weights with no lock; "
        f"about {plan.collisions:.2%} of all "
        "writes will meet another there."
    )
