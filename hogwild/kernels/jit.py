"""How kernels are compiled.

A kernel is a method of a NamedTuple that holds its arrays and scalars. Numba specialises on the
tuple's class and field types, which, unlike function arguments and jitclasses, it can cache.
"""

import contextlib
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin, register_jitable

from hogwild.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {
    "error_model": "numpy",
    # Not the whole of fastmath, which would assume NaN and infinity away.
    "fastmath": {"contract", "reassoc", "nsz"},
    # Kernels never allocate, and reference counts would be cache lines that all threads write.
    "_nrt": False,
}
_INLINED = {**_OPTIONS, "forceinline": True, "no_cfunc_wrapper": True}
_methods: dict[tuple[type, str], type] = {}
_definitions: Counter[tuple[str, ...]] = Counter()


def inlined(function: Function) -> Function:
    """Let kernels call a plain function."""
    return register_jitable(**_INLINED)(function)


def inlined_in_order(function: Function) -> Function:
    """The same, but LLVM may not reorder its sums, and so cannot vectorise them with gathers."""
    return register_jitable(**{**_INLINED, "fastmath": {"contract"}})(function)


def inlined_exactly(function: Function) -> Function:
    """The same, with every operation rounded as written."""
    return register_jitable(**{**_INLINED, "fastmath": False})(function)


def compiled(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple, and those that it inherits from one."""
    # Numba's dispatcher tells tuples apart by name and fields alone. A class that is defined again,
    # as in a notebook, would run the old one's code.
    identity = cls.__name__, *cls._fields  # type: ignore[attr-defined]
    if earlier := _definitions[identity]:
        cls.__name__ += f"_{earlier + 1}"
    _definitions[identity] += 1
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and member.__module__ == cls.__module__:
            _methods[cls, name] = _method_template(inlined(member))
    for (owner, name), template in list(_methods.items()):
        if owner in cls.__bases__ and name not in vars(cls):
            _methods[cls, name] = template
            setattr(cls, name, getattr(owner, name))  # where the cache looks for a kernel's sources
    return cls


def _method_template(method: Callable[..., Any]) -> type:
    """Type `rule.method(x)` as `method(rule, x)`, which `inlined` has taught Numba to compile."""

    class Template(templates.AbstractTemplate):
        key = (method, "bound")

        def generic(self, arguments: Any, keywords: Any) -> Any:
            function = self.context.resolve_value_type(method)
            signature = function.get_call_type(self.context, (self.this, *arguments), keywords)
            return signature.as_method()

    @lower_builtin(Template.key, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        signature = function.get_call_type(context.typing_context, signature.args, {})
        call = context.get_function(function, signature)
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, values)

    return Template


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        template = _methods.get((owner.instance_class, name))
        return template and types.BoundFunction(template, owner)


def callee(function: Callable[..., Any]) -> Any:
    """Compile a function that generated code calls by address."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for Python to call, and keep the machine code on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return decorate
