"""The fits of one fold's training rows, each of which starts from the last."""

from dataclasses import replace

import numpy as np

from hogwild.data.validation import read_only
from hogwild.engine.loop import Loop
from hogwild.engine.planner import Layout
from hogwild.engine.progress import Progress
from hogwild.linear.objective import Problem
from hogwild.linear.passes import scorer
from hogwild.linear.solvers import choice
from hogwild.linear.solvers.base import LinearSolver

# Held-out scores settle long before the gap closes. Times `tol`, and the most that it gives.
_ROUGHNESS, _ROUGHEST = 30, 0.03
_OF_SAVING = 0.1  # but a gap must be small beside what the features save, or it hides their worth


def at(problem: Problem, alpha: float) -> Problem:
    """From the problem whose alpha is 1."""
    return replace(problem, l1=float(alpha * problem.l1), l2=float(alpha * problem.l2))


def among(problem: Problem, rows: np.ndarray) -> Problem:
    """The problem on some rows. The others get a weight of 0, so that X need not be copied."""
    weights = np.bincount(rows, minlength=problem.n_rows).astype(float)
    if len(problem.examples.weights):
        weights *= problem.examples.weights
    examples = problem.examples._replace(weights=read_only(weights), unit=1 / float(weights.sum()))
    return replace(problem, examples=examples)


class Solvers:
    """Makes the solvers of one X, which share its plan, its statistics and any copy by column."""

    def __init__(
        self, request: choice.Request, problem: Problem, layout: Layout, rng: np.random.Generator
    ) -> None:
        self.request, self._layout, self._rng = request, layout, rng
        self._by_column = choice.lazy_blocks(problem, layout)

    def new(
        self,
        problem: Problem,
        tol: float | None,
        start: np.ndarray | None = None,
        duals: np.ndarray | None = None,
    ) -> LinearSolver:
        request = replace(self.request, tol=tol)
        return choice.choose(
            request, problem, self._layout, self._rng, start, duals, self._by_column
        )


class Fold:
    def __init__(self, problem: Problem, solvers: Solvers) -> None:
        self._problem, self._solvers = problem, solvers
        self._alpha = 0.0
        self._model: np.ndarray | None = None
        self._duals: np.ndarray | None = None
        self._is_strong = False  # whether some model has saved enough for any rough fit

    def fit(self, alpha: float) -> np.ndarray:
        finest = self._solvers.request.tol
        rough = finest and max(finest, min(_ROUGHNESS * finest, _ROUGHEST))
        model = self._fit(alpha, rough)
        if not (finest and rough) or self._is_strong:
            return model
        constant = self._problem.constant_model(model.dtype)
        sweep = scorer(self._problem, model.dtype).sweep
        saving = 1 - sweep(model).loss / (sweep(constant).loss + 1e-300)
        tol = max(finest, _OF_SAVING * saving)
        self._is_strong = tol >= rough
        return model if self._is_strong else self._fit(alpha, tol)

    def _fit(self, alpha: float, tol: float | None) -> np.ndarray:
        request, duals = self._solvers.request, self._duals
        # As alpha falls, the duals stay under a strong penalty, and fall with it under a weak one.
        if duals is not None:
            duals = duals * min(alpha / self._alpha, 1) ** 0.5
        problem = at(self._problem, alpha)
        solver = self._solvers.new(problem, tol, self._model, duals)
        loop = Loop(solver, Progress(0), tol, request.max_iter, certify=False)
        loop.run()
        self._alpha, self._model, self._duals = alpha, loop.model, solver.duals
        return self._model
