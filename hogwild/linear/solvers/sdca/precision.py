"""When SDCA keeps its weights in float32, which stays in cache better."""

import math

import numpy as np

from hogwild.data.columns import Columns
from hogwild.linear.objective import Problem

_FLOAT32_FROM = 1_000_000  # non-zeros × lanes; on less, float64 costs nothing that one notices
_FLOAT32_RANGE = 1e7  # of a column's mean square over the penalty
_FLOAT32_OFFSET = 1e3  # of its mean square over its variance


def initial(problem: Problem, columns: Columns, tol: float | None) -> np.dtype:
    """Only large, well-scaled problems gain from float32 and can afford it."""
    size = problem.n_rows * columns.share.sum() * math.prod(problem.shape)
    if size < _FLOAT32_FROM or (tol is not None and tol < 1e-5):
        return np.dtype(np.float64)
    square = columns.mean_square
    dense = np.flatnonzero(columns.share > 0.5)
    variance = square[dense] - columns.mean[dense] ** 2
    offset = (variance > 1e-13 * square[dense]) & (square[dense] > _FLOAT32_OFFSET * variance)
    strength = problem.l2 + problem.l1
    in_range = 1e-12 < square.max() < _FLOAT32_RANGE * strength
    return np.dtype(np.float32 if in_range and not offset.any() else np.float64)
