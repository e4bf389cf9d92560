"""Machine code on disk: one file for each kernel and signature, used only if it is fresh and whole.

Numba's own cache watches just the entry point's file, trusts what it reads, and numbers the entries
of a shared index, so that two processes can overwrite each other's code.
"""

import contextlib
import functools
import hashlib
import io
import itertools
import pickle
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import bytecode, caching
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import NumbaPickler

from hogwild.kernels.fingerprint import fingerprint

_DIGEST_BYTES = hashlib.sha256().digest_size

# Numba tells functions of one name apart by a counter. If every process counted from 1, two rules
# called `Rule` could get the same symbol, and the one loaded first would run for both.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


@functools.cache
def _toolchain() -> bytes:
    """What shapes all kernels though none names it: these files extend the compiler itself."""
    names = "jit.py", "lanes.py", "pipeline.py"
    extensions = (Path(__file__).with_name(name).read_bytes() for name in names)
    return f"{numba.__version__} {np.__version__}".encode() + b"".join(extensions)


def _classes(kinds: Any) -> Iterator[type]:
    """The NamedTuple classes in some Numba types, at any depth."""
    for kind in kinds:
        if isinstance(kind, types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, types.BaseTuple):
            yield from _classes(kind)


class KernelCache(caching.FunctionCache):
    """A file holds a digest of the kernel's sources and of the code, and then the code."""

    def __init__(self, function: Any) -> None:
        self._py_func, self._cache_path = function, None
        with contextlib.suppress(RuntimeError):  # no folder is writable
            super().__init__(function)
        # Numba would pass over a folder that is read-only, as in an image that root has warmed.
        named = numba.config.CACHE_DIR
        locator = caching.UserProvidedCacheLocator if named else caching.InTreeCacheLocator
        first = locator(function, function.__code__.co_filename).get_cache_path()
        self._folders = dict.fromkeys([first, self._cache_path or first])

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would also import all that only compiling needs
        classes = list(_classes(signature))
        # Stale, damaged, absent or unreadable: the answer to each is to compile.
        for folder in self._folders:
            with contextlib.suppress(Exception):
                sources = fingerprint([self._py_func, *classes])
                content = Path(folder, self._file_name(signature, context.codegen())).read_bytes()
                digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                if sources and digest == _digest(sources, code):
                    return CompileResult._rebuild(context, *_loads(code, classes))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        classes = list(_classes(signature))
        sources = fingerprint([self._py_func, *classes])
        if not (sources and self._cache_path) or result.library.has_dynamic_globals:
            return
        code = _dumps(result._reduce(), classes)
        with contextlib.suppress(OSError):  # a full disk must not fail a fit
            self._impl.locator.ensure_cache_path()
            path = Path(self._cache_path, self._file_name(signature, result.codegen))
            with self._cache_file._open_for_write(path) as file:
                file.write(_digest(sources, code) + code)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = signature, list(_classes(signature)), codegen.magic_tuple(), numba.config.BOUNDSCHECK
        name = hashlib.sha256(repr((key, sys.implementation.cache_tag)).encode()).hexdigest()[:20]
        return f"{self._py_func.__name__}-{name}.nbc"


def _digest(sources: str, code: bytes) -> bytes:
    return hashlib.sha256(_toolchain() + sources.encode() + code).digest()


def _dumps(code: Any, classes: list[type]) -> bytes:
    """The signature's classes are pickled as their positions, so they need not be importable."""
    positions = {id(cls): position for position, cls in enumerate(classes)}

    class Pickler(NumbaPickler):
        def persistent_id(self, value: Any) -> int | None:
            return positions.get(id(value))

    Pickler(file := io.BytesIO()).dump(code)
    return file.getvalue()


def _loads(code: bytes, classes: list[type]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> type:
            return classes[position]

    return Unpickler(io.BytesIO(code)).load()
