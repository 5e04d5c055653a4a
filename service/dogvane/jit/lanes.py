"""Eight float64 values as one, for kernels: `+ - * /`, comparisons, and the functions below.

A compiler may vectorise a sum only by reordering it, in a way that depends on the loop around it.
With explicit vectors the order is the one written. LLVM splits them to suit any CPU. A plain
number stands for eight of itself; `where`, `lesser`, `greater`, `root` and `exponent` also work on
plain numbers alone, so that one formula serves both.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils

from dogvane.jit.compiler import inline

Lanes = Any
WIDTH = 8
LANE = np.arange(float(WIDTH))

# numba's interface for extensions has no annotations.
_numba: Any = extending
_llvm: Any = cgutils
_types: Any = _numba.types
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT = ir.IntType(32)


def _vector_type(name: str, element: Any) -> Any:
    kind = type(name, (_types.Type,), {"__module__": __name__})
    globals()[name] = kind  # numba's cache refers to a type by its name.

    @_numba.register_model(kind)
    class Model(_numba.models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, front: Any) -> None:
            super().__init__(manager, front, ir.VectorType(element, WIDTH))

    return kind(name)


_LANES = _vector_type("_LanesType", ir.DoubleType())
_MASK = _vector_type("_MaskType", ir.IntType(1))


def _splat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, WIDTH), None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any, wide: bool) -> list[Any]:
    result = []
    for kind, value in zip(kinds, values, strict=True):
        if kind not in (_LANES, _MASK):
            value = context.cast(builder, value, kind, _types.float64)
            value = _splat(builder, value) if wide else value
        result.append(value)
    return result


def _define(symbols: list[Any], takes: Any, gives: Any, emit: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values, True))

    def typer(a: Any, b: Any) -> Any:
        return gives if takes in (a, b) else None

    for symbol in symbols:
        _numba.type_callable(symbol)(lambda _: typer)
        for pair in ((takes, takes), (takes, _types.Number), (_types.Number, takes)):
            _numba.lower_builtin(symbol, *pair)(lower)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


_define([operator.add, operator.iadd], _LANES, _LANES, ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], _LANES, _LANES, ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], _LANES, _LANES, ir.IRBuilder.fmul)
_define([operator.truediv], _LANES, _LANES, ir.IRBuilder.fdiv)
_define([operator.and_], _MASK, _MASK, ir.IRBuilder.and_)
_define([operator.or_], _MASK, _MASK, ir.IRBuilder.or_)
for _sign, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq"}.items():
    _define([getattr(operator, _name)], _LANES, _MASK, _comparison(_sign))


def _intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    defined: Callable[..., Any] = _numba.intrinsic(function)
    return defined


def _call(builder: Any, name: str, gives: Any, *values: Any) -> Any:
    shape = ir.FunctionType(gives, [value.type for value in values])
    return builder.call(_llvm.get_or_insert_function(builder.module, shape, name), values)


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    wide = _LANES in kinds or _MASK in kinds

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values, wide))

    return (_LANES if wide else _types.float64)(*kinds), lower


def _pointer(
    context: Any, builder: Any, signature: Any, values: Any, element: Any, reach: int = WIDTH
) -> Any:
    # Or LLVM would unroll these loops, which mostly run a few times, to many times their cost.
    builder.function.attributes.add("optsize")
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, _types.BaseTuple):
        pairs = list(zip(_llvm.unpack_tuple(builder, values[1]), index_kind, strict=True))
    else:
        pairs = [(values[1], index_kind)]
    index = [context.cast(builder, value, given, _types.intp) for value, given in pairs]
    if context.enable_boundscheck:
        last = builder.add(index[-1], index[-1].type(reach - 1))
        _llvm.get_item_pointer(context, builder, kind, array, [*index[:-1], last], boundscheck=True)
    address = _llvm.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(address, ir.VectorType(element, WIDTH).as_pointer())


def _converted(builder: Any, vector: Any, to: Any) -> Any:
    if vector.type == to:
        return vector
    if to == _VECTOR:
        return (builder.sitofp if vector.type.element == _INT else builder.fpext)(vector, to)
    return (builder.fptosi if to.element == _INT else builder.fptrunc)(vector, to)


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The eight values from `array[index]` on. They may be float32 or int32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), WIDTH)
        address = _pointer(context, builder, signature, values, stored.element)
        found = builder.load(address, align=array.dtype.bitwidth // 8, typ=stored)
        return _converted(builder, found, _VECTOR)

    return _LANES(array, index), lower


@_intrinsic
def load_some(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load`, reading no more than `count` values. The rest are 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(array.dtype)
        stored = ir.VectorType(element, WIDTH)
        address = _pointer(context, builder, signature, values, element, 1)
        lanes = ir.Constant(ir.VectorType(ir.IntType(64), WIDTH), list(range(WIDTH)))
        wanted = builder.icmp_signed("<", lanes, _splat(builder, values[2]))
        name = f"llvm.masked.load.v{WIDTH}f{array.dtype.bitwidth}.p0"
        found = _call(builder, name, stored, address, _INT(1), wanted, stored(None))
        return _converted(builder, found, _VECTOR)

    return _LANES(array, index, _types.int64), lower


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (lanes,) = _operands(context, builder, [value], values[2:], True)
        stored = ir.VectorType(context.get_value_type(array.dtype), WIDTH)
        address = _pointer(context, builder, signature, values, stored.element)
        builder.store(_converted(builder, lanes, stored), address, array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return _types.none(array, index, value), lower


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch the `index`th value of an array from memory. It may lie beyond the end."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, values[1:]
        )
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
        return context.get_dummy_value()

    return _types.none(array, _types.int64), lower


@_intrinsic
def each(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _LANES(_types.float64), lambda _, builder, __, values: _splat(builder, values[0])


@_intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return _types.float64(lanes, _types.int64), lower


@_intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, chosen: Any, yes: Any, no: Any) -> Any:
        if condition != _MASK:
            chosen = builder.fcmp_ordered("!=", chosen, ir.Constant(chosen.type, None))
        return builder.select(chosen, yes, no)

    return _elementwise(emit, condition, a, b)


@_intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    """The smaller of the two, and `b` if `a` is NaN."""
    return _elementwise(lambda ll, x, y: ll.select(ll.fcmp_ordered("<", x, y), x, y), a, b)


@_intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(lambda ll, x, y: ll.select(ll.fcmp_ordered(">", x, y), x, y), a, b)


@_intrinsic
def root(_: Any, a: Any) -> Any:
    name = f"llvm.sqrt.v{WIDTH}f64" if a == _LANES else "llvm.sqrt.f64"
    return _elementwise(lambda builder, x: _call(builder, name, x.type, x), a)


@_intrinsic
def any_of(_: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _types.boolean(mask), lower


@_intrinsic
def _as_exponent(_: Any, lanes: Any) -> Any:
    """Move each value's lowest bits to where a float keeps its exponent."""
    integers = ir.VectorType(ir.IntType(64), WIDTH)

    def emit(builder: Any, x: Any) -> Any:
        shifted = builder.shl(builder.bitcast(x, integers), ir.Constant(integers, [52] * WIDTH))
        return builder.bitcast(shifted, _VECTOR)

    return _elementwise(emit, lanes)


