"""What the theory promises for f = mean of fᵢ, from a start x₀. docs/theory.md explains it."""

import math
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Constants:
    """
    Attributes:
        L: Smoothness: the gradient's Lipschitz constant, infinite for a loss with a kink.
        mu: Strong convexity.
        M: A bound on every ‖∇fᵢ‖.
        G: A bound on √E‖∇fᵢ‖².
        B: A bound on ‖∇f‖, so f's Lipschitz constant.
        R: ‖x₀ − x*‖.
        initial_gap: f(x₀) − f*.
        n: The number of terms.
        average_degree: Δ̄_C.
    """

    L: float
    mu: float
    M: float
    G: float
    B: float
    R: float
    initial_gap: float
    n: int
    average_degree: float


class HogwildGuarantee(NamedTuple):
    overlap: float  # τ may be this large
    step: float
    updates: float


def _require(constants: Constants, *, smooth: bool = False, strongly_convex: bool = False) -> None:
    if smooth and math.isinf(constants.L):
        raise ValueError("this bound needs a smooth loss")
    if strongly_convex and constants.mu <= 0:
        raise ValueError("this bound needs strong convexity: mu > 0")


def gd_gradient_norm(constants: Constants, k: int) -> float:
    """Gradient descent with step 1/L: the least ‖∇f‖² of its first k iterates is at most this."""
    _require(constants, smooth=True)
    return 2 * constants.L * constants.initial_gap / k


def gd_suboptimality(constants: Constants, k: int) -> float:
    """Gradient descent with step 1/L: f − f* after k steps is at most this."""
    _require(constants, smooth=True, strongly_convex=True)
    return (1 - constants.mu / constants.L) ** k * constants.initial_gap


def subgradient_step(constants: Constants, n_steps: int) -> float:
    return constants.R / (constants.B * math.sqrt(n_steps))


def subgradient_suboptimality(constants: Constants, n_steps: int) -> float:
    """With `subgradient_step`, f − f* at the average of the iterates is at most this."""
    return constants.R * constants.B / math.sqrt(n_steps)


def sgd_distance(constants: Constants, k: int) -> float:
    """SGD with step 1/(μk): E‖x − x*‖² at its k-th iterate is at most this."""
    _require(constants, strongly_convex=True)
    return max(constants.R**2, (constants.G / constants.mu) ** 2) / k


def hogwild_guarantee(constants: Constants, epsilon: float) -> HogwildGuarantee:
    """What HOGWILD! needs for E‖x − x*‖² ≤ epsilon. O(·) is taken with constant 1, as a guide."""
    _require(constants, strongly_convex=True)
    if epsilon <= 0:
        raise ValueError("epsilon must be positive")
    noise = constants.M**2 / (epsilon * constants.mu**2)
    sparsity = constants.n / constants.average_degree if constants.average_degree else math.inf
    return HogwildGuarantee(
        overlap=min(sparsity, noise),
        step=epsilon * constants.mu / (2 * constants.M**2),
        updates=noise * math.log(max(constants.R**2 / epsilon, 1.0)),
    )
