"""A linear model's coefficients, in memory that follows the columns in use."""

from dataclasses import dataclass

import numpy as np

from hogwild.data import columns
from hogwild.data.matrix import Matrix
from hogwild.data.validation import read_only

# Up to this many floats, or times the floats in use, a row for every feature is worth its
# memory: predictions then need no look-up.
_SMALL, _AFFORDABLE_WASTE = 1 << 22, 2
_SEARCH_BELOW = 30  # features per non-zero past which searching beats a table of all features


@dataclass(frozen=True)
class Coefficients:
    """A matrix of shape (features, outputs).

    With `features` None, `values` is that matrix. Otherwise `values[1 + i]` is the row of
    `features[i]`, which ascend, and `values[0]` holds the zeros of every other feature.
    """

    n_features: int
    features: np.ndarray | None
    values: np.ndarray

    def __post_init__(self) -> None:
        """Those from a file or a user reach unchecked kernels."""
        n_rows = self.n_features if self.features is None else 1 + len(self.features)
        if self.values.ndim != 2 or len(self.values) != n_rows:
            raise ValueError(f"coefficients of {n_rows} rows cannot have shape {self.values.shape}")

    @classmethod
    def of(cls, n_features: int, features: np.ndarray | None, rows: np.ndarray) -> "Coefficients":
        """A float64 copy of the rows of these features, which may be in any order."""
        if features is None:
            return cls(n_features, None, np.array(rows, np.float64, order="C"))
        n_outputs = rows.shape[1]
        if n_features * n_outputs <= max(_SMALL, _AFFORDABLE_WASTE * rows.size):
            values = np.zeros((n_features, n_outputs))
            values[features] = rows
            return cls(n_features, None, values)
        order = np.argsort(features)
        values = np.zeros((1 + len(features), n_outputs))
        values[1:] = rows[order]
        return cls(n_features, features[order].astype(np.int64), values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_features, self.values.shape[1]

    def in_use(self) -> tuple[np.ndarray, np.ndarray]:
        """The features that have a coefficient other than 0, and their rows."""
        used = np.flatnonzero(self.values.any(axis=1))
        return used if self.features is None else self.features[used - 1], self.values[used]

    def dense(self) -> np.ndarray:
        if self.features is None:
            return self.values
        values = np.zeros(self.shape)
        values[self.features] = self.values[1:]
        return values

    def take(self, features: np.ndarray | None) -> np.ndarray:
        """The rows of some features, or of all. Those beyond the last have zeros."""
        if features is None:
            return self.dense()
        if self.features is not None:
            return self.values[self._places(features)]
        known = features < self.n_features
        return self.values[features * known] * known[:, None]

    def aligned(self, matrix: Matrix, n_threads: int) -> tuple[Matrix, np.ndarray]:
        """A matrix and a table whose product is that of `matrix` and these coefficients."""
        if self.features is None or matrix.indices is None:
            return matrix, self.dense()
        if self.n_features > _SEARCH_BELOW * len(matrix.indices):
            places = self._places(matrix.indices.astype(np.int64)).astype(np.uint32)
        else:
            numbers = np.zeros(self.n_features, np.uint32)
            numbers[self.features] = np.arange(1, len(self.values))
            places = np.empty(len(matrix.indices), np.uint32)
            columns.translate(matrix.indices, numbers, places, n_threads)
        renumbered = Matrix(matrix.indptr, read_only(places), matrix.values, len(self.values))
        return renumbered, self.values

    def _places(self, wanted: np.ndarray) -> np.ndarray:
        """Each feature's row of `values`."""
        assert self.features is not None
        if not len(self.features):
            return np.zeros(len(wanted), np.intp)
        places = self.features.searchsorted(wanted, "right")
        return places * (self.features[places - 1] == wanted)
