"""K-fold search for alpha, from strong penalties to weak, each fit starting from the last."""

import copy
from typing import Any

import numpy as np
from tqdm import tqdm

from hogwild.cli.prediction import metrics

_PATH = 10.0 ** np.arange(0, -9.5, -0.5)
_PATIENCE = 3  # alphas past the best, after which the default path ends
_NOISE = 2e-3  # of a score: what stopping at the default `tol` can explain


def cross_validate(
    model: Any, X: Any, y: Any, n_folds: int, alphas: list[float] | None, verbose: bool
) -> dict[float, float]:
    """Each alpha's first metric over all held-out rows, the best first."""
    if n_folds > len(y):
        raise ValueError(f"--cv {n_folds} needs that many rows, but there are {len(y)}")
    rows = np.random.default_rng(model.random_state or 0).permutation(len(y))
    if y.ndim == 1:  # dealing sorted rows out in turn spreads each label over the folds
        rows = rows[np.argsort(y[rows], kind="stable")]
    folds = np.empty(len(y), int)
    folds[rows] = np.arange(len(y)) % n_folds
    fits = [copy.deepcopy(model).set_params(warm_start=True, verbose=0) for _ in range(n_folds)]
    sign = 1 if hasattr(model, "class_weight") else -1  # regression's metric is an error
    scores: dict[float, float] = {}
    for alpha in tqdm(
        sorted(alphas, reverse=True) if alphas else _PATH.tolist(),
        disable=not verbose,
        unit="alpha",
        leave=False,
    ):
        predicted = np.empty(y.shape)
        for fold, fit in enumerate(fits):
            # Weights of 0 hold rows out without a copy of the matrix, which may be a store.
            fit.set_params(alpha=alpha).fit(X, y, sample_weight=folds != fold)
            predicted[folds == fold] = fit.predict(X)[folds == fold]
        scores[alpha] = next(iter(metrics(fits[0], predicted, y).values()))
        ranked = [sign * score for score in scores.values()]
        # A flat start, where the penalty leaves only the intercept, is not yet a peak.
        flat = max(ranked) - min(ranked) <= _NOISE * abs(max(ranked))
        if not (alphas or flat) and max(ranked[-_PATIENCE:]) < max(ranked):
            break
    return dict(sorted(scores.items(), key=lambda item: -sign * item[1]))
