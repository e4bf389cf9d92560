"""The terms of a problem that have a kink, as one flat list."""

import numpy as np

from hogwild.linear.losses.base import Piece
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.newton.design import Design
from hogwild.linear.solvers.newton.wide import WideDesign


class Terms:
    """Each piece of the loss for every row that has any weight, and then each weight under L1."""

    def __init__(
        self, problem: Problem, design: Design | WideDesign, split_loss: bool, objective: float
    ) -> None:
        self._design, self._n_outputs = design, problem.n_outputs
        self._rows = slice(None) if design.shares.all() else np.flatnonzero(design.shares)
        self._columns = slice(design.n_columns if problem.l1 else 0)
        shares, targets = design.shares[self._rows], problem.examples.targets[self._rows]
        pieces = []
        for target, low, high, smoothing in problem.loss.pieces(targets) if split_loss else []:
            # A range must be finite. Past this slope, one row would cost more than all do now.
            limit = 2 * np.sqrt(objective / (shares * smoothing)) if smoothing else np.inf
            low, high = np.maximum(low, -limit), np.minimum(high, limit)
            pieces.append(Piece(target, shares * low, shares * high, smoothing / shares))
        self._n_pieces, self._n_rows = len(pieces), len(shares)
        size = self._columns.stop * problem.n_outputs
        pieces.append(Piece(*np.outer([0, -problem.l1, problem.l1, 0], np.ones(size))))
        self.piece = Piece._make(np.concatenate(field) for field in zip(*pieces, strict=True))

    def gather(self, margins: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
        """What each term is a function of."""
        rows = [] if margins is None else [margins[self._rows, 0]] * self._n_pieces
        return np.concatenate([*rows, weights[self._columns].ravel()])

    def scatter(self, values: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """The sum of the terms' values on each row, if any belongs to one, and on each weight."""
        end = self._n_pieces * self._n_rows
        weights = np.zeros((self._design.size, self._n_outputs))
        weights[self._columns] = values[end:].reshape(-1, self._n_outputs)
        if not end:
            return None, weights
        rows = np.zeros((len(self._design.shares), 1))
        rows[self._rows, 0] = values[:end].reshape(self._n_pieces, -1).sum(axis=0)
        return rows, weights
