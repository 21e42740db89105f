"""Machine instructions that numba has no name for. LLVM emulates them where a CPU lacks them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic


@intrinsic
def count(typing_context: Any, cards: Any) -> Any:
    """How many cards a set holds."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(*args)


@intrinsic
def lowest(typing_context: Any, cards: Any) -> Any:
    """The lowest card of a set; 64 for an empty one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), emit


@intrinsic
def store_sets(typing_context: Any, row: Any, start: Any, sets: Any) -> Any:
    """Write 52 numbers from `row[start]` on. Bit k of a card's number says if `sets[k]` has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flags, numbers = ir.VectorType(ir.IntType(1), 64), ir.VectorType(ir.IntType(8), 64)
        total = ir.Constant(numbers, None)
        for place, cards in enumerate(cgutils.unpack_tuple(builder, args[2])):
            weight = ir.Constant(numbers, [1 << place] * 64)
            total = builder.select(builder.bitcast(cards, flags), builder.or_(total, weight), total)
        first_52 = ir.Constant(ir.VectorType(ir.IntType(32), 52), list(range(52)))
        _store(context, builder, row, args, builder.shuffle_vector(total, total, first_52))

    return types.void(row, types.int64, sets), emit


@intrinsic(prefer_literal=True)
def store_bytes(typing_context: Any, row: Any, start: Any, source: Any, length: Any) -> Any:
    """`row[start : start + length] = source[:length]`, for contiguous int8 and a fixed length."""
    if not isinstance(length, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(source)(context, builder, args[2]).data
        numbers = ir.VectorType(ir.IntType(8), length.literal_value)
        loaded = builder.load(builder.bitcast(data, numbers.as_pointer()), align=1)
        _store(context, builder, row, args, loaded)

    return types.void(row, types.int64, source, length), emit


def _store(context: Any, builder: Any, row: Any, args: Any, numbers: Any) -> None:
    """Store a vector of int8 at `args[0][args[1]]`, as the contiguous array's own dtype."""
    if row.layout != "C":
        raise TypeError("vector stores need a contiguous row")
    wide = ir.VectorType(context.get_data_type(row.dtype), numbers.type.count)
    if isinstance(row.dtype, types.Float):
        numbers = builder.sitofp(numbers, wide)
    elif row.dtype.bitwidth > 8:
        numbers = builder.sext(numbers, wide)
    address = builder.gep(context.make_array(row)(context, builder, args[0]).data, [args[1]])
    builder.store(numbers, builder.bitcast(address, wide.as_pointer()), align=1)
