"""`hogwild warm`: the usual commands, run on generated files, leave their kernels in the cache."""

import contextlib
import io
import multiprocessing
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
from scipy import sparse

from hogwild import cli
from hogwild.cli import files
from hogwild.data.svmlight.writer import dump_svmlight
from hogwild.kernels import threads

# A loss for each family of kernels, and its number of classes.
_PROBLEMS = ("log_loss", 3), ("hinge", 3), ("log_loss", 2), ("hinge", 2), ("squared_error", 0)
# Rows, columns, and the options of each fit. Weights are float64 in a small fit, and float32 in a
# large one, where threads may share a tail.
_SHAPES: list[tuple[int, int, list[list[str]]]] = [
    (1000, 20, [[], ["--solver", "newton"]]),
    (1000, 5000, [[]]),
    (30_000, 20_000, [["--hot-features", "100"], ["--hot-features", "10000000"]]),
]
_ROW_LENGTH = 40


def warm() -> None:
    if (folder := threads.cache_folder()) is None:
        raise ValueError("no folder for compiled code is writable; set NUMBA_CACHE_DIR to one")
    jobs = [(*problem, kind) for kind in ("table", "float32", "float64") for problem in _PROBLEMS]
    n_processes = min(threads.available_threads(), len(jobs))
    os.environ["NUMBA_NUM_THREADS"] = "2"  # for the workers, as the image may run on more cores
    with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(_practise, *zip(*jobs, strict=True))
        hidden = not files.shows_progress(quiet=False)
        with click.progressbar(results, len(jobs), "compiling", hidden=hidden) as finished:
            list(finished)
    click.echo(f"the usual kernels are compiled, in {folder}")


def _practise(loss: str, n_classes: int, kind: str) -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "rows.csv" if kind == "table" else "rows.svm"), f"{folder}/model"
        options = ["-j", "2", "--dtype", "float32" if kind == "table" else kind]
        train = ["train", data, "-o", model, *options, "--loss", loss, "--alphas", "1e-3,1e-4"]
        train += ["--max-iter", "3", *(["--label", "label"] if kind == "table" else [])]
        for n_rows, n_columns, plans in _SHAPES:
            _write(data, n_rows, n_classes, n_columns)
            for plan in plans:
                _command(*train, *plan)
            _command("predict", model, data, *options)


def _command(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        cli.hogwild([str(argument) for argument in arguments], standalone_mode=False)


def _write(path: Path, n_rows: int, n_classes: int, n_columns: int) -> None:
    """Rows of words, as svmlight or as a table with a column of each role."""
    rng = np.random.default_rng(0)
    words = (n_columns * rng.random((n_rows, _ROW_LENGTH)) ** 2).astype(int)
    values, indptr = np.full(words.size, 0.15), np.arange(n_rows + 1) * _ROW_LENGTH
    X = sparse.csr_matrix((values, words.ravel(), indptr), (n_rows, n_columns))
    y = X @ rng.normal(size=n_columns)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    if path.suffix == ".svm":
        dump_svmlight(X, y, path)
        return
    lines = [
        f"{label},{row[0] / 7},kind{row[1] % 5},w{' w'.join(map(str, row))}\n"
        for label, row in zip(y.tolist(), words.tolist(), strict=True)
    ]
    path.write_text("".join(["label,number,category,text\n", *lines]))
