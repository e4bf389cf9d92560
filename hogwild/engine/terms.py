"""Which coordinates each term of a user's rule touches."""

from typing import Any

import numpy as np
from scipy import sparse

from hogwild.data import validation
from hogwild.data.matrix import Matrix


def as_terms(terms: Any, n_coordinates: int | None = None) -> Matrix:
    """From a row of coordinates for each term, or from CSR. Their order and repeats are kept."""
    if sparse.issparse(terms):
        if terms.format != "csr":
            raise ValueError(
                "sparse terms must be CSR, which fixes the order of each term's entries"
            )
        stored = validation.as_matrix(terms, 1, distinct=False)
        indptr, coordinates = stored.indptr, terms.indices[: len(stored.values)]
    else:
        table = np.asarray(terms)
        if table.ndim != 2 or table.dtype.kind not in "iu":
            raise ValueError(
                "terms must be a CSR matrix, or integers with a row of coordinates for each term; "
                f"got {table.dtype} of shape {table.shape}"
            )
        indptr, coordinates = np.arange(len(table) + 1) * table.shape[1], table.reshape(-1)
    if not len(coordinates):
        raise ValueError("no term touches a coordinate")
    low, high = int(coordinates.min()), int(coordinates.max())
    n_coordinates = high + 1 if n_coordinates is None else n_coordinates
    if n_coordinates > validation.MAX_FEATURES:
        raise ValueError(f"the limit is {validation.MAX_FEATURES:,} coordinates")
    if low < 0 or high >= n_coordinates:
        raise ValueError(
            f"terms touch coordinate {low if low < 0 else high}, "
            f"but the weights have {n_coordinates:,}, numbered from 0"
        )
    ones = np.ones(len(coordinates), np.float32)
    return validation.csr(indptr, coordinates.astype(np.int32, copy=False), ones, n_coordinates)
