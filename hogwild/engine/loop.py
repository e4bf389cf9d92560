"""The outer loop of every fit: epochs, undo, checks, stopping, progress and Ctrl-C."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hogwild.engine.progress import Check, Progress, relative_gap

_CHECK_SPACING = 1.25  # where no estimate calls for a check: epochs wasted against checks wasted
_DISTRUST = 32  # the epoch from which even a solver with an estimate is checked now and then


class Reading(NamedTuple):
    """What a check finds out about the solver's current model."""

    objective: float
    bound: float = math.nan  # that the optimal objective cannot be below
    held_out: float = math.nan  # the error on held-out data, if there is any
    solved: bool = False  # whether something other than the gap proves that the fit is done


class Solver:
    """What the loop drives. A subclass has a `model`, `epoch` and `check`."""

    model: np.ndarray  # the current result, which an epoch may change in place

    def epoch(self) -> bool:
        """Improve the model. False says that the epoch did harm, and must be undone."""
        raise NotImplementedError

    def check(self) -> Reading:
        raise NotImplementedError

    def undo(self) -> None:
        """Go back to before the epoch that did harm, and be more careful from now on."""
        raise NotImplementedError

    def expected_gap(self) -> float:
        """A cheap guess at what a check would find: 0 to ask for one, NaN for no idea."""
        return math.nan


@dataclass
class Loop:
    """Runs a solver until its gap is within `tol`, or until its held-out error stops falling.

    With `patience`, that error must fall by a share `min_gain` within so many epochs. Those of
    the `warm_up`, and any before an undo, do not count.
    """

    solver: Solver
    progress: Progress
    tol: float | None
    max_iter: int
    patience: int | None = None
    min_gain: float = 0.0
    warm_up: int = 0
    callback: Callable[[Check], bool | None] | None = None
    certify: bool = True  # if not, the solver's own estimate of its gap can end the fit

    def __post_init__(self) -> None:
        self.n_iter, self.objective, self.bound = 0, math.nan, math.nan
        self._best: np.ndarray | None = None
        self._is_borrowed = False  # whether it is the solver's own array, which an epoch may change
        self._best_score, self._last_gain, self._next_check = math.inf, 0, 1

    @property
    def model(self) -> np.ndarray:
        """The best model that was checked or, after Ctrl-C, one that is later still."""
        return self.solver.model if self._best is None else self._best

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)

    def run(self) -> bool:
        """Returns whether the fit ended for a better reason than running out of epochs."""
        # An epoch that overflows is noticed, and undone or refused.
        with self.progress.epochs(self.max_iter) as epochs, np.errstate(all="ignore"):
            try:
                return any(self._epoch(epoch) for epoch in epochs) or self.tol is None
            except KeyboardInterrupt:
                history = self.progress.history
                if not history or (history[-1].epoch < self.n_iter and not self.patience):
                    self._best, self.objective = None, math.nan
                raise

    def _epoch(self, epoch: int) -> bool:
        if self._best is not None and self._is_borrowed:
            self._best, self._is_borrowed = self._best.copy(), False
        if not (sound := self.solver.epoch()):
            self.solver.undo()
        if not sound or epoch <= self.warm_up:
            self._last_gain = epoch
        self.n_iter = epoch
        if not self.certify and self.solver.expected_gap() <= (self.tol or 0.0):
            self._best = None
            return True
        if not self._is_due(epoch):
            return False
        self._next_check = math.ceil(_CHECK_SPACING * epoch)
        reading = self.solver.check()
        self._remember(reading)
        gap = relative_gap(min(reading.objective, self.objective), self.bound)
        check = self.progress.record(epoch, reading.objective, gap, reading.held_out)
        return bool(
            (self.callback and self.callback(check))
            or (self.patience and epoch - self._last_gain >= self.patience)
            or (self.tol is not None and (reading.solved or gap <= self.tol))
        )

    def _is_due(self, epoch: int) -> bool:
        """Whether to check, which costs about as much as an epoch."""
        if self.progress.verbose or self.callback or self.patience or epoch == self.max_iter:
            return True
        if self.tol is None:
            return False
        expected = self.solver.expected_gap()
        first = 1 if math.isnan(expected) else _DISTRUST
        return expected <= self.tol or epoch >= max(self._next_check, first)

    def _remember(self, reading: Reading) -> None:
        self.bound = float(np.fmax(self.bound, reading.bound))
        score = reading.held_out if self.patience else reading.objective
        if score * (1 + self.min_gain) < self._best_score:
            self._last_gain = self.n_iter
        if score < self._best_score or (self.tol is None and not self.patience):
            self._best, self.objective = self.solver.model, reading.objective
            self._best_score, self._is_borrowed = score, True
