"""Epochs, modes, threads, and simulated crowds."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier

import hogwild
from benchmarks import generators
from benchmarks.task import Task
from benchmarks.timing import CORES, Timing, measure, seconds, steady, times
from examples.demo import scattered

THREADS = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})
MODES = {
    "default": {},
    "textbook hogwild": {"hot_features": 0},
    "atomic": {"mode": "atomic", "hot_features": 0},
    "locked": {"mode": "locked"},
}


def epoch(fit):
    """What a further epoch adds to a fit."""
    fit(1)
    return Timing(
        [
            (measure(lambda: fit(5), 1)[0].median - measure(lambda: fit(1), 1)[0].median) / 4
            for _ in range(3)
        ]
    )


@pytest.mark.parametrize("data", ["IMDB", "text-like", "click-like", "unit clicks"])
def test_sgd(load, ours, record, data):
    task = Task(*load(data), "log_loss")
    peer = SGDClassifier("log_loss", alpha=task.alpha, tol=None, max_iter=5)
    timing, model = ours(lambda: task.fit(solver="sgd", tol=None, max_iter=5), 5)
    theirs, _ = steady(lambda: peer.fit(task.X32, task.y))
    row = {"data": data, "shape": task.shape}
    for name, elapsed, fit in ("hogwild", timing, model), ("SGDClassifier", theirs, peer):
        row[name] = f"{elapsed}, to {task.objective(fit.coef_, fit.intercept_):.4f}"
    record("sgd", row | {"ratio": times(theirs / timing)})


@pytest.mark.parametrize("data", ["IMDB", "text-like", "click-like"])
def test_modes(load, ours, record, data):
    task = Task(*load(data), "log_loss")
    serial, _ = ours(lambda: task.fit(mode="serial"))
    row = {"data": data, "serial": str(serial)}
    for name, options in MODES.items():
        task.fit(n_jobs=CORES, tol=None, max_iter=1, **options)
        for n_jobs in THREADS:
            timing = (
                serial if n_jobs == 1 else steady(partial(task.fit, n_jobs=n_jobs, **options))[0]
            )
            record("threads.png", {"panel": data, "line": name, "x": n_jobs, "y": serial / timing})
        row[name] = times(serial / timing)
    record("modes", row)


@pytest.mark.parametrize("n_features", [1000, 30_000, 500_000, 4_000_000])
def test_speed_up_against_conflicts(record, n_features):
    """The paper's claim. Always at full size, since the model must outgrow the cache."""
    n_rows = 300_000
    comparison = hogwild.compare_modes(*scattered(n_rows, n_features), alpha=1 / n_rows)
    report, serial = comparison.conflicts, comparison.runs[0]
    row = {
        "features": f"{n_features:,}",
        "Δ̄_C": f"{report.average_degree:,.0f}",
        "shared lines": f"{report.shared_lines:.0%}",
        "serial": seconds(serial.seconds),
    }
    for run in comparison.runs[1:]:
        if run.n_threads == comparison.runs[-1].n_threads:
            assert run.objective < 1.01 * serial.objective
            row[run.mode] = times(run.speed_up)
            point = {"line": run.mode, "x": report.average_degree, "y": run.speed_up}
            record("conflicts.png", point)
    record("claim", row)


@pytest.mark.parametrize(
    ("n_rows", "n_features"),
    [(60_000, 50_000), (600_000, 50_000), (60_000, 500_000), (600_000, 500_000)],
)
def test_growth(size, ours, record, n_rows, n_features):
    task = Task(*generators.text_like(size(n_rows), n_features, 50), "log_loss")
    timing, _ = ours(task.fit)
    tracemalloc.start()
    task.fit()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    row = {
        "rows": f"{size(n_rows):,}",
        "features": f"{n_features:,}",
        "matrix": f"{8 * task.X.nnz / 1e6:.0f} MB",
    }
    record("growth", row | {"time": str(timing), "peak on top of it": f"{peak:.0f} MB"})
    for panel, value in ("seconds", timing.median), ("peak MB on top of the matrix", peak):
        record(
            "growth.png",
            {"panel": panel, "line": f"{n_features:,} features", "x": size(n_rows), "y": value},
        )


@pytest.mark.parametrize("data", ["text-like", "click-like", "sorted by label", "IMDB", "a9a"])
def test_simulated(load, record, data):
    X, y = load("text-like" if data == "sorted by label" else data)
    rows = np.argsort(y[:100_000]) if data == "sorted by label" else slice(100_000)
    X, y = X[rows], y[rows]
    for loss in "hinge", "log_loss", "squared_error":
        task = Task(X, y, loss, alpha=1e-4)
        serial = task.fit(mode="serial", solver="sdca", random_state=0)
        row = {"data": data, "loss": loss, "serial": serial.n_iter_}
        for n_workers in 2, 8, 64:
            model = hogwild.simulate(task.model(), X, y, n_workers=n_workers)
            assert model.gap_ <= 1e-3 and model.plan_.n_threads == n_workers
            row[f"{n_workers} workers"] = f"{model.n_iter_} ({model.merge_work_:.0f})"
        record("simulated", row)


def test_analyzer(load, ours, record):
    X, y = load("text-like")
    some = X[:10_000]
    exact, report = ours(lambda: hogwild.analyze_conflicts(some, exact=True))
    # In parts, as the whole product would take gigabytes.
    product, entries = measure(
        lambda: sum((some[i : i + 2000] @ some.T.tocsr()).nnz for i in range(0, 10_000, 2000)), 1
    )
    assert report.average_degree == pytest.approx(entries / 10_000 - 1)
    record(
        "other",
        {
            "what": "exact conflict degrees, 10,000 text-like rows",
            "hogwild": str(exact),
            "peer": f"SciPy's `X @ X.T`: {product}",
            "ratio": times(product / exact),
        },
    )
    estimate, _ = measure(lambda: hogwild.analyze_conflicts(X, exact=False), warm=True)
    three = 3 * epoch(lambda epochs: Task(X, y, "log_loss").fit(tol=None, max_iter=epochs)).median
    record(
        "other",
        {
            "what": f"estimated conflict degrees, {len(y):,} text-like rows",
            "hogwild": str(estimate),
            "peer": f"three of our epochs: {seconds(three)}",
            "ratio": times(three / estimate.median),
        },
    )
