"""Proximal Newton steps on wide data under L1, by descent on two blocks of coordinates.

The blocks take turns on an epoch's quadratic model. Threads sweep, lock-free, over the tail's
working set: the columns whose weight is not 0, or wants to leave 0. The core's weights, which are
the correlated ones, then answer all at once. Momentum speeds the turns up, and each epoch has one
more of them. The loss's slopes at the new weights are the duals.
"""

import numpy as np

from hogwild.engine import order
from hogwild.engine.costs import Workload
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.engine.progress import relative_gap
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import threads
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.solvers.descent.base import NEAR, Descent
from hogwild.linear.solvers.descent.blocks import Blocks
from hogwild.linear.solvers.descent.lasso import Lasso
from hogwild.linear.solvers.descent.repair import find_shift
from hogwild.linear.solvers.descent.rows import Rows
from hogwild.linear.solvers.descent.step import ColumnStep, CoreStep
from hogwild.linear.solvers.newton import products

_SETTLED = 0.6  # of tol: repairs that fail against epochs that were not needed
_STILL_TO_GAIN = 0.2  # of the last epoch's gain
_FIRST_REPAIR = 100  # steps. One that is cut short has been in vain
_DISTURBED = 0.2  # of the largest excess: how far its repair may push any other pull
_MARGIN = 0.15  # of tol: what a repair may lose on each side of l1
_ROUNDING = 1e-13  # of a column's square, that centring may leave
_MOST_SHARED = 1 / 4  # of a column's rows, with the columns that other threads have in hand


