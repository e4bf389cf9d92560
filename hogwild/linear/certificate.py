"""A lower bound on the optimal objective, from any duals within their loss's range:

    D(a) = Σᵢ shareᵢ gain(aᵢ) − ‖soft(v, l1)‖² / (2 l2),    v = Σᵢ shareᵢ aᵢ xᵢ

It holds if Σ shareᵢ aᵢ = 0, with an intercept, and if ‖v‖∞ ≤ l1, where l2 is 0. Shrinking duals
towards 0 meets both and never leaves the range. v is always rebuilt from the duals, in float64.
"""

from typing import NamedTuple

import numpy as np

from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import sums, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load
from hogwild.linear.objective import Problem
from hogwild.linear.passes import DualRows, DualSums, Factors


def balancing(duals: DualRows, totals: DualSums) -> Factors:
    """The factors that make each output's duals sum to 0, if there is an intercept."""
    problem = duals.problem
    if problem.fit_intercept and not problem.loss.couples_outputs:
        return Factors(by_sign(np.array([totals.positive, totals.negative])))
    by_class = _class_factors(duals.by_class()) if problem.fit_intercept else None
    return Factors(np.ones((2, *problem.shape)), by_class)


def by_sign(masses: np.ndarray) -> np.ndarray:
    """Shrink the heavier of the positive and the negative duals to the mass of the others."""
    return np.divide(masses.min(axis=0), masses, out=np.ones_like(masses), where=masses > 0)


def _class_factors(by_class: np.ndarray) -> np.ndarray:
    """Softmax rows must shrink whole. Scale each class so that it lends what it borrows.

    The factors are the stationary distribution of the probability that flows between classes.
    """
    factors = np.ones(len(by_class))
    threads.run(_Stationary(np.maximum(-by_class, 1e-150), factors), 1, 1, 1)
    return factors


@compiled
class _Stationary(NamedTuple):
    """The elimination of Grassmann, Taksar and Heyman never subtracts, so no factor is negative."""

    flows: np.ndarray
    factors: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        flows, factors = self.flows, self.factors
        for last in range(len(flows) - 1, 0, -1):
            leaving = 0.0
            for j in range(last):
                leaving += flows[last, j]
            for i in range(last):
                share = flows[i, last] = flows[i, last] / leaving
                for j in range(last):
                    add(flows, i, j, share * load(flows, last, j))
        for last in range(1, len(flows)):
            arriving = 0.0
            for i in range(last):
                arriving += factors[i] * flows[i, last]
            factors[last] = arriving
            for i in range(last + 1):
                factors[i] /= max(arriving, 1.0)


def within_l1_ball(problem: Problem, largest: np.ndarray) -> np.ndarray:
    """The factor on each output's duals that brings ‖v‖∞, given as `largest`, down to l1."""
    if problem.l2 > 0 or problem.l1 == 0:
        return np.ones_like(largest)
    if problem.loss.couples_outputs:
        largest = np.full_like(largest, largest.max())
    return problem.l1 / np.maximum(largest, problem.l1)


def conjugate(problem: Problem, product: np.ndarray) -> float:
    """‖soft(v, l1)‖² / (2 l2). With no l2 it is 0, once v is within the L1 ball."""
    return problem.l2 and sums.norms(product, problem.l1, problem.n_threads)[1] / (2 * problem.l2)


def bounds(duals: DualRows, factors: Factors, model: np.ndarray | None) -> tuple[float, float]:
    """The model's objective, if one is given, and D at the duals that `factors` balance."""
    problem = duals.problem
    rows = duals.sweep(model, factors, multiply=True)
    product = rows.product[N_GLOBALS:]
    if problem.l2 == 0:
        factors = factors.scaled(within_l1_ball(problem, np.abs(product, out=product).max(axis=0)))
    objective = np.nan if model is None else rows.loss + problem.penalty(model)
    return objective, duals.sums(factors).gain - conjugate(problem, product)
