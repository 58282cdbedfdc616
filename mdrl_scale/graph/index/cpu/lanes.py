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

_FLOAT, _INT, _BITS = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_TURN, _GROUP = types.UniTuple(types.intp, 2), types.UniTuple(types.intp, GROUP)
_intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument


@_intrinsic
def measure_below(
    typing: Any, tiles: Any, turn: Any, queries: Any, group: Any, out: Any, limits: Any
) -> Any:
    """Set out[g, lane] to the squared distance from queries[group[g]] to a lane of tiles[turn[0]].

    Returns two words, with a bit for each place of `out` that is below limits[g]. The other sums
    may be left unfinished. Meanwhile tiles[turn[1]] is fetched into the cache.
    """
    limits = types.UniTuple(types.float32, GROUP)
    signature = types.UniTuple(types.int64, 2)(tiles, _TURN, queries, _GROUP, out, limits)
    return signature, partial(_emit_tile_sums, differences=True)


@_intrinsic
def measure(typing: Any, tiles: Any, turn: Any, queries: Any, group: Any, out: Any) -> Any:
    """Do as `measure_below` does, with no limits, for a group of one query or of `GROUP`."""
    signature = types.void(tiles, _TURN, queries, types.UniTuple(types.intp, len(group)), out)
    return signature, partial(_emit_tile_sums, differences=True)


@_intrinsic
def multiply(typing: Any, tiles: Any, turn: Any, queries: Any, group: Any, out: Any) -> Any:
    """Do as `measure` does, with dot products in place of squared distances."""
    signature = types.void(tiles, _TURN, queries, _GROUP, out)
    return signature, partial(_emit_tile_sums, differences=False)


def _emit_tile_sums(
    context: Any, builder: Any, signature: Any, arguments: Any, *, differences: bool
) -> Any:
    """Emit the LLVM code of `measure_below`, `measure` or `multiply`."""
    address = _addresser(context, builder, signature, arguments)
    rows = [address(2, query, 0) for query in cgutils.unpack_tuple(builder, arguments[3])]
    limits = cgutils.unpack_tuple(builder, arguments[5]) if len(arguments) > 5 else []
    # Without AVX-512's 32 wide registers, a group's sums fit only half a tile at a time.
    whole = len(rows) == 1 or "+avx512f" in context.codegen().magic_tuple()[2]
    step = LANES if whole else LANES // 2
    vector = ir.VectorType(_FLOAT, step)
    shape = context.make_array(signature.args[0])(context, builder, arguments[0]).shape
    width = builder.extract_value(shape, 1)
    tile, upcoming = cgutils.unpack_tuple(builder, arguments[1])

    def add_column(column: Any, lane: int, sums: list[Any]) -> None:
        points = _load(builder, address(0, tile, column, lane), vector)
        for line in range(lane, lane + step, _LINE) if limits else ():
            _prefetch(builder, address(0, upcoming, column, line))
        for row, total in zip(rows, sums, strict=True):
            value = _broadcast(builder, builder.load(builder.gep(row, [column])), step)
            factors = [builder.fsub(points, value)] * 2 if differences else [points, value]
            _add_product(builder, total, *factors)

    def tests(sums: list[Any]) -> list[Any]:
        return [
            builder.fcmp_ordered("<", builder.load(total), _broadcast(builder, limit, step))
            for total, limit in zip(sums, limits, strict=False)
        ]

    words = [_BITS(0), _BITS(0)]
    for lane in range(0, LANES, step):
        sums = [cgutils.alloca_once_value(builder, vector([0.0] * step)) for _ in rows]
        done, stretch = builder.append_basic_block(), width.type(_STRETCH) if limits else width
        with cgutils.for_range_slice(builder, width.type(0), width, stretch) as (first, _):
            stop = builder.add(first, stretch)
            more = builder.icmp_signed("<", stop, width)
            with cgutils.for_range(builder, builder.select(more, stop, width), first) as loop:
                add_column(loop.index, lane, sums)
            with builder.if_then(builder.not_(more)):
                builder.branch(done)
            if limits:
                passing = _bits(builder, reduce(builder.or_, tests(sums)))
                with builder.if_then(cgutils.is_null(builder, passing)):
                    builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)
        for g, total in enumerate(sums):
            _store(builder, builder.load(total), address(4, g, lane))
        for g, test in enumerate(tests(sums)):
            word, place = divmod(g * LANES + lane, 64)
            words[word] = builder.or_(words[word], builder.shl(_bits(builder, test), _BITS(place)))
    return cgutils.pack_array(builder, words) if limits else None


