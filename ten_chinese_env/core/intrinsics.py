"""Operations that numba has no name for. LLVM emulates an instruction that a CPU lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic

# 52 cards are two overlapping vectors, which LLVM splits further if a CPU's own are shorter. It can
# crash on a vector of booleans whose length is not a power of two.
_LANES, _CARD_BLOCKS = 32, (0, 20)
_CARDS, _RANKS = 52, 13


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
            same = builder.icmp_signed("==", block, _repeated(builder, args[2], _LANES))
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
def count_ranks(typing_context: Any, counts: Any, cards: Any) -> Any:
    """Add 1 to each of 13 int8 `counts` whose rank has a card in the set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _vector_at(context, builder, counts, args[0], args[1].type(0), 0, _RANKS)
        ones = _repeated(builder, ir.IntType(8)(1), _CARDS)
        added = builder.trunc(_best_of_each_rank(builder, ones, args[1]), place.type.pointee)
        builder.store(builder.add(builder.load(place, align=1), added), place, align=1)

    return types.void(counts, types.int64), emit


@intrinsic
def raise_ranks(typing_context: Any, maxima: Any, cards: Any, values: Any, less: Any) -> Any:
    """Raise each of 13 int8 `maxima` to the value, less `less`, of its rank's cards in the set.

    Neither `maxima` nor `less` may be negative.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _vector_at(context, builder, maxima, args[0], args[1].type(0), 0, _RANKS)
        by_card = _vector_at(context, builder, values, args[2], args[1].type(0), 0, _CARDS)
        best = _best_of_each_rank(builder, builder.load(by_card, align=1), args[1])
        offered = builder.sub(best, _repeated(builder, args[3], _RANKS))
        raised = _larger(builder, builder.sext(builder.load(place, align=1), best.type), offered)
        builder.store(builder.trunc(raised, place.type.pointee), place, align=1)

    return types.void(maxima, types.int64, values, types.int32), emit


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


def _best_of_each_rank(builder: Any, numbers: Any, cards: Any) -> Any:
    """From an int8 for each card to an int32 for each rank: its largest in the set, or else 0."""
    held = builder.bitcast(cards, ir.VectorType(ir.IntType(1), 64))
    padded = _resized(builder, numbers, 64)
    ranks = ir.VectorType(ir.IntType(32), 16)
    four_suits = builder.bitcast(builder.select(held, padded, padded.type(None)), ranks)
    best = ranks(None)
    for suit in range(4):
        byte = builder.ashr(builder.shl(four_suits, ranks(8 * suit)), ranks(24))
        best = _larger(builder, best, byte)
    return _resized(builder, best, _RANKS)


def _larger(builder: Any, these: Any, those: Any) -> Any:
    return builder.select(builder.icmp_signed(">", these, those), these, those)


def _repeated(builder: Any, number: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, 1)(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), lanes)(None))


def _resized(builder: Any, vector: Any, lanes: int) -> Any:
    """A vector cut to a length, or padded with zeros."""
    indices = [min(lane, vector.type.count) for lane in range(lanes)]
    places = ir.VectorType(ir.IntType(32), lanes)(indices)
    return builder.shuffle_vector(vector, vector.type(None), places)


def _store(builder: Any, integers: Any, address: Any) -> None:
    """Store a vector as the type of number that `address` points to."""
    target = address.type.pointee
    convert = builder.sext if isinstance(target.element, ir.IntType) else builder.sitofp
    builder.store(convert(integers, target), address, align=1)
