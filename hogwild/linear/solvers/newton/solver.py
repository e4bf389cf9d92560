"""Newton's method, which scale, offset and correlation between columns do not slow.

At each step every row, and every weight's penalty, gives its dual a and its curvature h, so that a
change Δ of the model would make the duals a − h · ZΔ. The step is the Δ at which those balance:

    (Zᵀ h Z) Δ = Zᵀ a.

Balanced duals that are also within their ranges give a lower bound, even with no penalty. That is
the certificate. design.py has Z, and kinks.py the terms that have no second derivative.
"""

import math
from typing import Any

import numpy as np

from hogwild.engine.loop import Reading
from hogwild.linear.objective import Problem
from hogwild.linear.solvers.base import LinearSolver, reading
from hogwild.linear.solvers.newton import products, smooth
from hogwild.linear.solvers.newton.design import ROUNDING, Design
from hogwild.linear.solvers.newton.hessian import Hessian
from hogwild.linear.solvers.newton.kinks import Aims, Kinks, Move
from hogwild.linear.solvers.newton.terms import Terms
from hogwild.linear.solvers.newton.wide import WideDesign, WideHessian

_ARMIJO, _MAX_HALVINGS = 0.1, 100
# Of the gap that remains, and of the one that is asked for. Smoothing the kinks by less gains
# nothing, and leaves the duals too near the ends of their ranges to be balanced.
_SMOOTHING = 0.1
_MAX_IDLE_STEPS = 50  # that gain nothing. Classes that a few columns separate need 30 to certify
_MAX_SHORT_STEPS = 4  # after so many, the corners of a squared hinge are treated as kinks


