"""Reading, whole processes, and streams."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import hogwild
from benchmarks import generators
from benchmarks.task import Task
from benchmarks.timing import measure, seconds, times

COMMAND = [str(Path(sys.executable).with_name("hogwild"))]
SAMPLE = Path(__file__).parents[1] / "data/wordnet.train.svm"


def shell(*command, **variables):
    return subprocess.run(
        list(map(str, command)),
        check=True,
        capture_output=True,
        text=True,
        env=os.environ | variables,
    ).stdout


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
    for tolerance in (3, 1, 0.3, 0.1) if shutil.which("liblinear-train") else ():
        peer, _ = measure(
            lambda e=tolerance: shell("liblinear-train", "-q", "-s", 7, "-e", e, path, model), 1
        )
        lines = model.read_text().splitlines()
        if task.error(np.loadtxt(["0", *lines[6:]]) * int(lines[2].split()[1]), 0) <= 1e-3:
            row |= {
                "peer": f"liblinear-train -s 7 -e {tolerance}: {peer}",
                "ratio": times(peer / timing),
            }
            break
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
    try:
        from vowpalwabbit import Workspace
    except ImportError:
        return record("other", row)

    def vowpal_wabbit(options):
        Workspace(f"--quiet --loss_function logistic -b 20 {options}").finish()

    for name, rows, labels in ("train", train, y[:n_rows]), ("test", test, y[n_rows:]):
        hogwild.dump_svmlight(rows, labels, tmp_path / name)
        lines = (tmp_path / name).read_text().splitlines()
        (tmp_path / name).write_text("".join(line.replace(" ", " | ", 1) + "\n" for line in lines))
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
