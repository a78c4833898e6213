"""Sums that are the same to the last bit in any order, on any number of threads or machines.

Each term is split on a fixed grid into a coarse and a fine integer, and integers add exactly
(after Demmel and Nguyen, "Fast reproducible floating-point summation", 2013). Adding a large
anchor rounds a term to the grid and leaves its integer in the low bits of the result. The two
limbs keep 100 bits of the largest term for thousands of rows, 84 for a million, 64 for a billion.

A grid is an array whose last axis holds the two anchors; sums have the two limbs on their last axis.
"""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.double_double import DoubleDouble, two_sum
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import Vec, add_bits, bits, fma, fused

_LEAST_EXPONENT = -900  # Keeps the fine anchor a normal number.


def power_above(bound: Floats | float) -> Floats:
    """The next power of two. Dividing by it changes no digits."""
    return np.ldexp(1.0, np.maximum(np.frexp(bound)[1], _LEAST_EXPONENT))


def grid(bound: Floats | float, n: int) -> Floats:
    """The anchors for summing up to n terms, none larger in size than `bound`."""
    width = min(50, 62 - n.bit_length())
    return power_above(bound)[..., None] * np.array([1.5 * 2.0 ** (52 - width), 1.5 * 2.0 ** (52 - 2 * width)])


@inline
def split(a: float, b: float, coarse: float, fine: float) -> tuple[int, int]:
    """The two limbs of the product a * b."""
    top = fused(a, b, coarse)
    rest = fused(a, b, coarse - top)
    return bits(top) - bits(coarse), bits(rest + fine) - bits(fine)


@inline
def add_products(high: Vec, low: Vec, a: Vec, b: Vec, coarse: Vec, fine: Vec) -> tuple[Vec, Vec]:
    """`split` for vectors, added to running limbs. The caller takes the anchors' bits off at the end."""
    top = fma(a, b, coarse)
    return add_bits(high, top), add_bits(low, fma(a, b, coarse - top) + fine)


@inline
def join(high: int, low: int, coarse: float, fine: float) -> DoubleDouble:
    """Summed limbs as a double and its remainder."""
    to_step = 1.5 * 2.0**52
    leading = float(high)
    rest = float(high - int(leading)) * (coarse / to_step) + low * (fine / to_step)
    return two_sum(leading * (coarse / to_step), rest)


@kernel
def _values(sums: Ints, anchors: Floats) -> Floats:
    out = np.empty(len(sums))
    for i in range(len(sums)):
        j = i % len(anchors)
        out[i] = join(sums[i, 0], sums[i, 1], anchors[j, 0], anchors[j, 1])[0]
    return out


def value(sums: Ints, anchors: Floats) -> Floats:
    """Summed limbs as doubles. The grid covers the last axes of the sums."""
    return _values(sums.reshape(-1, 2), anchors.reshape(-1, 2)).reshape(sums.shape[:-1])


@kernel
def tally(sums: Ints, labels: Ints, a: Floats, b: Floats, anchors: Floats) -> None:
    """Add each a[i] * b[i] to sums[labels[i]]."""
    for i in range(len(labels)):
        high, low = split(a[i], b[i], anchors[0], anchors[1])
        sums[labels[i], 0] += high
        sums[labels[i], 1] += low


@kernel
def dot(a: Floats, b: Floats, anchors: Floats) -> Ints:
    """The limbs of sum(a * b)."""
    high = low = 0
    for i in range(len(a)):
        limbs = split(a[i], b[i], anchors[0], anchors[1])
        high, low = high + limbs[0], low + limbs[1]
    return np.array([high, low])


def sums_by(labels: Ints, values: Floats, k: int) -> Floats:
    """`np.bincount(labels, values)`, free of the order of its input."""
    anchors, sums = grid(np.abs(values).max(initial=0), len(values)), np.zeros((k, 2), np.int64)
    tally(sums, labels, values, np.ones(len(values)), anchors)
    return value(sums, anchors)
