"""Proximal Newton steps for a smooth loss under L1, by descent on two blocks of coordinates.

An epoch replaces the loss by its quadratic model, on which the blocks take turns. Threads sweep,
lock-free, over the tail's working set: the columns whose weight is not 0, or wants to leave 0. The
core's weights, which are the correlated ones, then answer all at once. Momentum speeds the turns
up, each epoch has one more of them, and a line search makes sure that the objective falls.

The loss's slopes at the new model serve as duals, so the certificate arrives with the solution.
"""

import numpy as np

from hogwild.engine import order
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.loop import Reading
from hogwild.engine.plan import Plan
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import threads
from hogwild.linear import certificate
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.solvers.base import LinearSolver, reading
from hogwild.linear.solvers.cd.blocks import Blocks
from hogwild.linear.solvers.cd.lasso import Lasso
from hogwild.linear.solvers.cd.step import ColumnStep
from hogwild.linear.solvers.newton import products, smooth

_ARMIJO, _MAX_HALVINGS = 0.1, 40
_FLATTEST = 1e-6  # of the mean curvature, so that a column of flat rows takes a finite step
_NEAR = 0.8  # of l1: the pull from which a column may well leave 0 during an epoch
_STALE = 0.1  # the change in the rows' curvatures that is worth a new Hessian
_MOST_SHARED = 1 / 4  # of a column's rows, with the columns that other threads have in hand


