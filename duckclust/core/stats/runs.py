"""Unweighted means and deviations for many groups at once, from exact sums over rows that are sorted by group."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.rows import Extent
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import split
from duckclust.core.kernels.jit import kernel

_LARGEST_UNIT = 2.0**1023


class Runs(NamedTuple):
    """Some of the rows. Those of group g run from `bounds[g]` to `bounds[g + 1]`."""

    x: Floats  # (columns, rows)
    bounds: Ints

    def extent(self) -> Extent:
        """By group and column. That of a group with no row is empty: from infinity down to its negative."""
        filled = np.flatnonzero(np.diff(self.bounds))
        low, high = (np.full((len(self.bounds) - 1, len(self.x)), end) for end in (np.inf, -np.inf))
        low[filled] = np.minimum.reduceat(self.x, self.bounds[filled], axis=1).T
        high[filled] = np.maximum.reduceat(self.x, self.bounds[filled], axis=1).T
        return Extent(low, high, 1.0)


class Grid(NamedTuple):
    """What brings each group's values below 2, and the anchors on which they and their squares are summed."""

    origin: Floats
    unit: Floats
    anchors: Floats

    @classmethod
    def of(cls, extent: Extent, n: int) -> "Grid":
        return cls(extent.origin, np.minimum(exact.power_above(extent.reach), _LARGEST_UNIT), exact.grid(3.99, n))

    def sums(self, runs: Runs) -> Ints:
        return _sums(runs.x, runs.bounds, self.origin, self.unit, self.anchors)

    def moments(self, sums: Ints, n: Ints) -> tuple[Floats, Floats]:
        """The means and the population's standard deviations, or NaN for a group with no row."""
        first, second = exact.value(sums, self.anchors) / n[:, None]
        return self.origin + first * self.unit, np.sqrt(np.maximum(second - first * first, 0.0)) * self.unit


@kernel
def _sums(x: Floats, bounds: Ints, origin: Floats, unit: Floats, anchors: Floats) -> Ints:
    """The limbs of the sums, and then of the sums of squares, by group and column."""
    sums, coarse, fine = np.empty((2, len(origin), len(x), 2), np.int64), anchors[0], anchors[1]
    for c in range(len(x)):
        for g in range(len(origin)):
            values, zero, scale = x[c, bounds[g] : bounds[g + 1]], origin[g, c], 1 / unit[g, c]
            high = low = square_high = square_low = 0
            for i in range(len(values)):
                value = (values[i] - zero) * scale
                plain, squared = split(value, 1.0, coarse, fine), split(value, value, coarse, fine)
                high, low = high + plain[0], low + plain[1]
                square_high, square_low = square_high + squared[0], square_low + squared[1]
            sums[0, g, c, 0], sums[0, g, c, 1] = high, low
            sums[1, g, c, 0], sums[1, g, c, 1] = square_high, square_low
    return sums
