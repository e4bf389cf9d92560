"""What the program around us allows: how many threads, and whether Numba's pool is safe."""

import contextlib
import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numba
from numba.np.ufunc import parallel
from threadpoolctl import ThreadpoolController

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_FLAGS_FIELD = 6  # of /proc/self/stat, after the program's name
_IMPORTER = os.getpid()

cpu_count = functools.cache(joblib.cpu_count)  # unlike Numba, joblib sees CPU quotas


def thread_limit() -> int:
    """The least of OMP_NUM_THREADS, `threadpool_limits` and `numba.set_num_threads`."""
    limits = [runtime.num_threads for runtime in _openmp_runtimes()]
    # Starting Numba's pool resets the runtime that it uses, so the variable is read as well.
    if (variable := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()).isdigit():
        limits.append(int(variable))
    if parallel._is_initialized:
        limits.append(parallel._get_num_threads())
    return min(filter(None, limits), default=cpu_count())


@functools.cache
def _openmp_runtimes() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads would ignore `n_jobs`, and spin on the cores that ours need.

    The limit is the whole process's. Of fits that overlap, only the first sets and lifts it.
    """
    raised = [(blas, count) for blas in _blas_libraries() if (count := blas.num_threads) > 1]
    try:
        for blas, _ in raised:
            blas.set_num_threads(1)
        yield
    finally:
        for blas, count in raised:
            blas.set_num_threads(count)


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def pool_is_safe() -> bool:
    """Other libraries share the pool, so it matters what they may have done, or be doing."""
    layer = _pool_layer()
    if layer == "workqueue":  # aborts the process when two threads enter it
        return threading.active_count() == 1
    # GNU OpenMP kills or hangs a forked child.
    return layer != "omp" or (os.getpid() == _IMPORTER and not _forked_before_import())


@functools.cache
def _pool_layer() -> str:
    with start_method_left_open():
        numba.get_num_threads()  # starts the pool
    return numba.threading_layer()


@contextlib.contextmanager
def start_method_left_open() -> Iterator[None]:
    """Numba and tqdm each make a process lock, after which `set_start_method` would raise."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    yield
    if chosen is None:
        multiprocessing.set_start_method(None, force=True)


@functools.cache
def _forked_before_import() -> bool:
    """Only Linux can tell, and only there does Numba use GNU OpenMP."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return multiprocessing.parent_process() is not None
    return bool(int(fields[_FLAGS_FIELD]) & _FORKED_WITHOUT_EXEC)
