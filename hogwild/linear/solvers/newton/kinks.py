"""Terms with a kink, by a primal-dual interior point (Mehrotra's predictor and corrector).

Each term is a `Piece`: a row's loss at its margin t, or the L1 penalty of a weight t. With the
residual r = target − t, it is at its optimum when

    r − smoothing · a = excess − deficit,     excess · (high − a) = 0 = deficit · (a − low),

where no factor is negative. Asking for a small product μ in place of 0 makes the term smooth, so
Newton's method applies, and μ falls from step to step.
"""

from typing import NamedTuple

import numpy as np

from hogwild.linear.losses.base import Piece

_SHORT_OF_THE_EDGE = 0.99  # of the longest step: speed against room for the next one


Aims = tuple[np.ndarray | float, np.ndarray | float]  # what a step wants the two products to be


class Move(NamedTuple):
    dual: np.ndarray
    excess: np.ndarray
    deficit: np.ndarray


class Kinks:
    def __init__(self, piece: Piece, terms: np.ndarray, objective: float) -> None:
        self._piece, span = piece, np.subtract(piece.high, piece.low)
        self._place(span / 2, span / 2)
        residual = piece.target - terms - piece.smoothing * self.duals
        floor = objective / len(terms) / span
        self._excess = np.maximum(residual, 0) + floor
        self._deficit = np.maximum(-residual, 0) + floor

    def _place(self, above: np.ndarray, below: np.ndarray) -> None:
        """The room at each end of a range is kept apart, as it may be too small to add to a."""
        self._above, self._below = above, below
        self.duals = np.where(above < below, self._piece.high - above, self._piece.low + below)

    @property
    def products(self) -> float:
        """Their sum is about what the smoothing costs."""
        return float(self._excess @ self._above + self._deficit @ self._below)

    def linearise(self, terms: np.ndarray) -> None:
        """Set `value`, the terms' sum, and `curvature`: how fast each dual falls as t rises."""
        target, low, high, smoothing = self._piece
        self._residual = target - terms
        with np.errstate(over="ignore"):  # at a kink, only the sign counts
            best = np.clip(self._residual / (smoothing + 1e-300), low, high)
        self._values = best * (self._residual - smoothing * best / 2)
        self.value = float(self._values.sum())
        self.curvature = 1 / (smoothing + self._excess / self._above + self._deficit / self._below)

    def slack(self, change: np.ndarray) -> float:
        """Their part of the duality gap, for the duals that a change of t leads to if μ stays."""
        step = -self.curvature * change
        if (step > self._above).any() or (-step > self._below).any():
            return np.inf
        duals = self.duals + step
        gains = duals * (self._residual - self._piece.smoothing * duals / 2)
        return float((self._values - gains).sum())

    def drift(self, aims: Aims) -> np.ndarray:
        """How a step moves the duals if the terms stand still."""
        unexplained = self._residual - self._piece.smoothing * self.duals
        return self.curvature * (unexplained - aims[0] / self._above + aims[1] / self._below)

    def move(self, aims: Aims, dual: np.ndarray) -> Move:
        return Move(
            dual,
            (aims[0] + self._excess * dual) / self._above - self._excess,
            (aims[1] - self._deficit * dual) / self._below - self._deficit,
        )

    def longest_step(self, move: Move) -> float:
        falls = (
            move.dual / self._above,
            -move.dual / self._below,
            -move.excess / self._excess,
            -move.deficit / self._deficit,
        )
        return _SHORT_OF_THE_EDGE / max(_SHORT_OF_THE_EDGE, *(fall.max() for fall in falls))

    def aims(self, trial: Move, least: float) -> Aims:
        """From a trial move that aimed at 0: the further it could go, the lower the next aims."""
        step, now = self.longest_step(trial), self.products
        after = (self._excess + step * trial.excess) @ (self._above - step * trial.dual)
        after += (self._deficit + step * trial.deficit) @ (self._below + step * trial.dual)
        mu = max(now * (after / now) ** 3, min(least, now)) / (2 * len(trial.dual))
        return mu + step * trial.excess * trial.dual, mu - step * trial.deficit * trial.dual

    def take(self, move: Move, step: float) -> None:
        self._place(self._above - step * move.dual, self._below + step * move.dual)
        self._excess = self._excess + step * move.excess
        self._deficit = self._deficit + step * move.deficit
