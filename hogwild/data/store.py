"""A matrix on disk, mapped into memory rather than read. docs/formats.md has the layout."""

import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from hogwild.data import validation
from hogwild.data.atomic import replacing
from hogwild.data.matrix import Matrix

if TYPE_CHECKING:
    from hogwild.data.svmlight.reader import Source

FORMAT, VERSION = "hogwild-store", 1
_HEADER = "store.json"
_ENTRIES_PER_CHUNK = 1 << 20


@dataclass(frozen=True)
class Store:
    """Pass it as X to `fit`, `predict` or `analyze_conflicts`. Its labels are `y`."""

    matrix: Matrix  # the columns in use, the most frequent first
    features: np.ndarray  # the number that each of them had in the text
    n_features: int
    y: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.n_rows, self.n_features

    def __len__(self) -> int:
        return self.matrix.n_rows


def convert(
    source: "Source | Iterable[Source]",
    path: str | os.PathLike[str],
    *,
    dtype: DTypeLike = "float32",
    multilabel: bool = False,
) -> Store:
    """Stream svmlight text into a new store, a folder at `path`, in O(rows + features) memory."""
    from hogwild.data.svmlight import reader as svmlight

    if Path(path).exists():
        raise FileExistsError(f"{path} already exists; remove it or choose another name")
    counts, n_rows, n_entries, n_labels = np.zeros(1, np.int64), 0, 0, 0
    with replacing(path) as folder:
        folder.mkdir()
        _append(folder / "indptr", np.zeros(1, "<i8"))
        for rows in svmlight.read(source, dtype, multilabel):
            if rows.width > len(counts):
                counts = _grown(counts, rows.width)
            np.add.at(counts, rows.indices, 1)
            if not rows.values.all():  # the analyzer would copy the whole store to drop them
                rows = svmlight.tidied(rows, drop_zeros=True)
            _append(folder / "indptr", n_entries + np.cumsum(rows.lengths, dtype="<i8"))
            _append(folder / "indices", rows.indices)
            _append(folder / "values", rows.values)
            _append(folder / "labels", rows.labels)
            if multilabel:
                _append(folder / "label_counts", rows.n_labels)
            n_rows, n_entries, n_labels = (
                n_rows + len(rows.lengths),
                n_entries + len(rows.indices),
                n_labels + len(rows.labels),
            )

        used = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.int64)
        features = used[np.argsort(-counts[used], kind="stable")]
        _append(folder / "features", features)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "rows": n_rows,
            "entries": n_entries,
            "labels": n_labels,
            "columns": len(features),
            "features": int(used[-1]) + 1,
            "dtype": np.dtype(dtype).name,
            "multilabel": bool(multilabel),
        }
        _renumber(*_arrays(folder, header, "r+"), features)
        (folder / _HEADER).write_text(json.dumps(header))
    return open_store(path)


def _append(file: Path, array: np.ndarray) -> None:
    with file.open("ab") as stream:
        stream.write(np.ascontiguousarray(array).data)


def _grown(counts: np.ndarray, width: int) -> np.ndarray:
    grown = np.zeros(min(max(width, 2 * len(counts)), validation.MAX_FEATURES), counts.dtype)
    used = np.flatnonzero(counts)  # untouched pages of zeros take no memory
    grown[used] = counts[used]
    return grown


def _renumber(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, features: np.ndarray
) -> None:
    numbers = np.empty(features.max() + 1, np.int32)
    numbers[features] = np.arange(len(features))
    cuts = np.searchsorted(indptr, np.arange(0, len(indices), _ENTRIES_PER_CHUNK))
    edges = np.unique([*cuts, len(indptr) - 1])
    for first, last in itertools.pairwise(edges):
        entries = slice(indptr[first], indptr[last])
        arrays = (
            np.array(values[entries]),
            numbers[indices[entries]],
            indptr[first : last + 1] - indptr[first],
        )
        chunk = sparse.csr_matrix(arrays, shape=(last - first, len(features)))
        chunk.sort_indices()
        indices[entries], values[entries] = chunk.indices, chunk.data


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


def open_store(path: str | os.PathLike[str], n_features: int | None = None) -> Store:
    """Map a store that `convert` wrote. `n_features` pads it, or hides its later features."""
    from hogwild.data.svmlight.reader import label_sets

    folder = Path(path)
    if not (folder / _HEADER).is_file():
        raise ValueError(f"{path} is not a store: it has no {_HEADER}")
    try:
        header = json.loads((folder / _HEADER).read_text())
        if header["version"] <= VERSION:
            features = _mapped(folder / "features", "<i8", header["columns"])
            if not 0 <= features.min() <= features.max() < header["features"]:
                raise ValueError("features holds a number out of range")
            y: Any = _mapped(folder / "labels", "<f8", header["labels"]).view(np.ndarray)
            if header["multilabel"]:
                y = label_sets(y, _mapped(folder / "label_counts", "<i8", header["rows"]))
            matrix = validation.csr(*_arrays(folder, header, "r"), header["columns"])
            return Store(matrix, features.view(np.ndarray), n_features or header["features"], y)
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise ValueError(f"{path} is a damaged store: {error}") from error
    raise ValueError(
        f"{path} is a store of format {header['version']}; "
        f"this release reads up to {VERSION}, so upgrade hogwild"
    )
