"""Completion, cuts and Dask."""

import importlib.util
import shutil
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
import pytest

import hogwild
from benchmarks import corpora, generators
from benchmarks.clusters import cluster, spread
from benchmarks.peers import ITERATIONS, Solver
from benchmarks.race import Race, summary
from benchmarks.task import Task
from benchmarks.timing import CORES, measure, once, seconds, times


def is_missing(module):
    return importlib.util.find_spec(module) is None


def rmse(predicted, ratings):
    return float(np.sqrt(np.mean((predicted - ratings) ** 2)))


def libmf(train, test, folder, penalty):
    """Its best held-out error in 20 iterations, and the time to it, apart from reading the file."""
    for name, (pairs, ratings) in ("train", train), ("test", test):
        if not (folder / name).exists():
            pd.DataFrame(pairs).assign(rating=ratings.astype(int)).to_csv(
                folder / name, sep=" ", header=False, index=False
            )
    command = [
        "stdbuf",
        "-oL",
        "mf-train",
        "-k",
        "32",
        "-s",
        str(CORES),
        "-l2",
        str(penalty),
        "-p",
        "test",
        "train",
        "model",
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        (started, _), *lines = [(time.perf_counter(), line.split()) for line in process.stdout]
    error, finished = min((float(fields[2]), moment) for moment, fields in lines)
    return error, finished - started


@pytest.mark.parametrize("data", ["filmtrust", "jester", "generated"])
def test_completion(ours, record, tmp_path, data):
    try:
        pairs, ratings = generators.ratings() if data == "generated" else corpora.ratings(data)
    except OSError as error:
        pytest.skip(str(error))
    held = np.random.default_rng(0).random(len(ratings)) < (0.02 if data == "generated" else 0.2)
    train, test = (pairs[~held], ratings[~held]), (pairs[held], ratings[held])
    timing, model = ours(lambda: hogwild.MatrixCompletion().fit(*train))
    name = f"{data}, {len(ratings):,} ratings"

    def add(solver, error, time, ratio=""):
        record(
            "completion",
            {
                "data": name,
                "solver": solver,
                "held-out RMSE": error and f"{error:.4f}",
                "time": time,
                "ratio": ratio,
            },
        )

    def compare(peer, error, elapsed):
        """Against our defaults, and against our fewest epochs that are as good."""
        add(peer, error, seconds(elapsed), times(elapsed / timing.median))
        for epochs in range(1, 12) if data == "generated" else ():
            short = hogwild.MatrixCompletion(max_iter=epochs, tol=None, random_state=0)
            if (reached := rmse(short.fit(*train).predict(test[0]), test[1])) <= error:
                quick, _ = measure(lambda short=short: short.fit(*train))
                return add(
                    f"hogwild, {epochs} epochs to match that",
                    reached,
                    str(quick),
                    times(elapsed / quick.median),
                )
        return None

    add("hogwild, defaults", rmse(model.predict(test[0]), test[1]), str(timing))
    if data == "generated" and not shutil.which("mf-train"):
        add("LIBMF is missing", None, "")
    elif data == "generated":
        for penalty in 0.1, 0.05:
            compare(f"LIBMF, -l2 {penalty}", *libmf(train, test, tmp_path, penalty))
    if is_missing("surprise"):
        add("Surprise is missing", None, "")
        return
    import surprise

    frame = pd.DataFrame(train[0]).assign(rating=train[1])
    rows = surprise.Dataset.load_from_df(
        frame, surprise.Reader(rating_scale=(ratings.min(), ratings.max()))
    ).build_full_trainset()
    elapsed, svd = once(
        lambda: surprise.SVD(32 if data == "generated" else 100, random_state=0).fit(rows)
    )
    compare(
        "Surprise's SVD",
        rmse(np.array([svd.predict(*pair).est for pair in test[0].tolist()]), test[1]),
        elapsed,
    )


@pytest.mark.parametrize("n_workers", [2, 4])
def test_dask(size, ours, record, tmp_path, n_workers):
    import dask.array as da

    task = Task(*generators.text_like(size(200_000)), "log_loss", intercept=False)
    with cluster(n_workers):
        X = spread(task.X64, n_workers, tmp_path)
        y = da.from_array(task.y > 0, X.chunks[:1]).persist()
        timing, model = ours(
            lambda: hogwild.dask.DaskHogwildClassifier(
                "log_loss", alpha=task.alpha, fit_intercept=False
            ).fit(X, y)
        )
        assert task.error(model.coef_, 0) <= 1e-3
        row = {
            "workers": n_workers,
            "rounds": model.n_iter_,
            "bytes a round and worker": f"{model.bytes_per_round_ / 1e6:.1f} MB",
        }
        if is_missing("dask_ml"):
            record("dask", row | {"hogwild": str(timing), "fastest peer": "dask-ml is missing"})
            return
        from dask_ml.linear_model import LogisticRegression
        from sparse import GCXS

        X = X.map_blocks(GCXS.from_scipy_sparse, dtype=float).persist()  # the form that it takes

        def solver(name):
            def fit(iterations, _):
                with warnings.catch_warnings(action="ignore"):
                    options = {
                        "solver": name,
                        "max_iter": iterations,
                        "tol": 1e-12,
                        "solver_kwargs": {"normalize": False},
                    }
                    return LogisticRegression(fit_intercept=False, **options).fit(X, y).coef_, 0

            return Solver(f"dask-ml {name}", ITERATIONS, fit)

        finishes = Race(task, [solver("lbfgs"), solver("admm")]).to(1e-3, timing.median, rounds=1)
        record("dask", row | summary(finishes, timing)[0])
