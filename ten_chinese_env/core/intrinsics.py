"""Operations that numba has no name for. LLVM emulates an instruction that a CPU lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic

# Every CPU has quick vectors of 16 numbers, so 52 cards are four of them, the last two overlapping.
_LANES, _CARD_BLOCKS = 16, (0, 16, 32, 36)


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
        numbers = ir.VectorType(ir.IntType(row.dtype.bitwidth), _LANES)
        zeros = ir.Constant(numbers, None)
        for first in _CARD_BLOCKS:
            total = zeros
            for place, cards in enumerate(cgutils.unpack_tuple(builder, args[2])):
                block = builder.trunc(builder.lshr(cards, cards.type(first)), ir.IntType(_LANES))
                held = builder.bitcast(block, ir.VectorType(ir.IntType(1), _LANES))
                weight = builder.select(held, ir.Constant(numbers, 1 << place), zeros)
                total = builder.or_(total, weight)
            _store(builder, total, _vector_at(context, builder, row, args[0], args[1], first))

    return types.void(row, types.int64, sets), emit


@intrinsic
def find_cards(typing_context: Any, row: Any, start: Any, number: Any) -> Any:
    """The set of cards that have `number` among the 52 integers from `row[start]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cards = ir.IntType(64)(0)
        for first in _CARD_BLOCKS:
            block = builder.load(
                _vector_at(context, builder, row, args[0], args[1], first), align=1
            )
            wanted = builder.insert_element(block.type(None), args[2], cards.type(0))
            first_lane = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)
            same = builder.icmp_signed(
                "==", block, builder.shuffle_vector(wanted, wanted, first_lane)
            )
            found = builder.zext(builder.bitcast(same, ir.IntType(_LANES)), cards.type)
            cards = builder.or_(cards, builder.shl(found, cards.type(first)))
        return cards

    return types.int64(row, types.int64, row.dtype), emit


@intrinsic(prefer_literal=True)
def store_bytes(typing_context: Any, row: Any, start: Any, source: Any, length: Any) -> Any:
    """`row[start : start + length] = source[:length]`, for int8 and a fixed length of 8 or more."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    size = length.literal_value
    lanes = _LANES if size >= _LANES else 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for first in (*range(0, size - lanes, lanes), size - lanes):
            origin = _vector_at(context, builder, source, args[2], args[1].type(0), first, lanes)
            target = _vector_at(context, builder, row, args[0], args[1], first, lanes)
            _store(builder, builder.load(origin, align=1), target)

    return types.void(row, types.int64, source, length), emit


@intrinsic
def fill(typing_context: Any, array: Any, number: Any) -> Any:
    """`array.fill(number)` for contiguous int8, which numba's own takes long to compile."""
    if array.layout != "C" or array.dtype != types.int8:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = context.make_array(array)(context, builder, args[0])
        cgutils.memset(builder, found.data, found.nitems, args[1])

    return types.void(array, types.int8), emit


@intrinsic
def borrowed(typing_context: Any, array: Any) -> Any:
    """A view of a kernel's argument that holds no reference to it, and must not leave the kernel.

    numba counts references with an atomic instruction, which is slow for each row of a hot loop.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = context.data_model_manager[array].get_field_position("meminfo")
        return builder.insert_value(args[0], args[0].type.elements[place](None), place)

    return array(array), emit


def _vector_at(
    context: Any, builder: Any, kind: Any, row: Any, start: Any, offset: int, lanes: int = _LANES
) -> Any:
    """A pointer to the vector that begins at `row[start + offset]`."""
    if kind.layout != "C":
        raise TypeError("vector instructions need a contiguous row")
    data = context.make_array(kind)(context, builder, row).data
    address = builder.gep(data, [builder.add(start, start.type(offset))])
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(address, vector.as_pointer())


def _store(builder: Any, integers: Any, address: Any) -> None:
    """Store a vector as the type of number that `address` points to."""
    target = address.type.pointee
    convert = builder.sext if isinstance(target.element, ir.IntType) else builder.sitofp
    builder.store(convert(integers, target), address, align=1)
