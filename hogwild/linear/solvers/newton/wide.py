"""Newton's method where the Hessian is too large to hold: conjugate gradients.

The fullest columns, among which offsets and near-duplicates arise, get a `Design` and an exact
Hessian of their own. That and the diagonal of the rest are the preconditioner.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from hogwild.data import columns, validation
from hogwild.data.matrix import Matrix
from hogwild.linear.solvers.newton import products
from hogwild.linear.solvers.newton.design import Design
from hogwild.linear.solvers.newton.hessian import Hessian

_CORE = 256  # columns: fewer iterations against a dearer Hessian
_LOOSE = 1e-3  # the residual of a step, relative to its force
_TIGHT = 1e-8  # and of a certificate, relative to the root of the objective
_MAX_ITERATIONS = 3000


class WideDesign:
    """Does what `Design` does, on a copy of X."""

    def __init__(
        self, matrix: Matrix, shares: np.ndarray, intercept: bool, ridge: float, n_threads: int
    ) -> None:
        self.shares, self.n_columns, self._n_threads = shares, matrix.n_columns, n_threads
        self.size = matrix.n_columns + intercept
        self.is_coefficient = np.arange(self.size) < self.n_columns
        fullest = np.argsort(columns.count(matrix, n_threads), kind="stable")[-_CORE:]
        self.places = np.append(fullest, np.arange(self.n_columns, self.size))
        X = validation.to_scipy(matrix)
        core = validation.as_matrix(X[:, fullest], n_threads)
        self.core = Design(core, shares, intercept, ridge, n_threads)
        self.is_mixed = self.core.is_mixed
        tail = X.copy()
        tail.data[np.isin(tail.indices, fullest)] = 0
        self._tail = validation.as_matrix(tail, n_threads, nonzero=True)
        self._squares = self._tail._replace(values=validation.read_only(self._tail.values**2))
        self.mean_square = self.diagonal(shares[:, None])[:, 0]
        self.mean_square[self.places] = self.core.mean_square

    def diagonal(self, of_rows: np.ndarray) -> np.ndarray:
        """Of the Hessian, outside the core."""
        return products.transposed(self._squares, of_rows, self._n_threads)[: self.size]

    def times(self, theta: np.ndarray) -> np.ndarray:
        tail = products.times(self._tail, theta[: self.n_columns], self._n_threads)
        return tail + self.core.times(theta[self.places])

    def weights(self, theta: np.ndarray) -> np.ndarray:
        weights = theta.copy()
        weights[self.places] = self.core.weights(theta[self.places])
        return weights

    def pull(self, on_rows: np.ndarray | None, on_weights: np.ndarray) -> np.ndarray:
        total = on_weights.copy()
        if on_rows is not None:
            total += products.transposed(self._tail, on_rows, self._n_threads)[: self.size]
        total[self.places] = self.core.pull(on_rows, on_weights[self.places])
        return total


class WideHessian:
    """Does what `Hessian` does."""

    def __init__(
        self,
        design: WideDesign,
        of_rows: np.ndarray,
        of_weights: np.ndarray,
        coupling: np.ndarray | None,
    ) -> None:
        self._design, self._coupling = design, coupling
        self._of_rows, self._of_weights = of_rows, of_weights
        own = of_rows if coupling is None else of_rows * np.maximum(1 - coupling, 0)
        diagonal = design.diagonal(own) + of_weights
        self._scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
        self._cores = [
            Hessian(design.core, own[:, [k]], of_weights[design.places, k, None], None)
            for k in range(own.shape[1])
        ]
        self.passes, self.has_failed = 0, False

    def _precondition(self, vectors: np.ndarray, transpose: bool) -> np.ndarray:
        """L⁻¹ or L⁻ᵀ times them, where L Lᵀ is the preconditioner."""
        result, places = self._scale * vectors, self._design.places
        for k, core in enumerate(self._cores):
            part = vectors[places, k]
            result[places, k] = (core.unwhiten(part) if transpose else core.whiten(part[:, None]))[
                :, 0
            ]
        return result

    def _multiply(self, flat: np.ndarray) -> np.ndarray:
        theta = self._precondition(flat.reshape(self._scale.shape), True)
        return self._precondition(self._times(theta), False).ravel()

    def _times(self, theta: np.ndarray) -> np.ndarray:
        design = self._design
        margins = design.times(theta)
        if self._coupling is not None:
            margins = margins - (self._coupling * margins).sum(axis=1, keepdims=True)
        self.passes += 2
        return design.pull(self._of_rows * margins, self._of_weights * design.weights(theta))

    def solve(self, force: np.ndarray, rtol: float = _LOOSE, atol: float = 0.0) -> np.ndarray:
        flat, failed = cg(
            LinearOperator((force.size,) * 2, self._multiply, dtype=float),
            self._precondition(force, False).ravel(),
            rtol=rtol,
            atol=atol,
            maxiter=_MAX_ITERATIONS,
        )
        self.has_failed |= bool(failed)
        return self._precondition(flat.reshape(force.shape), True)

    def solve_exactly(self, force: np.ndarray, objective: float) -> tuple[np.ndarray, float]:
        """If the iterations run out, the core is balanced, and the tail keeps what is left."""
        step = self.solve(force, 0.0, _TIGHT * objective**0.5)
        if not self.has_failed or self._coupling is not None:
            return step, np.inf if self.has_failed else 0.0
        places = self._design.places
        change, held = self._cores[0].solve_exactly((force - self._times(step))[places], objective)
        step[places] += change
        return step, held + float(np.linalg.norm(np.delete(force - self._times(step), places)))

    def pruned(self, weights: np.ndarray, budget: float) -> np.ndarray:
        """With the weights at 0 that cost next to nothing there, all others held still."""
        design = self._design
        curvature = self._of_weights + self._of_rows.sum(axis=0) * design.mean_square[:, None]
        cheap = curvature * weights**2 <= 2 * budget / weights.size
        return np.where(cheap & design.is_coefficient[:, None], 0.0, weights)
