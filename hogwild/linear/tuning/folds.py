"""The fits of one fold's training rows, each of which starts from the last."""

from dataclasses import replace

import numpy as np

from hogwild.data.validation import read_only
from hogwild.engine.loop import Loop
from hogwild.engine.planner import Layout
from hogwild.engine.progress import Progress
from hogwild.linear.objective import Problem
from hogwild.linear.solvers import choice

# Held-out scores settle long before the gap closes. Times `tol`, and the most that it gives.
_ROUGHNESS, _ROUGHEST = 30, 0.03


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


class Fold:
    def __init__(
        self,
        problem: Problem,
        rows: np.ndarray,
        layout: Layout,
        request: choice.Request,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._rows, self._layout = problem, rows, layout
        tol = request.tol and max(request.tol, min(_ROUGHNESS * request.tol, _ROUGHEST))
        self._request, self._rng = replace(request, tol=tol), rng
        self._alpha = 0.0
        self._model: np.ndarray | None = None
        self._duals: np.ndarray | None = None

    def fit(self, alpha: float) -> np.ndarray:
        request, duals = self._request, self._duals
        # As alpha falls, the duals stay under a strong penalty, and fall with it under a weak one.
        if duals is not None:
            duals = duals * min(alpha / self._alpha, 1) ** 0.5
        problem = at(among(self._problem, self._rows), alpha)
        solver = choice.choose(request, problem, self._layout, self._rng, self._model, duals)
        loop = Loop(solver, Progress(0), request.tol, request.max_iter, certify=False)
        loop.run()
        self._alpha, self._model, self._duals = alpha, loop.model, solver.duals
        return self._model
