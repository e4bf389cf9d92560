"""One split of the rows, and its fits along the path."""

from dataclasses import replace

import numpy as np

from hogwild.data.validation import read_only
from hogwild.engine.loop import Loop
from hogwild.engine.planner import Layout
from hogwild.engine.progress import Progress
from hogwild.linear.objective import Problem
from hogwild.linear.solvers import choice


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
        self, problem: Problem, layout: Layout, request: choice.Request, rng: np.random.Generator
    ) -> None:
        self._problem, self._layout, self._request, self._rng = problem, layout, request, rng
        self.model: np.ndarray | None = None

    def fit(self, alpha: float) -> np.ndarray:
        request = self._request
        solver = choice.choose(
            request, at(self._problem, alpha), self._layout, self._rng, self.model
        )
        loop = Loop(solver, Progress(0), request.tol, request.max_iter)
        loop.run()
        self.model = loop.model
        return self.model
