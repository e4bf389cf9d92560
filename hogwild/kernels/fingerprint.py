"""A digest of all that a kernel is built from, taken from the live objects.

Numba compiles bytecode, and freezes into it the globals that it names. Following those names finds
every helper and constant, whether it stands in this package, in a user's file or in a notebook.
"""

import dis
import enum
import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry
from numba.extending import _Intrinsic

_LIBRARIES = {"llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}  # not followed
_PRINTABLE = (int, float, complex, str, bytes, np.generic, np.dtype, enum.Enum, types.Type)
_first_seen: dict[tuple[int, str], str] = {}


def fingerprint(roots: Iterable[Any]) -> str | None:
    """The digest of some functions and classes, and of all that they name.

    None if one of those names has changed its value in this process. Code that was compiled with
    the old value is then still in use, and no digest describes the mixture.
    """
    walk = _Walk()
    lines = [walk.describe(root) for root in roots]
    consistent = True
    for owner, name, value in walk.bindings():
        text = walk.describe(value)
        consistent &= _first_seen.setdefault((id(owner), name), text) == text
        lines.append(f"{name}={text}")
    return hashlib.sha256("\n".join(lines).encode()).hexdigest() if consistent else None


class _Walk:
    def __init__(self) -> None:
        self._functions: list[FunctionType] = []
        self._namespaces: list[type | ModuleType] = []
        self._overloads: dict[Any, list[Any]] = {}
        for value, kind in builtin_registry.globals:
            if isinstance(value, FunctionType):
                self._overloads.setdefault(value, []).extend(getattr(kind, "templates", ()))

    def describe(self, value: Any) -> str:
        """A value as text. The functions, classes and modules in it are noted for `bindings`."""
        if isinstance(value, FunctionType | type | ModuleType):
            return self._describe_definition(value)
        if isinstance(value, Dispatcher):
            return self.describe((value.py_func, value.targetoptions))
        if isinstance(value, _Intrinsic):
            return self.describe(value._defn)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            return f"{value.co_code.hex()}{names}{self.describe(value.co_consts)}"
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, dict):
            return self.describe(list(value.items()))
        if isinstance(value, set | frozenset):
            return ",".join(sorted(map(self.describe, value)))
        if isinstance(value, tuple | list):
            return f"{self.describe(type(value))}({','.join(map(self.describe, value))})"
        if isinstance(value, _PRINTABLE):
            return repr(value)
        return f"{type(value).__name__} {getattr(value, '__name__', '')}"

    def _describe_definition(self, value: Any) -> str:
        module = getattr(value, "__module__", None) or value.__name__
        name = f"{module}.{value.__name__}"
        if module.partition(".")[0] in _LIBRARIES:
            return name
        noted: list[Any] = self._functions if isinstance(value, FunctionType) else self._namespaces
        if value not in noted:
            noted.append(value)
        if isinstance(value, FunctionType):
            return name + self.describe((value.__code__, value.__defaults__))
        if isinstance(value, enum.EnumType):
            return name + self.describe(dict(value.__members__))
        layout = ("__bases__", "_fields", "_field_defaults")
        return name + self.describe([getattr(value, key, None) for key in layout])

    def bindings(self) -> Iterator[tuple[Any, str, Any]]:
        """Each (owner, name, value) that the noted code reaches. Describing them notes more."""
        names: set[str] = set()
        taken: set[tuple[Any, str]] = set()
        for function in self._functions:
            variables, attributes = _names(function.__code__)
            names |= attributes
            for name in sorted(variables & function.__globals__.keys()):
                yield function.__globals__, name, function.__globals__[name]
            for cell in function.__closure__ or ():
                yield cell, "closure", cell.cell_contents
            for template in self._overloads.get(function, ()):
                how = [getattr(template, key, None) for key in ("_overload_func", "_jit_options")]
                yield template, "overload", how
            # An attribute's owner is not known before typing, so any that has the name counts.
            for owner in self._namespaces:
                for name in sorted(names & vars(owner).keys()):
                    if (owner, name) not in taken:
                        taken.add((owner, name))
                        yield owner, name, vars(owner)[name]


@functools.cache
def _names(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals that some code reads, and all the names in it, nested functions included."""
    variables = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    nested = [_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)]
    return variables.union(*(n[0] for n in nested)), set(code.co_names).union(
        *(n[1] for n in nested)
    )
