"""Reading svmlight (LIBSVM) text."""

import codecs
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from hogwild.data import archives
from hogwild.data.archives import Source
from hogwild.data.svmlight.parser import (
    ENTRIES,
    ERROR_AT,
    LABELS,
    ROWS,
    UNSORTED,
    UNSURE,
    WIDTH,
    Count,
    Parse,
)
from hogwild.data.validation import MAX_FEATURES
from hogwild.kernels import threads

MAX_LINE_BYTES = 64 << 20
_BYTES_PER_THREAD = 4 << 20  # read at a time: few launches against text that stays in cache
_PIECE_BYTES = 512 << 10
_TOKEN = re.compile(rb"[^ \t\r\n#]{0,80}")
_LINE_BREAK = re.compile(rb"[\r\n]")
# Halfway from the largest float32 to the next power of two: what rounds to infinity.
_TOO_LARGE = {4: 2.0**128 - 2.0**103, 8: math.inf}
_COUNTS = re.compile(rb"[ \t]*\d+([ \t]+\d+){1,3}[ \t]*[\r\n]")
_HEADER = "is a header of counts, which svmlight does not have; remove it, as `tail -n +2` does"
_FEWEST_COUNTED = 10  # rows; in a shorter file, a label may equal their number by chance


class Rows(NamedTuple):
    """Consecutive rows of a file, with sorted, distinct indices."""

    lengths: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    n_labels: np.ndarray
    queries: np.ndarray
    width: int


def load_svmlight(
    path: Source | Iterable[Source],
    n_features: int | None = None,
    dtype: DTypeLike = "float32",
    multilabel: bool = False,
    query_id: bool = False,
    zero_based: bool = True,
) -> tuple[Any, ...]:
    """Read X (CSR) and y from a file that is plain, gz, bz2, xz or zst.

    `path` may also be a binary file object, "-" for standard input, or a list, whose rows are
    stacked. Index j in the file is column j or, with `zero_based=False`, column j - 1.
    `n_features` pads the matrix or drops later columns.
    With `multilabel`, y is a list of tuples. With `query_id`, each row's qid is returned third.
    """
    if n_features is not None and not 0 < n_features <= MAX_FEATURES:
        raise ValueError(f"n_features must be from 1 to {MAX_FEATURES:,}, not {n_features}")
    parts = list(read(path, dtype, multilabel))
    *columns, widths = zip(*parts, strict=True)
    lengths, indices, values, labels, n_labels, queries = map(np.concatenate, columns)
    if not zero_based:
        if not indices.all():
            raise ValueError("the data use index 0, so they are not one-based")
        indices -= 1
    X = _assemble(lengths, indices, values, max(widths) - (not zero_based))
    if n_features is not None:
        X.resize(X.shape[0], n_features)
    y = label_sets(labels, n_labels) if multilabel else labels
    return (X, y, queries) if query_id else (X, y)


def label_sets(labels: np.ndarray, n_labels: np.ndarray) -> list[tuple[float, ...]]:
    flat = iter(labels.tolist())
    return [tuple(sorted(itertools.islice(flat, count))) for count in n_labels.tolist()]


def _assemble(
    lengths: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int
) -> sparse.csr_matrix:
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    return sparse.csr_matrix((values, indices, indptr), shape=(len(lengths), max(width, 1)))


