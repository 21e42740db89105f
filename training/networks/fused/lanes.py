"""SIMD for the kernels: 32 floats in vector registers. No bounds are checked."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from ten_chinese_env.core import intrinsic
from training.networks.addresses import ADDRESS_TYPE

LANES = 32
Lanes: TypeAlias = Any

_FUSE = ("contract",)  # a product and a sum may become one instruction


class _LanesType(types.Type):
    pass


class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


register_model(_LanesType)(_LanesModel)
_LANES, _VECTOR = _LanesType("Lanes"), ir.VectorType(ir.FloatType(), LANES)


def _emitting(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, signature, args: emit(builder, *args)


def _vector_at(builder: Any, start: Any, offset: Any, size: int = LANES) -> Any:
    vector = ir.VectorType(ir.FloatType(), size)
    return builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())


@intrinsic
def zeros(typing_context: Any) -> Any:
    return _emitting(_LANES(), lambda builder: ir.Constant(_VECTOR, None))


@intrinsic
def load(typing_context: Any, start: Any, offset: Any) -> Any:
    def emit(builder: Any, start: Any, offset: Any) -> Any:
        return builder.load(_vector_at(builder, start, offset), align=4)

    return _emitting(_LANES(ADDRESS_TYPE, types.int64), emit)


@intrinsic
def store(typing_context: Any, start: Any, offset: Any, lanes: Any) -> Any:
    def emit(builder: Any, start: Any, offset: Any, lanes: Any) -> None:
        builder.store(lanes, _vector_at(builder, start, offset), align=4)

    return _emitting(types.void(ADDRESS_TYPE, types.int64, lanes), emit)


@intrinsic
def add_scaled(typing_context: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """`total + scale * lanes`."""

    def emit(builder: Any, total: Any, scale: Any, lanes: Any) -> Any:
        first = ir.Constant(lanes.type, None)
        first = builder.insert_element(first, scale, ir.Constant(ir.IntType(32), 0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes.type.count), None)
        scaled = builder.fmul(builder.shuffle_vector(first, first, everywhere), lanes, flags=_FUSE)
        return builder.fadd(total, scaled, flags=_FUSE)

    return _emitting(lanes(lanes, types.float32, lanes), emit)


@intrinsic
def where_above(typing_context: Any, these: Any, those: Any, lanes: Any) -> Any:
    """`lanes`, but zero where `these <= those`. As in torch's ReLU, a NaN gets through."""

    def emit(builder: Any, these: Any, those: Any, lanes: Any) -> Any:
        below = builder.fcmp_ordered("<=", these, those)
        return builder.select(below, ir.Constant(lanes.type, None), lanes)

    return _emitting(lanes(lanes, lanes, lanes), emit)


@intrinsic
def dot(typing_context: Any, these: Any, those: Any) -> Any:
    def emit(builder: Any, these: Any, those: Any) -> Any:
        sums, size = builder.fmul(these, those), LANES
        while size := size // 2:
            index = ir.VectorType(ir.IntType(32), size)
            halves = (ir.Constant(index, list(range(at, at + size))) for at in (0, size))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in halves))
        return builder.extract_element(sums, ir.Constant(ir.IntType(32), 0))

    return _emitting(types.float32(_LANES, _LANES), emit)


def _unequal(builder: Any, start: Any, offset: Any, others: Any) -> Any:
    numbers = builder.load(_vector_at(builder, start, offset, 16), align=4)
    flags = builder.fcmp_unordered("!=", numbers, others)
    return builder.zext(builder.bitcast(flags, ir.IntType(16)), ir.IntType(64))


@intrinsic
def nonzero_of_16(typing_context: Any, start: Any, offset: Any) -> Any:
    """A set of bits: which of the 16 numbers from `start[offset]` on are not zero."""

    def emit(builder: Any, start: Any, offset: Any) -> Any:
        return _unequal(builder, start, offset, ir.VectorType(ir.FloatType(), 16)(None))

    return _emitting(types.int64(ADDRESS_TYPE, types.int64), emit)


@intrinsic
def unequal_of_16(typing_context: Any, one: Any, two: Any, offset: Any) -> Any:
    """A set of bits: where the 16 numbers from `offset` on differ in two rows."""

    def emit(builder: Any, one: Any, two: Any, offset: Any) -> Any:
        others = builder.load(_vector_at(builder, two, offset, 16), align=4)
        return _unequal(builder, one, offset, others)

    return _emitting(types.int64(ADDRESS_TYPE, ADDRESS_TYPE, types.int64), emit)


@intrinsic
def drop_lowest(typing_context: Any, bits: Any) -> Any:
    """A set without its lowest member. numba's own `bits - 1` is undefined for bit 63 alone."""

    def emit(builder: Any, bits: Any) -> Any:
        return builder.and_(bits, builder.sub(bits, ir.Constant(bits.type, 1)))

    return _emitting(types.int64(types.int64), emit)
