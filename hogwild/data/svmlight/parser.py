"""The kernels that turn whole lines of svmlight text into arrays, one piece of text a thread."""

from typing import NamedTuple

import numpy as np

from hogwild.data.svmlight.decimal import MAX_DIGITS, byte_at, read_digits, read_number, read_sign
from hogwild.data.validation import MAX_FEATURES
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import load, store

# Columns of the table with a row for each piece. The first three count, and later locate, output.
ROWS, ENTRIES, LABELS, LINES, WIDTH, UNSORTED, UNSURE, ERROR_AT = range(8)
_NEWLINE, _RETURN, _SPACE, _TAB, _HASH, _COLON, _COMMA, _Q, _I, _D = b"\n\r \t#:,qid"


@compiled
class Count(NamedTuple):
    """Bounds each piece's rows, entries and labels from above, and counts its lines."""

    text: np.ndarray
    edges: np.ndarray
    counts: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for piece in range(start, stop):
            newlines = returns = colons = commas = 0
            for position in range(self.edges[piece], self.edges[piece + 1]):
                byte = load(self.text, position, 0)
                newlines += byte == _NEWLINE
                returns += byte == _RETURN
                colons += byte == _COLON
                commas += byte == _COMMA
            counts = self.counts[piece]
            counts[ROWS], counts[ENTRIES] = newlines + returns, colons
            counts[LABELS], counts[LINES] = newlines + returns + commas, newlines or returns


@inlined
def _skip_blanks(text: np.ndarray, position: int) -> int:
    while byte_at(text, position) == _SPACE or byte_at(text, position) == _TAB:
        position += 1
    return position


@inlined
def _is_line_break(byte: int) -> bool:
    return byte == _NEWLINE or byte == _RETURN


@inlined
def _ends_data(byte: int) -> bool:
    return _is_line_break(byte) or byte == _HASH


@inlined
def _ends_token(byte: int) -> bool:
    return byte == _SPACE or byte == _TAB or _ends_data(byte)


@inlined
def _next_line(text: np.ndarray, position: int) -> int:
    while not _is_line_break(byte_at(text, position)):
        position += 1
    return position + 1


@compiled
class Parse(NamedTuple):
    """Fills the outputs from `starts` on. Its methods return −1 − position for a bad token."""

    text: np.ndarray
    edges: np.ndarray
    multilabel: bool
    largest: float  # that the values' type holds
    starts: np.ndarray
    results: np.ndarray
    rows: np.ndarray  # each row's entries, labels, query id and place in the text
    indices: np.ndarray
    values: np.ndarray
    labels: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        text = self.text
        for piece in range(start, stop):
            result, position = self.results[piece], self.edges[piece]
            row, entry, label = (
                self.starts[piece, ROWS],
                self.starts[piece, ENTRIES],
                self.starts[piece, LABELS],
            )
            while 0 <= position < self.edges[piece + 1]:
                position = _skip_blanks(text, position)
                if not _ends_data(byte_at(text, position)):
                    facts = self.rows[row]
                    facts[3] = position
                    position, facts[1] = self.read_labels(position, label, result)
                    if position >= 0:
                        position, facts[2] = self.read_query(position)
                    if position >= 0:
                        position, facts[0] = self.read_features(position, entry, result)
                    row, entry, label = row + 1, entry + facts[0], label + facts[1]
                if position >= 0:
                    position = _next_line(text, position)
            result[ROWS], result[ENTRIES], result[LABELS] = row, entry, label
            result[ERROR_AT] = -1 - position

    def read_labels(self, start: int, first: int, result: np.ndarray) -> tuple[int, int]:
        text, position, count = self.text, start, 0
        while True:
            value, end = read_number(text, position)
            after = byte_at(text, end)
            if self.multilabel and count == 0 and (after == _COLON or after == _Q):
                return start, 0
            more = self.multilabel and after == _COMMA
            if end == position or not (more or _ends_token(after)) or abs(value) == np.inf:
                return -1 - start, 0
            self.labels[first + count] = value
            count += 1
            if value != value:
                result[UNSURE] = True
            if not more:
                return _skip_blanks(text, end), count
            position = end + 1

    def read_query(self, start: int) -> tuple[int, int]:
        text = self.text
        if not (
            text[start] == _Q
            and text[start + 1] == _I
            and text[start + 2] == _D
            and text[start + 3] == _COLON
        ):
            return start, 0
        sign, first = read_sign(text, start + 4)
        query, end = read_digits(text, first, 0)
        if (
            not 0 < end - first <= MAX_DIGITS + 1
            or query < 0
            or not _ends_token(byte_at(text, end))
        ):
            return -1 - start, 0
        return _skip_blanks(text, end), sign * query

    def read_features(self, position: int, first: int, result: np.ndarray) -> tuple[int, int]:
        text, entry, previous, largest = self.text, first, -1, -1
        while not _ends_data(byte_at(text, position)):
            index, colon = read_digits(text, position, 0)
            if (
                byte_at(text, colon) != _COLON
                or not 0 < colon - position <= MAX_DIGITS
                or index >= MAX_FEATURES
            ):
                return -1 - position, 0
            value, end = read_number(text, colon + 1)
            if (
                end == colon + 1
                or not _ends_token(byte_at(text, end))
                or abs(value) >= self.largest
            ):
                return -1 - position, 0
            if value != value:
                result[UNSURE] = True
            if index <= previous:
                result[UNSORTED] = True
            store(self.indices, entry, 0, index)
            store(self.values, entry, 0, value)
            entry, previous, largest = entry + 1, index, max(largest, index)
            position = _skip_blanks(text, end)
        result[WIDTH] = max(result[WIDTH], largest + 1)
        return position, entry - first
