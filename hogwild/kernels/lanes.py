"""One spelling for a float and for a SIMD vector of floats, so that a step rule is written once.

`load(array, i, k)` reads `array[i]` from a 1-D array, `array[i, k]` from a 2-D array, and the
vector `array[i, k, :]` from a 3-D array, whose last axis has LANES entries. Arithmetic broadcasts
floats over vectors. A rule that loops `for k in range(width(array))` thus serves one output with
scalar code, and many outputs LANES at a time. Indices are never wrapped around.

Part of the kernel sources that kernels.jit hashes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike

LANES = 16  # a cache line of float32; fewer would pad small class counts less, but loop more
CACHE_LINE = 64
_HUGE_PAGE, _TLB_REACH = 2 << 20, 128 << 10
_RECYCLED = 16 << 20  # bytes; smaller blocks are often reused, and `np.zeros` clears their padding

Value = Any  # inside a kernel: a float or a vector of floats
_I32 = ir.IntType(32)
_FAST = ("contract", "reassoc", "nsz")


def zeros(n_rows: int, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Rows of the given shape, which start on a cache line.

    Weights are read at random, so a table beyond the reach of the first TLB is laid on huge pages.
    NumPy asks for those only in allocations of two such pages or more.
    """
    size = n_rows * math.prod(shape) * np.dtype(dtype).itemsize
    if len(shape) < 2 and size < _TLB_REACH:
        return np.zeros((n_rows, *shape), dtype)
    alignment = _HUGE_PAGE if size >= _TLB_REACH else CACHE_LINE
    raw = (np.empty if size < _RECYCLED else np.zeros)(size + 2 * alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    if size < _RECYCLED:
        raw[start : start + size] = 0
    return raw[start : start + size].view(dtype).reshape(n_rows, *shape)


def shape_for(n_outputs: int) -> tuple[int, ...]:
    """The shape of one row that holds this many outputs."""
    return () if n_outputs == 1 else (-(-n_outputs // LANES), LANES)


def unpack(array: np.ndarray, n_outputs: int) -> np.ndarray:
    """A view of shape (rows, n_outputs), without the padding."""
    return array.reshape(len(array), math.prod(array.shape[1:]))[:, :n_outputs]


def pack(columns: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A copy of an array of shape (rows, outputs) in the layout that `load` reads."""
    packed = zeros(len(columns), shape_for(columns.shape[1]), dtype)
    unpack(packed, columns.shape[1])[:] = columns
    return packed


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")

    def unify(self, typing: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float) else None


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _element(kind: Any) -> Any:
    return getattr(kind, "dtype", kind)


def _entry_type(array: Any) -> Any:
    """What `load` returns. Bytes, which hold labels, are read as floats."""
    dtype = types.float32 if array.dtype == types.int8 else array.dtype
    return _Vector(dtype) if array.ndim == 3 else dtype


def _common_type(*kinds: Any) -> Any:
    """Vectors set the precision where there are any, so that constants do not widen them."""
    vectors = [kind.dtype for kind in kinds if isinstance(kind, _Vector)]
    dtype = types.float64 if types.float64 in (vectors or kinds) else types.float32
    return _Vector(dtype) if vectors else dtype


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if not isinstance(target, _Vector):
        return context.cast(builder, value, source, target)
    vector = context.get_value_type(target)
    if not isinstance(source, _Vector):
        value = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(vector(None), value, _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))
    if source == target:
        return value
    return (builder.fpext if target.dtype == types.float64 else builder.fptrunc)(value, vector)


@lower_cast(types.Float, _Vector)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _convert(context, builder, value, source, target)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to an LLVM intrinsic or a C function."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _is_double(value: Any) -> bool:
    return isinstance(getattr(value.type, "element", value.type), ir.DoubleType)


def _suffix(value: Any) -> str:
    count = f"v{LANES}" if isinstance(value.type, ir.VectorType) else ""
    return count + ("f64" if _is_double(value) else "f32")


def _math(builder: Any, name: str, *values: Any) -> Any:
    return call(builder, f"llvm.{name}.{_suffix(values[0])}", values[0].type, *values)


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def _constant(kind: Any, number: float) -> Any:
    return kind([number] * LANES) if isinstance(kind, ir.VectorType) else kind(number)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        result = signature.return_type
        return emit(builder, *(_convert(context, builder, *pair, result) for pair in pairs))

    return lower


def _binary_operator(instruction: str, *operators: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _common_type(left, right) if _Vector in (type(left), type(right)) else None

    lower = _lowering(lambda builder, *pair: getattr(builder, instruction)(*pair, flags=_FAST))
    for function in operators:
        type_callable(function)(lambda context: typer)
        for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            lower_builtin(function, *pair)(lower)


def _unary_operator(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda x: x if isinstance(x, _Vector) else None)
    lower_builtin(function, _Vector)(_lowering(emit))


_binary_operator("fadd", operator.add, operator.iadd)
_binary_operator("fsub", operator.sub, operator.isub)
_binary_operator("fmul", operator.mul, operator.imul)
_binary_operator("fdiv", operator.truediv)
_unary_operator(operator.neg, lambda builder, x: builder.fneg(x))
_unary_operator(abs, lambda builder, x: _math(builder, "fabs", x))


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    return _common_type(*kinds)(*kinds), _lowering(emit)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(comparison, x, y), x, y)


@intrinsic
def maximum(typing: Any, x: Any, y: Any) -> Any:
    return _elementwise(_pick(">"), x, y)


@intrinsic
def minimum(typing: Any, x: Any, y: Any) -> Any:
    return _elementwise(_pick("<"), x, y)


@intrinsic
def if_positive(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, test: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, test.type(None)), *choices)

    return _elementwise(emit, test, then, otherwise)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _elementwise(lambda builder, x: _math(builder, "sqrt", x), x)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme: its chain of dependent operations is shorter than Horner's."""
    terms = [_constant(x.type, coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        paired = [_math(builder, "fmuladd", high, x, low) for low, high in pairs]
        terms, x = paired + terms[2 * len(paired) :], builder.fmul(x, x)
    return terms[0]


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """Unlike libm's, this vectorises. It saturates well short of overflow and of denormals."""

    def emit(builder: Any, x: Any) -> Any:
        bits, mantissa, limit, n_terms = (64, 52, 300, 12) if _is_double(x) else (32, 23, 40, 7)
        x = _pick("<")(builder, _constant(x.type, limit), x)
        x = _pick(">")(builder, _constant(x.type, -limit), x)
        twos = _math(builder, "rint", builder.fmul(x, _constant(x.type, 1 / math.log(2))))
        rest = _math(builder, "fmuladd", twos, _constant(x.type, -math.log(2)), x)
        series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(n_terms)])
        integer = _like(x, ir.IntType(bits))
        exponent = builder.shl(builder.fptosi(twos, integer), _constant(integer, mantissa))
        return builder.bitcast(builder.add(builder.bitcast(series, integer), exponent), x.type)

    return _elementwise(emit, x)


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """Unlike libm's, this vectorises. It is finite at 0, so that 0 · log(0) is 0."""

    def emit(builder: Any, x: Any) -> Any:
        bits, mantissa, n_terms = (64, 52, 8) if _is_double(x) else (32, 23, 4)
        integer, one = _like(x, ir.IntType(bits)), _constant(x.type, 1.0)
        pattern, shift = builder.bitcast(x, integer), _constant(integer, mantissa)
        lowest = builder.bitcast(_constant(x.type, math.sqrt(0.5)), integer)
        twos = builder.ashr(builder.sub(pattern, lowest), shift)
        rest = builder.bitcast(builder.sub(pattern, builder.shl(twos, shift)), x.type)
        ratio = builder.fdiv(builder.fsub(rest, one), builder.fadd(rest, one))
        odd = [2 / (2 * n + 1) for n in range(n_terms)]
        series = builder.fmul(ratio, _polynomial(builder, builder.fmul(ratio, ratio), odd))
        twos = builder.sitofp(twos, x.type)
        return _math(builder, "fmuladd", twos, _constant(x.type, math.log(2)), series)

    return _elementwise(emit, x)


def _reduction(x: Any, name: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(x, _Vector):
            return values[0]
        element = values[0].type.element
        start = [element(0.0)] if name == "fadd" else []
        function = f"llvm.vector.reduce.{name}.{_suffix(values[0])}"
        result = call(builder, function, element, *start, values[0])
        result.fastmath.add("reassoc" if start else "nnan")
        return result

    return _element(x)(x), lower


@intrinsic
def lane_sum(typing: Any, x: Any) -> Any:
    return _reduction(x, "fadd")


@intrinsic
def lane_max(typing: Any, x: Any) -> Any:
    return _reduction(x, "fmax")


@intrinsic
def rounded(typing: Any, x: Any, like: Any) -> Any:
    """`x` in the precision of another value, or of an array."""
    result = _Vector(_element(like)) if isinstance(x, _Vector) else _element(like)
    return result(x, like), lambda c, b, _, values: _convert(c, b, values[0], x, result)


@intrinsic
def zero(typing: Any, array: Any) -> Any:
    """A zero of the type that `load` returns for this array."""
    result = _entry_type(array)
    return result(array), lambda context, *_: context.get_value_type(result)(None)


@intrinsic
def width(typing: Any, array: Any) -> Any:
    """How many values of `k` there are: a compile-time 1 for a 1-D array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.ndim == 1:
            return context.get_constant(types.intp, 1)
        return builder.extract_value(context.make_array(array)(context, builder, *values).shape, 1)

    return types.intp(array), lower


def address(context: Any, builder: Any, array: Any, value: Any, i: Any, k: Any = None) -> Any:
    """Emit the address of what `load` reads. Only the first axis may have gaps."""
    struct = context.make_array(array)(context, builder, value)
    if array.ndim == 1:
        return builder.gep(struct.data, [i], inbounds=True)
    row = builder.mul(i, builder.extract_value(struct.strides, 0))
    start = builder.gep(struct.data, [row], inbounds=True, source_etype=ir.IntType(8))
    start = builder.bitcast(start, struct.data.type)
    if k is None:
        return start
    return builder.gep(start, [builder.mul(k, k.type(LANES)) if array.ndim == 3 else k])


def _pointer(context: Any, builder: Any, array: Any, values: Any) -> Any:
    if context.enable_boundscheck:
        shape = context.make_array(array)(context, builder, values[0]).shape
        for axis in range(min(array.ndim, 2)):
            cgutils.do_boundscheck(
                context, builder, values[1 + axis], builder.extract_value(shape, axis)
            )
    pointer = address(context, builder, array, *values[:3])
    if array.ndim < 3:
        return pointer
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, LANES).as_pointer())


@intrinsic
def load(typing: Any, array: Any, i: Any, k: Any) -> Any:
    result = _entry_type(array)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values)
        value = builder.load(pointer, align=array.dtype.bitwidth // 8)
        if array.dtype == types.int8:
            return builder.sitofp(value, context.get_value_type(result))
        return value

    return result(array, types.intp, types.intp), lower


def _writer(array: Any, value: Any, emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        converted = _convert(context, builder, values[3], value, _entry_type(array))
        pointer = _pointer(context, builder, array, values)
        emit(builder, pointer, converted, array.dtype.bitwidth // 8)

    return types.void(array, types.intp, types.intp, value), lower


@intrinsic
def store(typing: Any, array: Any, i: Any, k: Any, value: Any) -> Any:
    return _writer(array, value, lambda builder, to, x, align: builder.store(x, to, align=align))


@intrinsic
def add(typing: Any, array: Any, i: Any, k: Any, value: Any) -> Any:
    def emit(builder: Any, pointer: Any, x: Any, align: int) -> None:
        total = builder.fadd(builder.load(pointer, align=align), x, flags=("contract",))
        builder.store(total, pointer, align=align)

    return _writer(array, value, emit)


@intrinsic
def add_atomically(typing: Any, array: Any, i: Any, k: Any, value: Any) -> Any:
    def emit(builder: Any, pointer: Any, x: Any, align: int) -> None:
        if array.ndim < 3:
            builder.atomic_rmw("fadd", pointer, x, "monotonic")
            return
        first = builder.bitcast(pointer, x.type.element.as_pointer())
        with cgutils.for_range(builder, _I32(LANES)) as loop:
            part = builder.extract_element(x, loop.index)
            builder.atomic_rmw("fadd", builder.gep(first, [loop.index]), part, "monotonic")

    return _writer(array, value, emit)
