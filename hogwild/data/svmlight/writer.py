"""Writing svmlight text."""

import os
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from xopen import xopen

from hogwild.data import validation
from hogwild.data.atomic import replacing
from hogwild.data.matrix import Matrix
from hogwild.data.svmlight.decimal import write_integer, write_number
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled

_BYTES_PER_ITEM = 40  # a space, an index, a colon and a number
_ITEMS_PER_PIECE = 50_000
_NEWLINE, _SPACE, _COLON, _COMMA = b"\n :,"
_QID = tuple(b" qid:")


def dump_svmlight(
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    query_id: Any = None,
    zero_based: bool | None = None,
) -> None:
    """Write rows that `load_svmlight` reads back exactly. The name's ending picks the compression.

    y holds a number for each row or, for many labels, is a list of tuples or a 0/1 matrix.
    Column j is index j or, with `zero_based=False`, index j + 1, as LIBLINEAR needs.
    """
    n_threads = threads.available_threads()
    X = X if sparse.issparse(X) else sparse.csr_matrix(np.asarray(X))
    matrix = validation.as_matrix(X, n_threads, sort=True, nonzero=True)
    label_starts, labels = _labels(y)
    queries = np.asarray([] if query_id is None else query_id)
    if len(queries) and (
        queries.dtype.kind not in "iu" or np.abs(queries).min() < 0 or queries.max() >= 2**63
    ):
        raise ValueError("query_id must hold 64-bit integers")
    if len(label_starts) - 1 != matrix.n_rows or (
        query_id is not None and queries.shape != (matrix.n_rows,)
    ):
        raise ValueError(
            f"y and query_id must each have one entry for each of {matrix.n_rows} rows"
        )

    offset = int(zero_based is not None and not zero_based)
    if zero_based is None and not np.all(matrix.indices):
        warnings.warn(
            "column 0 is written as index 0, which LIBLINEAR and LIBSVM refuse. Pass "
            "zero_based=False to number from 1, or zero_based=True to keep this",
            stacklevel=2,
        )

    items = matrix.indptr + label_starts + np.arange(matrix.n_rows + 1)
    cuts = np.searchsorted(items, np.arange(0, items[-1], _ITEMS_PER_PIECE))
    edges, queries = np.unique([*cuts, matrix.n_rows]), queries.astype(np.int64)
    # Given a device's name, xopen would never close it, and so miss a failure of the last write.
    with (
        replacing(path) as draft,
        open(draft, "wb") as file,
        xopen(file, "wb", threads=0) as stream,
    ):
        for first in range(0, len(edges) - 1, 4 * n_threads):
            some = edges[first : first + 4 * n_threads + 1]
            starts = _BYTES_PER_ITEM * (items[some] - items[some[0]])
            text, ends = np.empty(starts[-1], np.uint8), np.empty(len(some) - 1, np.int64)
            task = _Format(matrix, offset, label_starts, labels, queries, some, starts, text, ends)
            threads.run(task, len(ends), min(n_threads, len(ends)), len(text), grain=1)
            for start, end in zip(starts, ends, strict=False):
                stream.write(text[start:end].data)


def _labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's labels start, and all of them."""
    if sparse.issparse(y) or (hasattr(y, "shape") and len(y.shape) == 2 and y.shape[1] > 1):
        indicator = sparse.csr_matrix(y if sparse.issparse(y) else np.asarray(y), copy=True)
        indicator.sum_duplicates()
        indicator.eliminate_zeros()
        if (indicator.data != 1).any():
            raise ValueError("a 2-D y must hold only 0 and 1, one column per label")
        return indicator.indptr.astype(np.int64), indicator.indices.astype(float)
    if isinstance(y, list) and y and isinstance(y[0], tuple):
        starts, labels = (
            np.cumsum([0, *map(len, y)]),
            np.array([label for row in y for label in row], float),
        )
    else:
        labels = np.array(y, float).reshape(-1)
        starts = np.arange(len(labels) + 1)
    if not np.isfinite(labels).all():
        raise ValueError("y contains NaN or infinity")
    return starts, labels


@compiled
class _Format(NamedTuple):
    matrix: Matrix
    offset: int  # the index of column 0
    label_starts: np.ndarray
    labels: np.ndarray
    queries: np.ndarray
    edges: np.ndarray
    starts: np.ndarray
    text: np.ndarray
    ends: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for piece in range(start, stop):
            at = self.starts[piece]
            for row in range(self.edges[piece], self.edges[piece + 1]):
                at = self.write_row(row, at)
            self.ends[piece] = at

    def write_row(self, row: int, begins: int) -> int:
        text, at = self.text, begins
        for place in range(self.label_starts[row], self.label_starts[row + 1]):
            if at > begins:
                at = self.put(at, _COMMA)
            at = write_number(text, at, self.labels[place], False)
        if len(self.queries):
            for byte in _QID:
                at = self.put(at, byte)
            at = write_integer(text, at, self.queries[row])
        first, last = self.matrix.span(row)
        for position in range(first, last):
            column, value = self.matrix.entry(position, first)
            at = self.put(
                write_integer(text, self.put(at, _SPACE), int(column) + self.offset), _COLON
            )
            at = write_number(text, at, value, self.matrix.values.itemsize == 4)
        if at == begins:  # a blank line would be skipped, so spell out a zero
            at = write_integer(
                text, self.put(write_integer(text, self.put(at, _SPACE), self.offset), _COLON), 0
            )
        return self.put(at, _NEWLINE)

    def put(self, at: int, byte: int) -> int:
        self.text[at] = byte
        return at + 1
