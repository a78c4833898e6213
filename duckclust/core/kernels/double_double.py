"""Numbers held as a double and its remainder: about 32 digits (Dekker, 1971)."""

from typing import TypeAlias

from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import fused

DoubleDouble: TypeAlias = tuple[float, float]


@inline
def two_sum(a: float, b: float) -> DoubleDouble:
    """a + b, and what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def difference(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    high, low = two_sum(a[0], -b[0])
    return two_sum(high, low + (a[1] - b[1]))


@inline
def product(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    high = a[0] * b[0]
    return high, fused(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])


@inline
def less_product(a: DoubleDouble, b: DoubleDouble, c: DoubleDouble) -> DoubleDouble:
    """a - b * c."""
    return difference(a, product(b, c))


@inline
def quotient(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    guess = a[0] / b[0]
    return two_sum(guess, less_product(a, b, (guess, 0.0))[0] / b[0])
