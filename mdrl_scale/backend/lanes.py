"""Sixteen numbers as one numba value, so that a row of scores costs one vector instruction.

LLVM does not vectorise a short inner loop of unknown length well. Loads and stores here stop at
the end of the row, so one compiled kernel serves every number of columns. AVX-512 does that with
a mask. Elsewhere masks are slow, so 8 to 16 numbers travel as two halves that overlap.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_HALF = LANES // 2
_intrinsic: Any = intrinsic  # callers leave out the first parameter, which mypy cannot know
_INT = ir.IntType(32)
_ELEMENTS = {32: ir.FloatType(), 64: ir.DoubleType()}


class Lanes(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(name=f"Lanes{bits}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(_ELEMENTS[kind.bits], LANES))


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typing(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) and left == right else None

    @lower_builtin(operation, Lanes, Lanes)
    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _repeat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    blank = ir.VectorType(value.type, lanes)(ir.Undefined)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, lanes)(None))


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """Return the address of array[row, column], and how many lanes lie within the row."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (
        context.cast(builder, arguments[at], signature.args[at], types.intp) for at in (1, 2)
    )
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(builder.gep(array.data, [column]), [builder.mul(row, width)])
    left, most = builder.sub(width, column), width.type(LANES)
    return address, builder.select(builder.icmp_signed("<", left, most), left, most)


def _masks_are_free(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _masked_load(builder: Any, address: Any, count: Any, lanes: int) -> Any:
    vector = ir.VectorType(address.type.pointee, lanes)
    name, pointer, mask = _masked(builder, "load", address, count, vector)
    return _call(builder, name, vector, [pointer, _INT(4), mask, vector(None)])


def _masked_store(builder: Any, address: Any, count: Any, value: Any) -> None:
    name, pointer, mask = _masked(builder, "store", address, count, value.type)
    _call(builder, name, ir.VoidType(), [value, pointer, _INT(4), mask])


def _masked(builder: Any, verb: str, address: Any, count: Any, vector: Any) -> tuple[str, Any, Any]:
    """Return LLVM's name for the operation, its pointer, and a mask of the first `count` lanes."""
    counts = _repeat(builder, builder.trunc(count, _INT), vector.count)
    return (
        f"llvm.masked.{verb}.v{vector.count}{vector.element.intrinsic_name}.p0",
        builder.bitcast(address, vector.as_pointer()),
        builder.icmp_signed("<", _numbers(0, vector.count), counts),
    )


def _numbers(start: int, stop: int) -> Any:
    return ir.VectorType(_INT, stop - start)(list(range(start, stop)))


def _halves(builder: Any, address: Any, count: Any) -> list[Any]:
    """Return pointers to the first eight and the last eight of `count` numbers."""
    half = ir.VectorType(address.type.pointee, _HALF).as_pointer()
    last = builder.gep(address, [builder.sub(count, count.type(_HALF))])
    return [builder.bitcast(start, half) for start in (address, last)]


def _call(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _is_table(array: Any) -> bool:
    return isinstance(array, types.Array) and array.ndim == 2 and array.layout == "C"


@_intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Load array[row, column : column + 16]. A number's lane depends only on the row's width."""
    bits = array.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = _place(context, builder, signature, arguments)
        if _masks_are_free(context):
            return _masked_load(builder, address, count, LANES)
        result = cgutils.alloca_once(builder, ir.VectorType(_ELEMENTS[bits], LANES))
        with builder.if_else(builder.icmp_signed(">=", count, count.type(_HALF))) as (long, short):
            with long:
                halves = [builder.load(half, align=4) for half in _halves(builder, address, count)]
                builder.store(builder.shuffle_vector(*halves, _numbers(0, LANES)), result)
            with short:
                low = _masked_load(builder, address, count, _HALF)
                builder.store(
                    builder.shuffle_vector(low, low.type(None), _numbers(0, LANES)), result
                )
        return builder.load(result)

    return (Lanes(bits)(array, row, column), generate) if _is_table(array) else None


@_intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Write lanes to array[row, column : column + 16], laid out as `load` gives them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = _place(context, builder, signature, arguments)
        lanes = arguments[3]
        if _masks_are_free(context):
            _masked_store(builder, address, count, lanes)
            return context.get_dummy_value()
        parts = [builder.shuffle_vector(lanes, lanes, _numbers(i, i + _HALF)) for i in (0, _HALF)]
        with builder.if_else(builder.icmp_signed(">=", count, count.type(_HALF))) as (long, short):
            with long:
                for part, half in zip(parts, _halves(builder, address, count), strict=True):
                    builder.store(part, half, align=4)
            with short:
                _masked_store(builder, address, count, parts[0])
        return context.get_dummy_value()

    fits = _is_table(array) and array.mutable and array.dtype.bitwidth == value.bits
    return (types.none(array, row, column, value), generate) if fits else None


@_intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start fetching what `load` would read, which may straddle two cache lines."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = _place(context, builder, signature, arguments)
        for place in (address, builder.gep(address, [builder.sub(count, count.type(1))])):
            place = builder.bitcast(place, _INT.as_pointer())
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, _INT(0), _INT(3), _INT(1)])
        return context.get_dummy_value()

    return types.none(array, row, column), generate


@_intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Put one number in every float32 lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, context.cast(builder, arguments[0], value, types.float32))

    return Lanes(32)(value), generate


@_intrinsic
def wide(typing: Any, value: Any) -> Any:
    """Convert float32 lanes to float64, for sums."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(arguments[0], ir.VectorType(_ELEMENTS[64], LANES))

    return Lanes(64)(value), generate


@_intrinsic
def after(typing: Any, number: Any) -> Any:
    """Return number + 1, hidden from LLVM so that it does not unroll a loop over few edges.

    Unrolled, that loop has three exits for the CPU to mispredict rather than one.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        following = builder.add(arguments[0], kind(1))
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [following], False)

    return number(number), generate
