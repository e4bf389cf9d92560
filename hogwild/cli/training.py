"""`hogwild train`."""

from dataclasses import asdict
from typing import Any

import click
import numpy as np

from hogwild.cli import datasets, files, holdout, labels, models, numbering, options, prediction
from hogwild.cli.datasets import Dataset, Options
from hogwild.data import targets
from hogwild.data.atomic import replacing
from hogwild.kernels.waiting import clock
from hogwild.linear.base import LinearModel
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.linear.losses import CLASSIFICATION
from hogwild.linear.tuning.estimators import HogwildClassifierCV, HogwildRegressorCV


def train(
    data: tuple[str, ...],
    output: str,
    reading: Options,
    features: Options,
    cost: float | None,
    cv: int | None,
    alphas: list[float] | None,
    init: str | None,
    test: tuple[str, ...],
    plot: str | None,
    dtype: str,
    quiet: bool,
    as_json: bool,
    opened: Any,
    **parameters: Any,
) -> None:
    given = options.given(parameters)
    if sum(["alpha" in given, cost is not None, bool(cv or alphas)]) > 1:
        raise click.UsageError("give only one of --alpha, -c and --cv or --alphas")
    files.check_outputs(output, plot, [*data, *test])
    featurizer, model = _estimator(given, init)
    is_classifier, loss_was_chosen = (
        isinstance(model, HogwildClassifier),
        bool("loss" in given or init),
    )
    wanted: Any = "numbers" if not is_classifier else "classes" if loss_was_chosen else "either"
    own = (
        reading | {"multilabel": True}
        if getattr(model, "multilabel_", 0) and not featurizer
        else reading
    )
    rows = datasets.load(
        data, own, features, wanted, dtype, quiet, featurizer, model.n_jobs, opened
    )
    if init:
        datasets.check_features(data[0], rows, featurizer)
    if rows.featurizer is not None and not loss_was_chosen:
        model.loss = "log_loss"
    if is_classifier and not isinstance(rows.y, list):
        labels.refuse_quantities(rows.X, rows.y, loss_was_chosen)
    rows, classes = _aligned(model, rows)
    if cost is not None:  # LIBLINEAR's squared error has no factor of a half
        model.alpha = 1 / (
            cost * _total_weight(model, rows) * (1 + (model.loss == "squared_error"))
        )
    if cost is not None or "alpha" in given:
        model.C = None
    is_open = not (init or cost or "alpha" in given)
    fitter = _search(model, rows.y, cv, alphas, is_open)

    def save() -> Any:
        # Unlike the search, the plain estimator can go on with partial_fit.
        fitted = model if fitter is model else fitter.best_estimator_
        if classes is not None:
            fitted.classes_ = classes
        models.save(rows.featurizer, fitted, output)
        return fitted

    started, earlier = clock(), getattr(fitter, "history_", None)
    fitter.verbose, fitter.callback = int(files.shows_progress(quiet)), plot and (lambda *_: None)
    try:
        fitter.fit(rows.X, rows.y, rows.weights)
    except KeyboardInterrupt:
        if getattr(fitter, "history_", None) is not earlier and fitter.n_iter_:
            save()
            click.echo(f"\nsaved the best model of {fitter.n_iter_} epochs to {output}", err=True)
        raise
    seconds = clock() - started
    model, search = save(), None if fitter is model else fitter
    facts = _facts(model, search, rows, as_json) | {"seconds": seconds, "model": output}
    if test:
        # The model knows its labels' columns, which a test file may lack.
        how = {name: value for name, value in reading.items() if name not in ("label", "weight")}
        held = prediction.batches(rows.featurizer, model, test, how, dtype, True, quiet)
        facts["test"] = scores = prediction.evaluate(model, held)
        if list(scores) == ["rows"]:
            raise ValueError(f"{test[0]} has no labels to test on; the model is in {output}")
    if plot:
        _plot(model, plot)
    files.report(facts, as_json)


