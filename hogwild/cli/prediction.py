"""`hogwild predict`, and the metrics that `train` shares."""

import sys
from typing import Any

import numpy as np

from hogwild.cli import files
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
    return model


def indicator(label_sets: list[tuple[float, ...]], classes: np.ndarray) -> np.ndarray:
    labels = np.array([label for row in label_sets for label in row])
    rows = np.repeat(np.arange(len(label_sets)), list(map(len, label_sets)))
    known = np.isin(labels, classes)
    matrix = np.zeros((len(label_sets), len(classes)), bool)
    matrix[rows[known], np.searchsorted(classes, labels[known])] = True
    return matrix


def metrics(model: Any, predicted: np.ndarray, y: Any) -> dict[str, float]:
    """The first is the one that cross-validation goes by."""
    if not hasattr(model, "classes_"):
        error, spread = float(np.mean((y - predicted) ** 2)), float(np.var(y))
        return {"rmse": error**0.5, "r2": 1 - error / spread if spread else float("nan")}
    if not model.multilabel_:
        return {"accuracy": float(np.mean(predicted == y))}
    truth = y if isinstance(y, np.ndarray) else indicator(y, model.classes_)
    counts = (
        truth.sum(axis=1) if isinstance(y, np.ndarray) else np.array([len(set(row)) for row in y])
    )
    hits, guesses = (truth * predicted).sum(axis=1), predicted.sum(axis=1)
    return {
        "micro_f1": float(2 * hits.sum() / max(counts.sum() + guesses.sum(), 1)),
        "accuracy": float(np.mean((hits == counts) & (hits == guesses))),
    }


def load_for(model: Any, paths: tuple[str, ...], dtype: str) -> tuple[Any, Any]:
    multilabel = getattr(model, "multilabel_", False)
    X, y = files.load(paths, model.n_features_in_, dtype, multilabel)
    if isinstance(y, list) != multilabel:
        raise ValueError("only one of the model and the store is multilabel")
    return X, y


def predict(
    model: str,
    data: tuple[str, ...],
    probabilities: bool,
    n_jobs: int | None,
    dtype: str,
    as_json: bool,
) -> None:
    estimator = load_linear_model(model).set_params(n_jobs=n_jobs)
    if probabilities and estimator.loss != "log_loss":
        raise ValueError(
            f"probabilities need a model trained with --loss log_loss, not {estimator.loss}"
        )
    X, y = load_for(estimator, data, dtype)
    predicted = estimator.predict(X)
    facts: dict[str, Any] = {"rows": len(predicted), **metrics(estimator, predicted, y)}
    written = estimator.predict_proba(X) if probabilities else predicted
    if probabilities:
        facts["classes"] = [_text(label) for label in estimator.classes_.tolist()]
    for start in range(0, len(written), _ROWS_PER_WRITE):
        sys.stdout.write(
            "\n".join(_lines(estimator, written[start : start + _ROWS_PER_WRITE])) + "\n"
        )
    sys.stdout.flush()
    files.report(facts, as_json, err=True)


def _text(label: Any) -> str:
    """A label as it stood in the file, on one line."""
    return (
        str(label).removesuffix(".0")
        if isinstance(label, float)
        else " ".join(str(label).splitlines())
    )


def _lines(model: Any, rows: np.ndarray) -> list[str]:
    if not hasattr(model, "classes_"):
        return list(map(repr, rows.tolist()))
    names = np.array([_text(label) for label in model.classes_.tolist()], object)
    if rows.ndim == 1:
        return names[np.searchsorted(model.classes_, rows)].tolist()
    if rows.dtype.kind == "f":
        pattern = " ".join(["%.8g"] * rows.shape[1])
        return [pattern % tuple(row) for row in rows.tolist()]
    return [",".join(names[row]) for row in rows.astype(bool)]
