"""Numbers held as a double and its remainder: about 32 digits (Dekker, 1971)."""

from typing import TypeAlias

from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import fused

Doubled: TypeAlias = tuple[float, float]


@inline
def two_sum(a: float, b: float) -> Doubled:
    """a + b, and what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def difference(a: Doubled, b: Doubled) -> Doubled:
    high, low = two_sum(a[0], -b[0])
    return two_sum(high, low + (a[1] - b[1]))


@inline
def product(a: Doubled, b: Doubled) -> Doubled:
    high = a[0] * b[0]
    return high, fused(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])


@inline
def less_product(a: Doubled, b: Doubled, c: Doubled) -> Doubled:
    """a - b * c."""
    return difference(a, product(b, c))


@inline
def quotient(a: Doubled, b: Doubled) -> Doubled:
    guess = a[0] / b[0]
    return two_sum(guess, less_product(a, b, (guess, 0.0))[0] / b[0])
