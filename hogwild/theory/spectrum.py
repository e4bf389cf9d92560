"""The curvature of a linear model's data."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from hogwild.data.matrix import Matrix
from hogwild.data.validation import to_scipy

_TOLERANCE = 1e-4


def top_eigenvalue(matrix: Matrix, weights: np.ndarray, with_ones: bool) -> float:
    """The largest eigenvalue of the weighted mean of x xᵀ, rounded up by the solver's tolerance."""
    X, size = to_scipy(matrix), matrix.n_columns + 1
    shares = weights / weights.sum() if len(weights) else 1 / matrix.n_rows
    dtype = matrix.values.dtype  # SciPy would otherwise copy the values for each product

    def multiply(vector: np.ndarray) -> np.ndarray:
        margins = shares * (X @ vector[1:].astype(dtype) + with_ones * vector[0])
        return np.concatenate([[with_ones * margins.sum()], X.T @ margins.astype(dtype)])

    start = np.random.default_rng(0).random(size)
    if not multiply(start).any():
        return 0.0
    operator = LinearOperator((size, size), multiply, dtype=float)
    top = eigsh(operator, 1, v0=start, ncv=min(size, 8), tol=_TOLERANCE, return_eigenvectors=False)
    return float(top[0]) * (1 + _TOLERANCE)