class Newton(LinearSolver):
    """For one output, or for outputs that the loss couples."""

    name = "newton"

    def __init__(
        self, problem: Problem, design: Design | WideDesign, start: np.ndarray | None, tol: float
    ) -> None:
        self.problem, self._design, self._tol = problem, design, tol
        self._passes = self._short_steps = self._idle_steps = 0
        self._weights = problem.weights_of(problem.constant_model(float))
        if start is not None:  # one that is worse than a constant would only cost steps
            self._weights = min(self._weights, problem.weights_of(start), key=self._objective_of)
        self._model: np.ndarray | None = problem.table_of(self._weights)
        self._margins, self._lowest = self._margins_of(self._weights), math.inf
        self._begin(split_loss=math.isfinite(problem.loss.largest_slope))

    def _begin(self, split_loss: bool) -> None:
        problem = self.problem
        self._is_smooth = not (split_loss and problem.loss.pieces(problem.examples.targets[:0]))
        self._expansion = smooth.expand(problem, self._margins)
        self._objective = self._expansion.value + problem.penalty(self.model)
        self._kinks: Kinks | None = None
        if self._objective > 0 and (problem.l1 or not self._is_smooth):
            self._terms = Terms(problem, self._design, not self._is_smooth, self._objective)
            terms = self._terms.gather(self._margins, self._weights)
            self._kinks = Kinks(self._terms.piece, terms, self._objective)
        self._decrement = 0.0
        self._reading: Reading | None = None
        if self._objective > 0:
            self._linearise()

    @property
    def is_stuck(self) -> bool:
        return self._idle_steps >= _MAX_IDLE_STEPS

    @property
    def work(self) -> tuple[float, int]:
        return self._passes, 0

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        if self._model is None:
            self._model = self.problem.table_of(self._with_exact_zeros())
        return self._model

    def _margins_of(self, weights: np.ndarray) -> np.ndarray:
        """From the user's own columns, as `predict` would have them."""
        return products.times(self.problem.matrix, weights, self.problem.n_threads)

    def _objective_of(self, weights: np.ndarray) -> float:
        loss = smooth.expand(self.problem, self._margins_of(weights)).value
        return loss + self.problem.penalty(self.problem.table_of(weights))

    def _linearise(self) -> None:
        """Factorise the Hessian at the current model, and find the step that balances the duals."""
        design, kinks, weights = self._design, self._kinks, self._weights
        on_weights, of_weights = np.zeros((2, *weights.shape))
        value = 0.0
        if kinks:
            kinks.linearise(self._terms.gather(self._margins, weights))
            on_rows, on_weights = self._terms.scatter(kinks.duals)
            of_rows, of_weights = self._terms.scatter(kinks.curvature)
            value = kinks.value
        if self._is_smooth:
            loss, slopes, curvatures = self._expansion
            on_rows, of_rows = design.shares[:, None] * slopes, design.shares[:, None] * curvatures
            value += loss
        assert of_rows is not None
        l2 = self.problem.l2 * design.is_coefficient[:, None]
        self._objective = value + float((l2 * weights**2).sum()) / 2
        # Weights so large that their terms cancel down to rounding errors pay for that noise.
        self._noise = ROUNDING**2 * of_rows.sum(axis=0) * design.mean_square[:, None]
        self._ridge = l2 + self._noise
        coupling = self._expansion.curvatures if self.problem.loss.couples_outputs else None
        kind: Any = WideHessian if isinstance(design, WideDesign) else Hessian
        self._hessian = kind(design, of_rows, of_weights + self._ridge, coupling)
        self._force = design.pull(on_rows, on_weights - self._ridge * weights)
        self._balancing = self._hessian.solve(self._force)
        self._decrement = float(np.vdot(self._force, self._balancing))

    def _ridge_cost(self, change: np.ndarray) -> float:
        return float((self._ridge * change**2).sum()) / 2

    def epoch(self) -> bool:
        if self._objective > 0 and not self.is_stuck:
            hessian = self._hessian
            moved = not hessian.has_failed and self._step()
            self._passes += 2 + hessian.passes
            if not moved:
                self._idle_steps = _MAX_IDLE_STEPS
            elif self._objective < self._lowest * (1 - self._tol / 100):
                self._lowest, self._idle_steps = self._objective, 0
            else:
                self._idle_steps += 1
        return True

    def _step(self) -> bool:
        """Says whether rounding still allowed one."""
        design, kinks = self._design, self._kinks
        if kinks:
            least = self._tol * self._objective + self._decrement * self._is_smooth
            aims = kinks.aims(self._towards(kinks, (0.0, 0.0))[3], _SMOOTHING * least)
            change, of_margins, promised, move = self._towards(kinks, aims)
            step = kinks.longest_step(move)
        else:
            change, of_margins, promised, step = self._balancing, None, self._decrement, 1.0
        of_margins = design.times(change) if of_margins is None else of_margins
        of_weights = design.weights(change)
        if not (promised >= 0 and np.isfinite(of_margins).all()):
            return False
        if self._is_smooth and not (step := self._search(step, of_margins, of_weights, promised)):
            return False

        if kinks:
            kinks.take(move, step)
        self._weights, self._model, self._reading = self._weights + step * of_weights, None, None
        self._margins = self._margins + step * of_margins
        if design.is_mixed:  # Z and T agree only up to rounding, which must not add up
            self._margins = self._margins_of(self._weights)
            self._expansion = smooth.expand(self.problem, self._margins)
        if self._short_steps == _MAX_SHORT_STEPS and self.problem.loss.pieces(self._margins[:0]):
            self._short_steps += 1
            self._begin(split_loss=True)
        else:
            self._linearise()
        return True

    def _towards(
        self, kinks: Kinks, aims: Aims
    ) -> tuple[np.ndarray, np.ndarray | None, float, Move]:
        """The step for these aims, in θ and in the margins; its decrement; and the kinks' move."""
        design, drift = self._design, kinks.drift(aims)
        force = self._force + design.pull(*self._terms.scatter(drift))
        change = self._hessian.solve(force)
        of_margins = None if self._is_smooth else design.times(change)
        self._passes += 0 if self._is_smooth else 2
        moved = self._terms.gather(of_margins, design.weights(change))
        move = kinks.move(aims, drift - kinks.curvature * moved)
        return change, of_margins, float(np.vdot(force, change)), move

    def _search(
        self, step: float, of_margins: np.ndarray, of_weights: np.ndarray, promised: float
    ) -> float:
        """Halve the step until the smooth terms bend no more than it can afford."""
        start = self._expansion
        slope = float(np.einsum("i,ik,ik", self._design.shares, start.slopes, of_margins))
        for halvings in range(_MAX_HALVINGS):
            trial = smooth.expand(self.problem, self._margins + step * of_margins)
            bend = trial.value - start.value + step * slope + self._ridge_cost(step * of_weights)
            if bend <= (1 - _ARMIJO) * step * promised + 1e-13 * start.value:
                self._expansion = trial
                self._short_steps += halvings > 0
                return step
            step /= 2
        return 0.0

    def _with_exact_zeros(self) -> np.ndarray:
        """The weights, which under L1 an interior point only brings near 0."""
        if not (self.problem.l1 and self._kinks):
            return self._weights
        budget = self._kinks.products
        pruned = self._hessian.pruned(self._weights, budget)
        # The cost was only foreseen, and kinks or rounding may have more in store.
        affordable = self._objective_of(pruned) <= self._objective + 2 * budget
        return pruned if affordable else self._weights

    def _negligible(self) -> float:
        """An objective that rounding in the margins alone could explain, or that will do."""
        loss, squares = self.problem.loss, self._design.mean_square @ self._weights**2
        if not (loss.sees_only_residuals and (error := ROUNDING * math.sqrt(squares.sum()))):
            return self.problem.negligible(self._tol)
        return min(loss.largest_slope * error, loss.smoothness * error**2)

    def expected_gap(self) -> float:
        if self._objective <= self._negligible():
            return 0.0
        smoothing = self._kinks.products if self._kinks else 0.0
        return (self._decrement / 2 + smoothing) / self._objective

    def check(self) -> Reading:
        """A fit that can take no more steps is asked again at every epoch."""
        self._reading = self._reading or self._read()
        return self._reading

    def _read(self) -> Reading:
        objective = self._objective_of(self.problem.weights_of(self.model))
        bound, negligible = self._bound(), self._negligible()
        if self.problem.has_certificate:
            return reading(objective, bound, negligible)
        # With no penalty the bound holds only among models that float64 can evaluate.
        return reading(objective, math.nan, max(negligible, (1 + self._tol) * bound))

    def _bound(self) -> float:
        """A step may balance the duals only roughly, but shows if an exact one is worth finding."""
        if not (self._objective > 0 and self._bound_after(self._balancing) > 0):
            return 0.0
        exact, left = self._hessian.solve_exactly(self._force, self._objective)
        return self._bound_after(exact, left) if self.problem.l2 or not left else 0.0

    def _bound_after(self, change: np.ndarray, left: float = 0.0) -> float:
        """The objective, less each term's distance from agreeing with its balanced dual.

        L2 can take up a force that is `left` on the weights, by moving them another left / l2.
        """
        of_margins, of_weights = self._design.times(change), self._design.weights(change)
        further = left and left / math.sqrt(2 * self.problem.l2)
        slack = float(np.square(math.sqrt(self._ridge_cost(of_weights)) + further))
        slack += float((self._noise * self._weights**2).sum())
        if self._kinks:
            slack += self._kinks.slack(self._terms.gather(of_margins, of_weights))
        if self._is_smooth:
            value, slopes, curvatures = self._expansion
            if self.problem.loss.couples_outputs:
                of_margins -= (curvatures * of_margins).sum(axis=1, keepdims=True)
            duals = slopes - curvatures * of_margins
            slack += value - smooth.dual_value(self.problem, self._margins, duals)
        return self._objective - slack if math.isfinite(slack) else 0.0
