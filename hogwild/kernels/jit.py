"""How kernels are compiled and cached.

A kernel is a method of a NamedTuple that holds its arrays and scalars. Numba specialises on the
tuple's class and field types, which, unlike function arguments and jitclasses, it can cache.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import caching
from numba.core.runtime import rtsys
from numba.core.typing import templates
from numba.extending import lower_builtin, register_jitable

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
    """Let kernels call the methods of a NamedTuple."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and member.__module__ == cls.__module__:
            _methods[cls, name] = _method_template(inlined(member))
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
            dispatcher._cache = _PackageCache(function)
        return dispatcher

    return decorate


@functools.cache
def _source_hash() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    kernels = (text for text in map(Path.read_bytes, sources) if b"kernels.jit" in text)
    return hashlib.sha256(Path(__file__).read_bytes() + b"".join(kernels)).hexdigest()


class _PackageCache(caching.FunctionCache):
    """Numba's cache, stale when any kernel's source changes, with one index per signature.

    Numba watches only the entry point's own file, and numbers the entries of a shared index, so
    two processes that compile different signatures at once can overwrite each other's code.
    """

    def _select(self, signature: Any, codegen: Any) -> None:
        key = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        name = f"{self._impl.filename_base}-{hashlib.sha256(key.encode()).hexdigest()[:20]}"
        self._cache_file = _CacheFile(self._cache_path, name, _source_hash())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import every implementation it has, which only compiling needs."""
        rtsys.initialize(context)
        self._select(signature, context.codegen())
        return self._load_overload(signature, context)

    def _save_overload(self, signature: Any, result: Any) -> None:
        self._select(signature, result.codegen)
        with contextlib.suppress(OSError):  # a full disk must not fail a fit
            super()._save_overload(signature, result)


class _CacheFile(caching.IndexDataCacheFile):
    """Holds one entry, and writes the code first, so that a fresh index never names stale code."""

    def __init__(self, folder: str, name: str, stamp: str) -> None:
        super().__init__(folder, name, stamp)
        self._entry = self._data_name(1)

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._entry, data)
        self._save_index({None: self._entry})

    def load(self, key: Any) -> Any:
        return super().load(None)
