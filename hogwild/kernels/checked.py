"""Compiles a user's methods, in which an index out of range raises rather than crashes."""

from collections.abc import Callable
from typing import Any

from numba.core.errors import NumbaError

from hogwild.kernels import jit

CompileError = NumbaError


def with_methods(cls: type, methods: dict[str, Callable[..., Any]], boundscheck: bool) -> type:
    """Give a NamedTuple these methods, for both Python and kernels to call."""
    jit.compiled(cls)
    for name, method in methods.items():
        setattr(cls, name, method)
        jit._methods[cls, name] = jit._template(method, boundscheck=boundscheck)
    return cls
