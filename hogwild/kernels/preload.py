"""The little that must load with the package, though all else waits for its first use."""

# These cannot be imported once the main thread has ended, and scikit-learn needs them.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import contextlib
import ctypes
import importlib.util
from pathlib import Path


def load_openmp() -> None:
    """Load scikit-learn's OpenMP runtime: `threadpool_limits` acts only on loaded ones."""
    package = importlib.util.find_spec("sklearn")
    if package and package.origin:
        for library in Path(package.origin).parent.glob("utils/_openmp_helpers.*"):
            with contextlib.suppress(OSError):  # its sources lie beside it
                ctypes.CDLL(str(library))