class CoordinateDescent(LinearSolver):
    """For one output. Its weights are laid out as the core's, the intercept, and the tail's."""

    name = "cd"

    def __init__(
        self,
        problem: Problem,
        blocks: Blocks,
        plan: Plan,
        rng: np.random.Generator,
        start: np.ndarray | None,
    ) -> None:
        self.problem, self._blocks, self._rng = problem, blocks, rng
        self._size, self._shares = blocks.core.n_columns, problem.shares
        self._core, self._tail = slice(self._size + 1), slice(self._size + 1, None)
        self._places = np.insert(N_GLOBALS + blocks.origin, self._size, INTERCEPT_ROW)
        self._engine = Engine(_racing(plan, blocks), new_table(problem.n_rows, (), float))
        self._wanted, self._bent = blocks.sampled, np.empty(0)
        self._lasso: Lasso
        self._epochs = self._turns = self._streak = self._n_sampled = 0
        self._weights = (problem.constant_model(float) if start is None else start)[self._places]
        self._weights = self._weights.astype(float)
        self._margins = self._times(self._weights)
        self._expansion = smooth.expand(problem, self._margins[:, None])
        self._step = np.zeros_like(self._weights), np.zeros_like(self._margins)  # the last turn's
        self._take_stock()

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        table = self.problem.new_table(float)
        table[self._places] = self._weights
        return table

    @property
    def plan(self) -> Plan:
        return self._engine.plan if self._engine.plan.n_threads > 1 else super().plan

    @property
    def work(self) -> tuple[float, int]:
        return 2.0 * self._epochs + self._turns, 0

    def _times(self, weights: np.ndarray) -> np.ndarray:
        blocks, n_threads = self._blocks, self.problem.n_threads
        margins = products.times(blocks.core, weights[self._core, None], n_threads)
        if blocks.tail.n_rows:
            margins += products.transposed(blocks.tail, weights[self._tail, None], n_threads)[:-1]
        return margins[:, 0]

    def _on_core(self, forces: np.ndarray) -> np.ndarray:
        return products.transposed(self._blocks.core, forces[:, None], self.problem.n_threads)[:, 0]

    def _penalty(self, weights: np.ndarray) -> float:
        sizes = np.abs(weights)
        sizes[self._size] = 0
        return self.problem.l1 * sizes.sum() + self.problem.l2 * (sizes @ sizes) / 2

    def _take_stock(self) -> None:
        """Find the duals, the columns' part of their gap, and the working set."""
        problem, slopes = self.problem, self._expansion.slopes[:, 0]
        self._forces = self._shares * slopes
        self._duals = slopes
        if problem.fit_intercept:
            masses = (np.abs(self._forces).sum() + np.array([1, -1]) * self._forces.sum()) / 2
            self._duals = slopes * certificate.by_sign(masses).take(slopes < 0)
        forces = self._shares * self._duals
        pulls = np.append(self._on_core(forces)[:-1], 0.0)
        if self._blocks.tail.n_rows:
            on_tail = products.times(self._blocks.tail, forces[:, None], problem.n_threads)
            pulls = np.append(pulls, on_tail)
        sizes = np.abs(pulls)
        in_play = (sizes > _NEAR * problem.l1) | (self._weights != 0) | (self._step[0] != 0)
        self._working = np.flatnonzero(in_play[self._tail])
        self._shrink = float(certificate.within_l1_ball(problem, sizes.max()))
        self._conjugate = certificate.conjugate(problem, pulls)
        penalty = self._penalty(self._weights)
        self._objective = self._expansion.value + penalty
        self._residue = penalty + self._conjugate - self._shrink * (pulls @ self._weights)

    def epoch(self) -> bool:
        self._epochs += 1
        curvatures = self._expansion.curvatures[:, 0]
        curvatures = self._shares * np.maximum(curvatures, _FLATTEST * curvatures.mean())
        weights, lasso = self._weights.copy(), self._lasso_for(curvatures)
        if len(self._working):
            margins = self._take_turns(weights, curvatures, lasso)
        else:
            self._solve_core(weights, self._forces, lasso)
            margins = self._times(weights)
        self._search(weights, margins)
        self._take_stock()
        return True

    def _solve_core(self, weights: np.ndarray, forces: np.ndarray, lasso: Lasso) -> None:
        core, force = weights[: self._size + self.problem.fit_intercept], self._on_core(forces)
        force[: self._size] -= self.problem.l2 * core[: self._size]
        core[:] = lasso.solve(core, force[: len(core)])

    def _take_turns(self, weights: np.ndarray, curvatures: np.ndarray, lasso: Lasso) -> np.ndarray:
        """Improves `weights`, and returns their margins."""
        problem, tail, forces = self.problem, self._blocks.tail, self._engine.weights
        rule = ColumnStep(tail, curvatures, weights[self._tail], problem.l1, problem.l2)
        cost = (tail.indptr[self._working + 1] - tail.indptr[self._working]).mean()
        moving = np.append(np.arange(self._size + 1), self._size + 1 + self._working)
        step, of_margins = self._step
        margins, at_zero = self._margins, self._forces + curvatures * self._margins
        for _ in range(self._epochs):
            momentum, before = self._streak / (self._streak + 3), weights[moving]
            weights[moving] += momentum * step[moving]
            np.multiply(of_margins, momentum, out=forces)
            forces += margins
            forces *= curvatures
            np.subtract(at_zero, forces, out=forces)
            self._engine.run(rule, order.shuffled_subset(self._working, self._rng), cost)
            self._solve_core(weights, forces, lasso)
            last, margins = margins, self._times(weights)  # from scratch, which undoes lost writes
            step[moving] = weights[moving] - before
            np.subtract(margins, last, out=of_margins)
            self._streak += 1
        self._turns += self._epochs
        return margins

    def _lasso_for(self, curvatures: np.ndarray) -> Lasso:
        """The core's problem, with a Hessian from a sample of the rows."""
        problem, n_rows = self.problem, self.problem.n_rows
        wanted, total = int(min(self._wanted, n_rows)), curvatures.sum()
        # Turns make up for a Hessian that is a little stale. A single step cannot.
        allowed = _STALE * total if len(self._working) else 0.0
        if wanted == self._n_sampled and np.abs(curvatures - self._bent).sum() <= allowed:
            return self._lasso
        self._n_sampled, self._bent = wanted, curvatures
        diagonal = np.append(np.full(self._size, problem.l2), 0.0) + 1e-150
        if wanted < n_rows:
            # Rows are drawn by their curvature, and then all count the same.
            draws = (np.arange(wanted) + self._rng.random(wanted)) * (total / wanted)
            rows = np.searchsorted(np.cumsum(curvatures)[:-1], draws)
            curvatures = np.bincount(rows, minlength=n_rows) * (total / wanted)
            # One more row for each column, as the sample may show columns more alike than they are.
            diagonal[:-1] += self._blocks.typical * (total / wanted)
        hessian = self._blocks.gram(curvatures)
        hessian[np.diag_indices(len(hessian))] += diagonal
        size = self._size + problem.fit_intercept
        self._lasso = Lasso(hessian[:size, :size], problem.l1 * (np.arange(size) < self._size))
        return self._lasso

    def _search(self, weights: np.ndarray, margins: np.ndarray) -> None:
        """Move towards the new weights, by the first of 1, 1/2, 1/4... that gains enough."""
        promised = self._objective - self._expansion.value - self._penalty(weights)
        promised = max(promised + self._forces @ (margins - self._margins), 0.0)
        for halvings in range(_MAX_HALVINGS):
            trial = smooth.expand(self.problem, margins[:, None])
            gain = self._objective * (1 + 1e-13) - trial.value - self._penalty(weights)
            if gain >= _ARMIJO * promised / 2**halvings:
                self._weights, self._margins, self._expansion = weights, margins, trial
                return
            weights, margins = (weights + self._weights) / 2, (margins + self._margins) / 2
            self._streak, self._wanted = 0, 2 * self._wanted  # the sample may have misled

    def expected_gap(self) -> float:
        """Slack arises in the rows when their duals shrink, at second order."""
        return self._residue / max(self._objective, 1e-300) + (1 - self._shrink) ** 2

    def check(self) -> Reading:
        duals = self._shrink * self._duals[:, None]
        bound = smooth.dual_value(self.problem, np.zeros_like(duals), duals) - self._conjugate
        return reading(self._objective, bound, self.problem.negligible(0.0))


def _racing(plan: Plan, blocks: Blocks) -> Plan:
    """Only so many threads that their columns seldom share a row."""
    lengths = np.diff(blocks.tail.indptr).astype(float)
    apart = blocks.core.n_rows * lengths.sum() / max(lengths @ lengths, 1.0)
    n_threads = threads.threads_for(
        blocks.tail.cost, min(plan.n_threads, int(_MOST_SHARED * apart))
    )
    return Plan(plan.mode, n_threads, simulated=plan.simulated)
