"""Vector operations for the search kernels, in portable LLVM.

A *tile* holds `LANES` points column by column, so that one instruction serves many points.
Distances are sums of squared differences. Unlike |a|² + |b|² − 2ab, they survive any offset,
are 0 between copies, and do not depend on which rows are searched together.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32  # points in a tile
GROUP = 4  # queries measured against a tile at once
RUN = 16  # places of a neighbour list that one instruction shifts
_LINE = 16  # floats in a cache line
_STRETCH = 64  # columns between two checks of whether any sum is still below its limit

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_TURN, _GROUP = types.UniTuple(types.intp, 2), types.UniTuple(types.intp, GROUP)
_intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument


@_intrinsic
def measure(
    typing: Any, tiles: Any, tile: Any, queries: Any, group: Any, out: Any, limits: Any
) -> Any:
    """out[g, lane] = squared distance from queries[group[g]] to that lane of tiles[tile[0]].

    A sum may be left unfinished once it has reached limits[g]. Meanwhile tiles[tile[1]] is
    fetched into the cache.
    """
    signature = types.void(tiles, _TURN, queries, _GROUP, out, types.UniTuple(types.float32, GROUP))
    return signature, partial(_emit_tile_sums, differences=True)


@_intrinsic
def multiply(typing: Any, tiles: Any, tile: Any, queries: Any, group: Any, out: Any) -> Any:
    """As `measure`, for dot products."""
    signature = types.void(tiles, _TURN, queries, _GROUP, out)
    return signature, partial(_emit_tile_sums, differences=False)


def _emit_tile_sums(
    context: Any, builder: Any, signature: Any, arguments: Any, *, differences: bool
) -> None:
    address = _addresser(context, builder, signature, arguments)
    # Without AVX-512's 32 wide registers, the sums fit only half a tile at a time.
    step = LANES if "+avx512f" in context.codegen().magic_tuple()[2] else LANES // 2
    vector = ir.VectorType(_FLOAT, step)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{step}f32"
    )
    shape = context.make_array(signature.args[0])(context, builder, arguments[0]).shape
    width = builder.extract_value(shape, 1)
    rows = [address(2, builder.extract_value(arguments[3], g), 0) for g in range(GROUP)]
    tile, upcoming = cgutils.unpack_tuple(builder, arguments[1])

    def add_column(column: Any, lane: int, sums: list[Any]) -> None:
        points = _load(builder, address(0, tile, column, lane), vector)
        for line in range(lane, lane + step, _LINE):
            _prefetch(builder, address(0, upcoming, column, line))
        for row, total in zip(rows, sums, strict=True):
            value = _spread(builder, builder.load(builder.gep(row, [column])), step)
            factors = [builder.fsub(points, value)] * 2 if differences else [points, value]
            builder.store(builder.call(multiply_add, [*factors, builder.load(total)]), total)

    for lane in range(0, LANES, step):
        sums = [cgutils.alloca_once_value(builder, vector([0.0] * step)) for _ in rows]
        done, stretch = builder.append_basic_block(), width.type(_STRETCH)
        with cgutils.for_range_slice(builder, width.type(0), width, stretch) as (first, _):
            stop = builder.add(first, stretch)
            more = builder.icmp_signed("<", stop, width)
            with cgutils.for_range(builder, builder.select(more, stop, width), first) as loop:
                add_column(loop.index, lane, sums)
            with builder.if_then(builder.not_(more)):
                builder.branch(done)
            if differences:
                with builder.if_then(_none_below(builder, sums, arguments[5])):
                    builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)
        for g, total in enumerate(sums):
            _store(builder, builder.load(total), address(4, g, lane))


def _none_below(builder: Any, sums: list[Any], limits: Any) -> Any:
    tests = []
    for total, limit in zip(sums, cgutils.unpack_tuple(builder, limits), strict=True):
        lanes = builder.load(total)
        tests.append(builder.fcmp_ordered("<", lanes, _spread(builder, limit, lanes.type.count)))
    bits = builder.bitcast(reduce(builder.or_, tests), ir.IntType(lanes.type.count))
    return cgutils.is_null(builder, bits)


@_intrinsic
def below(typing: Any, values: Any, row: Any, limit: Any) -> Any:
    """One bit for each lane of values[row] that is less than `limit`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _addresser(context, builder, signature, arguments)
        lanes = _load(builder, address(0, arguments[1], 0), ir.VectorType(_FLOAT, LANES))
        less = builder.fcmp_ordered("<", lanes, _spread(builder, arguments[2], LANES))
        return builder.zext(builder.bitcast(less, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(values, types.intp, types.float32), emit


@_intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The first lane that is set in `bits`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@_intrinsic
def shift_in(
    typing: Any, squared: Any, ids: Any, row: Any, start: Any, new: Any, previous: Any
) -> Any:
    """Insert `new`, a (distance, id), in places start to start + RUN of a sorted list.

    `previous` is the entry just before them. There is no branch for the CPU to mispredict.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _addresser(context, builder, signature, arguments)
        one_later = ir.VectorType(_INT, RUN)([RUN, *range(RUN - 1)])
        for part, element in enumerate((_FLOAT, _INT)):
            place = address(part, arguments[2], arguments[3])
            entries = _load(builder, place, ir.VectorType(element, RUN))
            entry, carried = (
                _spread(builder, builder.extract_value(pair, part), RUN) for pair in arguments[4:]
            )
            shifted = builder.shuffle_vector(entries, carried, one_later)
            if element is _FLOAT:
                displaced = builder.fcmp_ordered(">", entries, entry)
                follows = builder.fcmp_ordered(">", shifted, entry)
            moved = builder.select(follows, shifted, entry)
            _store(builder, builder.select(displaced, moved, entries), place)

    pair = types.Tuple((types.float32, types.int32))
    return types.void(squared, ids, types.intp, types.intp, pair, pair), emit


def _addresser(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def address(argument: int, *indices: Any) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        index = [cgutils.intp_t(i) if isinstance(i, int) else i for i in indices]
        return cgutils.get_item_pointer(context, builder, kind, array, index)

    return address


def _spread(builder: Any, value: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, width)([0] * width))


def _load(builder: Any, pointer: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4, typ=vector)


def _prefetch(builder: Any, pointer: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    prefetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(prefetch, [pointer, _INT(0), _INT(3), _INT(1)])  # to read, soon, as data


def _store(builder: Any, value: Any, pointer: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)
