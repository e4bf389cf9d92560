"""`hogwild inspect`."""

from typing import Any

import click
import numpy as np
from tabulate import tabulate

from hogwild.cli import files, models


def inspect(model: str, k: int, as_json: bool) -> None:
    featurizer, estimator = models.load(model)
    defaults = type(estimator)().get_params()
    parameters = {
        name: value
        for name, value in estimator.get_params().items()
        if name in ("loss", "alpha") or repr(value) != repr(defaults[name])
    }
    facts: dict[str, Any] = {"estimator": type(estimator).__name__, "parameters": parameters}
    if not hasattr(estimator, "intercept_"):
        from hogwild.cli.recommending import sizes

        files.report(facts | sizes(estimator), as_json)
        return
    if hasattr(estimator, "alpha_"):
        parameters["alpha"] = estimator.alpha_
    if featurizer is not None:
        if label := getattr(featurizer, "reading_", {}).get("label"):
            facts["label"] = label
        facts["roles"] = featurizer.roles_
        if featurizer.layout_.crosses:
            facts["crosses"] = [" × ".join(cross) for cross in featurizer.layout_.crosses]
    features, weights = estimator._coefficients.in_use()
    facts |= {"features": estimator.n_features_in_, "nonzero": len(features)}
    if hasattr(estimator, "classes_"):
        facts["n_classes"] = len(estimator.classes_)
    strongest = {}
    for title, column, sign in _sides(estimator, weights.shape[1]):
        strengths = sign * weights[:, column]
        best = np.argsort(-strengths)[: min(k, np.count_nonzero(strengths > 0))]
        numbers = features[best].tolist()
        names = featurizer.names_of(numbers) if featurizer else list(map(str, numbers))
        strongest[title] = list(zip(names, weights[best, column].tolist(), strict=True))
    files.report(facts | {"strongest": strongest} if as_json else facts, as_json)
    if not as_json:
        for title, pairs in strongest.items():
            rows = [(f"{weight:+.4g}", files.shown(name)) for name, weight in pairs]
            click.echo(f"\n{title}\n{tabulate(rows, tablefmt='plain', disable_numparse=True)}")


def _sides(model: Any, n_outputs: int) -> list[tuple[str, int, int]]:
    """What features can speak for: its name, its column of weights, and their sign."""
    if not hasattr(model, "classes_"):
        return [
            (word + f" {column}" * (n_outputs > 1), column, sign)
            for column in range(n_outputs)
            for word, sign in (("higher", 1), ("lower", -1))
        ]
    names = list(map(files.shown, model.classes_.tolist()))
    if n_outputs == 1:
        return [(names[0], 0, -1), (names[1], 0, 1)]
    return [(name, column, 1) for column, name in enumerate(names)]
