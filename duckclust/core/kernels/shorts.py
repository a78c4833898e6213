"""Products of rows of 16-bit integers, a patch of pairs at a time.

It is portable LLVM IR. On x86 that becomes `pmaddwd` or `vpdpwssd`, at two to four times the rate of single precision.
A word is two neighbouring columns of a row. A panel holds `PANEL` rows word by word, so that a vector spans rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from duckclust.core.kernels.simd import HAS_AVX512

# Rows on either side. Their sums must stay in registers: twelve of AVX-512's 32, or eight of AVX2's 16.
PATCH, PANEL = 6 if HAS_AVX512 else 2, 32

_WORDS = ir.VectorType(ir.IntType(32), PANEL // 2)
_SHORTS = ir.VectorType(ir.IntType(16), PANEL)
_WIDENED = ir.VectorType(ir.IntType(32), PANEL)
_DOUBLES = ir.VectorType(ir.DoubleType(), PANEL // 2)
_ZEROS = ir.Constant(_WORDS, None)
_HALVES = 0, PANEL // 2
_LINE = 64  # Bytes.


def new_panels(count: int, width: int) -> np.ndarray:
    """Zeros, placed so that no vector lies across two cache lines."""
    size = count * width * PANEL * 4
    room = np.zeros(size + _LINE, np.uint8)
    return room[-room.ctypes.data % _LINE :][:size].view(np.int32).reshape(count, width, PANEL)


@intrinsic
def multiply(_: Any, words: Any, rows: Any, panel: Any, out: Any) -> Any:
    """Set `out[r, j]` to the product of `words[rows[r]]` and `panel[:, j]`, which must fit 32 bits.

    Of fewer than `PATCH` rows, the last is repeated.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = [
            context.make_array(kind)(context, builder, arg) for kind, arg in zip(signature.args, args, strict=True)
        ]

        def address(argument: int, *index: Any) -> Any:
            index = tuple(cgutils.intp_t(i) if isinstance(i, int) else i for i in index)
            kind, checked = signature.args[argument], bool(context.enable_boundscheck)
            return cgutils.get_item_pointer(context, builder, kind, arrays[argument], index, boundscheck=checked)

        def row(r: int) -> Any:
            last = builder.sub(arrays[1].nitems, cgutils.intp_t(1))
            place = builder.select(builder.icmp_signed("<", last, last.type(r)), last, last.type(r))
            return builder.load(address(1, place))

        own = [row(r) for r in range(PATCH)]
        sums = {(r, j): cgutils.alloca_once_value(builder, _ZEROS) for r in range(PATCH) for j in _HALVES}
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 1)) as loop:
            theirs = {j: _load(builder, address(2, loop.index, j)) for j in _HALVES}
            for r, i in enumerate(own):
                word = _splat(builder, builder.load(address(0, i, loop.index)))
                for j in _HALVES:
                    builder.store(builder.add(builder.load(sums[r, j]), _dot(builder, word, theirs[j])), sums[r, j])
        for (r, j), total in sums.items():
            place = builder.bitcast(address(3, r, j), _DOUBLES.as_pointer())
            builder.store(builder.sitofp(builder.load(total), _DOUBLES), place, align=8)
        return context.get_dummy_value()

    plain = words == panel == types.int32[:, ::1] and out == types.float64[:, ::1]
    return (types.none(words, rows, panel, out), codegen) if plain else None


def _load(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, _WORDS.as_pointer()), align=4, typ=_WORDS)


def _splat(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_ZEROS, word, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _ZEROS)


def _dot(builder: Any, a: Any, b: Any) -> Any:
    """In each lane, the sum of the products of the two halves."""
    products = builder.mul(*(builder.sext(builder.bitcast(words, _SHORTS), _WIDENED) for words in (a, b)))
    even, odd = (ir.Constant(_WORDS, list(range(first, PANEL, 2))) for first in range(2))
    return builder.add(*(builder.shuffle_vector(products, products, lanes) for lanes in (even, odd)))
