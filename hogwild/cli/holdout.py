"""The rows on which `train` chooses alpha."""

import math
from typing import Any

import numpy as np

from hogwild.data import targets

FEWEST_ROWS = 20  # with fewer, the choice would be chance
_FOLDS = 5
_ENOUGH_ROWS = 2000  # held out: the noise of the choice against a fit for each further fold


def splits(y: Any, n_folds: int | None, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """All of `n_folds`, or else a fifth of the rows, and more fifths where that is few."""
    n_rows = y.shape[0]
    if n_folds and n_folds > n_rows:
        raise ValueError(f"--cv {n_folds} needs that many rows, but there are {n_rows}")
    n_used = n_folds or min(math.ceil(_ENOUGH_ROWS * _FOLDS / n_rows), _FOLDS, n_rows)
    rows = np.random.default_rng(seed).permutation(n_rows)
    if y.ndim == 1:  # dealing sorted rows out in turn spreads each label over the folds
        keys = targets.encode(y)[1] if y.dtype == object else y
        rows = rows[np.argsort(keys[rows], kind="stable")]
    folds = np.empty(n_rows, int)
    folds[rows] = np.arange(n_rows) % (n_folds or _FOLDS)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_used)]
