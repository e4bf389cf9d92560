"""Which features each column gives, and a table's cells in the form that the kernel reads."""

import decimal
import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.data.features import cells, roles
from hogwild.data.features.cells import MAX_CELL_BYTES
from hogwild.kernels.threads import available_threads

_CELLS_FOR_THREADS = 200_000  # below this, starting threads takes longer than converting columns
_BYTES_PER_FEATURE = 3  # about, in text
_WORDS_IN_TEXT = 3  # a cell of role "string" with fewer is a category alone
NONE = -1
CATEGORY, EXACT, BIN = range(3)
_KINDS = {"category": CATEGORY, "exact": EXACT, "bin": BIN, "value": NONE}
_CROSSED_AS = {"numeric": "bin", "integer": "exact", "time": "exact"}


class Part(NamedTuple):
    """A source of features: one for the `factors` together, or that times each n-gram of `text`."""

    factors: tuple[tuple[str, str], ...]  # (column, "category", "exact", "bin" or "value")
    text: str | None = None


class Cells(NamedTuple):
    """Some rows of the columns in use, in the order of `Layout.strings` and `Layout.numbers`."""

    strings: list[Any]
    numbers: np.ndarray  # (columns, rows)

    @property
    def n_rows(self) -> int:
        return self.numbers.shape[1]

    def rows(self, start: int, stop: int) -> "Cells":
        return Cells([column[start:stop] for column in self.strings], self.numbers[:, start:stop])

    @staticmethod
    def join(pieces: Sequence["Cells"]) -> "Cells":
        if len(pieces) == 1:
            return pieces[0]
        strings = zip(*(piece.strings for piece in pieces), strict=True)
        numbers = np.hstack([piece.numbers for piece in pieces])
        return Cells(list(map(cells.joined, strings)), numbers)

    def all_strings(self) -> Any:
        """Column after column."""
        chunks = [chunk for column in self.strings for chunk in cells.chunks_of(column)]
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks or [_NO_STRINGS])


_NO_STRINGS = pa.array([], cells.STRING)


