"""Files of raw rows, streamed as Arrow batches. See docs/features.md.

Every cell of a text format stays a string, so that "001", "NA" and long ids survive, and no type
can change halfway through a file. The featurizer decides which columns are numbers.
"""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.data import archives
from hogwild.data.features import cells
from hogwild.data.formats import FORMATS, format_of
from hogwild.data.tables import labels
from hogwild.data.tables.delimited import DELIMITERS, Delimited
from hogwild.data.tables.lines import FastText, JsonLines
from hogwild.data.tables.sources import File, Parquet, Source

_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)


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
    With `multilabel`, a label's cell is a list with commas. With `unlabelled`, the label and the
    weight may be absent, or have gaps, and an empty row is a row.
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
        delimiter: str | None = None,
        encoding: str = "utf-8",
        quoted: bool | None = None,
        multilabel: bool = False,
        unlabelled: bool = False,
    ) -> None:
        path = self.name = os.fspath(path)
        self.format = format or format_of(path)
        self.multilabel, self.unlabelled = multilabel, unlabelled
        self._has_header = header is True and self.format in ("csv", "tsv")
        if self.format not in FORMATS:
            raise ValueError(f"{self.name}: give its format, as one of {', '.join(FORMATS)}")
        if path == "-" or Path(path).is_fifo():
            self.name = "standard input" if path == "-" else path
            path = self._copied(path)
        targets = [name for name in (label, weight) if name is not None]
        needed = [*([] if unlabelled else targets), *(columns or [])]
        file = File(path, self.name, encoding, label, multilabel, skips_blanks=not unlabelled)
        self._source: Source
        with self._explaining():
            if self.format in ("csv", "tsv"):
                headers = _headers(header, targets if unlabelled else [])
                # With no header to tell, a comma in a TSV is part of a cell.
                usual = "," if self.format == "csv" else "\t"
                marks = delimiter or DELIMITERS * (header is True or usual == ",") + usual
                self._source = Delimited(file, needed, headers, marks, quoted)
            elif self.format == "jsonl":
                self._source = JsonLines(file, None if columns is None else needed)
            else:
                self._source = Parquet(path) if self.format == "parquet" else FastText(file)
        self.names = names = self._source.names
        if absent := [name for name in needed if name not in names]:
            raise ValueError(
                f"{self.name} has no column {', '.join(map(repr, absent))}. {self.listing()}"
            )
        self.label, self.weight = (name if name in names else None for name in (label, weight))
        self.columns = [name for name in (columns or names) if name not in targets]
        try:
            cells.check_names([name for name in names if columns is None or name in needed])
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def _copied(self, pipe: str) -> str:
        """A pipe can be read only once."""
        self._folder = tempfile.TemporaryDirectory()
        path = f"{self._folder.name}/input"
        with open(path, "wb") as copy, contextlib.ExitStack() as stack:
            source = sys.stdin.buffer if pipe == "-" else stack.enter_context(open(pipe, "rb"))
            shutil.copyfileobj(source, copy)
        return path

    def listing(self) -> str:
        shown = ", ".join(repr(name[:40]) for name in self.names[:30])
        return f"Its columns are {shown}{', ...' * (len(self.names) > 30)}"

    def __iter__(self) -> Iterator[Any]:
        """The batches' X alone, as `Featurizer.fit_batches` takes them."""
        return (batch.X for batch in self.batches())

    def batches(self) -> Iterator[Batch]:
        first_row = 0
        wanted = dict.fromkeys([*self.columns, *filter(None, [self.label, self.weight])])
        with self._explaining():
            for rows in filter(len, self._source.read(list(wanted))):
                if self._has_header:
                    self._refuse_header(rows, first_row)
                y = self.label and self._labels(rows[self.label].combine_chunks(), first_row)
                weights = self._weights(rows[self.weight], first_row) if self.weight else None
                yield Batch(rows.select(self.columns), y, weights, first_row)
                first_row += len(rows)
        if first_row == 0:
            raise ValueError(f"{self.name} has no rows")
        if self.format in ("csv", "tsv") and not self.unlabelled and self.names[0] in wanted:
            self._refuse_total(rows[self.names[0]], first_row - 1)

    def _refuse_header(self, rows: Any, first_row: int) -> None:
        """That of a second file would be a class of its own, and make categories of numbers."""
        *others, last = sorted(rows.column_names, key=self.names.index)
        for row in pc.indices_nonzero(pc.equal(rows[last], last)).to_pylist() if others else []:
            if all(rows[name][row].as_py().lstrip("\ufeff") == name for name in others):
                self.refuse(first_row + row, "the header is repeated. Give joined files one by one")

    def _refuse_total(self, column: Any, last_row: int) -> None:
        """A spreadsheet's last row of sums would be a class of its own, or a huge outlier."""
        last = column[-1].as_py()
        if _TOTAL.fullmatch(last) and pc.index(column, last).as_py() == len(column) - 1:
            self.refuse(last_row, f"the last row, {last!r}, seems to sum up the others. Remove it")

    def read(self) -> Batch:
        """The whole file as one batch."""
        return joined(list(self.batches()))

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
        if self.multilabel and not pa.types.is_nested(column.type):
            lists = pc.split_pattern(cells.as_strings(column), ",")
            column = pc.if_else(column.is_valid(), lists, None) if self.unlabelled else lists
        column = labels.tidy(column)
        if column.null_count and not self.unlabelled:
            row = first_row + pc.index(column.is_null(), True).as_py()
            self.refuse(row, f"the label, in column {self.label!r}, is missing")
        return column

    def _weights(self, column: Any, first_row: int) -> np.ndarray:
        weights = self._numbers(column, first_row, "weight")
        if (weights < 0).any():
            self.refuse(first_row + int(np.argmax(weights < 0)), "the weight is negative")
        return weights

    def _numbers(self, column: Any, first_row: int, what: str) -> np.ndarray:
        row = cells.first_unreadable(cells.as_numbers, column)
        if row is None:
            values = cells.as_numbers(column)
            is_sound = np.isfinite(values) | (np.isnan(values) & self.unlabelled)
            row = None if is_sound.all() else int(np.argmin(is_sound))
        if row is not None:
            self.refuse(
                first_row + row, f"the {what} {column[row].as_py()!r} is not a finite number"
            )
        return values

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


def _headers(header: bool | Sequence[str], optional: list[str]) -> list[list[str]] | None:
    """The names that the columns of a file with no header may have."""
    if isinstance(header, bool):
        return None if header else []
    return [list(header), [name for name in header if name not in optional]]


def joined(batches: Sequence[Batch]) -> Batch:
    X, y, weights, _ = zip(*batches, strict=True)
    try:
        rows = pa.concat_tables(X, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise ValueError(f"a column has different types in different files ({error})") from error
    return Batch(
        rows,
        None if y[0] is None else labels.joined(y),
        None if weights[0] is None else np.concatenate(weights),
        0,
    )
