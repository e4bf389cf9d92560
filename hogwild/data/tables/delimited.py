"""CSV and TSV."""

import codecs
import contextlib
import csv
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hogwild.data import archives
from hogwild.data.features import cells
from hogwild.data.features.cells import MAX_CELL_BYTES
from hogwild.data.tables import sources
from hogwild.data.tables.sources import File, Source, in_blocks

DELIMITERS = "\t;,|"  # the commas in a file with semicolons are decimal ones
_BLANKS = DELIMITERS + " \r\n"
_SHARE = 1 << 21  # bytes that a thread parses: cores kept busy against chunks in each column
_HEAD_ROWS = 50  # how far down a header is looked for, below a title
_EVEN_ROWS = 10  # that show the delimiter, where there is no header


class Delimited(Source):
    """Arrow reads while each line is a sound row, and from there on Python's slower `csv` does.

    That one knows line numbers, and does not let an open quote swallow the rows after it.
    """

    def __init__(
        self,
        file: File,
        needed: list[str],
        headers: Sequence[Sequence[str]] | None,
        delimiters: str,
        quoted: bool | None,
    ) -> None:
        """With `headers`, the file has none. It gets the one that is as wide as it, or numbers.

        The last of `delimiters` holds where none shows, as in a file of one column.
        """
        self.file = file
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
        head = list(itertools.islice(file.lines(""), _HEAD_ROWS))
        filled = [n for n, line in enumerate(head) if line.strip(_BLANKS)]
        if not filled:
            raise ValueError(f"{file.name} has no rows")
        if headers is None:
            self.n_above, self.delimiter = _find_header(head, filled, delimiters, set(needed))
        else:
            self.n_above, self.delimiter = filled[0], _even_mark(head, delimiters, headers)
        head = head[self.n_above :]
        # A name may be wrapped over lines, but a quote that opens a row of data may be a lone one.
        fields, n_lines = _first_row(head if headers is None else head[:1], self.delimiter)
        self.all_names, self.width = fields, len(fields)
        has_header = headers is None or (any(map(str.isalpha, head[0])) and fields in headers)
        self.n_skipped = self.n_above + n_lines * has_header
        if headers is not None and not has_header:
            numbers = [str(i + 1) for i in range(self.width)]
            fitting = [names for names in headers or [numbers] if len(names) == self.width]
            if not fitting:
                raise ValueError(
                    f"{file.name} has {self.width} columns and no header, "
                    f"where {len(headers[0])} are expected"
                )
            self.all_names = list(fitting[0])
        self.names = [name for name in self.all_names if name]  # not an index, or a stray delimiter
        # Most TSV has no quoting, and a lone quote there must not swallow the rows after it.
        self.quoted = self.delimiter != "\t" if quoted is None else quoted
        if quoted is None and not self.quoted and not self._head_is_sound():
            self.quoted = True
            self.quoted = self._head_is_sound()

    def _head_is_sound(self) -> bool:
        try:
            list(itertools.islice(self._records(), _HEAD_ROWS * 20))
        except ValueError:
            return False
        return True

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line, and its fields. Raises at the first row that is malformed."""
        lines = itertools.islice(self.file.lines(""), self.n_skipped, None)
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=quoting, strict=True)
        line = self.n_skipped + 1
        try:
            for fields in reader:
                if len(fields) != self.width and "".join(fields).strip():
                    raise csv.Error(self._miscount(len(fields)))
                fields = fields or [""]  # in one column, an empty line is an empty text
                if len(fields) == self.width and (any(fields) or not self.file.skips_blanks):
                    yield line, fields
                line = self.n_skipped + reader.line_num + 1
        except csv.Error as error:
            cause = str(error)
            if cause.startswith("field larger"):
                cause = f"a cell is over {MAX_CELL_BYTES:,} bytes, or a quote is not closed"
            elif "fields" not in cause:
                cause = f"a quote is not closed properly ({cause})"
            raise ValueError(f"{self.file.name}, line {line}: {cause}") from None

    def _miscount(self, n_fields: int) -> str:
        hint = "" if self.quoted else ". If quotes hide tabs or newlines, pass --quoted"
        return (
            f"{n_fields} fields between {self.delimiter!r}, "
            f"where line {self.n_above + 1} has {self.width}{hint}"
        )

    def place(self, row: int) -> str:
        return f"line {next(itertools.islice(self._records(), row, None))[0]}"

    def read(self, names: list[str]) -> Iterator[Any]:
        places = {name: self.all_names.index(name) for name in names}
        for columns in self._blocks():
            yield pa.table({name: self._tidy(name, columns[at]) for name, at in places.items()})

    def _blocks(self) -> Iterator[list[Any]]:
        n_rows = 0
        with contextlib.suppress(pa.ArrowInvalid, _NotPlainError):
            for rows in self._plain_blocks():
                n_rows += len(rows)
                yield rows.columns
            return
        records = (fields for _, fields in itertools.islice(self._records(), n_rows, None))
        for block in in_blocks((fields, sum(map(len, fields)) + len(fields)) for fields in records):
            yield [pa.array(column, cells.STRING) for column in zip(*block, strict=True)]

    def _plain_blocks(self) -> Iterator[Any]:
        """Not by Arrow's streaming reader, whose threads abort a process that leaves it early."""
        if codecs.lookup(self.file.encoding).name != "utf-8":
            raise _NotPlainError
        places = [str(place) for place in range(self.width)]
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            quote_char='"' if self.quoted else False,
            newlines_in_values=self.quoted,
            ignore_empty_lines=self.width > 1,
        )
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, cells.STRING))
        skip, rest = self.n_skipped, b""
        for block in itertools.chain(archives.blocks(self.file.path, sources.BLOCK), [b""]):
            end = block.rfind(b"\n") + 1
            if block and not end:
                raise _NotPlainError
            if not (block or rest):
                return
            tail = memoryview(block)[:end] or b"\n"
            lines = pa.allocate_buffer(len(rest) + len(tail))  # Arrow's own, for the same reason
            room = memoryview(lines).cast("B")
            room[: len(rest)], room[len(rest) :] = rest, tail
            reading = pyarrow.csv.ReadOptions(
                skip_rows=skip, column_names=places, block_size=_SHARE
            )
            rows = pyarrow.csv.read_csv(lines, reading, parsing, types)
            if self.quoted and any(cells.holds(column, b"\r\n") for column in rows.columns):
                raise _NotPlainError
            yield self._without_blanks(rows)
            skip, rest = 0, block[end:]

    def _without_blanks(self, rows: Any) -> Any:
        """Spreadsheets write empty rows."""
        if not self.file.skips_blanks:
            return rows
        blank = pc.equal(rows[0], "")
        if not pc.any(blank).as_py():
            return rows
        blanks = (pc.equal(column, "") for column in rows.columns)
        return rows.filter(pc.invert(functools.reduce(pc.and_, blanks)))

    def _tidy(self, name: str, column: Any) -> Any:
        is_list = self.file.multilabel and name == self.file.label
        # Decimal commas are why a file has semicolons.
        if self.delimiter == ";" and not is_list and cells.holds(column, b","):
            column = pc.replace_substring_regex(
                column, r"^\s*([-+]?\d+),(\d+([eE][-+]?\d+)?)\s*$", r"\1.\2"
            )
        if not self.quoted and cells.holds(column, b'"'):
            is_quoted = pc.match_substring_regex(column, r'^"([^"]|"")*"$')
            inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
            column = pc.if_else(is_quoted, inside, column)
        return column


