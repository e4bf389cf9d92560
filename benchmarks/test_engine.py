"""Epochs, modes, threads, and simulated crowds."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDClassifier

import hogwild
from benchmarks import generators
from benchmarks.task import Task
from benchmarks.timing import CORES, Timing, measure, seconds, times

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


def sgd(task, **options):
    return lambda epochs: task.fit(solver="sgd", tol=None, max_iter=epochs, **options)


@pytest.mark.parametrize("data", ["text-like", "click-like"])
def test_sgd_epoch(load, ours, record, data):
    task = Task(*load(data), "log_loss")

    def peer(epochs):
        return SGDClassifier("log_loss", alpha=task.alpha, tol=None, max_iter=epochs).fit(
            task.X, task.y
        )

    vector = np.ones(task.X.shape[1], np.float32)
    product, _ = measure(lambda: task.X @ vector, 5)
    fit, _ = ours(lambda: sgd(task)(5))
    our_epoch, their_epoch, their_fit = (
        epoch(sgd(task)),
        epoch(peer),
        measure(lambda: peer(5), 2)[0],
    )
    for name, mine, theirs in [
        ("an epoch, against SGDClassifier's", our_epoch, their_epoch),
        ("a fit of five, against SGDClassifier's", fit, their_fit),
        ("an epoch, against SciPy's `X @ w`", our_epoch, product),
    ]:
        record(
            "sgd",
            {
                "data": data,
                "what": name,
                "hogwild": str(mine),
                "peer": str(theirs),
                "ratio": times(theirs / mine),
            },
        )


@pytest.mark.parametrize("data", ["text-like", "click-like"])
def test_modes(load, ours, record, data):
    task = Task(*load(data), "log_loss")
    serial, _ = ours(lambda: task.fit(mode="serial"))
    record(
        "modes",
        {
            "data": data,
            "mode": "serial",
            "threads": 1,
            "time": str(serial),
            "against serial": times(1),
        },
    )
    for name, options in MODES.items():
        task.fit(n_jobs=CORES, tol=None, max_iter=1, **options)
        for n_jobs in THREADS:
            timing = (
                serial
                if n_jobs == 1
                else measure(
                    lambda n=n_jobs, o=options: task.fit(n_jobs=n, **o),
                    3 if name == "default" else 1,
                )[0]
            )
            record("threads.png", {"panel": data, "line": name, "x": n_jobs, "y": serial / timing})
            if n_jobs > 1:
                record(
                    "modes",
                    {
                        "data": data,
                        "mode": name,
                        "threads": n_jobs,
                        "time": str(timing),
                        "against serial": times(serial / timing),
                    },
                )


@pytest.mark.parametrize("n_features", [100, 1000, 10_000, 100_000, 1_000_000])
def test_speed_up_against_conflicts(size, ours, record, n_features):
    rng, n_rows = np.random.default_rng(0), size(400_000)
    X = sparse.csr_matrix(
        (
            np.ones(10 * n_rows, np.float32),
            rng.integers(n_features, size=10 * n_rows),
            10 * np.arange(n_rows + 1),
        )
    )
    X.sum_duplicates()
    task = Task(X, rng.choice([-1, 1], n_rows), "log_loss")
    serial, _ = ours(lambda: sgd(task, mode="serial")(10))
    degree = hogwild.analyze_conflicts(X).average_degree
    for name in "default", "textbook hogwild":
        timing, _ = measure(lambda name=name: sgd(task, n_jobs=-1, **MODES[name])(10), warm=True)
        record("conflicts.png", {"line": name, "x": degree, "y": serial / timing})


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
    for loss in "hinge", "squared_hinge", "log_loss", "squared_error":
        task = Task(X, y, loss, alpha=1e-4)
        serial = task.fit(mode="serial", random_state=0)
        row = {"data": data, "loss": loss, "serial": serial.n_iter_}
        for n_workers in 2, 8, 32, 64:
            model = hogwild.simulate(task.model(), X, y, n_workers=n_workers)
            assert model.gap_ <= 1e-3 and model.plan_.n_threads == n_workers
            row[f"{n_workers} workers"] = f"{model.n_iter_} ({model.merge_work_:.0f})"
        record("simulated", row)


def test_analyzer(ours, record):
    X, y = generators.text_like()
    some = X[:20_000]
    exact, report = ours(lambda: hogwild.analyze_conflicts(some, exact=True))
    # In parts, as the whole product would take gigabytes.
    product, entries = measure(
        lambda: sum((some[i : i + 2000] @ some.T.tocsr()).nnz for i in range(0, 20_000, 2000)), 1
    )
    assert report.average_degree == pytest.approx(entries / 20_000 - 1)
    record(
        "other",
        {
            "what": "exact conflict degrees, 20,000 text-like rows",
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
            "what": "estimated conflict degrees, 677,000 text-like rows",
            "hogwild": str(estimate),
            "peer": f"three of our epochs: {seconds(three)}",
            "ratio": times(three / estimate.median),
        },
    )
