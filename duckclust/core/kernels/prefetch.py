"""Hints for loops that would wait for memory: those that visit rows in no order, or read many columns by turns."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import item

_AHEAD = 16  # Visits.
_LINE = 64  # Bytes.


@intrinsic
def _prefetch(_: Any, table: Any, offset: Any) -> Any:
    """Start loading the byte at this offset. It cannot fault."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.bitcast(context.make_array(table)(context, builder, args[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, to_keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.gep(data, [args[1]]), for_reading, to_keep, as_data])
        return context.get_dummy_value()

    return types.none(table, types.int64), codegen


@inline
def read_ahead(columns: np.ndarray, c: int, start: int, size: int) -> None:
    """Start loading these items of column c."""
    first = c * columns.strides[0] + start * columns.itemsize
    for byte in range(0, size * columns.itemsize, _LINE):
        _prefetch(columns, first + byte)


@inline
def look_ahead(table: np.ndarray, places: np.ndarray, i: int) -> None:
    """At visit i, start loading the row of a visit that is soon to come."""
    if i + _AHEAD < len(places) and item(places, i + _AHEAD) != item(places, i + _AHEAD - 1):
        size = table.strides[0]
        for byte in range(0, size + _LINE - table.itemsize, _LINE):
            _prefetch(table, item(places, i + _AHEAD) * size + byte)
