"""`hogwild predict`, and the `--test` of `train`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hogwild.cli import datasets, files, metrics, models, numbering
from hogwild.cli.datasets import Dataset, Options
from hogwild.linear.base import LinearModel

Writer = Callable[[np.ndarray], list[str]]


def predict(
    model: str,
    data: tuple[str, ...],
    reading: Options,
    probabilities: bool,
    n_jobs: int | None,
    dtype: str,
    zero_based: bool | None,
    quiet: bool,
    as_json: bool,
) -> None:
    featurizer, estimator = models.load(model)
    for step in filter(None, (featurizer, estimator)):
        step.set_params(n_jobs=n_jobs)
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError("probabilities need a model that was trained with --loss log_loss")
    if not isinstance(estimator, LinearModel):
        from hogwild.cli import recommending

        files.report(recommending.predict(estimator, data, reading, quiet), as_json, err=True)
        return
    rows = batches(featurizer, estimator, data, reading, dtype, zero_based, quiet)
    facts = evaluate(estimator, rows, _writer(estimator, probabilities))
    if hasattr(estimator, "classes_"):
        facts["n_classes"] = len(estimator.classes_)
    if probabilities:
        facts["classes"] = list(map(files.shown, estimator.classes_.tolist()))
    files.report(facts, as_json, err=True)


def batches(
    featurizer: Any,
    model: Any,
    paths: Sequence[str],
    reading: Options,
    dtype: str,
    zero_based: bool | None,
    quiet: bool,
) -> Iterator[Dataset]:
    """The rows with the model's features. A row with no label has the weight 0."""
    multilabel = getattr(model, "multilabel_", False)
    unnamed = featurizer and getattr(featurizer, "reading_", {}).get("format", "svmlight")
    if files.kind_of(paths, reading, unnamed) == "table":
        from hogwild.cli import tables

        if featurizer is None:
            raise ValueError(
                f"{paths[0]} is a table, but the model was trained on numbered features"
            )
        source = tables.for_model(paths, reading, quiet, featurizer)
        for table, batch in source.batches("predicting"):
            with source.placing_errors([(table, batch)]):
                X = featurizer.transform(batch.X)
            yield Dataset(X, *tables.truth(table, batch, model))
        return
    if featurizer is None:
        rows = datasets.load(paths, reading | {"multilabel": multilabel}, {}, None, dtype, quiet)
    elif files.kind_of(paths, reading) == "store":
        rows = datasets.load(paths, reading, {})
    else:
        rows = Dataset(None, None)
    datasets.check_features(paths[0], rows, featurizer)
    if isinstance(rows.y, list) != multilabel:
        raise ValueError("only one of the model and the store is multilabel")
    if featurizer is None:
        rows = rows._replace(X=numbering.for_model(model, rows.X, rows.y, zero_based))
    yield rows


def evaluate(model: Any, rows: Iterator[Dataset], write: Writer | None = None) -> dict[str, Any]:
    tally, n_rows = metrics.for_model(model), 0
    for X, y, weights, _ in rows:
        start = 0
        for outputs in model._scorer(X).blocks():
            if not hasattr(model, "classes_"):
                outputs = model._loss().link(outputs[:, 0] if outputs.shape[1] == 1 else outputs)
            if write:
                files.write_lines(write(outputs))
            part = slice(start, start := start + len(outputs))
            shares = np.ones(len(outputs)) if weights is None else weights[part]
            if y is not None and len(kept := np.flatnonzero(shares)):
                truth = [y[part.start + i] for i in kept] if isinstance(y, list) else y[part][kept]
                tally.add(outputs[kept], truth, shares[kept])
        n_rows += start
    return {"rows": n_rows, **tally.report()}


def _writer(model: Any, probabilities: bool) -> Writer:
    """From a classifier's margins, or from a regressor's predictions."""
    if not hasattr(model, "classes_"):
        return lambda values: _numbers(values, "%r")
    if probabilities:
        return lambda margins: _numbers(np.exp(metrics.log_chances(model, margins)), "%.8g")
    names = np.array(list(map(files.cell, model.classes_.tolist())), object)
    if model.multilabel_:
        return lambda margins: [",".join(names[chosen]) for chosen in margins > 0]
    return lambda margins: names[metrics.winners(margins)].tolist()


def _numbers(rows: np.ndarray, style: str) -> list[str]:
    columns = rows.reshape(len(rows), -1).T.tolist()
    return list(map(" ".join([style] * len(columns)).__mod__, zip(*columns, strict=True)))
