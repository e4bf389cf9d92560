"""What each column is, judged from a sample of the rows."""

import functools
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.data.features import cells
from hogwild.data.features.words import mix

# What each role makes of a cell. Whole numbers and times may be ids, so they are categories too.
WORDS = ("text", "string")
CATEGORIES = ("categorical", "string")
EXACT = ("integer", "time")
NUMBERS = ("numeric", "integer", "time")

N_BINS = 32  # finer bins follow a curve more closely, but each has fewer rows to learn from
FIRST_EDGE = 3  # in a scale
_LINEAR_SPREADS = 8.0  # past this a number grows as its logarithm: outliers against extrapolation
_SAMPLE_ROWS = 20_000  # precise quantiles against the time to judge a column
_FEW_ROWS = 500  # enough to count words in, or to see that a column is not numbers
_SENTENCE = 5  # words, from which a cell is text even if it recurs
# The start of another word, or two characters of a script with no spaces.
_WORD = r"[\x{0E00}-\x{0EFF}\x{1000}-\x{109F}\x{1780}-\x{17FF}\x{3040}-\x{9FFF}]{2}|[\s\pZ]+\S"
_ID = r"^(0\d+|-?\d{16,})$"  # a leading zero, or more digits than a float is sure to hold
_DATE = r"^(\d\d?[./]\d\d?[./]\d{4}|\d{4}/\d\d?/\d\d?|\d\d?[ -][A-Za-z]{3}[ -]\d{4})( \d\d?:.*)?$"
_DECIMAL = r"^[-+−(]?[$€£¥]? ?\d+([.,' \x{A0}\x{202F}]\d{3})*([.,]\d+)? ?[$€£%)]?$"


def sample(batches: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The rows whose numbers hash lowest: the same however they are cut into batches."""
    kept: dict[str, Any] = {}
    ranks, n_rows = np.empty(0, np.uint64), 0
    for batch in batches:
        n_new = cells.n_rows(batch.values())
        ranks = np.append(ranks, mix(np.arange(n_rows, n_rows + n_new, dtype=np.uint64)))
        n_rows += n_new
        rows = np.argpartition(ranks, min(_SAMPLE_ROWS, len(ranks)) - 1)[:_SAMPLE_ROWS]
        rows = rows[ranks[rows].argsort()]
        # `take` alone would first join all of a column's chunks.
        is_kept = pa.array(np.bincount(rows, minlength=len(ranks)) > 0)
        ranks, order = ranks[rows], rows.argsort().argsort()
        for name, column in batch.items():
            if column.type == pa.string_view():  # which Arrow cannot take from
                column = column.cast(cells.STRING)
            column = cells.joined([kept[name], column]) if name in kept else column
            kept[name] = column.filter(is_kept).take(order)
    return kept


def infer_for_hashing(name: str, column: Any, fitting: bool) -> str:
    """By type, so that every batch gets the same answer. Only `fit` can tell numbers in strings."""
    if fitting and cells.is_string(column.type) and (role := infer(name, column)) in NUMBERS:
        return "time" if role == "time" else "integer"
    return _role_by_type(column.type)


def holds_numbers(column: Any) -> bool:
    return _role_by_type(column.type) != "string" and column.null_count < len(column)


def _role_by_type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "integer"
    return "numeric" if pa.types.is_duration(kind) else "string"


def infer(name: str, column: Any) -> str:
    if pa.types.is_dictionary(column.type):
        return "categorical"
    if pa.types.is_nested(column.type):
        return "text"
    if cells.is_string(column.type):
        return _role_of_strings(name, column)
    role = _role_by_type(column.type)
    if role == "integer":
        return _role_of_numbers(cells.as_numbers(column))
    return "categorical" if role == "string" else role


def _role_of_numbers(values: np.ndarray) -> str:
    distinct = np.unique(values[np.isfinite(values)])
    whole = (distinct == np.floor(distinct)).all()
    if len(distinct) == 0 or (whole and np.abs(distinct).max() >= 2.0**53):
        return "categorical"
    return "integer" if whole and len(distinct) > N_BINS else "numeric"


def _role_of_strings(name: str, column: Any) -> str:
    present = cells.without_missing(column).drop_null()
    few = pc.utf8_slice_codeunits(present[:_FEW_ROWS], 0, 100)
    if len(present) == 0:
        return "categorical"
    if _reads(cells.as_numbers, few) and _reads(cells.as_numbers, present):
        is_id = _share(present, _ID) > 0
        return "categorical" if is_id else _role_of_numbers(cells.as_numbers(present))
    if _reads(cells.as_seconds, few) and _reads(cells.as_seconds, present):
        return "time"
    if _share(few, _DECIMAL) > 0.75 and _share(few, r"\d[.,]\d") > 0.1:
        odd = present[cells.first_unreadable(cells.as_numbers, present)].as_py()
        raise cells.CellError(
            f"column {name!r} seems to hold numbers, but {odd!r} is not a plain one. "
            "Write it like 1234.5, or name the column as categorical",
            name,
            odd,
        )
    if _share(few, _DATE) == 1:
        warnings.warn(
            f"column {name!r} seems to hold dates such as {few[0].as_py()!r}, which are taken as "
            "categories. Write them like 2024-01-31 to use their order too",
            stacklevel=2,
        )
        return "categorical"
    n_words = 1 + pc.count_substring_regex(few, _WORD).to_numpy(zero_copy_only=False).mean()
    if n_words >= _SENTENCE:
        return "text"
    # A category that seldom recurs teaches nothing, but its words may. A few names prove little.
    n_distinct = len(pc.unique(present))
    seldom_recurs = n_distinct > len(present) / 2 and (n_distinct > N_BINS or n_words >= 3)
    return "text" if seldom_recurs and n_words > 1.2 else "categorical"


def _reads(reader: Any, column: Any) -> bool:
    try:
        reader(column)
    except ValueError:
        return False
    return True


def _share(column: Any, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(column, pattern)).as_py()


def scale(values: np.ndarray) -> list[float]:
    """The centre, the spread, the linear range, and the bins' edges. Outliers move none."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0:
        return [0.0, 1.0, _LINEAR_SPREADS]
    low, centre, high = values[[len(values) // 100, len(values) // 2, -1 - len(values) // 100]]
    spread = (high / 4 - low / 4) or (values[-1] / 4 - values[0] / 4) or 1.0
    edges = np.unique(values)
    if len(edges) > N_BINS:
        quantiles = values[np.arange(N_BINS) * len(values) // N_BINS]
        # A value that fills a bin, as zero often does, has that bin to itself.
        after = np.searchsorted(edges, quantiles[1:][quantiles[1:] == quantiles[:-1]]) + 1
        edges = np.union1d(quantiles, edges[after[after < len(edges)]])
    return [float(centre), float(spread), _LINEAR_SPREADS, *edges[1:].tolist()]


@functools.cache
def fixed_scale(role: str) -> list[float]:
    """For hashing, which has no sample: two bins for each doubling, or for about each quarter."""
    if role == "time":
        return [1.7e9, 3e8, 1.0, *map(float, range(0, 1 << 32, 1 << 22))]  # decades from 2023
    steps = [step * 2.0**power for power in range(-16, 48) for step in (1, 1.5)]
    return [0.0, 1.0, 1.0, *(-step for step in reversed(steps)), 0.0, *steps]
