"""Inputs that nothing was tuned on, against scikit-learn's best solver for the same objective."""

import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDClassifier

import hogwild
from benchmarks import generators, peers
from benchmarks.race import Race, summary
from benchmarks.task import Task
from benchmarks.timing import COMMAND, measure, seconds, shell, times


def dense(n_rows, n_features):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    X += (
        rng.standard_normal((n_rows, 3), np.float32)
        @ rng.standard_normal((3, n_features), np.float32)
        / 2
    )
    scores = X @ rng.normal(size=n_features)
    return X, np.where(2 * scores / scores.std() > rng.logistic(size=n_rows), 1, -1)


def text(n_rows, n_features=30_000, words=60):
    return generators.text_like(n_rows, n_features, words, seed=1)


def classes(n_rows, n_classes):
    X, _ = text(n_rows, 10_000, 30)
    scores = X @ np.random.default_rng(1).normal(size=(X.shape[1], n_classes))
    return X, (scores - scores.mean(axis=0)).argmax(axis=1)


CASES = {
    "1,000 rows": lambda size: Task(*text(1000, 5000), "log_loss"),
    "1,000 rows, hinge": lambda size: Task(*text(1000, 5000), "hinge"),
    "5M rows": lambda size: Task(*text(size(5_000_000), words=12), "log_loss"),
    "20M features": lambda size: Task(
        *generators.click_like(size(100_000), 20_000_000, seed=1), "hinge"
    ),
    "2,000 non-zeros a row": lambda size: Task(*text(size(10_000), 100_000, 4000), "log_loss"),
    "dense, 200,000 × 100": lambda size: Task(*dense(size(200_000), 100), "log_loss"),
    "dense, least squares": lambda size: Task(*dense(size(200_000), 100), "squared_error"),
    "dense, 1,000 × 20": lambda size: Task(*dense(1000, 20), "log_loss"),
    "float64": lambda size: Task(*(array.astype(float) for array in text(size(200_000))), "hinge"),
    "alpha 1e-2": lambda size: Task(*text(size(200_000)), "log_loss", alpha=1e-2),
    "alpha 1e-7": lambda size: Task(*text(size(200_000)), "log_loss", alpha=1e-7),
    "150 classes": lambda size: Task(*classes(size(20_000), 150), "log_loss"),
}


@pytest.mark.parametrize("case", CASES)
def test_fit(size, ours, record, case):
    task = CASES[case](size)
    timing, model = ours(task.fit)
    assert task.error(model.coef_, model.intercept_) <= 1e-3
    columns, _ = summary(
        Race(task, list(peers.scikit_learn(task))).to(1e-3, timing.median, rounds=2), timing
    )
    serial = (
        timing
        if model.plan_.n_threads == 1 and task.X.size < 50_000
        else measure(lambda: task.fit(mode="serial"), 2, warm=True)[0]
    )
    record("wide", {"input": case} | columns | {"against serial": times(serial / timing)})


@pytest.mark.parametrize("case", CASES)
def test_command_line(size, ours, record, tmp_path, case):
    task, data, model = CASES[case](size), tmp_path / "data", tmp_path / "model"
    hogwild.dump_svmlight(task.X, task.y, data)
    dtype = "--dtype", task.X.dtype
    options = "--loss", task.loss, "--alpha", task.alpha, *dtype
    train, _ = ours(lambda: shell(*COMMAND, "train", data, "-o", model, *options), 2)
    fitted = hogwild.load_model(model)
    unseen = [(0, 0), (0, task.X.shape[1] - fitted.n_features_in_)]
    assert task.error(np.pad(np.atleast_2d(fitted.coef_), unseen), fitted.intercept_) <= 1e-3
    predict, _ = measure(lambda: shell(*COMMAND, "predict", model, data, *dtype), 1, warm=True)
    script = (
        "import sys, sklearn.linear_model, sklearn.datasets as d; d.load_svmlight_file(sys.argv[1])"
    )
    peer, _ = measure(lambda: shell(sys.executable, "-c", script, data), 1)
    row = {"input": case, "file": f"{data.stat().st_size / 1e6:.1f} MB"}
    data.unlink()
    record(
        "commands",
        row
        | {
            "`train`": str(train),
            "`predict`": str(predict),
            "scikit-learn, only to read it": str(peer),
        },
    )


@pytest.mark.parametrize(
    ("call", "n_rows", "n_classes"),
    [
        ("predict", 1, 2),
        ("predict", 1, 150),
        ("predict", 200_000, 2),
        ("predict", 20_000, 150),
        ("partial_fit", 1, 2),
        ("partial_fit", 100, 2),
        ("partial_fit", 100, 150),
    ],
)
def test_calls(ours, record, call, n_rows, n_classes):
    X, y = classes(max(n_rows, 2000), n_classes)
    arguments = (sparse.csr_matrix(X[:n_rows]), y[:n_rows])[: 1 + (call == "partial_fit")]
    models = [
        kind("log_loss").partial_fit(X[:2000], y[:2000], classes=np.arange(n_classes))
        for kind in (hogwild.HogwildClassifier, SGDClassifier)
    ]
    rounds = 5 if n_rows * n_classes > 1000 else 101
    timing, _ = ours(lambda: getattr(models[0], call)(*arguments), rounds)
    peer, _ = measure(lambda: getattr(models[1], call)(*arguments), rounds, warm=True)
    row = {"call": f"`{call}`", "rows": f"{n_rows:,}", "classes": n_classes}
    record(
        "calls",
        row
        | {
            "hogwild": seconds(timing.median),
            "SGDClassifier": seconds(peer.median),
            "ratio": times(peer / timing),
        },
    )
