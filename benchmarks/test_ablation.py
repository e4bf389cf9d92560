"""What each of SDCA's rules is worth: `make bench-full ONLY=ablation`.

A rule is switched off by giving its constants a neutral value. Work is counted, not timed, so the
figures repeat: passes over the rows, passes over the columns, and Python's share of each epoch.
"""

import contextlib
import functools
import os
import statistics
import warnings
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import hogwild
from benchmarks import corpora, generators
from hogwild.linear import losses
from hogwild.linear.passes import Duals
from hogwild.linear.solvers import choice
from hogwild.linear.solvers.newton import cost
from hogwild.linear.solvers.sdca.rows import LocalRows

NEVER = 1e30
RULES = {
    "a new stiffness as the objective falls": {"control._SHRUNK": NEVER},
    "votes on the stiffness": {"control._VOTES": NEVER},
    "momentum": {"control.Control.momentum": 0.0},
    "the ladder": {"control._EPOCHS_PER_RUNG": NEVER},
    "more steps on rows that move": {"rows._RESTLESS": NEVER, "rows._RESTLESS_AT_KINK": NEVER},
    "softer frequent columns": {"stiffness._RANGE": 1.0},
    "stiffer rare columns": {"stiffness._ROOT": 0.0},
    "no term where L2 will do": {"stiffness._IDLE": 0.0},
    "a cap on the first curvature": {"stiffness._MOST_BENT": NEVER},
    "a softer intercept": {"stiffness._HIGHEST_INTERCEPT": NEVER},
    "stiffer weights at 0": {"stiffness._RESTING": 0.0},
    "stiffness against stale threads": {"stiffness._PER_OVERLAP": 0.0},
}
SETS = {
    "text-like": lambda: generators.text_like(40_000, 20_000, words=60),
    "click-like": lambda: generators.click_like(50_000, 100_000),
    "IMDB": corpora.imdb,
    "IMDB counts": corpora.imdb_counts,
    "flights": lambda: corpora.flights(60_000),
    "WordNet": corpora.wordnet,
    "CLINC150": corpora.clinc150,
    "news20": corpora.news20,
}
ALONE = {"solver": "sdca"}  # as on a cluster, where no other solver can stand in
BINARY, MANY = list(SETS)[:5], list(SETS)[5:]


@functools.cache
def load(name):
    return SETS[name]() if name in SETS else corpora.svmlight(name)


def problems():
    """Each one's group, data, loss, simulated workers and parameters."""
    for row in corpora.locate("optima.tsv").read_text().splitlines()[1:]:
        name, loss, penalty, alpha, _ = row.split()
        yield (
            "99 optima",
            name,
            loss,
            1,
            {"penalty": penalty, "alpha": float(alpha), **ALONE},
        )
    for name in BINARY:
        for loss in "hinge", "log_loss", "squared_error":
            yield "L2, C = 1", name, loss, 1, {"C": 1}
        yield "L2, other C", name, "log_loss", 1, {"C": 30}
        yield "L2, other C", name, "squared_hinge", 1, {"C": 0.03}
        yield "L1", name, "log_loss", 1, {"penalty": "l1", "alpha": 1e-4, **ALONE}
        yield "L1", name, "squared_error", 1, {"penalty": "elasticnet", "alpha": 1e-3, **ALONE}
    for name in "text-like", "click-like", "flights", "a9a":
        for loss, n_workers in ("hinge", 64), ("log_loss", 64), ("squared_error", 2):
            yield "simulated", name, loss, n_workers, {"C": 1}
    for name in MANY:
        for loss in "squared_hinge", "log_loss":
            yield "many classes", name, loss, 1, {"C": 1}


@contextlib.contextmanager
def counting(work):
    """Adds what `n_passes_` leaves out, in visits to a non-zero."""
    sweep, ascend, newton = Duals.sweep, LocalRows.ascend, choice._newton

    def one_pass(problem):
        return problem.row_cost * problem.matrix.n_rows

    def counted_sweep(self, model, *rest, **options):
        halves = (model is not None) + options.get("multiply", False)
        work["visits"] += one_pass(self.problem) * halves * (0.05 if "sample" in options else 0.6)
        return sweep(self, model, *rest, **options)

    def counted_ascend(self, *arguments, **options):
        before, problem = self.work[0], self.problem
        totals = ascend(self, *arguments, **options)
        remeasured = arguments[3] / (1 if problem.l1 else problem.width)
        work["visits"] += one_pass(problem) * (1.5 * (self.work[0] - before) + 0.7 * remeasured)
        work["visits"] += 1.5 * self.table.size + 250_000
        return totals

    def counted_newton(problem, *rest):
        work["visits"] += cost.expected(problem)
        if cost.expected(problem) > 1e9:  # its cost is known, and the wait would be long
            raise StopIteration
        return newton(problem, *rest)

    with (
        mock.patch.object(Duals, "sweep", counted_sweep),
        mock.patch.object(LocalRows, "ascend", counted_ascend),
        mock.patch.object(choice, "_newton", counted_newton),
        mock.patch.object(cost, "of_narrow_descent", return_value=float("inf")),
    ):
        yield


def measure(name, loss, n_workers, parameters, max_iter=150):
    """The work of a fit, doubled if it does not finish."""
    X, y = load(name)
    parameters = dict(parameters, mode="serial" if n_workers == 1 else "hogwild")
    if "C" in parameters:
        parameters["alpha"] = 1 / (parameters.pop("C") * len(y))
    kind = hogwild.HogwildRegressor if loss in losses.REGRESSION else hogwild.HogwildClassifier
    model, work = kind(loss, random_state=0, max_iter=max_iter, **parameters), Counter()
    with counting(work), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with contextlib.suppress(RuntimeError, StopIteration):
            hogwild.simulate(model, X, y, n_workers=n_workers) if n_workers > 1 else model.fit(X, y)
    return work["visits"] * (2 if warned else 1)


def run(patches):
    with contextlib.ExitStack() as stack:
        for target, value in patches.items():
            stack.enter_context(mock.patch(f"hogwild.linear.solvers.sdca.{target}", value))
        return np.array([measure(*problem[1:]) for problem in problems()])


@pytest.fixture(scope="module")
def usual(request):
    if not request.config.getoption("--full") or "HOGWILD_DATA" not in os.environ:
        pytest.skip("needs --full and the public data")
    return run({})


@pytest.mark.parametrize("rule", RULES)
def test_ablation(record, usual, rule):
    groups = np.array([problem[0] for problem in problems()])
    ratios = run(RULES[rule]) / usual
    means = {group: statistics.geometric_mean(ratios[groups == group]) for group in groups.tolist()}
    cells = {name: f"{ratio:.2f}" for name, ratio in {**means, "worst": ratios.max()}.items()}
    record("ablation", {"without": rule, **cells})
