"""Reading, whole processes, and streams."""

import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import hogwild
from benchmarks import generators, peers
from benchmarks.race import search
from benchmarks.task import Task
from benchmarks.timing import COMMAND, measure, once, seconds, shell, steady, times

SAMPLE = Path(__file__).parents[1] / "data/wordnet.train.svm"


@pytest.fixture(scope="module")
def text_file(tmp_path_factory, size):
    X, y = generators.text_like(size(300_000))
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
    if not (shutil.which("liblinear-train") and importlib.util.find_spec("liblinear")):
        return record("other", row)
    # The binding runs the same solvers, so the search need not read the file for each setting.
    _, best = search(task, list(peers.liblinear(task)), timing.median)
    _, name, rung = min((r.seconds, name, r.rung) for name, (_, r) in best.items() if r.has_hit)
    options = [*name.split()[1:], "-e", f"{peers.TOLERANCES[rung]:.3g}"]
    usage = subprocess.run(["liblinear-train"], capture_output=True, text=True).stdout
    if "-m" in options and "-m nr_thread" not in usage:
        return record("other", row | {"peer": "liblinear-train is not the multi-core build"})
    peer, _ = steady(lambda: shell("liblinear-train", "-q", *options, path, model))
    row |= {"peer": f"liblinear-train {' '.join(options)}: {peer}", "ratio": times(peer / timing)}
    return record("other", row)


@pytest.mark.parametrize("shape", ["wide", "narrow"])
def test_cold_start(record, tmp_path, shape):
    command = sys.executable, "-m", "benchmarks.cold_start", shape
    fits = json.loads(shell(*command, NUMBA_CACHE_DIR=str(tmp_path)))
    for what, elapsed in ("the first fit", fits[0]), ("six kinds of fit", sum(fits)):
        record("start", {"what": f"{what}, {shape} data, empty cache", "time": seconds(elapsed)})


def test_start_up(ours, record, tmp_path):
    train = [*COMMAND, "train", SAMPLE, "-o", tmp_path / "model", "--json"]
    first, _ = once(lambda: shell(*train, NUMBA_CACHE_DIR=str(tmp_path)))
    record("start", {"what": "`hogwild train` on the sample, empty cache", "time": seconds(first)})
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
    if not importlib.util.find_spec("vowpalwabbit"):
        return record("other", row)

    from vowpalwabbit import Workspace

    def vowpal_wabbit(options):
        Workspace(f"--quiet --loss_function logistic -b 20 {options}").finish()

    for name, rows in ("train", slice(n_rows)), ("test", slice(n_rows, None)):
        path = tmp_path / name  # it takes a feature's number for its hash
        hogwild.dump_svmlight(X[rows], y[rows], path)
        lines = path.read_bytes().splitlines(True)
        path.write_bytes(b"".join(line.replace(b" ", b" | ", 1) for line in lines))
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
