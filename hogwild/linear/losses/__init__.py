"""The losses by name. base.py says what a loss must provide.

Each name leads to a function in this package, which is imported only when it is needed, so that
the command line can list the names at once.
"""

import functools
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hogwild.linear.losses.base import Loss

CLASSIFICATION = {
    "hinge": "quadratic:hinge",
    "squared_hinge": "quadratic:squared_hinge",
    "log_loss": "logistic:log_loss",
}
REGRESSION = {
    "squared_error": "quadratic:squared_error",
    "huber": "quadratic:huber",
    "epsilon_insensitive": "quadratic:epsilon_insensitive",
    "quantile": "quadratic:quantile",
    "poisson": "poisson:poisson",
}


@functools.lru_cache
def named(name: str, **settings: Any) -> "Loss":
    """`settings` are the estimator's parameters, and whether its classes are `exclusive`."""
    return pkgutil.resolve_name(f"{__name__}.{(CLASSIFICATION | REGRESSION)[name]}")(**settings)
