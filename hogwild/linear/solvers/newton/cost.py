"""What Newton's method would cost, in visits to a non-zero: about a nanosecond each."""

import math

from hogwild.linear.objective import Problem
from hogwild.linear.solvers.newton import products

_MAX_HESSIAN = 6000**2  # entries, over all outputs
_FEW_COLUMNS = 1000
_WIDE_PASSES = 5000  # that conjugate gradients take in a hard fit
_FLOPS_PER_VISIT = 30
# Steps of a usual fit; each one's cost for a row's output, and its cost in Python.
_LEAST_SQUARES, _SMOOTH, _KINKED = (1, 30, 300_000), (7, 30, 150_000), (12, 120, 300_000)
_DESCENT = 7, 100_000


def is_narrow(problem: Problem) -> bool:
    """Whether the Hessian is held, rather than applied by conjugate gradients."""
    held = _with_hessian(problem)
    # They are less sure to finish, and save little where one step does it or the Hessian is small.
    if is_kinked(problem) or _is_quadratic(problem) or problem.matrix.n_columns <= _FEW_COLUMNS:
        return math.isfinite(held)
    return held <= _without(problem)


def expected(problem: Problem) -> float:
    return _with_hessian(problem) if is_narrow(problem) else _without(problem)


def of_narrow_descent(problem: Problem, size: int, gram_cost: float) -> float:
    """Every step after the first visits about half the rows for its Hessian."""
    n_steps = 1 if _is_quadratic(problem) else _DESCENT[0]
    step = problem.matrix.cost + size**3 / _FLOPS_PER_VISIT + _DESCENT[1]
    if problem.n_outputs * size**2 > _MAX_HESSIAN:
        return math.inf
    return problem.n_outputs * ((n_steps + 1) / 2 * gram_cost + n_steps * step)


def is_kinked(problem: Problem) -> bool:
    loss = problem.loss
    return math.isfinite(loss.largest_slope) and bool(loss.pieces(problem.examples.targets[:0]))


def _is_quadratic(problem: Problem) -> bool:
    return math.isinf(problem.loss.largest_slope) and problem.loss.sees_only_residuals


def _without(problem: Problem) -> float:
    if is_kinked(problem) and not problem.l2:
        return math.inf  # conjugate gradients make no headway on a linear program
    return _WIDE_PASSES * problem.matrix.cost * problem.n_outputs


def _with_hessian(problem: Problem) -> float:
    matrix, loss, n_outputs = problem.matrix, problem.loss, problem.n_outputs
    if n_outputs ** (1 + loss.couples_outputs) * (matrix.n_columns + 1) ** 2 > _MAX_HESSIAN:
        return math.inf
    kinked, quadratic = is_kinked(problem), _is_quadratic(problem)
    n_steps, per_row, overhead = _KINKED if kinked else _LEAST_SQUARES if quadratic else _SMOOTH
    coupled = n_outputs if loss.couples_outputs else 1
    size = coupled * (matrix.n_columns + 1)
    data = coupled * ((coupled + 1) / 2 * products.gram_cost(matrix) + per_row * matrix.n_rows)
    algebra = size**3 / (3 * _FLOPS_PER_VISIT) + 5 * size**2 + overhead
    if problem.l1:
        algebra *= 2
    n_solves = max(n_steps, _SMOOTH[0]) if problem.l1 else n_steps
    return n_outputs / coupled * (n_steps * (data + 2 * matrix.cost) + n_solves * algebra)
