"""Convergence guarantees as functions, with their constants estimated from data."""

from hogwild.analysis.bounds import (
    Constants,
    HogwildGuarantee,
    gd_gradient_norm,
    gd_suboptimality,
    hogwild_guarantee,
    sgd_distance,
    subgradient_step,
    subgradient_suboptimality,
)
from hogwild.linear.constants import estimate_constants

__all__ = [
    "Constants",
    "HogwildGuarantee",
    "estimate_constants",
    "gd_gradient_norm",
    "gd_suboptimality",
    "hogwild_guarantee",
    "sgd_distance",
    "subgradient_step",
    "subgradient_suboptimality",
]
