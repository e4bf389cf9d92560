"""Whole processes, from a raw file to a model."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from benchmarks import raw, scripts
from benchmarks.timing import COMMAND, Timing, measure, seconds, shell, times


def train(data, test, *options):
    """The timing of `hogwild train`, and the model's held-out metrics."""
    model = data.with_name("model")
    command = [*COMMAND, "train", data, "--label", "label", "-o", model, *options]
    timing, _ = measure(lambda: shell(*command), warm=True)
    predict = [*COMMAND, "predict", model, test, "--json"]
    return timing, json.loads(subprocess.run(predict, capture_output=True, check=True).stderr)


def peer(*arguments):
    started = time.time()
    ended, score = json.loads(shell(sys.executable, scripts.__file__, *arguments))
    return Timing([ended - started]), score


def row(what, timing, score, name, theirs):
    cells = {"hogwild": str(timing), "peer": f"{name}: {theirs[0]}"}
    quality = {"held out, ours and theirs": f"{score:.4f}, {theirs[1]:.4f}"}
    return {"what": what, **cells, "ratio": times(theirs[0] / timing), **quality}


@pytest.mark.parametrize("name", ["IMDB", "CLINC150", "WordNet"])
def test_text(name, record, tmp_path):
    tables, lines = (
        [tmp_path / f"{part}.{end}" for part in ("train", "test")] for end in ("csv", "txt")
    )
    for (texts, labels), table, own in zip(raw.corpus(name), tables, lines, strict=True):
        frame = pd.DataFrame({"label": labels, "text": [text.strip() for text in texts]})
        frame = frame.sample(frac=1, random_state=0)  # fastText does not shuffle
        frame.to_csv(table, index=False)
        words = (re.sub(r"([.!?,'/()])", r" \1 ", text.lower()) for text in frame.text)
        own.write_text("".join(map("__label__{} {}\n".format, frame.label, words)))
    timing, scores = train(*tables)
    ours = f"{name}, accuracy", timing, scores["accuracy"]
    record("processes", row(*ours, "scikit-learn", peer("tfidf_svm", *tables)))
    pytest.importorskip("fasttext")
    record("processes", row(*ours, "fastText", peer("fasttext", *lines)))


def test_flights(record, tmp_path):
    tables = tmp_path / "train.csv", tmp_path / "test.csv"
    for (X, y), path in zip(raw.flights(), tables, strict=True):
        X.assign(label=y.astype(int)).to_csv(path, index=False)
    timing, scores = train(*tables)
    theirs = peer("one_hot_logistic", *tables)
    record(
        "processes", row("flights, log loss", timing, scores["log_loss"], "scikit-learn", theirs)
    )


def write_for_wabbit(table, path):
    """Counts go in by the square of their logarithm, as in the best entries on Criteo's data."""
    fields = [pc.if_else(pc.equal(table["label"], 1), "1", "-1"), "|"]
    for place, name in enumerate(table.column_names[1:]):
        column = table[name]
        if name.startswith("count"):
            column = pc.floor(pc.power(pc.log1p(column), 2)).cast(pa.string()).fill_null("")
        fields.append(pc.binary_join_element_wise(chr(65 + place), column, ""))
    path.write_text("\n".join(pc.binary_join_element_wise(*fields, " ").to_pylist()) + "\n")


def test_clicks(size, record, tmp_path):
    pytest.importorskip("vowpalwabbit")
    n_rows = size(1_000_000)
    table = raw.clicks(n_rows + 100_000)
    for name, part in ("train", table[:n_rows]), ("test", table[n_rows:]):
        raw.write_tsv(part, tmp_path / f"{name}.tsv")
        write_for_wabbit(part, tmp_path / name)
    timing, scores = train(tmp_path / "train.tsv", tmp_path / "test.tsv", "--alpha", 20 / n_rows)
    runs = [
        peer("wabbit", tmp_path / "train", tmp_path / "test", rate) for rate in (0.05, 0.15, 0.5)
    ]
    theirs = Timing([run.median for run, _ in runs]), min(score for _, score in runs)
    what = f"{n_rows:,} generated clicks, log loss"
    record("processes", row(what, timing, scores["log_loss"], "Vowpal Wabbit", theirs))


def watch(*command):
    """A process's seconds, and its peak of anonymous memory in MB. Mapped files are left out."""
    started, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        while process.poll() is None:
            found = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max([peak, *map(int, found)])
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1000


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
def test_growth(size, record, tmp_path):
    """The same rows ten times over, so that the vocabulary stays. Fewer would fill no buffers."""
    rows, model, results = raw.clicks(size(400_000)), tmp_path / "model", {}
    for name, parts in ("warm", [rows[:20_000]]), ("few", [rows]), ("many", [rows] * 10):
        data, options = tmp_path / f"{name}.tsv", ["--label", "label", "--min-count", 1]
        raw.write_tsv(pa.concat_tables(parts), data)
        results[name] = {
            "train": watch(*COMMAND, "train", data, *options, "--alpha", 1e-4, "-o", model),
            "convert": watch(*COMMAND, "convert", data, *options, "-o", tmp_path / name),
            "predict": watch(*COMMAND, "predict", model, data),
        }
    for command in results["few"]:
        pair = np.array([results[name][command] for name in ("few", "many")])
        what = f"`{command}`, {len(rows):,} and {10 * len(rows):,} generated clicks"
        cells = {
            "time": ", ".join(map(seconds, pair[:, 0])),
            "memory": "{:.0f} MB, {:.0f} MB".format(*pair[:, 1]),
        }
        record("raw_growth", {"what": what, **cells})
