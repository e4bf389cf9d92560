"""Finds each peer's cheapest setting that reaches a target, and times it."""

import math
import warnings
from dataclasses import dataclass

from benchmarks.timing import Timing, once, seconds, times

PATIENCE = 10  # a peer that has taken this many times our time, and still misses, has missed
_MARGIN = 1.3  # past the leader's time, so that noise does not cut short a solver that could win
_STRIDE = 6  # rungs of a ladder that double the work, or gain a digit


@dataclass
class Finish:
    name: str
    timing: Timing | None  # None for a miss
    spent: float = 0.0
    error: float = math.inf

    def __str__(self):
        return (
            str(self.timing)
            if self.timing
            else f"{self.error:.0e} away after {seconds(self.spent)}"
        )


class Trials:
    """One solver's runs at one intercept scaling, each made once."""

    def __init__(self, task, solver, scaling):
        self.task, self.solver, self.scaling, self.runs = task, solver, scaling, {}

    def time(self, rung):
        setup = self.solver.setup(self.scaling)
        with warnings.catch_warnings(action="ignore"):
            elapsed, solution = once(
                lambda: self.solver.fit(self.solver.ladder[rung], self.scaling)
            )
        return setup + elapsed, solution() if callable(solution) else solution

    def run(self, rung):
        if rung not in self.runs:
            elapsed, solution = self.time(rung)
            self.runs[rung] = elapsed, max(self.task.error(*solution), 1e-9)
        return self.runs[rung]

    def cheapest(self, target, limit):
        """The first rung that reaches the target, or None once runs take over `limit` seconds."""
        low, high = -1, None
        for rung in range(_STRIDE // 2, len(self.solver.ladder), _STRIDE):
            elapsed, error = self.run(rung)
            if error <= target:
                high = rung
                break
            levelled = low >= 0 and error < 0.05 and 0 < abs(error / self.run(low)[1] - 1) < 0.02
            if elapsed > limit or levelled:
                return None
            low = rung
        while high is not None and high - low > 1:
            middle = (low + high) // 2
            elapsed, error = self.run(middle)
            if error > target and elapsed > limit:
                break
            low, high = (low, middle) if error <= target else (middle, high)
        return high


class Race:
    def __init__(self, task, solvers):
        self.task = task
        self.trials = [
            [Trials(task, solver, scaling) for scaling in self._scalings(solver)]
            for solver in solvers
        ]

    def _scalings(self, solver):
        return (
            (1.0, 3.0, 10.0, 30.0) if self.task.intercept and solver.penalises_intercept else (1.0,)
        )

    def to(self, target, our_seconds, rounds=3):
        """Every solver's finish, the fastest first. A solver is cut short once it cannot win."""
        limit, finishes, repeat = max(PATIENCE * our_seconds, 0.5), [], {}
        for scalings in self.trials:
            for trials in scalings:
                rung = trials.cheapest(target, limit)
                spent, error = trials.runs[max(trials.runs) if rung is None else rung]
                if rung is not None or spent > limit:
                    break
            finishes.append(
                Finish(trials.solver.name, None if rung is None else Timing([spent]), spent, error)
            )
            if rung is not None:
                limit, repeat[trials.solver.name] = min(limit, _MARGIN * spent), (trials, rung)
        finishes.sort(
            key=lambda finish: (
                finish.timing is None,
                finish.spent if finish.timing else finish.error,
            )
        )
        if winner := finishes[0].timing:
            trials, rung = repeat[finishes[0].name]
            finishes[0].timing = Timing(
                [*winner.runs, *(trials.time(rung)[0] for _ in range(rounds - 1))]
            )
        return finishes

    def curves(self):
        return {each[0].solver.name: sorted(each[0].runs.values()) for each in self.trials}


def summary(finishes, timing):
    """The columns of a table's row, and the ratio.

    Past PATIENCE it is only a lower bound: a solver that was cut short might have won.
    """
    best = finishes[0]
    ratio = min(best.timing / timing if best.timing else math.inf, PATIENCE)
    return {
        "hogwild": str(timing),
        "fastest peer": f"{best.name}: {best}",
        "ratio": ("> " if ratio == PATIENCE else "") + times(ratio),
    }, ratio
