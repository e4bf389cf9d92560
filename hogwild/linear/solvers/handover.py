"""One solver after another, where the first turns out to be slow."""

from collections.abc import Callable

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.linear.solvers.base import LinearSolver

_EPOCH_OVERHEAD = 200_000  # in visits to a non-zero
_LAST_EPOCH = 500  # so that the second gets its turn within the default `max_iter`

Continuation = Callable[[np.ndarray | None], LinearSolver]  # from a model to start at


def cost_of_epochs(pass_cost: float, epochs: int, passes: float) -> float:
    return 2 * passes * pass_cost + epochs * _EPOCH_OVERHEAD


class Handover(LinearSolver):
    """Runs one solver until it is stuck or over budget, and then another from where it stands."""

    def __init__(self, first: LinearSolver, budget: float, second: Continuation) -> None:
        self.problem, self._solver, self._budget = first.problem, first, budget
        self._second: Continuation | None = second
        self._epochs, self._earlier = 0, (0.0, 0)

    def epoch(self) -> bool:
        if self._second and self._is_over():
            self._earlier = self.work
            self._solver, self._second = self._second(self.model), None
        self._epochs += 1
        return self._solver.epoch()

    def _is_over(self) -> bool:
        spent = cost_of_epochs(self._solver.pass_cost, self._epochs, self.work[0])
        return spent > self._budget or self._epochs == _LAST_EPOCH or self._solver.is_stuck

    def undo(self) -> None:
        self._solver.undo()

    def expected_gap(self) -> float:
        return self._solver.expected_gap()

    def check(self) -> Reading:
        return self._solver.check()

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        return self._solver.model

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._solver.name

    @property
    def duals(self) -> np.ndarray | None:
        return self._solver.duals

    @property
    def plan(self) -> Plan:
        return self._solver.plan

    @property
    def is_stuck(self) -> bool:
        return self._second is None and self._solver.is_stuck

    @property
    def work(self) -> tuple[float, int]:
        passes, merged = self._solver.work
        return self._earlier[0] + passes, self._earlier[1] + merged
