"""Reading, whole processes, and streams."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import hogwild
from benchmarks import generators, peers, wabbit
from benchmarks.task import Task
from benchmarks.timing import COMMAND, measure, seconds, shell, times

SAMPLE = Path(__file__).parents[1] / "data/wordnet.train.svm"


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    X, y = generators.text_like(370_000)
    n_rows, path = len(y), tmp_path_factory.mktemp("files") / "text.svm"
    X.indices, X._shape = X.indices + 1, (n_rows, X.shape[1] + 1)  # LIBLINEAR counts from 1
    hogwild.dump_svmlight(X, y, path)
    yield (
        path,
        Task(X, y, "log_loss", intercept=False),
        f"{path.stat().st_size / 1e6:.0f} MB",
    )
    path.unlink()


def test_reader(text_file, ours, record):
    path, task, size = text_file
    timing, (X, _) = ours(lambda: hogwild.load_svmlight(path))
    assert (X != task.X).nnz == 0
    row = {
        "what": f"reading {size} of svmlight",
        "hogwild": str(timing),
        "peer": "svmloader is missing",
        "ratio": "",
    }
    try:
        from svmloader import load_svmfile
    except ImportError:
        return record("other", row)
    peer, _ = measure(lambda: load_svmfile(str(path), dtype="f", zero_based=True), 2)
    return record("other", row | {"peer": f"svmloader: {peer}", "ratio": times(peer / timing)})


def test_whole_process(text_file, ours, record, tmp_path):
    path, task, size = text_file
    model = tmp_path / "model"
    timing, _ = ours(
        lambda: shell(
            *COMMAND,
            "train",
            path,
            "-o",
            model,
            "--loss",
            "log_loss",
            "-c",
            1,
            "--no-fit-intercept",
        )
    )
    assert task.error(hogwild.load_model(model).coef_, 0) <= 1e-3
    row = {
        "what": f"`hogwild train` on {size}, whole process",
        "hogwild": str(timing),
        "peer": "liblinear-train is missing",
        "ratio": "",
    }
    finishes = []
    for solver in (7, 0) if shutil.which("liblinear-train") else ():
        for tolerance in 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003:
            options = f"-s {solver} -e {tolerance}"
            command = "liblinear-train", "-q", *options.split(), path, model
            peer, _ = measure(lambda command=command: shell(*command), 1)
            if finishes and peer.median > finishes[0][0]:
                break
            lines = model.read_text().splitlines()
            if task.error(np.loadtxt(["0", *lines[6:]]) * int(lines[2].split()[1]), 0) <= 1e-3:
                finishes.append((peer.median, options))
                break
    if finishes:
        elapsed, options = min(finishes)
        row["peer"] = f"liblinear-train {options}: {seconds(elapsed)}"
        row["ratio"] = times(elapsed / timing.median)
    record("other", row)


def test_start_up(ours, record, tmp_path):
    train = [*COMMAND, "train", SAMPLE, "-o", tmp_path / "model", "--json"]
    first = json.loads(shell(*train, NUMBA_CACHE_DIR=str(tmp_path)))["seconds"]
    record(
        "start",
        {"what": "the first fit of a new install, compiling included", "time": seconds(first)},
    )
    record(
        "start",
        {
            "what": "`hogwild train` on the sample, once compiled",
            "time": str(ours(lambda: shell(*train), 5)[0]),
        },
    )
    record(
        "start",
        {"what": "`hogwild --help`", "time": str(measure(lambda: shell(*COMMAND, "--help"))[0])},
    )


def test_one_pass(load, ours, record, tmp_path):
    X, y = load("click-like")
    n_rows = len(y) * 19 // 20
    train, test = X[:n_rows], X[n_rows:]
    timing, model = ours(
        lambda: hogwild.HogwildClassifier("log_loss").partial_fit(
            train, y[:n_rows], classes=[-1, 1]
        )
    )
    mine = f"{timing}, log loss {log_loss(y[n_rows:], model.predict_proba(test)):.4f}"
    row = {
        "what": "one pass of `partial_fit`, click-like",
        "hogwild": mine,
        "peer": "Vowpal Wabbit is missing",
        "ratio": "",
    }
    if "Vowpal Wabbit" in peers.missing():
        return record("other", row)

    def vowpal_wabbit(options):
        wabbit.run(f"--loss_function logistic -b 20 {options}").finish()

    wabbit.write(train, y[:n_rows], tmp_path / "train")
    wabbit.write(test, y[n_rows:], tmp_path / "test")
    learn = f"-d {tmp_path}/train --cache_file {tmp_path}/cache"
    vowpal_wabbit(f"{learn} -f {tmp_path}/model")
    peer, _ = measure(lambda: vowpal_wabbit(learn))
    vowpal_wabbit(f"-d {tmp_path}/test -t -i {tmp_path}/model -p {tmp_path}/scores")
    theirs = np.logaddexp(0, -y[n_rows:] * np.loadtxt(tmp_path / "scores")).mean()
    return record(
        "other",
        row
        | {
            "peer": f"Vowpal Wabbit from its cache: {peer}, log loss {theirs:.4f}",
            "ratio": times(peer / timing),
        },
    )
