"""Ranges, means and deviations of many groups at once, from exact sums over rows that come in any order."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import MEMBER, MOST_ROWS, Bundle
from duckclust.core.data.parts import LocalParts
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import join, split
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import item
from duckclust.core.lazy import lazy
from duckclust.core.stats.gram import Grid
from duckclust.core.stats.moments import Spread, mean_and_variance

_LARGEST_UNIT = 2.0**1023
_WEIGHT, _FIRST, _SECOND, _COUNT = range(4)  # The sums of one group and column, which fill a cache line.


@dataclass(frozen=True)
class Moments:
    """By group and column, each from the rows that have it, or NaN if there is none."""

    rows: Rows  # With NaN for a gap. Each has a `MEMBER`, which is -1 if it takes no part.
    groups: int
    most_rows: int  # In a group.

    @classmethod
    def of(cls, x: Floats, w: Floats, members: Ints, groups: int) -> "Moments":
        """From the rows of small groups, stored column by column."""
        block = Block(np.ascontiguousarray(x), w, len(w), {MEMBER: members})
        return cls(Rows(LocalParts.of([block]), len(w), len(x)), groups, MOST_ROWS)

    @classmethod
    def within(cls, bundle: Bundle, x: Floats) -> "Moments":
        """Of some columns of a bundle's rows."""
        return cls.of(x.swapaxes(0, 1).reshape(-1, bundle.w.size), bundle.w.ravel(), bundle.members, len(x))

    @lazy
    def extent(self) -> Extent:
        def widen(ends: Floats, block: Block) -> None:
            _widen(ends, block.dense, block.padded_w, block.tags[MEMBER])

        ends = self.rows.accumulate((self.groups, self.rows.d, 3), widen, -np.inf, np.maximum)
        ends[ends == -np.inf] = np.nan
        return Extent(0.0 - ends[..., 0], ends[..., 1] + 0.0, ends[..., 2])

    @property
    def n(self) -> Ints:
        return self._sums[..., _COUNT, 0]

    @lazy
    def spread(self) -> Spread:
        weight, mean, variance = _central(self._sums, self._grid.anchors)
        return Spread.of(self._grid, weight, mean, variance)

    @lazy
    def _grid(self) -> Grid:
        """Values are brought below 2, and not 1, so that the largest doubles have a unit too."""
        grid = Grid.of(self.extent, self.most_rows)
        return grid._replace(unit=np.minimum(grid.unit, _LARGEST_UNIT), anchors=exact.grid(3.99, self.most_rows))

    @lazy
    def _sums(self) -> Ints:
        grid = self._grid
        scales, anchors = np.stack([grid.origin, 1 / grid.unit, 1 / np.sqrt(grid.weight_unit)], axis=-1), grid.anchors

        def add(sums: Ints, block: Block) -> None:
            _add(sums, block.dense, np.sqrt(block.w), block.tags[MEMBER], scales, anchors)

        return self.rows.accumulate((self.groups, self.rows.d, 4, 2), add)


@inline
def _end_of_run(members: Ints, start: int) -> int:
    """Neighbours of one group are summed in registers."""
    stop = start + 1
    while stop < len(members) and item(members, stop) == item(members, start):
        stop += 1
    return stop


@kernel
def _widen(ends: Floats, x: Floats, w: Floats, members: Ints) -> None:
    """`ends` holds the greatest of the negated values, of the values, and of their weights."""
    start = 0
    while start < len(members):
        g, stop = members[start], _end_of_run(members, start)
        look_ahead(ends, members, start)
        if g >= 0 and stop == start + 1:  # Known to be one row, it is compiled with no loop.
            _widen_run(ends, np.uint64(g), x, w, start, 1)
        elif g >= 0:
            _widen_run(ends, np.uint64(g), x, w, start, stop - start)
        start = stop


@inline
def _widen_run(ends: Floats, g: np.uint64, x: Floats, w: Floats, start: int, size: int) -> None:
    for c in range(len(x)):
        lowest, highest, heaviest = ends[g, c, 0], ends[g, c, 1], ends[g, c, 2]
        for i in range(size):
            value = item(x, (c, start + i))
            weight = 0.0 if np.isnan(value) else item(w, start + i)
            lowest = -value if -value > lowest else lowest
            highest = value if value > highest else highest
            heaviest = weight if weight > heaviest else heaviest
        ends[g, c, 0], ends[g, c, 1], ends[g, c, 2] = lowest, highest, heaviest


@inline
def _plus(limbs: tuple[int, int], a: float, b: float, coarse: float, fine: float) -> tuple[int, int]:
    high, low = split(a, b, coarse, fine)
    return limbs[0] + high, limbs[1] + low


@kernel
def _add(sums: Ints, x: Floats, roots: Floats, members: Ints, scales: Floats, anchors: Floats) -> None:
    start, grid = 0, (anchors[0], anchors[1])
    while start < len(members):
        g, stop = members[start], _end_of_run(members, start)
        look_ahead(sums, members, start)
        look_ahead(scales, members, start)
        if g >= 0 and stop == start + 1:
            _add_run(sums, np.uint64(g), x, roots, scales, grid, start, 1)
        elif g >= 0:
            _add_run(sums, np.uint64(g), x, roots, scales, grid, start, stop - start)
        start = stop


@inline
def _add_run(
    sums: Ints, g: np.uint64, x: Floats, roots: Floats, scales: Floats, grid: tuple[float, float], start: int, size: int
) -> None:
    """Rows are multiplied by the roots of their weights, as for a Gram matrix."""
    coarse, fine = grid
    for c in range(len(x)):
        origin, shrink, lighten = scales[g, c, 0], scales[g, c, 1], scales[g, c, 2]
        n, weight, first, second = 0, (0, 0), (0, 0), (0, 0)
        for i in range(size):
            given, root = item(x, (c, start + i)), item(roots, start + i) * lighten
            value, root = (0.0, 0.0) if np.isnan(given) else ((given - origin) * shrink * root, root)
            n += root > 0
            weight = _plus(weight, root, root, coarse, fine)
            first = _plus(first, value, root, coarse, fine)
            second = _plus(second, value, value, coarse, fine)
        sums[g, c, _COUNT, 0] += n
        for limb in range(2):
            sums[g, c, _WEIGHT, limb] += weight[limb]
            sums[g, c, _FIRST, limb] += first[limb]
            sums[g, c, _SECOND, limb] += second[limb]


@kernel
def _central(sums: Ints, anchors: Floats) -> Floats:
    """The total weights, the means and the variances."""
    out, coarse, fine = np.empty((3, sums.shape[0], sums.shape[1])), anchors[0], anchors[1]
    for g in range(sums.shape[0]):
        for c in range(sums.shape[1]):
            weight = join(sums[g, c, _WEIGHT, 0], sums[g, c, _WEIGHT, 1], coarse, fine)
            first = join(sums[g, c, _FIRST, 0], sums[g, c, _FIRST, 1], coarse, fine)
            second = join(sums[g, c, _SECOND, 0], sums[g, c, _SECOND, 1], coarse, fine)
            out[0, g, c] = weight[0]
            out[1, g, c], out[2, g, c] = mean_and_variance(weight, first, second) if weight[0] else (np.nan, np.nan)
    return out
