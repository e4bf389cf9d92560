"""Files of raw rows, streamed as Arrow batches. See docs/features.md.

Every cell of a text format stays a string, so that "001", "NA" and long ids survive, and no type
can change halfway through a file. The featurizer decides which columns are numbers.
"""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hogwild.data import archives
from hogwild.data.features import cells
from hogwild.data.features.cells import MAX_CELL_BYTES

FORMATS = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "jsonl": (".jsonl", ".ndjson"),
    "fasttext": (),
}
FASTTEXT_LABEL = "label"
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst")
_DELIMITERS = ",;\t|"
_BLANKS = _DELIMITERS + " \r\n"
_BLOCK = 1 << 24  # bytes in a batch: memory against the overhead of each
_BLOAT = 4  # how much larger rows are as Python's objects
_BATCH_ROWS = 1 << 16  # of Parquet
_HEAD_ROWS = 50  # how far down a header is looked for, below a title
_PREFIX = "__label__"


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The key of FORMATS that a file's name stands for, if any."""
    name = Path(os.fspath(path).lower())
    suffix = (name.with_suffix("") if name.suffix in _ARCHIVES else name).suffix
    return next((format for format, suffixes in FORMATS.items() if suffix in suffixes), None)


class Batch(NamedTuple):
    X: Any  # an Arrow table, without the label and the weight
    labels: Any  # Arrow strings or lists of them, or None
    weights: np.ndarray | None
    first_row: int