def _search(model: Any, y: Any, cv: int | None, alphas: list[float] | None, is_open: bool) -> Any:
    """What to fit: an estimator that chooses alpha if that is asked for, or left open."""
    can_search = model.penalty is not None and not model.early_stopping
    if (cv or alphas) and not can_search:
        raise click.UsageError("choosing alpha needs a penalty, and no --early-stopping")
    # Who names a solver or a number of epochs is after that very run.
    is_default = model.solver == "auto" and model.tol is not None and can_search
    if not (cv or alphas or (is_open and is_default and y.shape[0] >= holdout.FEWEST_ROWS)):
        return model
    search = HogwildClassifierCV() if isinstance(model, HogwildClassifier) else HogwildRegressorCV()
    shared = {k: v for k, v in model.get_params().items() if k in search.get_params()}
    splits = holdout.splits(y, cv, model.random_state or 0)
    return search.set_params(**shared, alphas=alphas, cv=splits)


def _facts(model: Any, search: Any, rows: Dataset, as_json: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {"rows": rows.X.shape[0], "features": rows.X.shape[1]}
    if rows.featurizer is not None:
        facts["roles"] = rows.featurizer.roles_
    if hasattr(model, "classes_"):
        facts["n_classes"] = len(model.classes_)
    facts |= {"loss": model.loss, "alpha": model.alpha}
    if search is not None:
        n_held = sum(len(held) for _, held in search.cv)
        facts["chosen"] = f"of {len(search.alphas_)} alphas, on {n_held:,} held-out rows"
        if as_json:
            names = [f"{alpha:.3g}" for alpha in search.alphas_]
            facts["cv"] = dict(zip(names, np.nanmean(search.scores_, axis=1), strict=True))
    facts |= {"solver": model.solver_, "threads": model.plan_.n_threads, "epochs": model.n_iter_}
    facts |= {"objective": model.objective_, "gap": model.gap_}
    if as_json:
        facts["plan"] = asdict(model.plan_)
        facts["history"] = [check._asdict() for check in model.history_]
    return facts


def _total_weight(model: Any, rows: Dataset) -> float:
    """Balanced classes leave the total as it is."""
    weights = np.ones(rows.y.shape[0]) if rows.weights is None else rows.weights
    by_class = getattr(model, "class_weight", None)
    if isinstance(by_class, dict) and rows.y.ndim == 1:
        classes, places = targets.encode(rows.y)
        weights = weights * targets.class_weights(by_class, classes, np.ones(len(classes)))[places]
    return float(weights.sum()) or 1.0


def _estimator(given: Options, init: str | None) -> tuple[Any, Any]:
    """The featurizer of --init, if any, and the estimator."""
    featurizer, start = models.load(init) if init else (None, None)
    if init and not isinstance(start, LinearModel):
        raise ValueError(f"{init} holds a {type(start).__name__}; --init takes a linear model")
    loss = given.get("loss", start.loss if start else "squared_hinge")
    model: Any = HogwildClassifier(loss) if loss in CLASSIFICATION else HogwildRegressor(loss)
    if init:
        if not isinstance(start, type(model)):
            raise ValueError(f"{init} is a {type(start).__name__}, which cannot take --loss {loss}")
        vars(model).update(vars(start), warm_start=True)
        model.alpha = getattr(start, "alpha_", model.alpha)
    options.refuse_others(given, model.get_params(), f"--loss {loss}")
    model.set_params(**given)._validate_params()
    return featurizer, model


def _aligned(model: Any, rows: Dataset) -> tuple[Dataset, np.ndarray | None]:
    """Widen the data or the starting model to the other. Many labels a row become a 0/1 matrix."""
    X, y = rows.X, rows.y
    if model.__sklearn_is_fitted__():
        width = max(X.shape[1], model.n_features_in_)
        model._widen(width)
        rows = rows._replace(X=numbering.resized(X, width))
    if not isinstance(y, list):
        if isinstance(by_class := getattr(model, "class_weight", None), dict) and y.dtype != object:
            model.class_weight = {float(label): weight for label, weight in by_class.items()}
        return rows, None
    classes = np.unique([*getattr(model, "classes_", ()), *(label for row in y for label in row)])
    if not isinstance(model, HogwildClassifier) or len(classes) < 2:
        raise ValueError("--multilabel needs a classification loss, and two labels or more")
    if hasattr(model, "classes_"):
        model.classes_ = np.arange(len(model.classes_))
    return rows._replace(y=labels.indicator(y, classes)), classes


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
