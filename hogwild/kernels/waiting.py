"""The wait for the compiler: a terminal is told of it, and timings can leave it out."""

import contextlib
import gc
import sys
import time
from collections.abc import Iterator

NOTICE = "hogwild: compiling for this machine; later runs reuse the result"
_seconds = 0.0


def clock() -> float:
    """Seconds, on a clock that stands still while kernels compile."""
    return time.perf_counter() - _seconds


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Numba's lock lets one thread in at a time."""
    global _seconds
    with contextlib.suppress(AttributeError, OSError, ValueError):  # no stream, or a closed one
        if not _seconds and sys.stderr.isatty():
            print(NOTICE, file=sys.stderr, flush=True)
    start, collecting = time.perf_counter(), gc.isenabled()
    gc.disable()  # the compiler's many objects would set off sweeps through all of the host's
    try:
        yield
    finally:
        _seconds += time.perf_counter() - start
        if collecting:
            gc.enable()
