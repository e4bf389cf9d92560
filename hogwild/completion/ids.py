"""Raw user and item ids, and their numbers."""

from numbers import Integral
from typing import Any

import numpy as np

from hogwild.data import validation
from hogwild.data.columns import tally, translate


def column_names(pairs: Any) -> np.ndarray | None:
    """Those of a table from pandas, polars or Arrow, if they are strings."""
    names = list(
        getattr(pairs, "column_names" if hasattr(type(pairs), "column_names") else "columns", ())
    )
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def columns(pairs: Any, expected: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The users and the items of an array, a table or a list of pairs.

    Where a table's columns have names, the `expected` ones are taken.
    """
    names = column_names(pairs)
    if names is not None and expected is not None and not set(expected) <= set(names):
        raise ValueError(
            f"the model was trained on the columns {list(expected)}, but these are {list(names)}"
        )
    if names is not None and (expected is not None or len(names) == 2):
        user, item = names if expected is None else expected
        if user == item:
            raise ValueError(f"the users' and the items' columns are both named {user!r}")
        return clean(pairs[user], "user"), clean(pairs[item], "item")
    if not hasattr(pairs, "shape"):
        pairs = (
            np.array(pairs, object).reshape(-1, 2) if len(pairs) == 0 else np.array(pairs, object)
        )
    if len(pairs.shape) != 2 or pairs.shape[1] != 2:
        raise ValueError(f"expected (user, item) pairs, of shape (n, 2), not shape {pairs.shape}")
    table = pairs.iloc if hasattr(pairs, "iloc") else np.asarray(pairs)
    return clean(table[:, 0], "user"), clean(table[:, 1], "item")


def clean(ids: Any, what: str) -> np.ndarray:
    """Ids as an array of integers or of `str` objects, which NumPy does not pad to one length."""
    ids = [ids] if np.isscalar(ids) else ids
    ids = np.asarray(ids) if hasattr(ids, "__array__") else np.array(list(ids), object)
    if ids.ndim != 1:
        raise ValueError(f"expected a list of {what} ids, not an array of shape {ids.shape}")
    if ids.dtype == object:
        kinds = set(map(type, ids))
        if kinds and all(issubclass(kind, str) for kind in kinds):
            return ids
        if all(issubclass(kind, Integral) for kind in kinds):
            fits = not len(ids) or (ids.min() >= -(2**63) and ids.max() < 2**63)
            return ids.astype(np.int64) if fits else ids
        if not all(issubclass(kind, Integral | float) for kind in kinds):
            raise ValueError(f"{what} ids must be all integers or all strings, with none missing")
        ids = ids.astype(float)
    if ids.dtype.kind == "f":
        if not (np.abs(ids) <= 2 ** (np.finfo(ids.dtype).nmant + 1)).all() or (ids % 1).any():
            raise ValueError(
                f"{what} ids are floats that are missing, fractional or too large to be exact"
            )
        return ids.astype(np.int64)
    if ids.dtype == np.uint64:  # NumPy would compare these with signed ids as floats
        return ids.astype(np.int64 if ids.max(initial=0) < 2**63 else object)
    if ids.dtype.kind not in "iuUST":
        raise ValueError(f"{what} ids must be integers or strings, not {ids.dtype}")
    if ids.dtype.kind in "iu":
        return ids
    return (np.strings.decode(ids) if ids.dtype.kind == "S" else ids).astype(object)


def number(ids: np.ndarray, places: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order, and their counts. `places` gets each entry's number."""
    if ids.dtype == object:  # only the distinct ones are sorted, as comparing objects is slow
        known = np.array(sorted(set(ids)), object)
        numbers = dict(zip(known, range(len(known)), strict=True))
        places[:] = np.fromiter(map(numbers.__getitem__, ids), places.dtype, len(ids))
        return known, np.bincount(places)
    # Small integers need no sort. As unsigned, a negative one is large.
    largest = int(ids.view(ids.dtype.str.replace("i", "u")).max())
    if largest >= min(4 * len(ids), np.iinfo(ids.dtype).max, validation.MAX_FEATURES):
        known, places[:], counts = np.unique(ids, return_inverse=True, return_counts=True)
        return known, counts
    places[:] = ids
    counts = tally(places, largest + 1, n_threads).astype(np.intp)
    known = np.flatnonzero(counts)
    if len(known) < len(counts):
        translate(places, np.cumsum(counts > 0, dtype=places.dtype) - 1, places, n_threads)
    return known, counts[known]


class Index:
    """Finds the places of ids in an array, which may grow."""

    def __init__(self, ids: np.ndarray, what: str) -> None:
        self._ids, self._what = clean(ids, what), what
        self._order = np.argsort(self._ids, kind="stable")
        self._sorted = self._ids[self._order]
        self._added: dict[Any, int] = {}

    def places(self, ids: Any) -> np.ndarray:
        """Each id's place, or −1."""
        ids = clean(ids, self._what)
        if not len(ids):
            return np.zeros(0, np.intp)
        kinds = ["strings" if isinstance(some[0], str) else "integers" for some in (ids, self._ids)]
        if kinds[0] != kinds[1]:
            raise ValueError(
                f"these {self._what} ids are {kinds[0]}, but the model was trained on {kinds[1]}"
            )
        found = np.minimum(np.searchsorted(self._sorted, ids), len(self._sorted) - 1)
        places = np.where(self._sorted[found] == ids, self._order[found], -1)
        if self._added:
            places[places < 0] = [self._added.get(each, -1) for each in ids[places < 0].tolist()]
        return places

    def add(self, new: Any) -> np.ndarray:
        """Returns all the ids, with the new one last."""
        one = clean([new], self._what)
        self._added[one.tolist()[0]] = len(self._ids)
        self._ids = appended(self._ids.astype(np.result_type(self._ids, one), copy=False), one[0])
        return self._ids


def appended(array: np.ndarray, row: Any) -> np.ndarray:
    """The array with one more row. As with a list, spare room makes a copy rare."""
    room, length = getattr(array.base, "base", None), len(array)
    if not isinstance(room, _Room) or len(room) == length:
        room = _Room((length + length // 8 + 8, *array.shape[1:]), array.dtype)
        room[:length] = array
    room[length] = row
    return room[: length + 1].view(np.ndarray)


class _Room(np.ndarray):
    """Marks the memory that `appended` owns."""