@_intrinsic
def squared_gap(typing: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """Return the squared distance from left[i] to as many of the last columns of right[j].

    LLVM's own vector loop would leave up to 31 columns, often all there are, to scalar code.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _addresser(context, builder, signature, arguments)
        width, wider = (
            builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)
            for kind, array in zip(signature.args[::2], arguments[::2], strict=True)
        )
        rows = address(0, arguments[1], 0), address(2, arguments[3], builder.sub(wider, width))
        start, sums = width.type(0), ir.VectorType(_FLOAT, LANES)([0.0] * LANES)
        for step in (LANES, 8, 1):
            while sums.type.count > step:
                sums = builder.fadd(*_halves(builder, sums))
            total = cgutils.alloca_once_value(builder, sums)
            stop = builder.and_(width, width.type(-step))
            with cgutils.for_range_slice(builder, start, stop, width.type(step)) as (column, _):
                a, b = (_load(builder, builder.gep(row, [column]), sums.type) for row in rows)
                _add_product(builder, total, *[builder.fsub(a, b)] * 2)
            start, sums = stop, builder.load(total)
        return builder.extract_element(sums, _INT(0))

    return types.float32(left, types.intp, right, types.intp), emit


@_intrinsic
def least(typing: Any, values: Any, row: Any) -> Any:
    """Return the least value of values[row], none of which is negative, and its first lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _addresser(context, builder, signature, arguments)
        # Such floats are in the order of their bits, and whole numbers have no NaN to allow for.
        lanes = low = _load(builder, address(0, arguments[1], 0), ir.VectorType(_INT, LANES))
        while low.type.count > 1:
            a, b = _halves(builder, low)
            low = builder.select(builder.icmp_unsigned("<", a, b), a, b)
        low = builder.extract_element(low, _INT(0))
        holding = _bits(
            builder, builder.icmp_unsigned("==", lanes, _broadcast(builder, low, LANES))
        )
        found = builder.bitcast(low, _FLOAT), builder.cttz(holding, ir.IntType(1)(1))
        return context.make_tuple(builder, signature.return_type, found)

    return types.Tuple((types.float32, types.int64))(values, types.intp), emit


@_intrinsic
def below(typing: Any, values: Any, row: Any, limit: Any) -> Any:
    """Return a bit mask of the lanes of values[row] that are less than `limit`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _addresser(context, builder, signature, arguments)
        lanes = _load(builder, address(0, arguments[1], 0), ir.VectorType(_FLOAT, LANES))
        limit = _broadcast(builder, arguments[2], LANES)
        return _bits(builder, builder.fcmp_ordered("<", lanes, limit))

    return types.int64(values, types.intp, types.float32), emit


@_intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@_intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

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
                _broadcast(builder, builder.extract_value(pair, part), RUN)
                for pair in arguments[4:]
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
    """Return a function that emits the address of an element of one of the array arguments."""

    def address(argument: int, *indices: Any) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        index = [cgutils.intp_t(i) if isinstance(i, int) else i for i in indices]
        return cgutils.get_item_pointer(context, builder, kind, array, index)

    return address


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> None:
    kind, name = ir.FunctionType(a.type, [a.type] * 3), f"llvm.fmuladd.v{a.type.count}f32"
    multiply_add = cgutils.get_or_insert_function(builder.module, kind, name)
    builder.store(builder.call(multiply_add, [a, b, builder.load(total)]), total)


def _bits(builder: Any, tests: Any) -> Any:
    return builder.zext(builder.bitcast(tests, ir.IntType(tests.type.count)), _BITS)


def _halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    places = (ir.VectorType(_INT, half)(list(range(at, at + half))) for at in (0, half))
    return [builder.shuffle_vector(vector, vector, some) for some in places]


def _broadcast(builder: Any, value: Any, width: int) -> Any:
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
