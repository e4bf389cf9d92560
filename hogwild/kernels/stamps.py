"""A number that only rises, through which one thread hands what it wrote to the others."""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from hogwild.kernels.lanes import address


@intrinsic
def fetch_max(typing: Any, array: Any, i: Any, value: Any) -> Any:
    """Atomically raise `array[i]` to `value`, and return what it was.

    A thread that gets a value also sees all that its writer had written before.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, array, *values[:2])
        return builder.atomic_rmw("max", pointer, values[2], "acq_rel")

    return array.dtype(array, types.intp, array.dtype), lower