class Table:
    """A file that can be gone through many times, as batches of rows. "-" is standard input.

    `label` and `weight` name columns that every row must fill. `columns` names the only others to
    read, for prediction. `header` is True, False (the columns are then "1", "2", ...), or the
    columns' names. `quoted` says whether quotes may hide tabs and newlines in a TSV.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        label: str | None = None,
        weight: str | None = None,
        columns: Sequence[str] | None = None,
        header: bool | Sequence[str] = True,
        encoding: str = "utf-8",
        quoted: bool | None = None,
    ) -> None:
        self.path = self.name = os.fspath(path)
        self.label, self.weight, self.encoding = label, weight, encoding
        self.format = format or format_of(path)
        if self.format not in FORMATS:
            raise ValueError(f"{self.name}: give its format, as one of {', '.join(FORMATS)}")
        if self.path == "-":
            self._copy = tempfile.TemporaryDirectory()  # fitting reads the rows several times
            self.path, self.name = f"{self._copy.name}/input", "standard input"
            with open(self.path, "wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        self._targets = [name for name in (label, weight) if name is not None]
        needed = [*self._targets, *(columns or [])]
        self._source: _Source
        with self._explaining():
            if self.format in ("csv", "tsv"):
                self._source = _Delimited(self, needed, header, quoted)
            elif self.format == "jsonl":
                self._source = _JsonLines(self, None if columns is None else needed)
            else:
                self._source = _Parquet(self) if self.format == "parquet" else _FastText(self)
        names = self._source.names
        if absent := [name for name in needed if name not in names]:
            raise ValueError(
                f"{self.name} has no column {', '.join(map(repr, absent))}. "
                f"Its columns are {', '.join(map(repr, names[:30]))}{', ...' * (len(names) > 30)}"
            )
        self.columns = [name for name in (columns or names) if name not in self._targets]
        try:
            cells.check_names([name for name in names if columns is None or name in needed])
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def __iter__(self) -> Iterator[Any]:
        """The batches' X alone, as `Featurizer.fit_batches` takes them."""
        return (batch.X for batch in self.batches())

    def batches(self) -> Iterator[Batch]:
        first_row = 0
        with self._explaining():
            for rows in self._source.read([*dict.fromkeys([*self.columns, *self._targets])]):
                labels = self.label and self._labels(rows[self.label], first_row)
                weights = self._weights(rows[self.weight], first_row) if self.weight else None
                if len(rows):
                    yield Batch(rows.select(self.columns), labels, weights, first_row)
                first_row += len(rows)
        if first_row == 0:
            raise ValueError(f"{self.name} has no rows")

    def read(self) -> Batch:
        """The whole file as one batch."""
        X, labels, weights, _ = zip(*self.batches(), strict=True)
        if self.label is not None and len({part.type for part in labels}) > 1:
            labels = tuple(map(as_lists, labels))
        return Batch(
            pa.concat_tables(X),
            self.label and pa.concat_arrays(labels),
            np.concatenate(weights) if self.weight else None,
            0,
        )

    def numeric_labels(self, batch: Batch) -> np.ndarray:
        """The labels as targets for a regression."""
        if pa.types.is_nested(batch.labels.type):
            row = pc.index(pc.not_equal(pc.list_value_length(batch.labels), 1), True).as_py()
            self.refuse(batch.first_row + max(row, 0), "the label is a list, and not a number")
        return self._numbers(batch.labels, batch.first_row, "label")

    def refuse(self, row: int, cause: str) -> NoReturn:
        """Raise an error that names the line of a row, counted from 0."""
        raise ValueError(f"{self.name}, {self._source.place(row)}: {cause}")

    def _labels(self, column: Any, first_row: int) -> Any:
        column = column.combine_chunks()
        if pa.types.is_nested(column.type):
            absent = column.is_null()
            labels = column.cast(pa.large_list(cells.STRING))
        else:
            labels = pc.utf8_trim_whitespace(cells.as_strings(column))
            if _holds(labels, b"."):
                labels = pc.replace_substring_regex(labels, r"^(-?\d+)\.0+$", r"\1")
            if not cells.is_ascii(labels):  # accents that were typed in two ways are one class
                composed = [unicodedata.normalize("NFC", label) for label in labels.to_pylist()]
                labels = pa.array(composed, cells.STRING)
            absent = pc.equal(labels, "")
        if (row := pc.index(absent, True).as_py()) >= 0:
            self.refuse(first_row + row, f"the label, in column {self.label!r}, is missing")
        return labels

    def _weights(self, column: Any, first_row: int) -> np.ndarray:
        weights = self._numbers(column, first_row, "weight")
        if (weights < 0).any():
            self.refuse(first_row + int(np.argmax(weights < 0)), "the weight is negative")
        return weights

    def _numbers(self, column: Any, first_row: int, what: str) -> np.ndarray:
        row = cells.first_unreadable(cells.as_numbers, column)
        if row is None:
            values = cells.as_numbers(column)
            row = None if np.isfinite(values).all() else int(np.argmin(np.isfinite(values)))
        if row is not None:
            self.refuse(
                first_row + row, f"the {what} {column[row].as_py()!r} is not a finite number"
            )
        return values

    def _lines(self) -> Iterator[str]:
        """With their ends, and with no byte order mark."""
        newline = "" if self.format in ("csv", "tsv") else "\n"
        with io.BufferedReader(_Unpacked(self.path)) as file:
            lines = io.TextIOWrapper(file, self.encoding, "surrogateescape", newline)
            for number, line in enumerate(lines, 1):
                try:
                    line.encode()
                except UnicodeEncodeError:
                    raise ValueError(
                        f"{self.name}, line {number}: the text is not {self.encoding.upper()}. "
                        "Save the file as UTF-8, or give its encoding, such as cp1252 or utf-16"
                    ) from None
                yield line.removeprefix("\ufeff") if number == 1 else line

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except archives.DamagedError as error:
            raise ValueError(f"{self.name}: {error}") from error
        except (OSError, pa.ArrowException) as error:
            if getattr(error, "errno", None):
                raise
            raise ValueError(
                f"{self.name} is damaged, or is not {self.format} ({error})"
            ) from error


