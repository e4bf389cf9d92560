"""Scores and best items from fitted factors. A user or an item numbered −1 is unknown."""

from collections.abc import Callable

import numpy as np

from hogwild.completion.ids import appended
from hogwild.completion.trainer import Factors

_FLOATS_PER_BATCH = 1 << 22


def pair_scores(factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    result = factors.user_bias[users] * (users >= 0) + factors.item_bias[items] * (items >= 0)
    both = np.flatnonzero((users >= 0) & (items >= 0))
    for batch in _batches(len(both), 64 * factors.users.shape[1]):
        rows = both[batch]
        result[rows] += np.einsum(
            "ij,ij->i", factors.users[users[rows]], factors.items[items[rows]]
        )
    return result


def table(factors: Factors, users: np.ndarray, items: np.ndarray | slice) -> np.ndarray:
    """The score of each of the users for each of the items, less the user's bias."""
    known = users[:, None] >= 0
    scores = (factors.users[users] * known) @ factors.items[items].T
    scores += factors.item_bias[items].astype(scores.dtype)
    return scores


def top(
    scores: Callable[[slice], np.ndarray], n_rows: int, items: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The k best items of each row, and their scores, from a function that scores some rows."""
    if k < 1:
        raise ValueError(f"k must be 1 or more, not {k}")
    k = min(k, len(items))
    best, values = np.empty((n_rows, k), np.intp), np.empty((n_rows, k))
    for batch in _batches(n_rows, len(items)) if k else ():
        rows = scores(batch)
        unsorted = np.argpartition(rows, -k, axis=1)[:, -k:]
        order = np.argsort(-np.take_along_axis(rows, unsorted, 1), axis=1)
        best[batch] = np.take_along_axis(unsorted, order, 1)
        values[batch] = np.take_along_axis(rows, best[batch], 1)
    return items[best], values


def with_user(factors: Factors, place: int, row: np.ndarray, bias: float) -> Factors:
    """Replaces a user in place, or adds the next one."""
    if place == len(factors.users):
        return factors._replace(
            users=appended(factors.users, row), user_bias=appended(factors.user_bias, bias)
        )
    factors.users[place], factors.user_bias[place] = row, bias
    return factors


def _batches(n_rows: int, floats_per_row: int) -> list[slice]:
    size = max(1, _FLOATS_PER_BATCH // floats_per_row)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