class WideDescent(Descent):
    name = "cd"

    def __init__(
        self,
        problem: Problem,
        start: np.ndarray | None,
        blocks: Blocks,
        plan: Plan,
        rng: np.random.Generator,
        tol: float,
    ) -> None:
        size = blocks.core.n_columns
        self._blocks, self._rng, self._tol = blocks, rng, tol
        self._whole_tail = np.arange(blocks.tail.n_rows)
        self._core, self._tail = slice(size + 1), slice(size + 1, None)
        self._l1, self._l2 = np.outer([problem.l1, problem.l2], np.arange(size + 1) < size)
        self._engine = Engine(_racing(plan, blocks), new_table(problem.n_rows, (), float))
        self._wanted, self._bent = blocks.sampled, np.empty(0)
        self._lasso: Lasso
        self._epochs = self._streak = self._n_sampled = self._repairs = 0
        places = np.insert(N_GLOBALS + blocks.origin, size, INTERCEPT_ROW)
        super().__init__(problem, Rows(problem, stale=0.0), places, size, start)
        self._step = np.zeros_like(self._weights)  # the last turn's
        self._take_stock()

    @property
    def plan(self) -> Plan:
        return self._engine.plan if self._engine.plan.n_threads > 1 else super().plan

    def _set_goals(self, weights: np.ndarray) -> None:
        self._blocks.times_into(self._rows.goals, weights, self.problem.n_threads)

    def _pulls(self, forces: np.ndarray) -> np.ndarray:
        return self._blocks.pulls(forces, self._whole_tail, self.problem.n_threads)

    def _take_stock(self) -> np.ndarray:
        """Certify the weights, and find the working set. Returns the pulls."""
        self._reading, pulls = self._certify()
        moving = (self._weights != 0) | (self._step != 0) | (np.abs(pulls) > NEAR * self.problem.l1)
        self._working = np.flatnonzero(moving[self._tail])
        return pulls

    def epoch(self) -> bool:
        self._epochs, before = self._epochs + 1, self._objective
        if self._approach(self._take_turns()) < 1:
            self._streak, self._wanted = 0, 2 * self._wanted  # the sample may have misled
            self._step[:] = 0
        pulls = self._take_stock()
        if self._needs_repair(pulls, before - self._objective):
            self._repair(pulls)
        return True

    def _needs_repair(self, pulls: np.ndarray, gained: float) -> bool:
        """Whether only pulls that are too strong keep the gap open."""
        is_affordable = self._allowance >= 2 * self._repairs
        if self.problem.l2 or self.expected_gap() <= self._tol or not is_affordable:
            return False
        too_weak = np.maximum(self.problem.l1 - np.sign(self._weights) * pulls, 0)
        too_weak[self._intercept] = 0
        left = too_weak @ np.abs(self._weights) + _STILL_TO_GAIN * gained
        return left < _SETTLED * self._tol * self._objective

    @property
    def _allowance(self) -> int:
        """The steps left for repairs: as many as all other passes so far, and `_FIRST_REPAIR`."""
        return int(self._passes) + _FIRST_REPAIR - 2 * self._repairs

    def _repair(self, pulls: np.ndarray) -> None:
        """In rounds, as duals may meet the ends of their range."""
        problem, rows = self.problem, self._rows
        share = self._penalty.l1 / self._objective + 1e-300  # of the objective
        inside = min(_MARGIN * self._tol / share, 0.5)
        outside = min(_MARGIN * self._tol / share, (_MARGIN * self._tol) ** 0.5)
        bound, enough = problem.l1 * (1 - inside), problem.l1 * (1 + outside)
        while (largest := np.abs(pulls).max()) > enough and (limit := self._allowance) > 0:
            reach = NEAR * bound - _DISTURBED * (largest - bound)
            near = np.flatnonzero(np.abs(pulls[self._tail]) > reach)
            rows.goals[:] = 0
            rows.shift(*self._balancing())
            n_steps = self._aim_shift(near, pulls, bound, enough, limit)
            self._duals = rows.shift(1.0, 1.0)
            self._repairs += n_steps + 1
            self._passes += n_steps
            found, pulls = self._certify()
            self._reading = max(self._reading, found, key=lambda each: each.bound)
            if self.expected_gap() <= self._tol:
                return

    def _aim_shift(
        self, near: np.ndarray, pulls: np.ndarray, bound: float, enough: float, limit: int
    ) -> int:
        """Set the rows' goals, for the core and the tail's columns that are `near` the bound."""
        rows, blocks, n_threads = self._rows, self._blocks, self.problem.n_threads
        places, weights, curvatures = blocks.places(near), np.zeros(len(pulls)), rows.result
        # The intercept follows, so that the duals stay balanced.
        means = blocks.pulls(curvatures, near, n_threads)
        means *= self.problem.fit_intercept / (means[self._intercept] + 1e-300)

        def aim(change: np.ndarray) -> None:
            weights[places] = change
            weights[self._intercept] = -means @ change
            self._set_goals(weights)

        def relief_of(change: np.ndarray) -> np.ndarray:
            aim(change)
            rows.goals *= curvatures
            relief = blocks.pulls(rows.goals, near, n_threads)
            relief[self._intercept] = 0
            return relief

        on_tail = blocks.on_tail(curvatures, near, n_threads, squared=True)
        diagonal = np.concatenate([self._diagonal, on_tail]) + 1e-150
        shift, n_steps = find_shift(relief_of, pulls[places], diagonal, bound, enough, limit)
        aim(shift)
        return n_steps

    def _take_turns(self) -> np.ndarray:
        """The weights that the quadratic model prefers, roughly.

        Each turn starts beyond where the last one ended, in the weights and in the rows' forces.
        """
        problem, rows, blocks, working = self.problem, self._rows, self._blocks, self._working
        lasso, forces, n_turns = self._lasso_for(rows.bends), self._engine.weights, self._epochs + 1
        moving = blocks.places(working)
        weights = self._weights + self._momentum * self._step
        forces[:] = rows.forces
        if self._streak:
            self._set_goals(weights)
            forces -= rows.bends * (rows.goals - rows.margins)

        core, ended, ended_forces = weights[self._core], self._weights[moving], rows.forces.copy()
        rule = ColumnStep(blocks.tail, rows.bends, weights[self._tail], problem.l1, problem.l2)
        lengths = blocks.tail.indptr[working + 1] - blocks.tail.indptr[working]
        length = lengths.sum() / max(len(working), 1)
        for turn in range(n_turns):
            if len(working):
                self._engine.run(rule, order.shuffled_subset(working, self._rng), length)
            force = products.transposed_packed(blocks.core, forces, problem.n_threads)
            change = lasso.solve(core, force - force[-1] * self._means - self._l2 * core) - core
            change[-1] -= self._means @ change
            core += change
            self._streak += 1
            now = weights[moving]
            step, ended = now - ended, now
            if turn < n_turns - 1:
                weights[moving] = now + self._momentum * step
                task = CoreStep(
                    blocks.core, change, rows.bends, self._momentum, forces, ended_forces
                )
                threads.run(task, problem.n_rows, problem.n_threads, blocks.core.cost)
        self._step[moving] = step
        self._passes += n_turns + 1
        return weights

    @property
    def _momentum(self) -> float:
        return self._streak / (self._streak + 3)

    def _lasso_for(self, curvatures: np.ndarray) -> Lasso:
        """The core's problem, with a Hessian from a sample of the rows.

        An older one will not do: a column that was flat then would now overshoot without bound.
        """
        problem, n_rows = self.problem, self.problem.n_rows
        wanted, total = int(min(self._wanted, n_rows)), curvatures.sum()
        if wanted == self._n_sampled and np.array_equal(curvatures, self._bent):
            return self._lasso
        self._n_sampled, self._bent = wanted, curvatures.copy()
        diagonal = self._l2 + 1e-150
        if wanted < n_rows:
            # Rows are drawn by their curvature, and then all count the same.
            draws = (np.arange(wanted) + self._rng.random(wanted)) * (total / wanted)
            rows = np.searchsorted(np.cumsum(curvatures)[:-1], draws)
            curvatures = np.bincount(rows, minlength=n_rows) * (total / wanted)
            # One more row for each column, as the sample may show columns more alike than they are.
            diagonal[:-1] += self._blocks.typical * (total / wanted)
        hessian = self._blocks.gram.add_to(np.diag(diagonal), curvatures)
        # Centred, or a column with a large offset would be too like the intercept to move.
        self._means = problem.fit_intercept * hessian[-1] / hessian[-1, -1]
        self._means[-1], rounding = 0, _ROUNDING * hessian.diagonal()
        hessian[:-1, :-1] -= np.outer(self._means[:-1], hessian[-1, :-1])
        hessian[-1, :-1] = hessian[:-1, -1] = 0
        hessian += np.diag(rounding)
        self._diagonal = hessian.diagonal()
        self._lasso = Lasso(hessian, self._l1[: self._intercept + problem.fit_intercept])
        return self._lasso

    def expected_gap(self) -> float:
        found = self._reading
        return 0.0 if found.solved else relative_gap(found.objective, found.bound)

    def check(self) -> Reading:
        return self._reading


def _racing(plan: Plan, blocks: Blocks) -> Plan:
    """Only so many threads that their columns seldom share a row, and only if they pay.

    A few threads lose more by passing the rows' cache lines to and fro than they save.
    """
    n_rows, lengths = blocks.core.n_rows, np.diff(blocks.tail.indptr).astype(float)
    apart = n_rows * lengths.sum() / max(lengths @ lengths, 1.0)
    n_threads = threads.threads_for(
        blocks.tail.cost, min(plan.n_threads, int(_MOST_SHARED * apart))
    )
    crowd = Plan(plan.mode, n_threads, simulated=plan.simulated)
    if crowd.real_threads == 1:
        return crowd
    length = blocks.tail.row_length
    work = Workload(len(lengths), length, np.full(n_rows, length / n_rows), floats=2)
    pays = work.costs_of(crowd).alone.item() < n_threads * work.serial_time
    return crowd if pays else Plan(plan.mode)
