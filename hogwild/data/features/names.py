"""Names for features. Fitting only copies the bytes, and they are tidied when someone asks.

A spelling is each factor's label, then a byte that UTF-8 never holds, then the words as first met.
"""

import itertools
import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.data.features.cells import buffers
from hogwild.data.features.layout import Cells, Layout, Part
from hogwild.data.features.ragged import gather, running_total
from hogwild.data.features.roles import FIRST_EDGE
from hogwild.data.features.rows import LENGTH_BITS, PART_BITS
from hogwild.data.features.words import tidy

_BYTES = pa.large_binary()
_AND, _WORDS = b"\xfe", b"\xff"
_MISSING = " is missing"


def spell(
    layout: Layout, rows: Cells, strings: Any, origins: np.ndarray, n_threads: int
) -> tuple[np.ndarray, list[Any]]:
    """An order of the origins, and arrays that hold their spellings in that order."""
    parts = (origins & (1 << PART_BITS) - 1).astype(np.uint16)
    order = parts.argsort(kind="stable")
    ends = np.searchsorted(parts[order], np.arange(len(layout.parts) + 1, dtype=np.uint16))
    groups = np.split(origins[order] >> PART_BITS, ends[1:-1])
    return order, [
        _spell_part(layout, part, rows, strings, places, n_threads)
        for part, places in zip(layout.parts, groups, strict=True)
        if len(places)
    ]


def _spell_part(
    layout: Layout, part: Part, rows: Cells, strings: Any, places: np.ndarray, n_threads: int
) -> Any:
    offsets, text = buffers(strings)
    found_in = starts = places >> LENGTH_BITS
    if part.text is not None and part.factors:
        cells = np.searchsorted(offsets, starts, "right") - 1
        found_in = cells % rows.n_rows
    pieces = [
        piece
        for factor in part.factors
        for piece in (*_label(layout, *factor, rows, strings, found_in), _AND)
    ]
    if part.text is not None:
        ends = running_total(places & (1 << LENGTH_BITS) - 1)
        words = gather(text, starts, ends, n_threads)
        memory = [None, pa.py_buffer(ends), pa.py_buffer(words)]
        prefix = f"{part.text}:".encode() * (len(layout.used) > 1)
        pieces += [prefix + _WORDS, pa.Array.from_buffers(_BYTES, len(places), memory)]
    pieces = [
        pa.scalar(item, _BYTES) if isinstance(item, bytes) else item for item in [*pieces, b""]
    ]
    return pc.binary_join_element_wise(*pieces)


def _label(
    layout: Layout, name: str, kind: str, rows: Cells, strings: Any, found_in: np.ndarray
) -> list[Any]:
    if kind == "value":
        return [pa.array([name] * len(found_in), _BYTES)]
    if kind == "category":
        places = layout.strings[name] * rows.n_rows + found_in
        return [f"{name}=".encode(), strings.take(places).cast(_BYTES)]
    show = _show_time if layout.role_of[name] == "time" else _show_number
    values = rows.numbers[layout.numbers[name], found_in]
    if kind == "exact":
        labels = [
            f"{name}={show(value) if value.is_integer() else ''}" for value in values.tolist()
        ]
        return [pa.array(labels, _BYTES)]
    edges = layout.scales[name][FIRST_EDGE:]
    bounds = itertools.pairwise(["-inf", *map(show, edges), "inf"])
    labels = [*(f"{name} in [{low}, {high})" for low, high in bounds), name + _MISSING]
    bins = np.where(np.isnan(values), len(labels) - 1, np.searchsorted(edges, values, "right"))
    return [pa.array(labels, _BYTES).take(bins)]


def _show_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _show_time(seconds: float) -> str:
    return str(np.datetime64(round(seconds * 1e6), "us")).removesuffix(".000000")


def readable(spelling: bytes) -> str:
    factors, _, words = spelling.partition(_WORDS)
    *labels, prefix = (piece.decode() for piece in factors.split(_AND))
    labels = [re.sub(r"(?<==)(-?\d+)\.0+$", r"\1", label.strip()) for label in labels]
    phrase = tidy(words.decode(errors="ignore"))  # a very long one may be cut inside a character
    return unicodedata.normalize("NFC", " × ".join([*labels, prefix + phrase] if words else labels))