class _Unpacked(io.RawIOBase):
    """`archives.blocks` as a file."""

    def __init__(self, path: str) -> None:
        self.blocks, self.rest = archives.blocks(path, io.DEFAULT_BUFFER_SIZE * 16), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.rest = self.rest or memoryview(next(self.blocks, b""))
        size = min(len(buffer), len(self.rest))
        buffer[:size], self.rest = self.rest[:size], self.rest[size:]
        return size


def as_lists(labels: Any) -> Any:
    """Labels as lists, whether or not any row of the batch had several."""
    if pa.types.is_nested(labels.type):
        return labels
    return pa.LargeListArray.from_arrays(np.arange(len(labels) + 1), labels)


class _Source:
    names: list[str]

    def read(self, names: list[str]) -> Iterator[Any]:
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"row {row + 1}"


class _Parquet(_Source):
    def __init__(self, table: Table) -> None:
        import pyarrow.parquet

        self.open = functools.partial(pyarrow.parquet.ParquetFile, table.path, pre_buffer=False)
        with self.open() as file:
            schema = file.schema_arrow
        # What pandas stores of an index that has no name is row numbers, and no feature.
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]

    def read(self, names: list[str]) -> Iterator[Any]:
        with self.open() as file:
            yield from map(pa.table, file.iter_batches(_BATCH_ROWS, columns=names))


