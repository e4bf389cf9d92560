"""Compiles a user's methods, in which an index out of range raises rather than crashes."""

from collections.abc import Callable
from typing import Any

from numba.core.errors import NumbaError
from numba.extending import register_jitable

from hogwild.kernels import jit

CompileError = NumbaError


def with_methods(cls: type, methods: dict[str, Callable[..., Any]], boundscheck: bool) -> type:
    """Give a NamedTuple these methods, for both Python and kernels to call."""
    jit.compiled(cls)
    for name, method in methods.items():
        setattr(cls, name, method)
        inlined = register_jitable(**jit._INLINED, boundscheck=boundscheck)(method)
        jit._methods[cls, name] = jit._method_template(inlined)
    return cls
