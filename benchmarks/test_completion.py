"""Rating prediction, and ranking."""

import itertools
import shutil
import subprocess
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import hogwild
from benchmarks import corpora, generators
from benchmarks.ranking import K, Split
from benchmarks.timing import CORES, measure, once, seconds, times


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
    if not find_spec("surprise"):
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


def implicit_fit(split, kind, **options):
    """A model of `implicit`: its NDCG@10, and the time of its fit."""
    with threadpool_limits(1, "blas"):  # as its manual asks
        model = kind(random_state=0, **options)
        elapsed, _ = once(lambda: model.fit(split.train, show_progress=False))
    return split.ndcg(model.recommend(split.users, split.train[split.users], K)[0]), elapsed


def tuned_als(split, als):
    """The best options on a split that is not reported."""
    grid = itertools.product((32, 64, 128), ((1, 10), (3, 30), (10, 50), (20, 100)))
    options = [{"factors": n, "alpha": a, "regularization": r} for n, (a, r) in grid]
    return max(options, key=lambda each: implicit_fit(split, als, **each))


@pytest.mark.parametrize("data", ["lastfm", "filmtrust", "generated"])
def test_ranking(size, record, data):
    implicit = pytest.importorskip("implicit")
    als, bpr = implicit.als.AlternatingLeastSquares, implicit.bpr.BayesianPersonalizedRanking
    if data == "generated":
        pairs, ratings = generators.choices(size(10_000_000), size(200_000)), None
        splits = [Split(pairs, share=0.05)]
    else:
        try:
            pairs, ratings = corpora.ratings(data)
        except OSError as error:
            pytest.skip(str(error))
        splits = [Split(pairs, ratings, seed) for seed in (1, 2, 3)]
    hogwild.MatrixCompletion(max_iter=2, tol=None).fit(splits[0].pairs[:500_000])  # compiles
    models = []

    def hogwild_fit(split, **options):
        elapsed, model = once(lambda: hogwild.MatrixCompletion(**options).fit(split.pairs))
        models.append(model)
        return split.of(model), elapsed

    def add(solver, run):
        scores, elapsed = zip(*map(run, splits), strict=True)
        spread = f" ±{np.ptp(scores) / 2:.3f}" if len(scores) > 1 else ""
        row = {"data": f"{data}, {len(pairs):,} pairs", "solver": solver}
        row["NDCG@10"] = f"{np.mean(scores):.3f}{spread}"
        record("ranking", row | {"time": elapsed[0] and seconds(np.median(elapsed))})
        return np.median(elapsed) if elapsed[0] else None

    add("hogwild, defaults", hogwild_fit)
    add("the most popular items", lambda split: (split.of_popularity(), None))
    als_time = add("implicit's ALS, defaults", lambda split: implicit_fit(split, als))
    if data == "generated":
        epochs = max(1, sum(check.seconds <= als_time / 2 for check in models[0].history_))
        name = f"hogwild, the {epochs} epochs that fit in half that time"
        add(name, lambda split: hogwild_fit(split, max_iter=epochs, tol=None))
        return
    add("implicit's BPR, defaults", lambda split: implicit_fit(split, bpr))
    best = tuned_als(Split(pairs), als)
    add("implicit's ALS, tuned", lambda split: implicit_fit(split, als, **best))
    fit = hogwild.MatrixCompletion().fit
    add("hogwild, fitted to the ratings", lambda s: (s.of(fit(s.pairs, s.values)), None))