class _Delimited(_Source):
    """Arrow reads while each line is a sound row, and from there on Python's slower `csv` does.

    That one knows line numbers, and does not let an open quote swallow the rows after it.
    """

    def __init__(
        self, table: Table, needed: list[str], header: bool | Sequence[str], quoted: bool | None
    ) -> None:
        self.table, self.has_header = table, header is True
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
        self.n_above, top = self._top(needed if header is True else [])
        preferred = "\t" * (table.format == "tsv") + _DELIMITERS
        self.delimiter = max(preferred, key=lambda mark: len(_fields(top, mark)))
        fields = _fields(top, self.delimiter)
        self.width = len(fields)
        if isinstance(header, bool):
            self.all_names = fields if header else [str(i + 1) for i in range(self.width)]
        else:
            self.all_names, self.width = list(header), len(header)
        self.names = [name for name in self.all_names if name]  # not an index, or a stray delimiter
        # Most TSV has no quoting, and a lone quote there must not swallow the rows after it.
        self.quoted = self.delimiter != "\t" if quoted is None else quoted
        if quoted is None and not self.quoted and not self._head_is_sound():
            self.quoted = True
            self.quoted = self._head_is_sound()

    def _top(self, needed: list[str]) -> tuple[int, str]:
        """The header, and how many lines are above it. A title is shorter, and names less."""
        head = list(itertools.islice(self.table._lines(), _HEAD_ROWS))
        filled = [(n, line) for n, line in enumerate(head) if line.strip(_BLANKS)]
        if not filled:
            raise ValueError(f"{self.table.name} has no rows")
        best, most_named, widest = filled[0], 0, 0
        for n, line in filled:
            names = max(([*filter(None, _fields(line, mark))] for mark in _DELIMITERS), key=len)
            n_named = len(set(needed) & set(names))
            if len(names) > widest and n_named > most_named:
                best, most_named = (n, line), n_named
            widest = max(widest, len(names))
        return best

    def _head_is_sound(self) -> bool:
        try:
            list(itertools.islice(self._records(), _HEAD_ROWS * 20))
        except ValueError:
            return False
        return True

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line, and its fields. Raises at the first row that is malformed."""
        n_above = self.n_above + self.has_header
        lines = itertools.islice(self.table._lines(), n_above, None)
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=quoting, strict=True)
        line = n_above + 1
        try:
            for fields in reader:
                if len(fields) != self.width and "".join(fields).strip():
                    raise csv.Error(self._miscount(len(fields)))
                fields = fields or [""]  # in one column, an empty line is an empty text
                if len(fields) == self.width and (any(fields) or not self.table.label):
                    yield line, fields
                line = n_above + reader.line_num + 1
        except csv.Error as error:
            cause = str(error)
            if cause.startswith("field larger"):
                cause = f"a cell is over {MAX_CELL_BYTES:,} bytes, or a quote is not closed"
            elif "fields" not in cause:
                cause = f"a quote is not closed properly ({cause})"
            raise ValueError(f"{self.table.name}, line {line}: {cause}") from None

    def _miscount(self, n_fields: int) -> str:
        hint = "" if self.quoted else ". If quotes hide tabs or newlines, say that it is quoted"
        return (
            f"{n_fields} fields between {self.delimiter!r}, "
            f"where line {self.n_above + 1} has {self.width}{hint}"
        )

    def place(self, row: int) -> str:
        return f"line {next(itertools.islice(self._records(), row, None))[0]}"

    def read(self, names: list[str]) -> Iterator[Any]:
        places = [self.all_names.index(name) for name in names]
        for columns in self._blocks():
            yield pa.table([self._tidy(columns[place]) for place in places], names)

    def _blocks(self) -> Iterator[list[Any]]:
        n_rows = 0
        with contextlib.suppress(pa.ArrowInvalid, _NotPlainError):
            for rows in self._plain_blocks():
                n_rows += len(rows)
                yield rows.columns
            return
        records = (fields for _, fields in itertools.islice(self._records(), n_rows, None))
        for block in _in_blocks(
            (fields, sum(map(len, fields)) + len(fields)) for fields in records
        ):
            yield [pa.array(column, cells.STRING) for column in zip(*block, strict=True)]

    def _plain_blocks(self) -> Iterator[Any]:
        """Not by Arrow's streaming reader, whose threads abort a process that leaves it early."""
        if codecs.lookup(self.table.encoding).name != "utf-8":
            raise _NotPlainError
        places = [str(place) for place in range(self.width)]
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            quote_char='"' if self.quoted else False,
            newlines_in_values=self.quoted,
            ignore_empty_lines=self.width > 1,
        )
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, cells.STRING))
        skip, rest = self.n_above + self.has_header, b""
        for block in itertools.chain(archives.blocks(self.table.path, _BLOCK), [b""]):
            end = block.rfind(b"\n") + 1
            if block and not end:
                raise _NotPlainError
            if not (block or rest):
                return
            lines = pa.BufferOutputStream()  # Arrow's own memory, for the same reason
            lines.writelines([rest, memoryview(block)[:end], b"" if end else b"\n"])
            reading = pyarrow.csv.ReadOptions(skip_rows=skip, column_names=places)
            rows = pyarrow.csv.read_csv(lines.getvalue(), reading, parsing, types)
            if self.quoted and any(_holds(column, b"\r\n") for column in rows.columns):
                raise _NotPlainError
            yield self._without_blanks(rows)
            skip, rest = 0, block[end:]

    def _without_blanks(self, rows: Any) -> Any:
        """Spreadsheets write empty rows. With no label asked for, each gets its prediction."""
        if self.table.label is None:
            return rows
        blank = pc.equal(rows[self.all_names.index(self.table.label)], "")
        if not pc.any(blank).as_py():
            return rows
        blanks = (pc.equal(column, "") for column in rows.columns)
        return rows.filter(pc.invert(functools.reduce(pc.and_, blanks)))

    def _tidy(self, column: Any) -> Any:
        if self.delimiter == ";" and _holds(column, b","):  # which is why it has semicolons
            column = pc.replace_substring_regex(
                column, r"^\s*([-+]?\d+),(\d+([eE][-+]?\d+)?)\s*$", r"\1.\2"
            )
        if not self.quoted and _holds(column, b'"'):
            is_quoted = pc.match_substring_regex(column, r'^"([^"]|"")*"$')
            inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
            column = pc.if_else(is_quoted, inside, column)
        return column


class _NotPlainError(Exception):
    """A row that Arrow should not be trusted with."""


