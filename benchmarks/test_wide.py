"""Inputs that nothing was tuned on, against scikit-learn's best solver for the same objective."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDClassifier

import hogwild
from benchmarks import generators, peers
from benchmarks.race import race
from benchmarks.task import Task
from benchmarks.timing import measure, seconds, times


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
    "few rows": lambda size: Task(*text(1000, 5000), "log_loss"),
    "few rows, hinge": lambda size: Task(*text(1000, 5000), "hinge"),
    "short rows": lambda size: Task(*text(size(1_000_000), words=12), "log_loss"),
    "long rows": lambda size: Task(*text(size(4000), 100_000, 4000), "log_loss"),
    "mostly empty columns": lambda size: Task(
        *generators.click_like(size(20_000), 20_000_000, seed=1), "hinge"
    ),
    "dense": lambda size: Task(*dense(size(200_000), 100), "log_loss"),
    "dense, least squares": lambda size: Task(*dense(size(200_000), 100), "squared_error"),
    "dense and small": lambda size: Task(*dense(1000, 20), "log_loss"),
}


@pytest.mark.parametrize("case", CASES)
def test_fit(size, record, case):
    task = CASES[case](size)
    result = race(task, list(peers.scikit_learn(task)))
    record("wide", {"input": case, "shape": task.shape} | result.columns)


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
