"""Bounds on Euclidean rdists between wide rows, from a matrix product in single precision.

|a - b|^2 is |a|^2 + |b|^2 - 2 a.b, and a rounded product of d terms errs by at most d u |a| |b| (Higham, 2002,
section 3.1). The bounds only rule pairs out. Exact rdists decide the rest, so BLAS's rounding reaches no result.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels import exact
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import item

_ROUNDING = 2.0**-23  # Twice a single's, which also covers that of the exact rdists.
_UNDERFLOW = 2.0**-100
_TYPICAL_ROWS = 63


class Screen(NamedTuple):
    """Rows less `origin`, over `unit`. Their squared lengths, in the rows' own units, are rounded down and up."""

    x: np.ndarray
    low: Floats
    high: Floats
    origin: Floats
    unit: float

    @classmethod
    def of(cls, x: Floats) -> "Screen":
        """From rows in any layout. Errors grow with the distance from the origin, which is a median."""
        few = x[:: 1 + len(x) // _TYPICAL_ROWS]
        origin = np.partition(few, len(few) // 2, axis=0)[len(few) // 2]
        reach = np.maximum(x.max(axis=0) - origin, origin - x.min(axis=0)).max()
        return cls._placed(x, origin, float(exact.power_above(reach)))

    def beside(self, x: Floats) -> "Screen":
        """Other rows, to be multiplied with these."""
        return self._placed(x, self.origin, self.unit)

    @classmethod
    def _placed(cls, x: Floats, origin: Floats, unit: float) -> "Screen":
        screen = cls(np.empty(x.shape, np.float32), np.empty(len(x)), np.empty(len(x)), origin, unit)
        _put_all(screen, x)
        return screen


@inline
def lower(a: Screen, i: int, b: Screen, j: int, product: float) -> float:
    """No more than the rdist from row i of a to row j of b, given the product of their singles."""
    return float(item(a.low, i) + item(b.low, j) - 2 * a.unit * a.unit * product)


@inline
def upper(a: Screen, i: int, b: Screen, j: int, product: float) -> float:
    return float(item(a.high, i) + item(b.high, j) - 2 * a.unit * a.unit * product)


@inline
def put(screen: Screen, place: int, x: Floats, i: int) -> None:
    """Enter row i of x."""
    squares, scale = 0.0, 1 / screen.unit
    for c in range(x.shape[1]):
        step = item(x, (i, c)) - item(screen.origin, c)
        screen.x[np.uint64(place), np.uint64(c)] = step * scale
        squares += step * step
    error = (x.shape[1] + 8) * _ROUNDING * squares + _UNDERFLOW * screen.unit * screen.unit
    screen.low[place], screen.high[place] = squares - error, squares + error


@kernel
def _put_all(screen: Screen, x: Floats) -> None:
    for i in range(len(x)):
        put(screen, i, x, i)
