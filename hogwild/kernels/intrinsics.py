"""Prefetches, counters, spin locks and a fused multiply-add, which Numba lacks."""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from hogwild.kernels.jit import inlined
from hogwild.kernels.lanes import address, call, width

_I32 = ir.IntType(32)
_SPINS_BEFORE_YIELD = 200  # a system call against a wait on a holder that has lost its core


@intrinsic
def _prefetch(typing: Any, array: Any, i: Any, k: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if array != types.none:
            pointer = address(context, builder, array, *values)
            line = builder.bitcast(pointer, ir.IntType(8).as_pointer())
            call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp, types.intp), lower


@inlined
def prefetch(array: np.ndarray | None, i: int) -> None:
    """Start to fetch the line of `array[i]`. Any index is harmless, as is None for the array."""
    _prefetch(array, i, 0)


@inlined
def prefetch_all(array: np.ndarray, i: int) -> None:
    """The same for every line of a row of vectors."""
    for k in range(width(array) if array.ndim == 3 else 1):
        _prefetch(array, i, k)


def _atomic(array: Any, result: Any, emit: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, address(context, builder, array, *values[:2]), values[2])

    return result(array, types.intp, array.dtype), lower


@intrinsic
def fetch_add(typing: Any, array: Any, i: Any, value: Any) -> Any:
    return _atomic(array, array.dtype, lambda b, at, x: b.atomic_rmw("add", at, x, "monotonic"))


@intrinsic
def fetch_max(typing: Any, array: Any, i: Any, value: Any) -> Any:
    """A thread that gets a value also sees all that its writer had written before."""
    return _atomic(array, array.dtype, lambda b, at, x: b.atomic_rmw("max", at, x, "acq_rel"))


@intrinsic
def _exchange(typing: Any, array: Any, i: Any, value: Any) -> Any:
    return _atomic(array, array.dtype, lambda b, at, x: b.atomic_rmw("xchg", at, x, "acquire"))


@intrinsic
def _holds(typing: Any, array: Any, i: Any, value: Any) -> Any:
    def emit(builder: Any, at: Any, x: Any) -> Any:
        return builder.icmp_unsigned("==", builder.load_atomic(at, "monotonic", 1), x)

    return _atomic(array, types.boolean, emit)


@intrinsic
def _publish(typing: Any, array: Any, i: Any, value: Any) -> Any:
    def emit(builder: Any, at: Any, x: Any) -> None:
        builder.store_atomic(x, at, "release", 1)

    return _atomic(array, types.void, emit)


@intrinsic
def fused_multiply_add(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """x · y + z, rounded once."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, "llvm.fma.f64", values[0].type, *values)

    return types.float64(*[types.float64] * 3), lower


@intrinsic
def _yield_core(typing: Any) -> Any:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    return types.int32(), lambda context, builder, *_: call(builder, name, _I32)


@inlined
def acquire(locks: np.ndarray, i: int) -> None:
    """Take the one-byte lock `locks[i]`. Waiters only read it, so they do not slow the holder."""
    while _exchange(locks, i, 1):
        spins = 0
        while _holds(locks, i, 1):
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                _yield_core()


@inlined
def release(locks: np.ndarray, i: int) -> None:
    _publish(locks, i, 0)