def read(sources: Source | Iterable[Source], dtype: DTypeLike, multilabel: bool) -> Iterator[Rows]:
    """The rows of one source or of several, a piece at a time."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    single = isinstance(sources, str | os.PathLike) or hasattr(sources, "read")
    readers = []
    each: Any = [sources] if single else sources
    for source in each:
        name = getattr(source, "name", "the stream") if hasattr(source, "read") else source
        reader = _Reader(
            "standard input" if name == "-" else str(name), np.dtype(dtype), multilabel
        )
        readers.append(reader)
        try:
            yield from reader.read(source)
        except (archives.DamagedError, UnicodeError) as error:
            raise ValueError(f"{reader.name}, line {reader.line} or later: {error}") from error
    if not readers:
        raise ValueError("no files were given")
    if not any(reader.n_rows for reader in readers):
        others = ", nor do the other files" if len(readers) > 1 else ""
        raise ValueError(f"{readers[0].name}: holds no rows{others}")


class _Reader:
    def __init__(self, name: str, dtype: np.dtype, multilabel: bool) -> None:
        self.name, self.dtype, self.multilabel = name, dtype, bool(multilabel)
        self.line, self.n_rows = 1, 0
        self._n_threads = threads.available_threads()

    def read(self, source: Source) -> Iterator[Rows]:
        lone_number = None  # on the first line
        for text, end in self._whole_lines(source):
            for rows in self._parse(text, end):
                if self.n_rows == 0 and len(rows.lengths):
                    self._refuse_csv(rows)
                    if rows.lengths[0] == 0 and rows.n_labels[0]:
                        lone_number = rows.labels[0]
                self.n_rows += len(rows.lengths)
                yield rows
        if lone_number == self.n_rows - 1 >= _FEWEST_COUNTED:
            raise ValueError(f"{self.name}, line 1: {self.n_rows - 1} {_HEADER}")

    def _refuse_csv(self, rows: Rows) -> None:
        """A line of a numeric CSV file is also a valid list of labels."""
        if not len(rows.indices) and np.median(rows.n_labels) > 1:
            raise ValueError(
                f"{self.name}, line 1: lists of numbers with no index:value. CSV files are not "
                "svmlight, and the multilabel option (--multilabel) would take cells for labels"
            )

    def _whole_lines(self, source: Source) -> Iterator[tuple[bytes, int]]:
        """Blocks of text, each with the end of its last complete line."""
        size, rest = min(_BYTES_PER_THREAD * self._n_threads, MAX_LINE_BYTES // 2), b""
        for block in itertools.chain(_as_utf8(archives.blocks(source, size)), [b"\n"]):
            text = rest + block
            if self.line == 1:
                text = text.removeprefix(codecs.BOM_UTF8)
            if len(text) > MAX_LINE_BYTES and not _LINE_BREAK.search(text, 0, MAX_LINE_BYTES + 1):
                raise ValueError(
                    f"{self.name}, line {self.line}: "
                    f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                )
            end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
            rest = text[end:]
            if end:
                yield text, end

    def _parse(self, text: bytes, end: int) -> Iterator[Rows]:
        cuts = (
            text.find(b"\n", start, end) + 1 or end
            for start in range(_PIECE_BYTES, end, _PIECE_BYTES)
        )
        edges = np.array(sorted({0, *cuts, end}))
        n_pieces, array = len(edges) - 1, np.frombuffer(text, np.uint8, end)
        n_threads = min(self._n_threads, n_pieces)
        counts = np.zeros((n_pieces + 1, 4), np.int64)
        threads.run(Count(array, edges, counts[1:]), n_pieces, n_threads, end, grain=1)
        starts = counts.cumsum(axis=0)
        n_rows, n_entries, n_labels, n_lines = starts[-1].tolist()
        task = Parse(
            array,
            edges,
            self.multilabel,
            _TOO_LARGE[self.dtype.itemsize],
            starts,
            results=np.zeros((n_pieces, 16), np.int64),
            rows=np.zeros((n_rows, 4), np.int64),
            indices=np.empty(n_entries, np.int32),
            values=np.empty(n_entries, self.dtype),
            labels=np.empty(n_labels),
        )
        threads.run(task, n_pieces, n_threads, end, grain=1)
        for start, result in zip(starts, task.results, strict=False):
            if result[ERROR_AT] >= 0:
                raise self._error(text, result[ERROR_AT])
            entries = slice(start[ENTRIES], result[ENTRIES])
            lengths, n_labels, queries, places = task.rows[start[ROWS] : result[ROWS]].T
            rows = Rows(
                lengths,
                task.indices[entries],
                task.values[entries],
                task.labels[start[LABELS] : result[LABELS]],
                n_labels,
                queries,
                int(result[WIDTH]),
            )
            if result[UNSURE]:
                self._round_exactly(text, rows, places)
            yield tidied(rows) if result[UNSORTED] else rows
        self.line += n_lines

    def _round_exactly(self, text: bytes, rows: Rows, places: np.ndarray) -> None:
        """Let Python convert the few numbers that the kernel left as NaN."""
        for numbers, counts, pattern in (
            (rows.labels, rows.n_labels, rb"[^ \t\r\n#,]+"),
            (rows.values, rows.lengths, rb"(?<=\d:)[^ \t\r\n#]+"),
        ):
            firsts = np.cumsum(counts) - counts
            for row in np.unique(
                np.searchsorted(firsts, np.flatnonzero(np.isnan(numbers)), "right") - 1
            ):
                tokens = itertools.islice(
                    re.compile(pattern).finditer(text, places[row]), counts[row]
                )
                for place, token in enumerate(tokens, firsts[row]):
                    if abs(float(token[0])) >= _TOO_LARGE[numbers.itemsize]:
                        raise self._error(
                            text,
                            max(
                                places[row],
                                *(text.rfind(blank, 0, token.start()) + 1 for blank in b" \t"),
                            ),
                        )
                    numbers[place] = float(token[0])

    def _error(self, text: bytes, position: int) -> ValueError:
        line = self.line + (text.count(b"\n", 0, position) or text.count(b"\r", 0, position))
        begins = max(text.rfind(b"\n", 0, position), text.rfind(b"\r", 0, position)) + 1
        if line == 1 and (counts := _COUNTS.match(text)):
            return ValueError(f"{self.name}, line {line}: {counts[0].decode().strip()!r} {_HEADER}")
        token = _TOKEN.match(text, position)[0].decode(errors="replace")  # type: ignore[index]
        is_label = not text[begins:position].strip() and not (self.multilabel and ":" in token)
        cause = _bad_label(token) if is_label else _bad_feature(token, self.dtype)
        return ValueError(f"{self.name}, line {line}: {cause}")


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return map(str.encode, codecs.iterdecode(blocks, "utf-16"))
    return blocks


def tidied(rows: Rows, drop_zeros: bool = False) -> Rows:
    X = _assemble(rows.lengths, rows.indices, rows.values, rows.width)
    X.sum_duplicates()
    if drop_zeros:
        X.eliminate_zeros()
    return rows._replace(lengths=np.diff(X.indptr), indices=X.indices, values=X.data)


def _bad_label(token: str) -> str:
    if not token.isprintable() or "\ufffd" in token:
        return "this is not svmlight text, but another encoding, or binary data such as zip or tar"
    if ":" in token:
        return f"the line starts with {token!r}, not with a label"
    if re.search("[,;]", token):
        return (
            f"{token!r} is not one label. CSV files are not svmlight; "
            "a list of labels has no spaces, and needs the multilabel option (--multilabel)"
        )
    return f"the label {token!r} is not a finite number"


def _bad_feature(token: str, dtype: np.dtype) -> str:
    index, colon, value = token.partition(":")
    if not colon:
        return f"expected index:value, not {token!r}"
    if index == "qid":
        return f"{token!r}: a qid must be a 64-bit integer, and follow the label directly"
    if not re.fullmatch("[0-9]+", index):
        return f"{token!r}: the index must be a whole number, 0 or more"
    if int(index) >= MAX_FEATURES or len(index) > 18:
        return f"{token!r}: the index is beyond the limit of {MAX_FEATURES - 1:,}"
    if "," in value:
        return (
            f"{token!r}: the value holds a comma; write decimals with a point, "
            "and put spaces between features"
        )
    return f"{token!r}: the value " + (f"is not a finite {dtype} number" if value else "is missing")
