"""The state of SDCA's proximal term from epoch to epoch. proximal.py has its formulas."""

import functools

import numpy as np

from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes, threads
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.passes import DualSums
from hogwild.linear.solvers.sdca import proximal
from hogwild.linear.solvers.sdca.damping import Setting
from hogwild.linear.solvers.sdca.proximal import Recentre, Settle, Term

_DRIFT_ROW = 0


class Subproblem:
    """Keeps `model`, a table, at the latest result. Unless `warm`, its weights start at 0."""

    def __init__(
        self,
        problem: Problem,
        model: np.ndarray,
        mean: np.ndarray,
        variance: np.ndarray,
        warm: bool,
    ) -> None:
        self.problem, self.model = problem, model
        n_columns, shape, dtype = problem.matrix.n_columns, problem.shape, model.dtype

        def array() -> np.ndarray:
            return lanes.zeros(n_columns, shape, dtype)

        scale = array() if problem.l1 else lanes.zeros(n_columns, (), dtype)
        previous, self._pushed = array(), functools.cache(array)
        self.term = Term(
            problem.l1,
            problem.l2,
            mean,
            variance,
            scale,
            centre=previous,
            tilt=array() if problem.l1 else None,
            result=model[N_GLOBALS:],
            previous=previous,
        )
        self.coupling = lanes.zeros(3, shape, dtype)  # see DualStep
        self._drift = np.zeros((1, *shape))
        # The level is the model's margin at the mean row.
        at_mean = np.einsum("j,j...", mean, self.term.result, dtype=float) if warm else 0.0
        self._level = self._last_level = self._centre = model[INTERCEPT_ROW].astype(float) + at_mean

    def recentre(
        self, table: np.ndarray, setting: Setting, momentum: float, totals: DualSums
    ) -> float:
        """Turn v in `table` into the next epoch's weights, and return its dual objective there."""
        self.term = self.term._replace(centre=self._pushed() if momentum else self.term.previous)
        self._last_intercept, self._last_drift = (
            self.model[INTERCEPT_ROW].copy(),
            self._drift.copy(),
        )
        sums = self._run(
            Recentre(
                self.term, table[N_GLOBALS:], setting.stiffness, momentum, self._drift, self._sums()
            )
        )
        self._centre = self._level + momentum * (self._level - self._last_level)
        self._last_level = self._level
        self._gamma, self._spread = setting.intercept, sums[proximal.SPREAD]
        offset = self._centre - sums[proximal.MEAN_OF_W]
        if self.problem.fit_intercept:
            self._rate = self._spread + 1 / self._gamma
            self.coupling[0], self.coupling[1] = self._rate, -1
            table[_DRIFT_ROW] = totals.negative - totals.positive
            table[INTERCEPT_ROW] = offset + self._rate * (totals.positive - totals.negative)
        else:
            self._rate = self._gamma / (1 + self._gamma * self._spread)
            self.coupling[2] = -self._rate
            table[_DRIFT_ROW], table[INTERCEPT_ROW] = self._rate * offset, 0
        return self.value(sums, totals)

    def settle(self, table: np.ndarray, totals: DualSums, rebuilt: bool) -> np.ndarray:
        """Take an epoch's result from `table`, which holds W or a rebuilt v. Returns the sums."""
        fit_intercept = self.problem.fit_intercept
        imbalance = np.asarray((totals.positive - totals.negative) * fit_intercept)[None]
        self._drift[0] = -imbalance[0] if fit_intercept else table[_DRIFT_ROW]
        sums = self._run(
            Settle(self.term, table[N_GLOBALS:], rebuilt, self._drift, imbalance, self._sums())
        )
        at_mean = sums[proximal.MEAN_OF_RESULT]
        self._level = self._centre + imbalance[0] / self._gamma if fit_intercept else at_mean
        self.model[INTERCEPT_ROW] = self._level - at_mean
        return sums

    def undo(self) -> None:
        """Go back to the result before the last `recentre`. The caller must rebuild v."""
        self.term.result[:] = self.term.previous
        self.model[INTERCEPT_ROW], self._drift = self._last_intercept, self._last_drift
        self._level = self._last_level

    def value(self, sums: np.ndarray, totals: DualSums) -> float:
        """The subproblem's dual objective, up to a constant. Exact steps can only raise it."""
        offset = self._centre - sums[proximal.MEAN_OF_W]
        if self.problem.fit_intercept:
            imbalance = totals.positive - totals.negative
            dense = imbalance * (offset + self._rate * imbalance / 2)
        else:
            dense = -self._rate * offset**2 / 2
        return totals.gain - float((sums[proximal.ENERGY] / 2 + dense).sum())

    def _sums(self) -> np.ndarray:
        return np.zeros((self.problem.n_threads, proximal.N_SUMS, *self.problem.shape))

    def _run(self, task: Recentre | Settle) -> np.ndarray:
        threads.run(
            task, self.problem.matrix.n_columns, self.problem.n_threads, 2 * self.model.size
        )
        sums = task.totals.sum(axis=0)
        sums[proximal.LARGEST] = task.totals[:, proximal.LARGEST].max(axis=0)
        return sums
