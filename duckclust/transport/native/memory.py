"""What compiled code needs to work on memory that DuckDB owns, and to be called by it."""

import ctypes
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from duckclust.core.kernels.jit import Callback
from duckclust.transport.native.link import immortal

ARRAY_BYTES = 80  # The size of an `ArrowArray`.


def record(*fields: str) -> Any:
    """A base for a C struct of words. `np.dtype` of the class is the same struct for compiled code."""
    return type("Record", (ctypes.Structure,), {"_fields_": [(name, ctypes.c_ssize_t) for name in fields]})


def records(items: list[Any]) -> Any:
    """Some of one kind, as a C array."""
    return (type(items[0]) * len(items))(*items)


def callback(function: Callable[..., int]) -> Callback:
    """Compile a function for DuckDB to call."""
    return immortal(Callback(function))


@intrinsic
def struct(_: Any, address: Any, dtype: Any) -> Any:
    """The record of this dtype at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return dtype.dtype(types.intp, dtype), emit


@intrinsic
def array(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """A view of the items at an address. The shape is a length, or a pair for a matrix."""
    is_matrix = isinstance(shape, types.BaseTuple)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(signature.return_type)(context, builder)
        size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(dtype.dtype)))
        lengths = cgutils.unpack_tuple(builder, args[1]) if is_matrix else [args[1]]
        strides = [*(builder.mul(length, size) for length in lengths[1:]), size]
        data = builder.inttoptr(args[0], view.data.type)
        context.populate_array(view, data=data, shape=lengths, strides=strides, itemsize=size, meminfo=None)
        return view._getvalue()

    lengths = types.UniTuple(types.intp, 2) if is_matrix else types.intp
    return types.Array(dtype.dtype, 2 if is_matrix else 1, "C")(types.intp, lengths, dtype), emit


@intrinsic
def copy(_: Any, target: Any, source: Any, size: Any) -> Any:
    """`memcpy`, on addresses."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, types.intp), emit


@intrinsic
def call(_: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function of three words that is at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = context.get_value_type(types.intp)
        kind = cgutils.ir.FunctionType(word, [word] * 3)
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.intp(*[types.intp] * 4), emit
