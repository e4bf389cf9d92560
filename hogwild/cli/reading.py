"""The rows of raw tables. This needs neither scikit-learn nor Numba, which are slow to import."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

from hogwild.cli import files
from hogwild.data.features.cells import CellError
from hogwild.data.formats import format_of
from hogwild.data.tables import Batch, Table
from hogwild.data.tables.lines import FASTTEXT_LABEL

Options = dict[str, Any]


class Tables:
    """The files of DATA, one after another. `reading` has the command's options.

    With `columns` they are read for a model, whose `trained` options hold where none are given.
    """

    def __init__(
        self,
        paths: Sequence[str],
        reading: Options,
        quiet: bool,
        columns: Sequence[str] | None = None,
        trained: Options | None = None,
        unlabelled: bool = False,
    ) -> None:
        self.quiet, self.each = quiet, list[Table]()
        for path in paths:
            settings = _settings(path, reading, trained or {})
            table = Table(path, **settings, columns=columns, unlabelled=unlabelled)
            if "label" in reading and table.label is None:
                raise ValueError(f"{path} has no column {reading['label']!r}. {table.listing()}")
            if not self.each:
                self.first, columns = table, table.columns
                # What a model keeps, to read later files the same way.
                self.reading = {key: settings.get(key) for key in ("format", "label", "weight")}
                self.reading["multilabel"] = table.multilabel
                self.reading["header"] = settings.get("header", True) is True or table.names
            self.each.append(table)
        self._begun: Iterator[tuple[Table, Batch]] | None = None

    def _parts(self) -> Iterator[tuple[Table, Batch]]:
        return ((table, batch) for table in self.each for batch in table.batches())

    def read_ahead(self, is_enough: Callable[[], bool]) -> None:
        """Begin the next `batches` now."""
        parts, early = self._parts(), collections.deque[tuple[Table, Batch]]()
        while not is_enough() and (part := next(parts, None)):
            early.append(part)
        self._begun = itertools.chain((early.popleft() for _ in range(len(early))), parts)

    def batches(self, step: str = "reading") -> Iterator[tuple[Table, Batch]]:
        parts, self._begun = self._begun or self._parts(), None
        with files.bar(step, self.quiet, delay=0.5) as bar:
            for table, batch in parts:
                yield table, batch
                bar.update(len(batch.X))

    @contextlib.contextmanager
    def placing_errors(self, parts: Iterable[tuple[Table, Batch]] = ()) -> Iterator[None]:
        """Name the file and the line of a cell that is refused, in these parts or in any."""
        try:
            yield
        except CellError as error:
            for table, batch in parts or self._parts():
                if (row := error.row_in(batch.X)) is not None:
                    table.refuse(batch.first_row + row, error.cause)
            raise

    def __iter__(self) -> Iterator[Any]:
        return (batch.X for _, batch in self.batches("learning features"))

    def need_label(self) -> None:
        if self.first.label is None:
            raise click.UsageError(
                f"name the column to predict with --label. "
                f"{self.first.name}: {self.first.listing()}"
            )


def _settings(path: str, reading: Options, trained: Options) -> Options:
    """The arguments of `Table`."""
    format = reading.get("format") or format_of(path) or trained.get("format")
    settings = trained | reading | {"format": format}
    if names := settings.pop("names", None):
        settings["header"] = names.split(",")
    elif reading.get("header") is False and isinstance(trained.get("header"), list):
        settings["header"] = trained["header"]
    if format == "fasttext":
        settings["label"] = reading.get("label", FASTTEXT_LABEL)
    return settings