class Layout:
    """`scales` has `roles.scale` of each column of numbers."""

    def __init__(
        self,
        role_of: dict[str, str],
        scales: dict[str, list[float]],
        crosses: list[list[str]],
        ngrams: int,
    ) -> None:
        self.role_of, self.scales, self.crosses, self.ngrams = role_of, scales, crosses, ngrams
        self.used = [name for name, role in role_of.items() if role != "ignored"]
        self.strings = _places(role_of, roles.WORDS + roles.CATEGORIES)
        self.numbers = _places(role_of, roles.NUMBERS)
        self.parts = [part for name in self.used for part in self._parts_of(name)]
        self.parts += map(self._cross, crosses)
        self.parts.sort(key=lambda part: part.text is not None)
        self.texts = [self.strings[part.text] for part in self.parts if part.text is not None]

        # The same for the kernel. See `rows._Features` for the meaning of each array.
        factors = [factor for part in self.parts for factor in part.factors]
        ends = np.cumsum([len(part.factors) for part in self.parts])
        self.arrays = (
            np.array([_seed(part) for part in self.parts], np.uint64),
            np.array([self._row(*pair) for pair in zip(self.parts, ends, strict=True)], np.int64),
            np.array([self._source(*factor) for factor in factors], np.int64).reshape(-1, 2),
            np.cumsum([0, *(len(scales[name]) for name in self.numbers)]),
            np.array([value for name in self.numbers for value in scales[name]], np.float64),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self.role_of, self.scales, self.crosses, self.ngrams)

    def _parts_of(self, name: str) -> Iterator[Part]:
        if self.role_of[name] in roles.NUMBERS:
            yield from (Part(((name, "value"),)), Part(((name, "bin"),)))
        if self.role_of[name] in roles.EXACT:
            yield Part(((name, "exact"),))
        if self.role_of[name] in roles.CATEGORIES:
            yield Part(((name, "category"),))
        if self.role_of[name] in roles.WORDS:
            yield Part((), name)

    def _cross(self, names: list[str]) -> Part:
        for name in names:
            if name not in self.used:
                raise ValueError(f"a cross names {name!r}, which is ignored or is not a column")
        texts = [name for name in names if self.role_of[name] == "text"]
        if len(texts) > 1:
            raise ValueError(f"a cross may hold one column of text, and {names} has {len(texts)}")
        kinds = [(name, _CROSSED_AS.get(self.role_of[name], "category")) for name in names]
        return Part(tuple(pair for pair in kinds if pair[0] not in texts), *texts)

    def _row(self, part: Part, end: int) -> tuple[int, ...]:
        if part.text is None:
            return end - len(part.factors), end, NONE, 0
        fewest = _WORDS_IN_TEXT * (self.role_of[part.text] == "string")
        return end - len(part.factors), end, self.strings[part.text], fewest

    def _source(self, name: str, kind: str) -> tuple[int, int]:
        return _KINDS[kind], (self.strings if kind == "category" else self.numbers)[name]

    def read(self, columns: Mapping[str, Any], n_jobs: int | None) -> Cells:
        if absent := [name for name in self.used if name not in columns]:
            raise ValueError(f"the table lacks {', '.join(map(repr, absent))}, which training had")
        arrays = {name: cells.as_arrow(columns[name]) for name in self.used}
        n_rows = cells.n_rows(arrays.values())
        result = Cells([None] * len(self.strings), np.empty((len(self.numbers), n_rows)))

        def convert(name: str, column: Any) -> None:
            if name in self.numbers:
                result.numbers[self.numbers[name]] = numbers(name, self.role_of[name], column)
            else:
                result.strings[self.strings[name]] = _strings(name, self.role_of[name], column)

        each_column(convert, arrays, n_jobs)
        return result

    def size(self, rows: Cells) -> int:
        """About how many features the rows have. Unlike `nbytes`, it depends on values alone."""
        text_bytes = sum(_n_bytes(rows.strings[column]) for column in self.texts)
        return rows.n_rows * len(self.parts) + text_bytes * self.ngrams // (2 * _BYTES_PER_FEATURE)

    def split(self, rows: Cells, size: int) -> list[Cells]:
        n_pieces = 1 if rows.n_rows < 2 else min(self.size(rows) // size + 1, rows.n_rows)
        cuts = [rows.n_rows * i // n_pieces for i in range(n_pieces + 1)]
        return [rows] if n_pieces == 1 else [rows.rows(*pair) for pair in itertools.pairwise(cuts)]


def each_column(
    function: Callable[[str, Any], Any], columns: Mapping[str, Any], n_jobs: int | None
) -> dict[str, Any]:
    """`function(name, column)` by name, on threads where that pays."""
    if len(columns) == 1 or sum(map(len, columns.values())) < _CELLS_FOR_THREADS:
        return {name: function(name, column) for name, column in columns.items()}
    with ThreadPoolExecutor(available_threads(n_jobs)) as pool:
        return dict(zip(columns, pool.map(function, columns, columns.values()), strict=True))


def numbers(name: str, role: str, column: Any, is_sample: bool = False) -> np.ndarray:
    reader = cells.as_seconds if role == "time" else cells.as_numbers
    try:
        values = reader(column)
    except (ValueError, NotImplementedError) as error:
        row = cells.first_unreadable(reader, column)
        cell = column[row].as_py() if len(column) else None
        cause = (
            f"column {name!r} has the role {role!r}, but holds {cell!r:.80}. "
            "Mend the cell, or train with the column named as categorical"
        )
        raise cells.CellError(cause, name, cell, None if is_sample else row) from error
    return _keep_ids_apart(column, values) if role == "integer" else values


def _keep_ids_apart(column: Any, values: np.ndarray) -> np.ndarray:
    """A float would round ids above 2⁵³ together, so each gets a stand-in of about that size."""
    huge = np.abs(values) >= 2.0**53
    if not huge.any():
        return values
    huge &= np.isfinite(values)
    ids = cells.as_strings(column).filter(huge).to_pylist()
    values = values.copy()
    values[huge] = [2**53 + 2 * (int(decimal.Decimal(id)) % (2**52 - 47)) for id in ids]
    return values


def _strings(name: str, role: str, column: Any) -> Any:
    try:
        column = cells.as_strings(column)
    except (ValueError, NotImplementedError) as error:
        raise ValueError(f"column {name!r} cannot be read as UTF-8 strings ({error})") from error
    if column.get_total_buffer_size() > MAX_CELL_BYTES:
        longest = pc.max(pc.binary_length(column)).as_py() or 0
        if longest > MAX_CELL_BYTES:
            raise ValueError(
                f"column {name!r} has a cell of {longest:,} bytes; the limit is {MAX_CELL_BYTES:,}"
            )
    # Unicode promises never to change how a character decomposes. The kernel does it for text.
    is_plain = role == "text" or cells.is_ascii(column)
    return (
        column if is_plain else pc.replace_substring(pc.utf8_normalize(column, "NFD"), "\xa0", " ")
    )


def _n_bytes(strings: Any) -> int:
    return pc.sum(pc.binary_length(strings), min_count=0).as_py()


def _places(role_of: dict[str, str], wanted: tuple[str, ...]) -> dict[str, int]:
    names = [name for name, role in role_of.items() if role in wanted]
    return {name: place for place, name in enumerate(names)}


def _seed(part: Part) -> int:
    """From names alone, so that the order of the columns does not matter."""
    text = [] if part.text is None else [part.text, "text"]
    label = "\0".join([*itertools.chain(*part.factors), *text])
    return int.from_bytes(hashlib.sha256(label.encode()).digest()[:8], "little")