def _in_blocks(rows: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Lists of rows, from rows and their sizes."""
    block, total = [], 0
    for row, size in rows:
        block.append(row)
        if (total := total + size) > _BLOCK // _BLOAT:
            yield block
            block, total = [], 0
    if block:
        yield block


def _fields(line: str, delimiter: str) -> list[str]:
    return [
        field.strip() for field in next(csv.reader([line[:MAX_CELL_BYTES]], delimiter=delimiter))
    ]


def _holds(strings: Any, marks: bytes) -> bool:
    """Whether any cell may hold one of these bytes. Far quicker than asking each cell."""
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in getattr(strings, "chunks", [strings]))
    return any(mark in text for text in texts for mark in marks)


class _Lines(_Source):
    """Formats with one row to a line."""

    table: Table

    def parse(self, line: str) -> dict[str, Any]:
        raise NotImplementedError

    def numbered(self) -> Iterator[tuple[int, str]]:
        return ((n, line) for n, line in enumerate(self.table._lines(), 1) if not line.isspace())

    def place(self, row: int) -> str:
        return f"line {next(itertools.islice(self.numbered(), row, None))[0]}"

    def blocks(self) -> Iterator[list[dict[str, Any]]]:
        return _in_blocks((self._parse(*pair), len(pair[1])) for pair in self.numbered())

    def _parse(self, number: int, line: str) -> dict[str, Any]:
        try:
            return self.parse(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.table.name}, line {number}: {error}") from None

    def read(self, names: list[str]) -> Iterator[Any]:
        for rows in self.blocks():
            yield pa.table(
                {name: self.column(name, [row.get(name) for row in rows]) for name in names}
            )

    def column(self, name: str, values: list[Any]) -> Any:
        if name == self.table.label and any(isinstance(value, list) for value in values):
            lists = [[value] if not isinstance(value, list | None) else value for value in values]
            spelt = [items and list(map(_spell, items)) for items in lists]
            return pa.array(spelt, pa.large_list(cells.STRING))
        return pa.array([_spell(value) for value in values], cells.STRING)


def _spell(value: Any) -> str | None:
    if isinstance(value, list):
        return " ".join(_spell(item) or "" for item in value)
    return value if isinstance(value, str | None) else json.dumps(value)


class _JsonLines(_Lines):
    """Not Arrow's reader, which rounds long ids and refuses a column of both "001" and 1."""

    _decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode

    def __init__(self, table: Table, enough: list[str] | None) -> None:
        self.table = table
        names: dict[str, Any] = {}
        for rows in self.blocks():  # a key may first turn up on any line
            for row in rows:
                names.update(row)
            if len(names) > cells.MAX_COLUMNS or (enough and set(enough) <= set(names)):
                break
        self.names = list(names)

    def parse(self, line: str) -> dict[str, Any]:
        try:
            row = self._decode(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"not JSON at character {error.pos + 1} ({error.msg})") from None
        if not isinstance(row, dict):
            raise ValueError("each line must be a JSON object")
        return _flat(row) if dict in map(type, row.values()) else row


def _flat(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Inner objects become columns such as "user.city"."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


class _FastText(_Lines):
    _LABEL = re.compile(rf"{_PREFIX}(?<!\S{_PREFIX})(\S+)")

    def __init__(self, table: Table) -> None:
        self.table, self.names = table, [FASTTEXT_LABEL, cells.LONE_COLUMN]

    def numbered(self) -> Iterator[tuple[int, str]]:
        # With no label asked for, an empty line is an empty text, and gets its prediction.
        return super().numbered() if self.table.label else enumerate(self.table._lines(), 1)

    def parse(self, line: str) -> dict[str, Any]:
        pieces = self._LABEL.split(line)
        labels = pieces[1::2]
        label = labels[0] if len(labels) == 1 else labels or None
        return {FASTTEXT_LABEL: label, cells.LONE_COLUMN: "".join(pieces[::2]).strip()}
