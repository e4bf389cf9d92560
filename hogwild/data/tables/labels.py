"""Labels and ids, from a table's cells to what an estimator takes."""

import contextlib
import itertools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.data.features import cells

LISTS = pa.large_list(cells.STRING)
_TRUTH = {"true", "false"}


def tidy(column: Any) -> Any:
    """Strings, or lists of them, that are equal if they mean the same. Empty ones are null."""
    if pa.types.is_nested(column.type):
        lists = column.cast(LISTS)
        items = tidy(lists.flatten())
        rows = pc.list_parent_indices(lists).filter(items.is_valid()).to_numpy()
        ends = np.searchsorted(rows, np.arange(len(lists) + 1))
        return pa.LargeListArray.from_arrays(ends, items.drop_null(), mask=lists.is_null())
    labels = pc.utf8_trim_whitespace(cells.as_strings(column))
    if cells.holds(labels, b"."):
        labels = pc.replace_substring_regex(labels, r"^(-?\d+)\.0+$", r"\1")
    if not cells.is_ascii(labels):  # accents that were typed in two ways are one class
        composed = [unicodedata.normalize("NFC", label) for label in labels.to_pylist()]
        labels = pc.replace_substring(pa.array(composed, cells.STRING), "\xa0", " ")
    return cells.without_empty(labels)


def as_lists(labels: Any) -> Any:
    if pa.types.is_nested(labels.type):
        return labels
    return pa.LargeListArray.from_arrays(np.arange(len(labels) + 1), labels)


def joined(parts: Sequence[Any]) -> Any:
    """End to end, and as lists if any row has a list."""
    is_mixed = len({part.type for part in parts}) > 1
    return pa.concat_arrays(list(map(as_lists, parts)) if is_mixed else parts)


def decode(labels: Any, fractions: bool = True) -> Any:
    """Integers if that loses nothing, floats if some have fractions, and otherwise strings.

    Lists give a tuple for each row.
    """
    if pa.types.is_nested(labels.type):
        items = iter(decode(labels.flatten(), fractions=False).tolist())
        lengths = pc.list_value_length(labels).fill_null(0).to_pylist()
        return [tuple(itertools.islice(items, length)) for length in lengths]
    coded = labels.dictionary_encode()
    return _values(coded.dictionary, fractions)[coded.indices.to_numpy()]


def _values(distinct: Any, fractions: bool) -> np.ndarray:
    with contextlib.suppress(pa.ArrowInvalid):
        whole = distinct.cast(pa.int64())
        if whole.cast(cells.STRING).equals(distinct):
            return whole.to_numpy()
    with contextlib.suppress(pa.ArrowInvalid):
        numbers = distinct.cast(pa.float64()).to_numpy()
        if fractions and np.isfinite(numbers).all() and (numbers % 1).any():
            return numbers
    if len(distinct) > 2 and set((lower := pc.utf8_lower(distinct)).to_pylist()) == _TRUTH:
        distinct = lower  # as when one file says True, and another true
    return distinct.to_numpy(zero_copy_only=False)


@contextlib.contextmanager
def saving(path: Path) -> Iterator[Callable[[Any, np.ndarray | None], None]]:
    """A function that adds a batch's labels and weights to a file of Arrow's."""
    schema = pa.schema({"label": cells.STRING, "labels": LISTS, "weight": pa.float64()})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, schema) as stream:

        def add(labels: Any, weights: np.ndarray | None) -> None:
            given = {"labels" if labels.type == LISTS else "label": labels, "weight": weights}
            gaps = pa.nulls(len(labels))
            columns = [gaps if given.get(name) is None else given[name] for name in schema.names]
            stream.write_batch(pa.record_batch(columns, schema))

        yield add


def load(path: Path) -> tuple[Any, np.ndarray | None]:
    """The decoded labels, and the weights."""
    rows = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
    parts = [part["labels" if part["label"].null_count else "label"] for part in rows.to_batches()]
    return decode(joined(parts)), None if rows["weight"].null_count else rows["weight"].to_numpy()
