"""A matrix on disk, mapped into memory rather than read. docs/formats.md has the layout."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import DTypeLike
from scipy import sparse

from hogwild.data import validation
from hogwild.data.archives import Source
from hogwild.data.atomic import replacing
from hogwild.data.matrix import Matrix

FORMAT, VERSION = "hogwild-store", 2
FEATURIZER, TARGETS = "featurizer.model", "targets.arrow"  # in the store of a table
_HEADER = "store.json"
_FIELDS = {
    "format",
    "version",
    "rows",
    "entries",
    "labels",
    "columns",
    "features",
    "dtype",
    "multilabel",
}
_ENTRIES_PER_CHUNK = 1 << 20
_CHECKED_BYTES = 256 << 10  # at a time: few calls against a buffer that stays in cache

Lookup = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Store:
    """Pass it as X to `fit`, `predict` or `analyze_conflicts`. Its labels are `y`."""

    matrix: Matrix  # the columns in use, the most frequent first
    features: np.ndarray  # the number that each of them had in the text
    n_features: int
    y: Any
    weights: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.n_rows, self.n_features

    def __len__(self) -> int:
        return self.matrix.n_rows


def convert(
    source: Source | Iterable[Source],
    path: str | os.PathLike[str],
    *,
    dtype: DTypeLike = "float32",
    multilabel: bool = False,
) -> Store:
    """Stream svmlight text into a new store, a folder at `path`, without holding it in memory."""
    from hogwild.data.svmlight import reader as svmlight

    with writing(path, dtype, multilabel) as writer:
        for rows in svmlight.read(source, dtype, multilabel):
            width = rows.width
            if not rows.values.all():  # the analyzer would copy the whole store to drop them
                rows = svmlight.tidied(rows, drop_zeros=True)
            writer.add(rows.lengths, rows.indices, rows.values, width)
            writer.header["labels"] += len(rows.labels)
            _append(writer.folder / "labels", rows.labels)
            if multilabel:
                _append(writer.folder / "label_counts", rows.n_labels)
    return _open(Path(path), writer.header)


class Writer(NamedTuple):
    folder: Path  # the draft
    header: dict[str, Any]

    def add(self, lengths: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int) -> None:
        header = self.header
        _append(self.folder / "indptr", header["entries"] + np.cumsum(lengths, dtype="<i8"))
        _append(self.folder / "indices", indices.astype("<i4", copy=False))
        _append(self.folder / "values", values)
        header["rows"] += len(lengths)
        header["entries"] += len(indices)
        header["features"] = max(header["features"], width)


@contextlib.contextmanager
def writing(
    path: str | os.PathLike[str], dtype: DTypeLike, multilabel: bool = False
) -> Iterator[Writer]:
    """Rows are added inside the block, and the store is complete when it ends."""
    if Path(path).exists():
        raise FileExistsError(f"{path} already exists; remove it or choose another name")
    header: dict[str, Any] = {"format": FORMAT, "rows": 0, "entries": 0, "labels": 0, "features": 1}
    header |= {"dtype": np.dtype(dtype).name, "multilabel": bool(multilabel)}
    with replacing(path) as folder:
        folder.mkdir()
        _append(folder / "indptr", np.zeros(1, "<i8"))
        yield Writer(folder, header)
        indices = _mapped(folder / "indices", "<i4", header["entries"])
        features, numbers_of = _hot_first(indices, header["features"])
        _append(folder / "features", features)
        # Older releases can open any store but a table's.
        header |= {"version": 2 if (folder / TARGETS).exists() else 1, "columns": len(features)}
        _renumber(*_arrays(folder, header, "r+"), numbers_of, len(features))
        checksums = {file.name: _checksum(file) for file in folder.iterdir()}
        checksums[_HEADER] = _header_checksum(header)
        (folder / _HEADER).write_text(json.dumps(header | {"checksums": checksums}))


def _append(file: Path, array: np.ndarray) -> None:
    with file.open("ab") as stream:
        stream.write(np.ascontiguousarray(array).data)


def _chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    return (array[at : at + _ENTRIES_PER_CHUNK] for at in range(0, len(array), _ENTRIES_PER_CHUNK))


def _hot_first(indices: np.ndarray, width: int) -> tuple[np.ndarray, Lookup]:
    """The features in use, the most frequent first, and a function from each to its place."""
    if not len(indices):
        return np.zeros(1, np.int64), np.asarray
    # A table with a slot for each index is fastest, but hashed indices can dwarf the data.
    used = np.arange(0) if width <= len(indices) else _distinct(indices)

    def slots(chunk: np.ndarray) -> np.ndarray:
        if not len(used):
            return chunk
        distinct, places = np.unique(chunk, return_inverse=True)  # a search in order stays in cache
        return np.searchsorted(used, distinct)[places]

    counts = np.zeros(len(used) or width, np.int64)
    for chunk in _chunks(indices):
        np.add.at(counts, slots(chunk), 1)
    order = np.flatnonzero(counts)
    order = order[np.argsort(-counts[order], kind="stable")]
    numbers = np.empty(len(counts), np.int32)
    numbers[order] = np.arange(len(order))
    features = used[order] if len(used) else order
    return features.astype(np.int64), lambda chunk: numbers[slots(chunk)]


def _distinct(indices: np.ndarray) -> np.ndarray:
    found = indices[:0]
    while len(indices):
        size = max(_ENTRIES_PER_CHUNK, len(found))  # so that sorting `found` again is amortised
        merged, indices = np.sort(np.concatenate([found, indices[:size]])), indices[size:]
        found = merged[np.append(True, merged[1:] != merged[:-1])]
    return found


def _renumber(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, numbers_of: Lookup, n_columns: int
) -> None:
    cuts = np.searchsorted(indptr, np.arange(0, len(indices), _ENTRIES_PER_CHUNK))
    edges = np.unique([*cuts, len(indptr) - 1])
    for first, last in itertools.pairwise(edges):
        entries = slice(indptr[first], indptr[last])
        arrays = (
            np.array(values[entries]),
            numbers_of(indices[entries]),
            indptr[first : last + 1] - indptr[first],
        )
        chunk = sparse.csr_matrix(arrays, shape=(last - first, n_columns))
        chunk.sort_indices()
        indices[entries], values[entries] = chunk.indices, chunk.data


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb", buffering=0) as stream:
        while block := stream.read(_CHECKED_BYTES):
            checksum = crc32(block, checksum)
    return checksum


def _header_checksum(header: dict[str, Any]) -> int:
    return crc32(json.dumps(header, sort_keys=True).encode())


def _verify(folder: Path, header: dict[str, Any]) -> None:
    """Stores of release 0.1.0 have no checksums."""
    fields = {name: value for name, value in header.items() if name != "checksums"}
    if fields.keys() != _FIELDS:
        raise ValueError(f"{_HEADER} has the wrong fields")
    for name, expected in header.get("checksums", {}).items():
        if expected != (_header_checksum(fields) if name == _HEADER else _checksum(folder / name)):
            raise ValueError(f"{name} does not match its checksum")


def _mapped(
    file: Path, dtype: DTypeLike, length: int, mode: Literal["r", "r+"] = "r"
) -> np.ndarray:
    if file.stat().st_size != length * np.dtype(dtype).itemsize:
        raise ValueError(f"{file.name} has the wrong size")
    return np.memmap(file, dtype, mode) if length else np.empty(0, dtype)


def _arrays(
    folder: Path, header: dict[str, Any], mode: Literal["r", "r+"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        _mapped(folder / "indptr", "<i8", header["rows"] + 1),
        _mapped(folder / "indices", "<i4", header["entries"], mode),
        _mapped(
            folder / "values",
            {"float32": "<f4", "float64": "<f8"}[header["dtype"]],
            header["entries"],
            mode,
        ),
    )


def _open(folder: Path, header: dict[str, Any], n_features: int | None = None) -> Store:
    from hogwild.data.svmlight.reader import label_sets

    features = _mapped(folder / "features", "<i8", header["columns"])
    if not 0 <= features.min() <= features.max() < header["features"]:
        raise ValueError("features holds a number out of range")
    if header["version"] == 1:
        y: Any = _mapped(folder / "labels", "<f8", header["labels"]).view(np.ndarray)
        weights = None
    else:
        from hogwild.data.tables import labels

        y, weights = labels.load(folder / TARGETS)
    if header["multilabel"]:
        y = label_sets(y, _mapped(folder / "label_counts", "<i8", header["rows"]))
    matrix = validation.csr(*_arrays(folder, header, "r"), header["columns"])
    return Store(matrix, features.view(np.ndarray), n_features or header["features"], y, weights)


def open_store(path: str | os.PathLike[str], n_features: int | None = None) -> Store:
    """Check and map a store. `n_features` pads it, or hides its later features."""
    folder = Path(path)
    if not (folder / _HEADER).is_file():
        raise ValueError(f"{path} is not a store: it has no {_HEADER}")
    try:
        header = json.loads((folder / _HEADER).read_text())
        if header["version"] <= VERSION:
            _verify(folder, header)
            return _open(folder, header, n_features)
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise ValueError(f"{path} is a damaged store: {error}") from error
    raise ValueError(
        f"{path} is a store of format {header['version']}; "
        f"this release reads up to {VERSION}, so upgrade hogwild"
    )
