"""`compare_modes`: the paper's experiment on the user's data, and the reason for its outcome."""

import collections
import itertools
import math
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.multiclass import type_of_target
from tabulate import tabulate

from hogwild.data.atomic import replacing
from hogwild.engine.progress import progress_bar
from hogwild.kernels import threads, waiting
from hogwild.linear import losses
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.theory.report import ConflictReport, analyze_conflicts

SERIAL, TEXTBOOK, REPLICAS = "serial", "textbook hogwild", "hogwild with replicas"
_PARALLEL: dict[str, dict[str, Any]] = {
    "locked": {"mode": "locked"},
    "atomic": {"mode": "atomic", "hot_features": 0},
    TEXTBOOK: {"mode": "hogwild", "hot_features": 0},
    REPLICAS: {"mode": "hogwild"},
}
_CLEAR_GAIN = 1.1  # a smaller speed-up is within the noise of a few timings
_CLEAR_HARM = 1.05  # the same for the objective, against the noise of SGD


@dataclass(frozen=True)
class Run:
    """One mode on one number of threads. The figures are medians over the rounds."""

    mode: str
    n_threads: int
    seconds: float
    speed_up: float  # over serial
    objective: float
    back_offs: int  # epochs that the safeguard undid; each halves the step


@dataclass(frozen=True)
class Comparison:
    """Print it to read it."""

    conflicts: ConflictReport
    loss: str
    epochs: int
    runs: list[Run]
    explanation: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        report = self.conflicts
        overlap = f"{report.overlap:,.1f}" if report.average_degree else "any number of"
        heading = (
            f"{report.n_rows:,} rows, {report.n_features:,} features, {report.n_nonzeros:,} "
            f"non-zeros. A row conflicts with {'' if report.exact else 'about '}Δ̄_C = "
            f"{report.average_degree:,.1f} others, so the theory lets {overlap} updates overlap. "
            f"Each run is a whole fit: {self.epochs} epochs of SGD on {self.loss}."
        )
        rows = [
            [run.mode, run.n_threads, run.seconds, f"{run.speed_up:.2f}×", run.objective]
            + ([f"{run.back_offs} epochs undone"] if run.back_offs else [])
            for run in self.runs
        ]
        headers = ["mode", "threads", "seconds", "speed-up", "objective", ""]
        table = tabulate(rows, headers, floatfmt=["", "", "#.3g", "", "#.5g"])
        return "\n\n".join([textwrap.fill(heading, 80), table, textwrap.fill(self.explanation, 80)])

    def plot(self, path: str | Path) -> None:
        """Draw speed-up and objective by threads, to a .png, .svg or .pdf. Needs matplotlib."""
        from matplotlib.figure import Figure

        figure, serial = Figure(figsize=(9, 3.5), layout="constrained"), self.runs[0]
        panels = {"speed_up": "speed-up over serial", "objective": "objective"}
        for axes, (name, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            axes.axhline(getattr(serial, name), color="gray", linestyle=":", label=SERIAL)
            for mode, marker in zip(_PARALLEL, "s^xo", strict=True):  # lines often coincide
                line = [serial, *(run for run in self.runs if run.mode == mode)]
                values = [getattr(run, name) for run in line]
                style = {"marker": marker, "fillstyle": "none", "label": mode}
                axes.plot([run.n_threads for run in line], values, **style)
            axes.set_xscale("log", base=2)
            counts = sorted({run.n_threads for run in self.runs})
            axes.set_xticks(counts, map(str, counts))
            top = 1.1 * max(getattr(run, name) for run in self.runs)  # from 0, or noise looks large
            axes.set(xlabel="threads", ylabel=label, ylim=(0, top or None))
        figure.axes[0].legend(fontsize=8)
        with replacing(path) as draft:
            figure.savefig(draft)


def compare_modes(
    X: Any,
    y: Any,
    *,
    loss: str | None = None,
    alpha: float = 1e-4,
    epochs: int = 10,
    rounds: int = 3,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Comparison:
    """Time the same SGD steps in each mode, on 2, 4, 8… threads up to `n_jobs`.

    The loss is "log_loss" for classes and "squared_error" for other targets, unless given. As in
    the paper there is no intercept, which every row would write. Compiling is not timed.
    """
    for name, count in ("epochs", epochs), ("rounds", rounds):
        if not (isinstance(count, int | np.integer) and count >= 1):
            raise ValueError(f"{name} must be a positive integer, not {count!r}")
    if loss is None:
        loss = "squared_error" if type_of_target(y).startswith("continuous") else "log_loss"
    kind = HogwildClassifier if loss in losses.CLASSIFICATION else HogwildRegressor
    sgd = kind(loss, alpha=alpha, solver="sgd", tol=None, fit_intercept=False)
    sgd.set_params(random_state=random_state)
    most = threads.available_threads(n_jobs)
    models = {(SERIAL, 1): clone(sgd).set_params(mode="serial")}
    for count in sorted({most, *(2**power for power in range(most.bit_length()))} - {1}):
        for mode, options in _PARALLEL.items():
            models[mode, count] = clone(sgd).set_params(n_jobs=count, **options)

    runs = _race(models, X, y, epochs, rounds, verbose)
    report = analyze_conflicts(X, n_jobs=n_jobs, n_workers=runs[-1].n_threads)
    return Comparison(report, loss, epochs, runs, explain(report, runs))


def _race(
    models: dict[tuple[str, int], Any], X: Any, y: Any, epochs: int, rounds: int, verbose: int
) -> list[Run]:
    """The models take turns, since a machine's speed drifts. A first turn of one epoch compiles."""
    fits = collections.defaultdict(list)
    turns = list(itertools.product(range(rounds + 1), models.items()))
    bar = progress_bar(iterable=turns, unit="fit", leave=False, disable=not verbose)
    for turn, ((mode, n_threads), unfitted) in bar:
        model = clone(unfitted).set_params(max_iter=epochs if turn else 1)
        started = waiting.clock()
        plan = model.fit(X, y).plan_
        seconds = waiting.clock() - started
        got_its_threads = plan.n_threads == n_threads or plan.back_offs  # few rows get fewer
        if turn and got_its_threads:
            fits[mode, n_threads].append((seconds, model.objective_, plan.back_offs))
    medians = {key: np.median(each, axis=0).tolist() for key, each in fits.items()}
    return [
        Run(*key, seconds, medians[SERIAL, 1][0] / seconds, objective, math.ceil(back_offs))
        for key, (seconds, objective, back_offs) in medians.items()
    ]


def explain(report: ConflictReport, runs: list[Run]) -> str:
    """Why textbook hogwild won or lost on the most threads, and what replicas made of it."""
    serial, last = runs[0], {run.mode: run for run in runs}
    if TEXTBOOK not in last:
        return "There is no race: the cores, the rows or a thread limit allow only one thread."
    textbook = last[TEXTBOOK]
    outcome = f"On {textbook.n_threads} threads, textbook hogwild runs at {textbook.speed_up:.2f}×"
    is_dense = report.overlap < textbook.n_threads
    lines = f"about {report.shared_lines:.0%} of writes find their cache line in another core"
    if textbook.back_offs > serial.back_offs or textbook.objective > _CLEAR_HARM * serial.objective:
        why = "but ends at a worse objective, or had epochs undone: its updates overlap too much"
    elif textbook.speed_up >= _CLEAR_GAIN and is_dense:
        why = "although rows conflict more than the theory allows: these cores share lines cheaply"
    elif textbook.speed_up >= _CLEAR_GAIN:
        why = "as the paper predicts: rows rarely conflict, and no thread waits for a lock"
    elif is_dense and last.get(REPLICAS, serial).speed_up < _CLEAR_GAIN * textbook.speed_up:
        why = (
            f"with hot features: the fullest column is in {report.delta:.0%} of rows. As replicas "
            "do not help, the fit is also too short to pay for threads, or the cores are busy"
        )
    elif is_dense:
        why = (
            f"because of hot features: the fullest column is in {report.delta:.0%} of rows, so "
            f"threads keep writing the same weights, and {lines}"
        )
    elif report.shares_lines:
        why = (
            f"although rows rarely conflict, because cache lines are shared: {lines}, which Δ̄_C "
            "does not count"
        )
    else:
        why = (
            "although rows rarely conflict. The fit is too short to pay for threads, the cores are "
            "busy, or their caches are large enough to hold each other's lines"
        )
    text = f"{outcome} the serial speed, {why}."
    if REPLICAS in last:
        text += (
            " With replicas, the default, each thread keeps the hottest weights to itself between "
            f"merges, and the speed is {last[REPLICAS].speed_up:.2f}×."
        )
    return text
