"""A lower bound on the optimal objective, from any duals within their loss's range:

    D(a) = Σᵢ shareᵢ gain(aᵢ) − ‖soft(v, l1)‖² / (2 l2),    v = Σᵢ shareᵢ aᵢ xᵢ

It holds if Σ shareᵢ aᵢ = 0, with an intercept, and if ‖v‖∞ ≤ l1, where l2 is 0. Shrinking duals
towards 0 meets both and never leaves the range. v is always rebuilt from the duals, in float64.
"""

import numpy as np

from hogwild.engine.weights import N_GLOBALS
from hogwild.linear.duals import Duals, DualSums, Factors
from hogwild.linear.losses import Softmax
from hogwild.linear.problem import Problem


def balancing(duals: Duals, totals: DualSums) -> Factors:
    """The factors that make each output's duals sum to 0, if there is an intercept."""
    problem = duals.problem
    by_sign = np.ones((2, *problem.shape))
    if problem.fit_intercept and isinstance(problem.examples.loss, Softmax):
        return Factors(by_sign, _class_factors(duals.by_class()))
    if problem.fit_intercept:
        masses = np.array([totals.positive, totals.negative])
        np.divide(masses.min(axis=0), masses, out=by_sign, where=masses > 0)
    return Factors(by_sign)


def _class_factors(by_class: np.ndarray) -> np.ndarray:
    """Softmax rows must shrink whole. Scale each class so that it lends what it borrows.

    The factors are the stationary distribution of the probability that flows between classes.
    """
    n_classes = len(by_class)
    flows = np.maximum(-by_class, 1e-150)
    # The elimination of Grassmann, Taksar and Heyman never subtracts, so no factor is negative.
    for last in range(n_classes - 1, 0, -1):
        flows[:last, last] /= flows[last, :last].sum()
        flows[:last, :last] += flows[:last, last, None] * flows[last, :last]
    factors = np.ones(n_classes)
    for last in range(1, n_classes):
        factors[last] = factors[:last] @ flows[:last, last]
        factors[: last + 1] /= max(factors[last], 1.0)
    return factors


def within_l1_ball(problem: Problem, largest: np.ndarray) -> np.ndarray:
    """The factor on each output's duals that brings ‖v‖∞, given as `largest`, down to l1."""
    if problem.l2 > 0 or problem.l1 == 0:
        return np.ones_like(largest)
    if isinstance(problem.examples.loss, Softmax):
        largest = np.full_like(largest, largest.max())
    return problem.l1 / np.maximum(largest, problem.l1)


def bounds(duals: Duals, factors: Factors, model: np.ndarray | None) -> tuple[float, float]:
    """The model's objective, if one is given, and D at the duals that `factors` balance."""
    problem = duals.problem
    rows = duals.sweep(model, factors, multiply=True)
    product, conjugate = rows.product[N_GLOBALS:], 0.0
    if problem.l1:
        np.abs(product, out=product)
    if problem.l2 == 0:
        factors = factors.scaled(within_l1_ball(problem, product.max(axis=0)))
    else:
        excess = product[product > problem.l1] - problem.l1 if problem.l1 else product.reshape(-1)
        conjugate = float(np.einsum("i,i", excess, excess)) / (2 * problem.l2)
    objective = np.nan if model is None else rows.loss + problem.penalty(model)
    return objective, duals.sums(factors).gain - conjugate