@_intrinsic
def exponent(_: Any, x: Any) -> Any:
    """⌊log₂ x⌋, for x of at least 1."""

    def emit(builder: Any, value: Any) -> Any:
        kind = ir.VectorType(ir.IntType(64), WIDTH) if x == _LANES else ir.IntType(64)
        bits = builder.lshr(builder.bitcast(value, kind), ir.Constant(kind, 52))
        # As the lowest bits of 2⁵², which takes fewer steps than a conversion.
        raised = builder.bitcast(builder.or_(bits, ir.Constant(kind, 0x433 << 52)), value.type)
        return builder.fsub(raised, ir.Constant(value.type, 2.0**52 + 1023))

    return _elementwise(emit, x)


@_intrinsic
def _total(_: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        for half in (4, 2, 1):
            picks = (ir.VectorType(_INT, half)(list(range(at, at + half))) for at in (0, half))
            x = builder.fadd(*(builder.shuffle_vector(x, x, pick) for pick in picks))
        return builder.extract_element(x, _INT(0))

    return _types.float64(lanes), lower


total: Callable[[Lanes], float] = _total
"""The sum of the lanes, by halves."""


@inline
def total_in_order(x: Lanes) -> float:
    first: float = lane(x, 0) + lane(x, 1) + lane(x, 2) + lane(x, 3)
    result: float = first + lane(x, 4) + lane(x, 5) + lane(x, 6) + lane(x, 7)
    return result


@inline
def least(x: Lanes) -> float:
    result: float = lane(x, 0)
    for k in range(1, WIDTH):
        result = lesser(lane(x, k), result)
    return result


@inline
def decay(x: Lanes) -> Lanes:
    """exp(−x) for x ≥ 0, to four digits, and never less than exp(−60)."""
    power = lesser(x, 60.0) * -1.4426950408889634
    # Adding 1.5·2⁵² rounds to an integer and leaves it in the lowest bits.
    rounded = power + (6755399441055744.0 + 1023.0)
    f = power - (rounded - (6755399441055744.0 + 1023.0))
    return ((1.0 + f * 0.69328) + f * f * (0.24221 + f * 0.05501)) * _as_exponent(rounded)
