"""Runs a solver's epochs, and decides when to check and when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hogwild.engine.plan import Plan
from hogwild.engine.progress import Check, Progress, has_stalled, relative_gap
from hogwild.linear.problem import OVERFLOW, Problem

_CHECK_SPACING = 1.25  # where no estimate calls for one: epochs wasted against checks wasted
_OVERDUE = 32  # epochs by which a solver with an estimate has usually finished
_SEPARATED = 1e-2  # times tol: an unpenalised objective this far below its first has no minimum


class Solver(Protocol):
    name: str
    problem: Problem

    @property
    def model(self) -> np.ndarray: ...

    @property
    def plan(self) -> Plan: ...

    @property
    def work(self) -> tuple[float, int]: ...

    def epoch(self) -> None: ...

    def is_promising(self, tol: float) -> bool | None:
        """Whether a check is likely to pass, or None if the solver cannot tell."""

    def check(self) -> tuple[float, float]:
        """The model's objective, and a lower bound on the optimum or NaN."""

    def missed(self, gap: float) -> None: ...


@dataclass
class Driver:
    solver: Solver
    progress: Progress
    tol: float | None
    max_iter: int
    successor: Callable[[], Solver] | None = None  # takes over if the solver stalls
    held_out_loss: Callable[[np.ndarray], float] | None = None
    patience: int = 0
    callback: Callable[[Check], bool | None] | None = None

    def __post_init__(self) -> None:
        self.n_iter, self.objective, self._bound = 0, math.nan, 0.0
        self._best: np.ndarray | None = None
        self._best_score, self._best_epoch = math.inf, 0
        self._next_check = 1

    @property
    def model(self) -> np.ndarray:
        """The best model that was checked or, after an interrupt, one that is later still."""
        return self.solver.model if self._best is None else self._best

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self._bound) if self.objective >= 0 else math.nan

    def run(self) -> bool:
        """Returns whether the fit ended for a better reason than running out of epochs."""
        with self.progress.epochs(self.max_iter) as epochs:
            try:
                return any(self._epoch(epoch) for epoch in epochs) or self.tol is None
            except KeyboardInterrupt:
                history = self.progress.history
                if not history or (history[-1].epoch < self.n_iter and self.held_out_loss is None):
                    self._best, self.objective = None, math.nan
                raise

    def _epoch(self, epoch: int) -> bool:
        if self._best is self.solver.model:
            self._best = self.solver.model.copy()
        if self.successor and epoch > 2 * _OVERDUE:
            self.solver, self.successor = self.successor(), None
        solver, tol = self.solver, self.tol
        solver.epoch()
        self.n_iter = epoch
        promising = None if tol is None else solver.is_promising(tol)
        # An estimate can stay too high, so even a solver that has one is checked now and then.
        overdue = tol is not None and epoch >= max(
            self._next_check, 1 if promising is None else _OVERDUE
        )
        watched = self.progress.verbose or self.callback or self.held_out_loss
        if not (promising or overdue or watched or epoch == self.max_iter):
            return False
        self._next_check = math.ceil(_CHECK_SPACING * epoch)
        check, own_gap = self._check(epoch)
        if (self.callback and self.callback(check)) or self._is_done(check):
            return True
        if promising:
            solver.missed(own_gap)
        return False

    def _check(self, epoch: int) -> tuple[Check, float]:
        objective, bound = self.solver.check()
        self._bound = bound if not bound <= self._bound else self._bound
        held_out = self.held_out_loss(self.solver.model) if self.held_out_loss else math.nan
        score = held_out if self.held_out_loss else objective
        if score < self._best_score or (self.tol is None and self.held_out_loss is None):
            self._best, self.objective = self.solver.model, objective
            self._best_score, self._best_epoch = score, epoch
        if not math.isfinite(objective):
            raise ValueError(OVERFLOW)
        gap = relative_gap(min(objective, self.objective), self._bound)
        return self.progress.record(epoch, objective, gap, held_out), relative_gap(objective, bound)

    def _is_done(self, check: Check) -> bool:
        if self.held_out_loss and check.epoch - self._best_epoch >= self.patience:
            return True
        if self.tol is None:
            return False
        if self.solver.problem.has_certificate:
            return check.gap <= self.tol
        history = self.progress.history
        separated = check.objective <= _SEPARATED * self.tol * history[0].objective
        return separated or has_stalled(history, self.tol)
