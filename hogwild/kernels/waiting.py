"""The wait for the compiler: a terminal is told of it, and timings can leave it out."""

import contextlib
import contextvars
import gc
import sys
import time
from collections.abc import Iterator

NOTICE = "hogwild: compiling for this machine; later runs reuse the result"
_is_told = False
_seconds = contextvars.ContextVar("seconds", default=0.0)  # each thread has its own


def clock() -> float:
    """Seconds, on a clock that stands still while this thread compiles."""
    return time.perf_counter() - _seconds.get()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Numba's lock lets one thread in at a time."""
    global _is_told
    with contextlib.suppress(AttributeError, OSError, ValueError):  # no stream, or a closed one
        if not _is_told and sys.stderr.isatty():
            _is_told = True
            print(NOTICE, file=sys.stderr, flush=True)
    start, collecting = time.perf_counter(), gc.isenabled()
    gc.disable()  # the compiler's many objects would set off sweeps through all of the host's
    try:
        yield
    finally:
        _seconds.set(_seconds.get() + time.perf_counter() - start)
        if collecting:
            gc.enable()
