"""Common functions as a few LLVM instructions each.

numba has written them in Python, and compiles that again for each type of argument.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.np.arrayobj import _empty_nd_impl, _parse_shape

from ten_chinese_env.core.intrinsics import intrinsic


@intrinsic
def _int(typing_context: Any, number: Any) -> Any:
    result = number if isinstance(number, types.Integer) else types.int64
    return result(number), lambda context, builder, _, args: context.cast(
        builder, args[0], number, result
    )


def _extreme(replaces: Callable[..., Any]) -> Any:
    """The first of two numbers, unless `replaces(second, first)`."""

    @intrinsic
    def extreme(typing_context: Any, first: Any, second: Any) -> Any:
        kind = typing_context.unify_types(first, second)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(replaces, types.boolean(kind, kind))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return kind(kind, kind), emit

    return extreme


def _allocator(zeroed: bool) -> Any:
    @intrinsic
    def allocate(typing_context: Any, shape: Any, dtype: Any) -> Any:
        kind = types.Array(parse_dtype(dtype), parse_shape(shape), "C")

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sizes = _parse_shape(context, builder, shape, args[0])
            array = _empty_nd_impl(context, builder, kind, sizes)
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        return kind(shape, dtype), emit

    return allocate


# By the function and its number of arguments.
SUBSTITUTES: dict[tuple[Any, int], Any] = {
    (int, 1): _int,
    (max, 2): _extreme(operator.gt),
    (min, 2): _extreme(operator.lt),
    (np.empty, 2): _allocator(zeroed=False),
    (np.zeros, 2): _allocator(zeroed=True),
}
