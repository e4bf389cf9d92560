"""What Newton's method would cost, in visits to a non-zero: about a nanosecond each."""

import math

from hogwild.linear.objective import Problem
from hogwild.linear.solvers.newton import products

_MAX_HESSIAN = 6000**2  # entries, over all outputs
_WIDE_PASSES = 5000  # that conjugate gradients take in a hard fit
_FLOPS_PER_VISIT = 30
# Steps of a usual fit; each one's cost for a row's output, and its cost in Python.
_LEAST_SQUARES, _SMOOTH, _KINKED = (1, 30, 300_000), (7, 30, 150_000), (12, 120, 300_000)


def is_narrow(problem: Problem) -> bool:
    """Whether the Hessian can be held."""
    blocks = problem.n_outputs ** (2 if problem.loss.couples_outputs else 1)
    return blocks * (problem.matrix.n_columns + 1) ** 2 <= _MAX_HESSIAN


def expected(problem: Problem) -> float:
    matrix, loss, n_outputs = problem.matrix, problem.loss, problem.n_outputs
    unbounded = math.isinf(loss.largest_slope)
    quadratic = unbounded and loss.sees_only_residuals
    kinked = not unbounded and loss.pieces(problem.examples.targets[:0])
    if not is_narrow(problem):  # conjugate gradients make no headway on a linear program
        return math.inf if kinked and not problem.l2 else _WIDE_PASSES * matrix.cost * n_outputs
    n_steps, per_row, overhead = _KINKED if kinked else _LEAST_SQUARES if quadratic else _SMOOTH
    coupled = n_outputs if loss.couples_outputs else 1
    size = coupled * (matrix.n_columns + 1)
    data = coupled * ((coupled + 1) / 2 * products.gram_cost(matrix) + per_row * matrix.n_rows)
    algebra = size**3 / (3 * _FLOPS_PER_VISIT) + 5 * size**2 + overhead
    if problem.l1:
        algebra *= 2
    n_solves = max(n_steps, _SMOOTH[0]) if problem.l1 else n_steps
    return n_outputs / coupled * (n_steps * (data + 2 * matrix.cost) + n_solves * algebra)
