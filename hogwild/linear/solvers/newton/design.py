"""The columns that Newton's method works on: Z = (X, 1) · T, for a change of basis T.

A Hessian squares the conditioning of its columns, so float64 loses one that is nearly a mix of the
others: a timestamp beside the intercept, an end time beside a start time. Each such column is
replaced by what is left of it once that mix is taken out. The others stay as sparse as they were.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from hogwild.data import validation
from hogwild.data.matrix import Matrix
from hogwild.linear.solvers.newton import products

ROUNDING = 4e-15  # of a sum, relative to its terms, with room for a few hundred of them
_DEPENDENT = 1e-7  # the share of a column's square that must be its own: a copy of X against digits
_MAX_ROUNDS = 8  # each recovers at least half of those seven digits


class Design:
    """Vectors have shape (size, outputs): a row for each column, and a last for any intercept.

    Weights w = T θ are in the user's basis, and θ in this one.
    """

    def __init__(
        self, matrix: Matrix, shares: np.ndarray, intercept: bool, ridge: float, n_threads: int
    ) -> None:
        """`ridge` is the penalty's curvature over the loss's, which also sets columns apart."""
        self.shares, self.n_columns, self._n_threads = shares, matrix.n_columns, n_threads
        self.size = matrix.n_columns + intercept
        self._mixed, self._mixes = np.zeros(0, int), np.zeros((self.size, 0))  # T's own columns
        self.is_coefficient = np.arange(self.size) < self.n_columns
        self._use(matrix)
        self.mean_square = self._plain.diagonal().copy()
        penalty = ridge * self.is_coefficient + ROUNDING**2 * self.mean_square
        for _ in range(_MAX_ROUNDS):
            if not self._separate(self.hessian(shares, penalty)):
                break

    def _use(self, matrix: Matrix) -> None:
        self._matrix, self._gram = matrix, products.Gram(matrix, self._n_threads)
        self._plain = self._gram(self.shares)[: self.size, : self.size]

    def _separate(self, hessian: np.ndarray) -> bool:
        """Replace the columns that a pivoted factorisation leaves over. Says if there were any."""
        scale = unit_diagonal(hessian)
        if self.size > self.n_columns:
            hessian[-1, -1] *= 1 + 1e-15 * self.size  # so that the intercept is the first pivot
        factor, pivots, rank, _ = lapack.dpstrf(hessian, tol=_DEPENDENT, lower=True)
        if rank == self.size:
            return False
        kept, left = pivots[:rank] - 1, pivots[rank:] - 1
        mix = linalg.solve_triangular(factor[:rank, :rank], factor[rank:, :rank].T, "T", True)
        rest = np.zeros((self.size, len(left)))
        rest[kept], rest[left, np.arange(len(left))] = -mix * scale[kept, None] / scale[left], 1
        self._use(_with_columns(self._matrix, left, self.times(rest)))
        staying, mixes = ~np.isin(self._mixed, left), self.weights(rest)
        self._mixed = np.concatenate([self._mixed[staying], left])
        self._mixes = np.hstack([self._mixes[:, staying], mixes])
        return True

    @property
    def is_mixed(self) -> bool:
        """Whether T is anything but the identity."""
        return len(self._mixed) > 0

    def times(self, theta: np.ndarray) -> np.ndarray:
        """Z θ: the margins."""
        return products.times(self._matrix, theta, self._n_threads)

    def weights(self, theta: np.ndarray) -> np.ndarray:
        """T θ."""
        if not self.is_mixed:
            return theta
        own = theta.copy()
        own[self._mixed] = 0
        return own + self._mixes @ theta[self._mixed]

    def pull(self, on_rows: np.ndarray | None, on_weights: np.ndarray) -> np.ndarray:
        """Zᵀ on_rows + Tᵀ on_weights: the force on θ from forces on the margins and the weights."""
        total = on_weights.copy()
        total[self._mixed] = self._mixes.T @ on_weights
        if on_rows is not None:
            total += products.transposed(self._matrix, on_rows, self._n_threads)[: self.size]
        return total

    def hessian(self, of_rows: np.ndarray, of_weights: np.ndarray | None) -> np.ndarray:
        """Zᵀ diag(of_rows) Z + Tᵀ diag(of_weights) T."""
        ratio = of_rows.sum()
        if np.abs(of_rows - ratio * self.shares).sum() <= 1e-12 * ratio:  # as for least squares
            total = ratio * self._plain
        else:
            total = self._gram(of_rows)[: self.size, : self.size]
        if of_weights is None:
            return total
        own = of_weights.copy()
        own[self._mixed] = 0
        total[np.diag_indices(self.size)] += own
        if self.is_mixed:
            cross = own[:, None] * self._mixes
            total[:, self._mixed] += cross
            total[self._mixed] += cross.T
            total[np.ix_(self._mixed, self._mixed)] += (self._mixes.T * of_weights) @ self._mixes
        return total


def unit_diagonal(hessian: np.ndarray) -> np.ndarray:
    """Scale both sides in place, and return the scale."""
    diagonal = hessian.diagonal()
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    hessian *= scale
    hessian *= scale[:, None]
    np.fill_diagonal(hessian, 1.0)
    return scale


def _with_columns(matrix: Matrix, places: np.ndarray, columns: np.ndarray) -> Matrix:
    """A copy in which those columns are replaced."""
    if matrix.indices is None:
        X = matrix.values.reshape(matrix.n_rows, -1).astype(float)
        X[:, places] = columns
    else:
        others = sparse.diags(np.isin(np.arange(matrix.n_columns), places, invert=True) * 1.0)
        spread = sparse.identity(matrix.n_columns, format="csr")[places]
        X = validation.to_scipy(matrix) @ others + sparse.csr_matrix(columns) @ spread
    return validation.as_matrix(X, 1)
