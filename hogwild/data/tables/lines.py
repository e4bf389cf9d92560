"""JSON Lines, and fastText's lines."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from hogwild.data.features import cells
from hogwild.data.tables.sources import File, Source, in_blocks

FASTTEXT_LABEL = "label"
_PREFIX = "__label__"
_HALF = re.compile("[\ud800-\udfff]")  # of a surrogate pair, which UTF-8 cannot hold


class _Lines(Source):
    """Formats with one row to a line."""

    file: File

    def parse(self, line: str) -> dict[str, Any]:
        raise NotImplementedError

    def numbered(self) -> Iterator[tuple[int, str]]:
        return ((n, line) for n, line in enumerate(self.file.lines("\n"), 1) if not line.isspace())

    def place(self, row: int) -> str:
        return f"line {next(itertools.islice(self.numbered(), row, None))[0]}"

    def blocks(self) -> Iterator[list[dict[str, Any]]]:
        return in_blocks((self._parse(*pair), len(pair[1])) for pair in self.numbered())

    def _parse(self, number: int, line: str) -> dict[str, Any]:
        try:
            return self.parse(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.file.name}, line {number}: {error}") from None

    def read(self, names: list[str]) -> Iterator[Any]:
        for rows in self.blocks():
            yield pa.table(
                {name: self.column(name, [row.get(name) for row in rows]) for name in names}
            )

    def column(self, name: str, values: list[Any]) -> Any:
        if name == self.file.label and any(isinstance(value, list) for value in values):
            lists = [[value] if not isinstance(value, list | None) else value for value in values]
            spelt = [items and list(map(_spell, items)) for items in lists]
            return pa.array(spelt, pa.large_list(cells.STRING))
        return pa.array([_spell(value) for value in values], cells.STRING)


def _spell(value: Any) -> str | None:
    if isinstance(value, list):
        return " ".join(_spell(item) or "" for item in value)
    return value if isinstance(value, str | None) else json.dumps(value)


class JsonLines(_Lines):
    """Not Arrow's reader, which rounds long ids and refuses a column of both "001" and 1."""

    _decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode

    def __init__(self, file: File, enough: list[str] | None) -> None:
        self.file = file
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
        if ("\\ud" in line or "\\uD" in line) and _HALF.search(json.dumps(row, ensure_ascii=False)):
            raise ValueError(r"an escape such as \ud83d is only half of a character")
        return _flat(row) if dict in map(type, row.values()) else row


def _flat(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Inner objects become columns such as "user.city"."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


class FastText(_Lines):
    _LABEL = re.compile(rf"{_PREFIX}(?<!\S{_PREFIX})(\S+)")

    def __init__(self, file: File) -> None:
        self.file, self.names = file, [FASTTEXT_LABEL, cells.LONE_COLUMN]

    def numbered(self) -> Iterator[tuple[int, str]]:
        return super().numbered() if self.file.skips_blanks else enumerate(self.file.lines("\n"), 1)

    def parse(self, line: str) -> dict[str, Any]:
        pieces = self._LABEL.split(line)
        labels = pieces[1::2]
        label = labels[0] if len(labels) == 1 else labels or None
        return {FASTTEXT_LABEL: label, cells.LONE_COLUMN: "".join(pieces[::2]).strip()}
