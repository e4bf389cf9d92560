"""`hogwild predict`, and the metrics that `train` shares."""

from typing import Any

import click
import numpy as np
from scipy import sparse

from hogwild.cli import files, numbering
from hogwild.cli.labels import indicator
from hogwild.linear.base import LinearModel
from hogwild.model_file import load_model

_ROWS_PER_WRITE = 100_000


def load_linear_model(path: str) -> Any:
    model = load_model(path)
    if not isinstance(model, LinearModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__}; the command line takes linear models"
        )
    model.__dict__.pop("feature_names_in_", None)  # svmlight columns have numbers only
    if getattr(model, "multilabel_", False):
        model.sparse_output_ = True
    return model


def metrics(model: Any, predicted: Any, y: Any) -> dict[str, float]:
    """The first is the one that cross-validation goes by."""
    if not hasattr(model, "classes_"):
        error, spread = float(np.mean((y - predicted) ** 2)), float(np.var(y))
        return {"rmse": error**0.5, "r2": 1 - error / spread if spread else float("nan")}
    if not model.multilabel_:
        return {"accuracy": float(np.mean(predicted == y))}
    if isinstance(y, list):  # which may hold labels that the model has never seen
        truth, counts = indicator(y, model.classes_), np.array([len(set(row)) for row in y])
    else:
        truth = sparse.csr_matrix(y)
        counts = truth.getnnz(axis=1)
    chosen = sparse.csr_matrix(predicted)
    hits, guesses = truth.multiply(chosen).getnnz(axis=1), chosen.getnnz(axis=1)
    return {
        "micro_f1": float(2 * hits.sum() / max(counts.sum() + guesses.sum(), 1)),
        "accuracy": float(np.mean((hits == counts) & (hits == guesses))),
    }


def load_for(
    model: Any, paths: tuple[str, ...], dtype: str, zero_based: bool | None
) -> tuple[Any, Any]:
    multilabel = getattr(model, "multilabel_", False)
    X, y = files.load(paths, dtype, multilabel)
    if isinstance(y, list) != multilabel:
        raise ValueError("only one of the model and the store is multilabel")
    return numbering.for_model(model, X, y, zero_based), y


def predict(
    model: str,
    data: tuple[str, ...],
    probabilities: bool,
    n_jobs: int | None,
    dtype: str,
    zero_based: bool | None,
    as_json: bool,
) -> None:
    estimator = load_linear_model(model).set_params(n_jobs=n_jobs)
    if probabilities and estimator.loss != "log_loss":
        raise ValueError(
            f"probabilities need a model trained with --loss log_loss, not {estimator.loss}"
        )
    X, y = load_for(estimator, data, dtype, zero_based)
    predicted = estimator.predict(X)
    facts: dict[str, Any] = {"rows": len(y), **metrics(estimator, predicted, y)}
    written = estimator.predict_proba(X) if probabilities else predicted
    if probabilities:
        facts["classes"] = [_text(label) for label in estimator.classes_.tolist()]
    for start in range(0, len(y), _ROWS_PER_WRITE):
        click.echo("\n".join(_lines(estimator, written[start : start + _ROWS_PER_WRITE])))
    files.report(facts, as_json, err=True)


def _text(label: Any) -> str:
    """A label as it stood in the file, on one line."""
    return (
        str(label).removesuffix(".0")
        if isinstance(label, float)
        else " ".join(str(label).splitlines())
    )


def _lines(model: Any, rows: Any) -> list[str]:
    if not hasattr(model, "classes_"):
        return list(map(repr, rows.tolist()))
    names = np.array([_text(label) for label in model.classes_.tolist()], object)
    if sparse.issparse(rows):
        return [",".join(row) for row in np.split(names[rows.indices], rows.indptr[1:-1])]
    if rows.ndim == 1:
        return names[np.searchsorted(model.classes_, rows)].tolist()
    pattern = " ".join(["%.8g"] * rows.shape[1])
    return [pattern % tuple(row) for row in rows.tolist()]
