"""How kernels are compiled.

A kernel is a method of a NamedTuple that holds its arrays and scalars. Numba specialises on the
tuple's class and field types, which, unlike function arguments and jitclasses, it can cache.
"""

import contextlib
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.dispatcher import _FunctionCompiler
from numba.core.imputils import user_function
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from hogwild.kernels import waiting
from hogwild.kernels.cache import KernelCache
from hogwild.kernels.pipeline import PartCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {
    "error_model": "numpy",
    # Not the whole of fastmath, which would assume NaN and infinity away.
    "fastmath": {"contract", "reassoc", "nsz"},
    # Kernels never allocate, and reference counts would be cache lines that all threads write.
    "_nrt": False,
    "nopython": True,
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
_methods: dict[tuple[type, str], type] = {}
_definitions: Counter[tuple[str, ...]] = Counter()


def _template(function: Any, **options: Any) -> type:
    """How Numba types a call of this function, or of it as a method, and then emits the call."""
    options = {**_OPTIONS, **options}
    compiler = _FunctionCompiler(function, cpu_target, options, {}, PartCompiler)
    function.compile = compile = functools.cache(lambda kinds: compiler.compile(kinds, None))

    class Template(templates.AbstractTemplate):
        key, _jit_options = compiler, options  # the fingerprint reads the options

        def generic(self, arguments: Any, keywords: Any) -> Any:
            owner = [self.this] if hasattr(self, "this") else []
            parameters, kinds = compiler.fold_argument_types((*owner, *arguments), keywords)
            signature = compile(tuple(kinds)).signature.replace(pysig=parameters)
            return signature.as_method() if owner else signature

    @lower_builtin(compiler, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = compile(signature.args)
        context.add_linking_libs([part.library])
        return user_function(part.fndesc, [])(context, builder, signature, values)

    templates.infer_global(function, types.Function(Template))
    return Template


def inlined(function: Function, **options: Any) -> Function:
    """Let kernels call a plain function. Its `compile` takes a tuple of argument types."""
    _template(function, **options)
    return function


def inlined_in_order(function: Function) -> Function:
    """The same, but LLVM may not reorder its sums, and so cannot vectorise them with gathers."""
    return inlined(function, fastmath={"contract"})


def inlined_exactly(function: Function) -> Function:
    """The same, with every operation rounded as written."""
    return inlined(function, fastmath=False)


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
            _methods[cls, name] = _template(member)
    for (owner, name), template in list(_methods.items()):
        if owner in cls.__bases__ and name not in vars(cls):
            _methods[cls, name] = template
            setattr(cls, name, getattr(owner, name))  # where the cache looks for a kernel's sources
    return cls


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        template = _methods.get((owner.instance_class, name))
        return template and types.BoundFunction(template, owner)


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for Python to call, and keep the machine code on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        dispatcher._compiler.compile = waiting.compiling()(dispatcher._compiler.compile)
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return decorate
