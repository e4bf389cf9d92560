"""The one `prange` loop, and how every task in the package reaches it.

The loop calls a task by address. So it is compiled once rather than once per task, tasks may nest
tuples, and plain threads can run the same code where Numba's pool is unsafe.
"""

import contextlib
import functools
import threading
from typing import Any, Protocol

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.ufunc import parallel

from hogwild.kernels import host
from hogwild.kernels.intrinsics import fetch_add
from hogwild.kernels.jit import cached, inlined
from hogwild.kernels.pipeline import KernelCompiler

# Costs are counted in visits to one non-zero, about a nanosecond each.
_COST_PER_THREAD = 50_000  # below this, waking a thread takes longer than the work it is given
_COST_PER_GRAIN = 200_000  # balance between threads against traffic on the shared cursor
_COST_PER_LAUNCH = 50_000_000  # how soon Ctrl-C is seen against how often threads are joined
_CURSOR_SPACING = 8  # a cache line

_I64 = ir.IntType(64)


class Task(Protocol):
    def work(self, thread: int, start: int, stop: int) -> None:
        """Handle items [start, stop). One thread may get many such ranges."""


def available_threads(n_jobs: int | None = None) -> int:
    """The most threads that `n_jobs` allows.

    None keeps to the host's limits. Negative numbers count back from all cores, as in joblib.
    """
    cores = min(host.cpu_count(), numba.config.NUMBA_NUM_THREADS)
    if n_jobs is None:
        return min(cores, host.thread_limit())
    if n_jobs < 0:
        return max(1, cores + 1 + n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs=0 means no threads; use None, -1 or a positive number")
    return min(n_jobs, numba.config.NUMBA_NUM_THREADS)


def threads_for(cost: float, limit: int) -> int:
    """How many threads a job of this cost can keep busy."""
    return max(1, min(limit, int(cost // _COST_PER_THREAD)))


def run(task: Task, n_items: int, n_threads: int, cost: float, grain: int | None = None) -> None:
    """Hand out the items in ranges of `grain` to threads numbered below `n_threads`.

    `cost` is that of all items together. Where a grain is given, all `n_threads` threads start, and
    take the items in order. Otherwise each has a part of its own, which stays in its cache from
    one run to the next, and then helps with the others.
    """
    item_cost, n_parts = max(cost / max(n_items, 1), 1.0), 1
    if grain is None:
        n_threads = n_parts = threads_for(cost, n_threads)
        grain = int(min(_COST_PER_GRAIN, cost / (4 * n_threads)) / item_cost) + 1
    stride = grain * n_threads * (int(_COST_PER_LAUNCH / (grain * item_cost)) + 1)
    for start in range(0, n_items, stride):
        cursors = np.zeros(n_parts * _CURSOR_SPACING, np.int64)
        _start((task, cursors, start, min(start + stride, n_items), grain), n_threads)
        if cursors[1]:
            raise RuntimeError(f"the kernel {type(task).__name__} raised an exception")


def _start(job: tuple[Any, ...], n_threads: int) -> None:
    if n_threads == 1:
        _launch(job, 0, 0)
    elif host.pool_is_safe():
        _start_in_pool(job, n_threads)
    else:
        _start_in_plain_threads(job, n_threads)


def _start_in_pool(job: tuple[Any, ...], n_threads: int) -> None:
    # The public forms of these take a lock that is shared with forked processes.
    previous = parallel._get_num_threads()
    try:
        parallel._set_num_threads(min(n_threads, numba.config.NUMBA_NUM_THREADS))
        _launch(job, _fan_out_address(), n_threads)
    finally:
        parallel._set_num_threads(previous)


def _start_in_plain_threads(job: tuple[Any, ...], n_threads: int) -> None:
    task, cursors, _, _, grain = job
    _launch((task, cursors.copy(), 0, 0, grain), 0, 0)  # compile where errors reach the caller
    with contextlib.ExitStack() as joins:
        # Python may refuse new threads while it shuts down. Those that run take all the items.
        with contextlib.suppress(RuntimeError):
            for thread in range(1, n_threads):
                helper = threading.Thread(target=_launch, args=(job, 0, thread))
                helper.start()
                joins.callback(helper.join)
        _launch(job, 0, 0)


@inlined
def _drain(job: tuple[Any, ...], thread: int) -> None:
    task, cursors, first, last, grain = job
    n_parts = len(cursors) // _CURSOR_SPACING
    for turn in range(n_parts):
        part = (thread + turn) % n_parts
        begin = first + (last - first) * part // n_parts
        end = first + (last - first) * (part + 1) // n_parts
        while True:
            start = begin + fetch_add(cursors, part * _CURSOR_SPACING, grain)
            if start >= end:
                break
            task.work(thread, start, min(start + grain, end))


@intrinsic
def _call(typing: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function `void(int64, int64, int64)` at an address."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = ir.FunctionType(ir.VoidType(), [_I64] * 3).as_pointer()
        builder.call(builder.inttoptr(values[0], pointer), values[1:])

    return types.void(*[types.int64] * 4), lower


@intrinsic
def _addresses(typing: Any, job: Any) -> Any:
    """The addresses of a C function that drains a job, and of the job on the caller's stack."""
    drain = _drain.compile((job, types.int64))  # type: ignore[attr-defined]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, values[0])
        entry = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [_I64] * 3), "entry")
        entry.linkage = "internal"
        body = ir.IRBuilder(entry.append_basic_block())
        loaded = body.load(body.inttoptr(entry.args[0], slot.type))
        context.add_linking_libs([drain.library])
        status, _ = context.call_internal_no_propagate(
            body, drain.fndesc, types.void(*drain.fndesc.argtypes), [loaded, entry.args[1]]
        )
        with body.if_then(status.is_error):  # only under NUMBA_BOUNDSCHECK
            cursor = context.make_array(job[1])(context, body, body.extract_value(loaded, 1))
            body.store(_I64(1), body.gep(cursor.data, [_I64(1)]))
        body.ret_void()
        pair = [builder.ptrtoint(entry, _I64), builder.ptrtoint(slot, _I64)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(types.int64, 2)(job), lower


@cached(parallel=True)
def _fan_out(entry: int, job: int, n_threads: int) -> None:
    for thread in numba.prange(n_threads):
        _call(entry, job, thread, 0)


@functools.cache
def _fan_out_address() -> int:
    signature = (types.int64,) * 3
    _fan_out.compile(signature)
    return types.CompileResultWAP(_fan_out.overloads[signature]).address


@cached(no_cfunc_wrapper=True, _nrt=False, pipeline_class=KernelCompiler)
def _launch(job: tuple[Any, ...], fan_out: int, threads: int) -> None:
    """Run a job on `threads` threads of the pool or, with no `fan_out`, as thread `threads`."""
    entry, payload = _addresses(job)
    if fan_out:
        _call(fan_out, entry, payload, threads)
    else:
        _call(entry, payload, threads, 0)


def cache_folder() -> str | None:
    """Where compiled kernels are kept, if anywhere is writable."""
    return _launch.stats.cache_path
