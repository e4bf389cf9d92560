"""The Hessian in θ, and its Cholesky factor L. Outputs are laid end to end."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from hogwild.linear.solvers.newton.design import Design, unit_diagonal

_DAMPINGS = 1e-14, 1e-12, 1e-10, 1e-6, 1e-2  # tried in turn, on a unit diagonal
_HARMLESS = 1e-10  # of the objective: the most of a step's decrement that damping may hold


class Hessian:
    def __init__(
        self,
        design: Design,
        of_rows: np.ndarray,
        of_weights: np.ndarray,
        coupling: np.ndarray | None,
    ) -> None:
        """The curvatures of the rows and of the weights. For `coupling`, see `couples_outputs`."""
        self._design, self.passes, self.has_failed = design, 1, False
        self._size, n_outputs = of_weights.shape
        blocks = np.empty((n_outputs, self._size, n_outputs, self._size))
        for k in range(n_outputs):
            # The others' sum keeps the digits that 1 − c would lose.
            rest = 1.0 if coupling is None else np.delete(coupling, k, axis=1).sum(axis=1)
            blocks[k, :, k] = design.hessian(of_rows[:, k] * rest, of_weights[:, k])
            for other in range(k):
                assert coupling is not None
                cross = design.hessian(of_rows[:, k] * coupling[:, other], None)
                blocks[k, :, other] = blocks[other, :, k] = -cross
        matrix = blocks.reshape(of_weights.size, -1)
        self._scale = unit_diagonal(matrix)
        for self._damping in _DAMPINGS:
            np.fill_diagonal(matrix, 1 + self._damping)
            self._factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
            if not failed:
                break

    def solve_exactly(self, force: np.ndarray, objective: float) -> tuple[np.ndarray, float]:
        """The step, and the size of the force left: ∞ if it is the damping that balances some."""
        step = self.solve(force)
        held = self._damping * np.square(step.T.ravel() / self._scale).sum()
        return step, 0.0 if held <= _HARMLESS * objective else np.inf

    def solve(self, force: np.ndarray) -> np.ndarray:
        flat = lapack.dpotrs(self._factor, self._scale * force.T.ravel(), lower=True)[0]
        return (self._scale * flat).reshape(-1, self._size).T

    def whiten(self, gradients: np.ndarray) -> np.ndarray:
        """L⁻¹ times these columns, taken for each output in turn."""
        each = np.kron(np.eye(len(self._scale) // self._size), gradients)
        return lapack.dtrtrs(self._factor, self._scale[:, None] * each, lower=True)[0]

    def unwhiten(self, step: np.ndarray) -> np.ndarray:
        """L⁻ᵀ step."""
        flat = lapack.dtrtrs(self._factor, step, lower=True, trans=1)[0]
        return (self._scale * flat).reshape(-1, self._size).T

    def pruned(self, weights: np.ndarray, budget: float) -> np.ndarray:
        """With the weights at 0 that can get there for their share of the budget.

        The others make up for them. After `whiten`, a step of length t costs t² / 2, and QR gives
        each weight's cost once those before it are 0. So of two duplicate columns, one stays.
        """
        design, n_columns = self._design, self._design.n_columns
        gradients = self.whiten(design.weights(np.eye(self._size))[:n_columns].T)
        flat = weights[:n_columns].T.ravel()
        distance = np.abs(flat) / np.linalg.norm(gradients, axis=0)
        limit = np.sqrt(2 * budget / len(flat))
        chosen = np.argsort(distance)[: np.count_nonzero(distance <= limit)]
        while len(chosen):
            axes, factor = linalg.qr(gradients[:, chosen], mode="economic", check_finite=False)
            lengths = lapack.dtrtrs(factor, flat[chosen], trans=1)[0]
            if (cheap := np.abs(lengths) <= limit).all():
                weights = weights - design.weights(self.unwhiten(axes @ lengths))
                weights[chosen % n_columns, chosen // n_columns] = 0
                break
            chosen = chosen[cheap]
        return weights
