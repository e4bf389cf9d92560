"""What every format's reader has, and the simplest of them."""

import functools
import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from hogwild.data import archives

BLOCK = 1 << 24  # bytes in a batch: memory against the overhead of each
_BLOAT = 4  # how much larger rows are as Python's objects
_BATCH_ROWS = 1 << 16  # of Parquet


class File(NamedTuple):
    path: str
    name: str  # for messages
    encoding: str
    label: str | None
    multilabel: bool
    skips_blanks: bool  # or else an empty row is a row, which gets its prediction

    def lines(self, newline: str) -> Iterator[str]:
        """With their ends, and with no byte order mark."""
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


class Source:
    names: list[str]

    def read(self, names: list[str]) -> Iterator[Any]:
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"row {row + 1}"


class Parquet(Source):
    def __init__(self, path: str) -> None:
        import pyarrow.parquet

        self.open = functools.partial(pyarrow.parquet.ParquetFile, path, pre_buffer=False)
        with self.open() as file:
            schema = file.schema_arrow
        # What pandas stores of an index that has no name is row numbers, and no feature.
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]

    def read(self, names: list[str]) -> Iterator[Any]:
        with self.open() as file:
            yield from map(pa.table, file.iter_batches(_BATCH_ROWS, columns=names))


def in_blocks(rows: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Lists of rows, from rows and their sizes."""
    block, total = [], 0
    for row, size in rows:
        block.append(row)
        if (total := total + size) > BLOCK // _BLOAT:
            yield block
            block, total = [], 0
    if block:
        yield block