class _NotPlainError(Exception):
    """A row that Arrow should not be trusted with."""


def _first_row(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """Its fields, and how many lines it takes. Quotes that do not pair up are plain text."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        fields, n_lines = next(reader), reader.line_num
    except csv.Error:
        fields, n_lines = lines[0].split(delimiter), 1
    return [field.strip() for field in fields], n_lines


def _find_header(
    head: list[str], filled: list[int], marks: str, names: set[str]
) -> tuple[int, str]:
    """The line that has most of the names, and its delimiter. A title has fewer fields."""
    best, most_named, widest = (filled[0], marks[-1]), -1, 0
    for n in filled:
        rows = {mark: _first_row(head[n:], mark)[0] for mark in marks}
        splitting = [mark for mark in marks if len(rows[mark]) > 1]
        mark = max([*splitting, marks[-1]], key=lambda mark: len(names & {*rows[mark]}))
        fields = {*rows[mark]} - {""}
        if len(fields) > widest and len(names & fields) > most_named:
            best, most_named = (n, mark), len(names & fields)
        if most_named == len(names):
            break
        widest = max(widest, len(fields))
    return best


def _even_mark(head: list[str], marks: str, headers: Sequence[Sequence[str]]) -> str:
    """One that gives rows of one width. `csv.Sniffer` is misled by quotes in a text.

    Of several, the one that suits a header, and then the one that leaves fewest quotes in cells.
    """
    flaws = {}
    for mark in marks:
        reader = filter(None, csv.reader(head, delimiter=mark))
        with contextlib.suppress(csv.Error):  # which reading will meet again, and explain
            rows = list(itertools.islice(reader, _EVEN_ROWS))
            if len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
                n_quotes = sum(cell.count('"') for row in rows for cell in row)
                flaws[mark] = len(rows[0]) not in map(len, headers), n_quotes
    return min(flaws, key=flaws.__getitem__, default=marks[-1])
