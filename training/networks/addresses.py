"""Pointers into float32 arrays, which kernels pass around without counting references.

Nothing checks bounds. An `Address` does not keep its array alive, so take one only of an array that
the kernel was given, or that it returns.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ten_chinese_env.core import intrinsic

Address: TypeAlias = Any  # kernels can index it
ADDRESS_TYPE = types.CPointer(types.float32)


@intrinsic
def address(typing_context: Any, array: Any, indices: Any) -> Any:
    """Where `array[indices]` starts, in a contiguous float32 array."""
    if array.layout != "C" or array.dtype != types.float32:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = cgutils.unpack_tuple(builder, args[1])
        given += [ir.Constant(ir.IntType(64), 0)] * (array.ndim - len(given))
        found = context.make_array(array)(context, builder, args[0])
        return cgutils.get_item_pointer(context, builder, array, found, given)

    return ADDRESS_TYPE(array, types.UniTuple(types.int64, len(indices))), emit


@intrinsic
def after(typing_context: Any, start: Any, offset: Any) -> Any:
    """The address of `start[offset]`."""
    signature = ADDRESS_TYPE(ADDRESS_TYPE, types.int64)
    return signature, lambda context, builder, signature, args: builder.gep(args[0], args[1:])


@intrinsic
def copy(typing_context: Any, target: Any, source: Any, size: Any) -> Any:
    """Copy `size` numbers. For a constant size, that is a few vector instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, args[0], args[1], args[2], 4)

    return types.void(ADDRESS_TYPE, ADDRESS_TYPE, types.int64), emit
