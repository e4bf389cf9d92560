"""`hogwild train`."""

import copy
import importlib.util
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np

from hogwild.cli import files, labels, numbering, prediction
from hogwild.data import targets
from hogwild.data.atomic import replacing
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.linear.losses import CLASSIFICATION
from hogwild.model_file import save_model

_PLOT_FORMATS = (".png", ".svg", ".pdf")


def train(
    data: tuple[str, ...],
    output: str,
    cost: float | None,
    cv: int | None,
    alphas: list[float] | None,
    init: str | None,
    test: tuple[str, ...],
    plot: str | None,
    multilabel: bool,
    dtype: str,
    quiet: bool,
    as_json: bool,
    **parameters: Any,
) -> None:
    given = {
        name: None if value == "none" else value
        for name, value in parameters.items()
        if value is not None
    }
    if sum(["alpha" in given, cost is not None, cv is not None]) > 1:
        raise click.UsageError("give only one of --alpha, -c and --cv")
    if alphas and not cv:
        raise click.UsageError("--alphas needs --cv")
    _check_outputs(output, plot, [*data, *test])
    model = _estimator(given, init)
    verbose = sys.stderr.isatty() and not quiet
    X, y = files.load(data, dtype, multilabel or getattr(model, "multilabel_", False), quiet)
    if isinstance(model, HogwildClassifier) and not isinstance(y, list):
        labels.refuse_quantities(X, y, loss_was_chosen="loss" in given or init is not None)
    X, y, classes = _aligned(model, X, y)

    facts: dict[str, Any] = {"rows": X.shape[0], "features": X.shape[1]}
    if cost is not None:  # LIBLINEAR's squared error has no factor of a half
        model.alpha = 1 / (
            cost * _total_weight(model, y) * (2 if model.loss == "squared_error" else 1)
        )
    if cv:
        from hogwild.cli.search import cross_validate

        scores = cross_validate(model, X, y.toarray() if y.ndim > 1 else y, cv, alphas, verbose)
        model.alpha, facts["cv"] = (
            next(iter(scores)),
            {f"{alpha:.3g}": score for alpha, score in scores.items()},
        )

    started, earlier = time.perf_counter(), getattr(model, "history_", None)
    model.set_params(verbose=int(verbose), callback=(lambda *_: None) if plot else None)
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        if getattr(model, "history_", None) is not earlier and model.n_iter_:
            _save(model, classes, output)
            click.echo(f"\nsaved the best model of {model.n_iter_} epochs to {output}", err=True)
        raise
    facts |= {
        "loss": model.loss,
        "alpha": model.alpha,
        "solver": model.solver_,
        "threads": model.plan_.n_threads,
        "epochs": model.n_iter_,
        "objective": model.objective_,
        "gap": model.gap_,
        "seconds": time.perf_counter() - started,
        "model": output,
    }
    _save(model, classes, output)
    if test:
        X, y = prediction.load_for(model, test, dtype, zero_based=True)
        facts["test"] = prediction.metrics(model, model.predict(X), y)
    if plot:
        _plot(model, plot)
    if as_json:
        facts |= {
            "plan": asdict(model.plan_),
            "history": [check._asdict() for check in model.history_],
        }
    files.report(facts, as_json)


def _total_weight(model: Any, y: Any) -> float:
    """Balanced weights add up to the number of rows."""
    weights = getattr(model, "class_weight", None)
    if not isinstance(weights, dict) or y.ndim > 1:
        return y.shape[0]
    classes, counts = np.unique(y, return_counts=True)
    return float(targets.class_weights(weights, classes, counts) @ counts) or 1.0


def _check_outputs(output: str, plot: str | None, inputs: list[str]) -> None:
    """Before the work, not after it."""
    for path in map(Path, filter(None, [output, plot])):
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: its folder is missing, or it is read-only")
        if path.resolve() in [Path(name).resolve() for name in inputs]:
            raise ValueError(f"{path} is an input, and would be overwritten")
    if plot and (Path(plot).suffix.lower() not in _PLOT_FORMATS or plot == output):
        raise ValueError(f"--plot needs a name of its own that ends in {', '.join(_PLOT_FORMATS)}")
    if plot and not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib, which the `plot` extra installs")


def _estimator(given: dict[str, Any], init: str | None) -> Any:
    model = prediction.load_linear_model(init).set_params(warm_start=True) if init else None
    loss = given.get("loss", model.loss if model else "hinge")
    kind = HogwildClassifier if loss in CLASSIFICATION else HogwildRegressor
    model = model or kind()
    if not isinstance(model, kind):
        raise ValueError(f"{init} is a {type(model).__name__}, which cannot take --loss {loss}")
    if unknown := sorted(given.keys() - model.get_params().keys()):
        raise click.UsageError(f"--{unknown[0].replace('_', '-')} does not apply to --loss {loss}")
    model.set_params(**given)._validate_params()
    return model


def _aligned(model: Any, X: Any, y: Any) -> tuple[Any, Any, np.ndarray | None]:
    """Widen the data or the starting model to the other. Many labels a row become a 0/1 matrix."""
    if model.__sklearn_is_fitted__():
        width = max(X.shape[1], model.n_features_in_)
        model._widen(width)
        X = numbering.resized(X, width)
    if not isinstance(y, list):
        return X, y, None
    classes = np.unique([*getattr(model, "classes_", ()), *(label for row in y for label in row)])
    if not isinstance(model, HogwildClassifier) or len(classes) < 2:
        raise ValueError("--multilabel needs a classification loss, and two labels or more")
    if hasattr(model, "classes_"):
        model.classes_ = np.arange(len(model.classes_))
    return X, labels.indicator(y, classes), classes


def _save(model: Any, classes: np.ndarray | None, output: str) -> None:
    if classes is not None:
        model.classes_ = classes
    saved = copy.copy(model).set_params(verbose=0, warm_start=False)
    if classes is not None:
        saved.sparse_output_ = False  # in Python, sparse output is for those who fit sparse labels
    save_model(saved, output)


def _plot(model: Any, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    seconds = [check.seconds for check in model.history_]
    for axes, name, label in zip(
        figure.subplots(1, 2),
        ["objective", "gap"],
        ["objective", "relative duality gap"],
        strict=True,
    ):
        values = np.array([getattr(check, name) for check in model.history_])
        axes.plot(seconds, values, marker=".")
        axes.set(
            xlabel="seconds",
            ylabel=label,
            yscale="log" if name == "gap" and (values > 0).any() else "linear",
        )
    with replacing(path) as draft:
        figure.savefig(draft)
