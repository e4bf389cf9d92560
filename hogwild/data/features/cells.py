"""Whatever holds the user's table, as Arrow columns of strings or of numbers."""

import bisect
import collections
import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

LONE_COLUMN = "text"  # what a plain list of strings is called
MAX_COLUMNS, MAX_CELL_BYTES = 10_000, 1 << 24
STRING = pa.large_string()
_NOTHING = pa.scalar(None, STRING)
_MISSING = ["", "?", "-", ".", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaT", r"\N"]
_MISSING += ["NULL", "null", "None", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"]
_TIME = pa.timestamp("us", "UTC")


class CellError(ValueError):
    """A cell that does not suit its column. Who has read it from a file can add the line."""

    def __init__(
        self, cause: str, column: str = "", cell: Any = None, row: int | None = None
    ) -> None:
        super().__init__(cause if row is None else f"row {row}, counted from 0: {cause}")
        self.cause, self.column, self.cell = cause, column, cell

    def row_in(self, table: Any) -> int | None:
        """The first row that holds the cell, unless the column's very type is at fault."""
        if not isinstance(self.cell, str):
            return None
        cells = pc.utf8_trim_whitespace(as_strings(table[self.column]))
        row = pc.index(cells, self.cell.strip()).as_py()
        return None if row < 0 else row


def columns_of(X: Any) -> tuple[dict[str, Any], bool]:
    """The columns by name, not yet converted, and whether X is a table rather than one list."""
    if isinstance(X, str | bytes) or hasattr(X, "tocsr") or not _is_collection(X):
        raise ValueError(f"X must be a table or a list of strings, not a {type(X).__name__}")
    if not hasattr(X, "shape") and not isinstance(X, Mapping | pa.Array | pa.ChunkedArray):
        X = X if isinstance(X, list) else list(X)
        if X and isinstance(X[0], Mapping):
            names = dict.fromkeys(name for row in X for name in row)
            X = {name: [row.get(name) for row in X] for name in names}
        elif X and isinstance(X[0], list | tuple):
            X = np.array(X, object)
    if not isinstance(X, Mapping) and len(getattr(X, "shape", ())) < 2:
        return {LONE_COLUMN: X}, False
    if isinstance(X, np.ndarray):
        pairs = [(f"x{i}", column) for i, column in enumerate(X.T)]
    elif hasattr(X, "items"):  # a dictionary, or pandas
        pairs = [(str(name), column) for name, column in X.items()]
    else:
        X = pa.table(X)
        pairs = list(zip(X.column_names, X.columns, strict=True))
    check_names([name for name, _ in pairs])
    return dict(pairs), True


def _is_collection(X: Any) -> bool:
    return isinstance(X, Iterable) or hasattr(X, "__arrow_c_stream__")


def check_names(names: Collection[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"the table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    if len(set(names)) < len(names):
        raise ValueError(
            f"two columns are named {collections.Counter(names).most_common(1)[0][0]!r}"
        )


def n_rows(columns: Iterable[Any]) -> int:
    lengths = set(map(len, columns))
    if len(lengths) > 1:
        raise ValueError(f"the columns differ in length, from {min(lengths)} to {max(lengths)}")
    return max(lengths, default=0)


def joined(columns: Sequence[Any]) -> Any:
    """End to end, with no copy unless their types differ."""
    tables = [pa.table([column], [""]) for column in columns]
    return pa.concat_tables(tables, promote_options="permissive")[0]


def as_arrow(column: Any) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, str) or not isinstance(column, Iterable):  # one row, as a dictionary
        column = [column]
    try:
        # Naming the type saves Arrow a look at every item, and lifts its limit of 2 GB.
        is_text = isinstance(column, list) and column and isinstance(column[0], str)
        return pa.array(column, STRING if is_text else None, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # strings among numbers, or huge integers
        cells = [str(cell) for cell in column]
        blank = [cell is None or str(cell) in ("nan", "<NA>", "NaT") for cell in column]
        return pa.array(cells, STRING, mask=np.array(blank))


def is_string(kind: pa.DataType) -> bool:
    return kind in (STRING, pa.string(), pa.string_view())


def decoded(column: Any) -> Any:
    """The values of a column that holds codes for them."""
    if not pa.types.is_dictionary(column.type):
        return column
    kind = STRING if is_string(column.type.value_type) else column.type.value_type
    return column.cast(pa.dictionary(column.type.index_type, kind)).cast(kind)


def as_strings(column: Any) -> Any:
    """Spelt the same whichever type holds a value. What is missing is the empty string."""
    column = decoded(column)
    if pa.types.is_floating(column.type):
        column = _spell_floats(column)
    elif pa.types.is_timestamp(column.type):
        column = column.cast(_TIME, safe=False).cast(pa.timestamp("us"))
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.large_list(STRING)), pa.scalar(" ", STRING))
    if column.type != STRING:
        column = column.cast(STRING)
    return column.fill_null("") if column.null_count else column


def _spell_floats(column: Any) -> Any:
    """Arrow would write 10¹⁵ with an exponent, and as an integer it has none."""
    values = as_numbers(column)
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    integers = pa.array(np.where(whole, values, 0).astype(np.int64), mask=~whole).cast(STRING)
    if integers.null_count == np.isnan(values).sum():
        return integers
    return pc.coalesce(integers, pc.if_else(np.isnan(values), _NOTHING, column.cast(STRING)))


def buffers(strings: Any) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of an array of STRING."""
    _, offsets, text = strings.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    text = np.frombuffer(text or b"", np.uint8)
    offsets.flags.writeable = text.flags.writeable = False  # or Numba would compile for each
    return offsets, text


def chunks_of(column: Any) -> list[Any]:
    return getattr(column, "chunks", [column])


def _texts(strings: Any) -> Iterator[bytes]:
    """Cells end to end, which are far quicker to search than each cell is."""
    for offsets, text in map(buffers, filter(len, chunks_of(strings))):
        yield text[offsets[0] : offsets[-1]].tobytes()


def is_ascii(strings: Any) -> bool:
    return all(text.isascii() for text in _texts(strings))


def holds(strings: Any, marks: bytes) -> bool:
    """Whether any cell may hold one of these bytes."""
    return any(mark in text for text in _texts(strings) for mark in marks)


def without_missing(column: Any) -> Any:
    """Strings with no blanks around them, and null for each usual mark of a missing number."""
    column = pc.utf8_trim_whitespace(column.cast(STRING))
    return pc.if_else(pc.is_in(column, pa.array(_MISSING, STRING)), _NOTHING, column)


def without_empty(column: Any) -> Any:
    column = column.cast(STRING)
    return pc.if_else(pc.binary_length(column).cast(pa.bool_()), column, _NOTHING)


def as_numbers(column: Any) -> np.ndarray:
    """NaN for what is missing. Raises Arrow's ValueError, which quotes the cell, for the rest."""
    column = decoded(column)
    if pa.types.is_duration(column.type):
        return as_numbers(column.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    if is_string(column.type):
        with contextlib.suppress(pa.ArrowInvalid):  # most columns need none of the tidying
            column = without_empty(column).cast(pa.float64())
    if is_string(column.type):
        column = without_missing(column)
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)


def as_seconds(column: Any) -> np.ndarray:
    """Times, typed or in ISO 8601, as seconds since 1970. One with no zone is taken as UTC."""
    column = decoded(column)
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if is_string(column.type):
        column = without_missing(column)
        zoned = pc.match_substring_regex(column, r"[T ]\d.*[Z+-]")
        with_zone = pc.if_else(zoned, column, _NOTHING).cast(pa.timestamp("ns", "UTC"))
        without = pc.if_else(zoned, _NOTHING, column).cast(pa.timestamp("us"))
        column = pc.coalesce(with_zone.cast(_TIME, safe=False), without.cast(_TIME))
    elif not pa.types.is_temporal(column.type):
        raise ValueError(f"it holds {column.type}, and not times")
    return as_numbers(column.cast(_TIME, safe=False).cast(pa.int64())) / 1e6


def first_unreadable(reader: Callable[[Any], Any], column: Any) -> int | None:
    """The first row that the reader refuses, if any. Arrow's errors do not say, so halve."""

    def refuses(end: int) -> bool:
        try:
            reader(column[:end])
        except (ValueError, NotImplementedError):
            return True
        return False

    ends = range(1, len(column))
    return bisect.bisect(ends, False, key=refuses) if refuses(len(column)) else None
