"""A vector of eight doubles for numba kernels.

It is portable LLVM IR, so it becomes the host's widest instructions. Vectors take `+ - * /` with
each other. Kernels put eight rows in the lanes, so one compilation serves every dimension.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
HAS_AVX512 = "+avx512f" in get_host_cpu_features()  # Then 32 vectors fit the registers. With AVX2, eight do.
Vec: TypeAlias = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _VecType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vec")


@register_model(_VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


_VEC = _VecType()


def padded(n: int) -> int:
    """Room for n rows in whole vectors. An odd count of them keeps columns out of one cache set."""
    return (-(-n // LANES) | 1) * LANES


def _lanewise(emit: Callable[..., Any], result: Any = _VEC) -> Any:
    """An intrinsic over vectors, from a function that emits its IR."""

    def typer(_: Any, *args: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, values[0]))

        return result(types.StarArgTuple.from_types(args)), codegen

    return intrinsic(typer)


def _llvm(name: str, vectors: ir.VectorType = _DOUBLES, result: Any = _DOUBLES) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [vectors] * len(args))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)

    return emit


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _add_bits(builder: Any, a: Any, b: Any) -> Any:
    return builder.bitcast(builder.add(builder.bitcast(a, _WORDS), builder.bitcast(b, _WORDS)), _DOUBLES)


def _total_bits(builder: Any, a: Any) -> Any:
    return _llvm("vector.reduce.add.v8i64", _WORDS, ir.IntType(64))(builder, builder.bitcast(a, _WORDS))


def _folded(combine: Callable[..., Any]) -> Any:
    """An intrinsic that combines the lanes pairwise, in a fixed order, into one double."""

    def emit(builder: Any, a: Any) -> Any:
        for step in (4, 2, 1):
            swap = ir.Constant(ir.VectorType(_INDEX, LANES), [lane ^ step for lane in range(LANES)])
            a = combine(builder, a, builder.shuffle_vector(a, a, swap))
        return builder.extract_element(a, _INDEX(0))

    return _lanewise(emit, types.float64)


def _vector(builder: Any, *values: Any) -> Any:
    vector = ir.Constant(_DOUBLES, None)
    for place, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(place))
    return vector


vector = _lanewise(_vector)  # from eight doubles
fma = _lanewise(_llvm("fma.v8f64"))  # a * b + c, rounded once
sqrt = _lanewise(_llvm("sqrt.v8f64"))
absolute = _lanewise(_llvm("fabs.v8f64"))
if_less = _lanewise(_if_less)  # if_less(a, b, then, otherwise)
lesser = _lanewise(lambda builder, a, b: _if_less(builder, a, b, a, b))
greater = _lanewise(lambda builder, a, b: _if_less(builder, b, a, a, b))
add_bits = _lanewise(_add_bits)  # the lanes' bit patterns, added as wrapping integers
total_bits = _lanewise(_total_bits, types.int64)
total = _folded(lambda builder, a, b: builder.fadd(a, b))
least = _folded(lambda builder, a, b: _if_less(builder, a, b, a, b))
greatest = _folded(lambda builder, a, b: _if_less(builder, b, a, a, b))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_DOUBLES, None), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, LANES), None))

    return _VEC(types.float64), codegen


def _address(context: Any, builder: Any, signature: Any, args: Any, width: int = LANES) -> Any:
    """A pointer to `width` items of array `args[0]`, from index `args[1]` (a number or a tuple)."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1]) if isinstance(index_kind, types.BaseTuple) else [args[1]]
    checked = bool(context.enable_boundscheck)
    if checked:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(width - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=checked)


def _is_plain(array: Any) -> bool:
    return bool(array.layout == "C" and array.dtype == types.float64)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight neighbours along the last axis: `load(x, (j, i))` is `x[j, i:i + 8]`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, args), _DOUBLES.as_pointer())
        return builder.load(pointer, align=8, typ=_DOUBLES)

    return (_VEC(array, index), codegen) if _is_plain(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, args), _DOUBLES.as_pointer())
        builder.store(args[2], pointer, align=8)
        return context.get_dummy_value()

    return (types.none(array, index, _VEC), codegen) if _is_plain(array) else None


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` without the test for a negative index, which costs time in an inner loop."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, width=1))

    return array.dtype(array, index), codegen


@intrinsic
def bits(_: Any, value: Any) -> Any:
    """A double's bit pattern as an integer."""
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(*args, ir.IntType(64))


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma` for single numbers."""
    double = types.float64
    return double(double, double, double), lambda context, builder, _, args: builder.fma(*args)


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _VEC if a == b == _VEC else None)
    lower_builtin(operation, _VEC, _VEC)(lambda context, builder, _, args: getattr(builder, instruction)(*args))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _at_most(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES)), ir.IntType(64))


at_most = _lanewise(_at_most, types.int64)  # a mask with bit i set where a[i] <= b[i]
lane = _lanewise(lambda builder, a, i: builder.extract_element(a, i), types.float64)
lowest = _lanewise(lambda builder, mask: builder.cttz(mask, cgutils.false_bit), types.int64)  # the first set bit
set_bits = _lanewise(lambda builder, mask: builder.ctpop(mask), types.int64)
