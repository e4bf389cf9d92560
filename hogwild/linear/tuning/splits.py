"""The training and held-out rows of each split."""

from typing import Any

import numpy as np

from hogwild.data.store import Store
from hogwild.data.targets import Targets


def splits_of(
    cv: Any, X: Any, y: Any, groups: Any, encoded: Targets
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Those of scikit-learn's `cv`, without the rows that have no weight."""
    rows, strata = np.arange(len(encoded.values)), encoded.strata
    counts = encoded.weights > 0 if len(encoded.weights) else np.ones(len(rows), bool)
    if not isinstance(cv, list):
        from sklearn.model_selection import check_cv  # slow to import

        splitter = check_cv(cv, strata, classifier=strata is not None)
        cv = splitter.split(rows if isinstance(X, Store) else X, y, groups)
    splits = []
    for parts in cv:
        train, test = (rows[part][counts[part]] for part in parts)
        if strata is not None and len(train):
            train, test = _with_every_class(train, test, strata, counts)
        if len(train) and len(test):
            splits.append((train, test))
    if not splits:
        raise ValueError("cv gives no split with rows of any weight on both sides")
    return splits


def _with_every_class(
    train: np.ndarray, test: np.ndarray, strata: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A class with no training row has no optimal intercept. It lends one, and is not scored."""
    known = np.bincount(strata[train], minlength=strata.max() + 1)[strata] > 0
    others = np.flatnonzero(counts & ~known)
    lent = others[np.unique(strata[others], return_index=True)[1]]
    return np.concatenate([train, lent]), test[known[test]]
