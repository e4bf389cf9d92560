"""Telling classes, sets of classes and quantities apart."""

import collections
from typing import Any

import numpy as np
from scipy import sparse

from hogwild.data import validation
from hogwild.data.store import Store

_FEW_CLASSES = 20  # up to here, grades and small counts train well enough as classes
_UNREPEATED = 0.25  # share of rows alone in their class, from which a classifier is hopeless
_THIN_TAIL = 5  # the commonest value over the rarest; classes are often balanced, quantities seldom
_EVIDENCE = 4.0  # standard errors: refusing real classes by chance against missing a weak trend
_SIDE_EVIDENCE = 2.5  # the same for each side of a bell; both together are as rare by chance
_FEWEST_POINTS = 5  # that can show a trend
_SAMPLED_ENTRIES = 2_000_000  # time against the weakest trend that is seen


def indicator(label_sets: list[tuple[Any, ...]], classes: np.ndarray) -> sparse.csr_matrix:
    """A column for each class. Other labels are left out."""
    labels = np.array([label for row in label_sets for label in row])
    classes = classes.astype(str) if classes.dtype == object else classes
    rows = np.repeat(np.arange(len(label_sets)), list(map(len, label_sets)))
    known = np.isin(labels, classes)
    cells = rows[known], np.searchsorted(classes, labels[known])
    return sparse.csr_matrix((np.ones(known.sum(), bool), cells), (len(label_sets), len(classes)))


def refuse_quantities(X: Any, y: np.ndarray, loss_was_chosen: bool) -> None:
    """Raise if the labels are prices, counts or the like."""
    advice = "for regression, pass --loss squared_error"
    if y.dtype == object:
        sizes = collections.Counter(y)
        n_alone = list(sizes.values()).count(1)
        if not loss_was_chosen and n_alone > max(_FEW_CLASSES, _UNREPEATED * len(y)):
            raise ValueError(
                f"the labels take {len(sizes):,} values in {len(y):,} rows, such as {y[0][:40]!r}, "
                "like ids or text, not classes. If they are classes, pass --loss log_loss"
            )
        return
    if (y % 1).any():
        raise ValueError(f"the labels are not whole numbers; {advice}")
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= _FEW_CLASSES:
        return
    seen = f"the labels take {len(values):,} values from {values[0]:.0f} to {values[-1]:.0f}"
    scattered = np.ptp(values) > 2 * len(values)  # whereas classes are numbered one after another
    if scattered and np.count_nonzero(counts == 1) > _UNREPEATED * len(y):
        raise ValueError(
            f"{seen} in {len(y):,} rows, like prices, not classes; {advice}. "
            "If they are classes, number them consecutively"
        )
    uneven = counts.max() >= _THIN_TAIL * counts.min()
    if not loss_was_chosen and uneven and (_is_bell(counts) or _follows_the_features(X, y)):
        raise ValueError(
            f"{seen}, and are ordered like counts or prices; {advice}. "
            "If they are classes, pass --loss squared_hinge"
        )


def _is_bell(counts: np.ndarray) -> bool:
    """Whether values grow more common up to the median, and then rarer again."""
    middle = int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
    sides = counts[: middle + 1], counts[middle:][::-1]
    return all(_trend(np.arange(len(side)), np.log(side)) > _SIDE_EVIDENCE for side in sides)


def _follows_the_features(X: Any, y: np.ndarray) -> bool:
    """Whether what raises the label among the low values also raises it among the high ones.

    That holds for a quantity. The numbers of classes are arbitrary, so for them it does not.
    """
    X = validation.to_scipy(X.matrix) if isinstance(X, Store) else X
    stride = X.nnz // _SAMPLED_ENTRIES + 1
    X, y = X[np.arange(0, len(y), stride)].astype(float), y[::stride]
    used, columns = np.unique(X.indices, return_inverse=True)
    X = sparse.csr_matrix((X.data, columns, X.indptr), shape=(len(y), max(len(used), 1)))
    variance = np.ravel(X.power(2).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2
    ranks = np.unique(y, return_inverse=True)[1]
    low = ranks <= max(float(np.median(ranks)), 1)  # counts may be mostly 0
    direction = (
        X[low].T @ (ranks[low] - ranks[low].mean()) / np.where(variance > 0, variance, np.inf)
    )
    return _trend(ranks[~low], X[~low] @ direction) > _EVIDENCE


def _trend(ranks: np.ndarray, scores: np.ndarray) -> float:
    """The t statistic of the scores' slope. Each label counts once, as its rows are alike."""
    labels, places, sizes = np.unique(ranks, return_inverse=True, return_counts=True)
    if len(labels) < _FEWEST_POINTS:
        return 0.0
    covariance = np.cov(labels, np.bincount(places, scores) / sizes, aweights=sizes)
    unexplained = max(covariance[0, 0] * covariance[1, 1] - covariance[0, 1] ** 2, 1e-300)
    return float(covariance[0, 1] * np.sqrt((len(labels) - 2) / unexplained))
