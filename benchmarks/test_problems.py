"""Completion."""

import importlib.util
import shutil
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

import hogwild
from benchmarks import corpora, generators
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
