"""Sixteen numbers as one numba value, so that a row of scores costs one vector instruction.

LLVM does not vectorise a short inner loop of unknown length well. Loads and stores here are
masked at the end of the row, so one compiled kernel serves every number of columns.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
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


def _repeat(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, LANES)(None))


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """The address of array[row, column], and the mask of the lanes that lie within the row."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (
        context.cast(builder, arguments[at], signature.args[at], types.intp) for at in (1, 2)
    )
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
    left = _repeat(builder, builder.trunc(builder.sub(width, column), _INT))
    mask = builder.icmp_signed("<", ir.VectorType(_INT, LANES)(list(range(LANES))), left)
    return builder.bitcast(
        address, ir.VectorType(array.data.type.pointee, LANES).as_pointer()
    ), mask


def _call(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _is_table(array: Any) -> bool:
    return isinstance(array, types.Array) and array.ndim == 2 and array.layout == "C"


@_intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + 16], with zeros past the end of the row."""
    bits = array.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask = _place(context, builder, signature, arguments)
        vector = ir.VectorType(_ELEMENTS[bits], LANES)
        name = f"llvm.masked.load.v{LANES}f{bits}.p0"
        return _call(builder, name, vector, [address, _INT(4), mask, vector(None)])

    return (Lanes(bits)(array, row, column), generate) if _is_table(array) else None


@_intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask = _place(context, builder, signature, arguments)
        name = f"llvm.masked.store.v{LANES}f{value.bits}.p0"
        _call(builder, name, ir.VoidType(), [arguments[3], address, _INT(4), mask])
        return context.get_dummy_value()

    fits = _is_table(array) and array.mutable and array.dtype.bitwidth == value.bits
    return (types.none(array, row, column, value), generate) if fits else None


@_intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start fetching what `load` would read, which may straddle two cache lines."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, _ = _place(context, builder, signature, arguments)
        for lane in (0, LANES - 1):
            place = builder.gep(builder.bitcast(address, _INT.as_pointer()), [_INT(lane)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, _INT(0), _INT(3), _INT(1)])
        return context.get_dummy_value()

    return types.none(array, row, column), generate


@_intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A number in every float32 lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, context.cast(builder, arguments[0], value, types.float32))

    return Lanes(32)(value), generate


@_intrinsic
def wide(typing: Any, value: Any) -> Any:
    """float32 lanes as float64, for sums."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(arguments[0], ir.VectorType(_ELEMENTS[64], LANES))

    return Lanes(64)(value), generate
