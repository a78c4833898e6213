"""Weighted means and deviations, from exact sums."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.double_double import DoubleDouble, less_product, quotient
from duckclust.core.kernels.exact import join, split
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import item
from duckclust.core.stats.gram import Grid, sums_and_squares

_MANY_CLASSES = 4_096  # Past this, their sums leave the cache.


@dataclass(frozen=True)
class Spread:
    weight: Any  # For many groups: like the others, one for each group and column.
    mean: Floats
    sd: Floats  # The population's.
    remainder: Floats  # What rounding took from the mean, which matters under a large offset.

    @classmethod
    def of(cls, grid: Grid, weight: Any, mean: Floats, variance: Floats) -> "Spread":
        """From moments in the grid's units."""
        offset = mean * grid.unit
        rounded = grid.origin + offset
        return cls(weight * grid.weight_unit, rounded, np.sqrt(variance) * grid.unit, offset - (rounded - grid.origin))

    def less(self, other: "Spread") -> Floats:
        """The difference of the means."""
        return (self.mean - other.mean) + (self.remainder - other.remainder)


@dataclass(frozen=True)
class Classes:
    """Counts, weights and means by label. An empty class has NaN means."""

    n: Ints
    weight: Floats
    mean: Floats
    offset: Floats  # The means less the rows' origin, which keeps digits that `mean` rounds away.


def spread(rows: Rows) -> Spread:
    grid = Grid.of(rows.extent, rows.n)
    return Spread.of(grid, *_central(rows.reduce(sums_and_squares, grid), grid.anchors))


def effective_rows(rows: Rows) -> float:
    """Kish's (1965): the number of equal rows whose mean would be as precise."""
    weights = spread(rows.view(lambda block: block.replace(block.w[None]), 1))
    return float(weights.weight / weights.mean[0])


def design_effect(rows: Rows, weight: float) -> float:
    """The factor by which unequal weights, with this total, raise the variance of a mean."""
    return 1.0 if weight == rows.n * rows.extent.heaviest else rows.n / effective_rows(rows)


def by_class(rows: Rows, role: str, k: int) -> Classes:
    """For labels 0 to k - 1 in the tag `role`."""
    origin = rows.extent.origin
    anchors = class_grid(rows)

    def add(sums: Ints, block: Block) -> None:
        labels, layout = block.tags[role], block.layout
        if block.codes is None or layout is None:
            _add_rows(sums, block.dense, block.padded_w, labels, origin, anchors)
            return
        columns = np.append(layout.dense, [layout.width, layout.width + 1])
        own = np.zeros((k, len(columns), 2), np.int64)
        _add_rows(own, block.dense, block.padded_w, labels, origin[layout.dense], anchors[columns[:-1]])
        sums[:, columns] += own
        _add_levels(sums, block.codes, block.padded_w, labels, layout.level - origin, anchors)

    sums = rows.accumulate((k, len(anchors) + 1, 2), add)  # The count stands after the weight.
    weight, offset = _class_means(sums, anchors)
    return Classes(sums[:, -1, 0].copy(), weight, origin + offset, offset)


def by_code(rows: Rows, role: str, codes: Ints) -> Classes:
    """The same for a tag whose values are these ascending codes."""

    def numbered(block: Block) -> Block:
        return block.replace(place=np.searchsorted(codes, block.tags[role]))

    return by_class(rows.view(numbered, extent=rows.extent), "place", len(codes))


def class_grid(rows: Rows) -> Floats:
    """The grid for `shift_row`: one for each feature, then one for the weight."""
    return exact.grid(np.concatenate([rows.extent.reach, [1.0]]) * rows.extent.heaviest, rows.n)


@inline
def shift_row(sums: Ints, x: Floats, w: float, i: int, origin: Floats, anchors: Floats, old: int, new: int) -> None:
    """Move row i's weighted features and its weight from class `old` (none, if negative) to `new`."""
    d = len(origin)
    for c in range(d + 1):
        value = item(x, (c, i)) - item(origin, c) if c < d else 1.0
        high, low = split(w, value, item(anchors, (c, 0)), item(anchors, (c, 1)))
        into, column = np.uint64(new), np.uint64(c)  # Unsigned indices skip the test for a negative one.
        sums[into, column, 0] += high
        sums[into, column, 1] += low
        if old >= 0:
            sums[old, column, 0] -= high
            sums[old, column, 1] -= low


@kernel
def _add_rows(sums: Ints, x: Floats, w: Floats, labels: Ints, origin: Floats, anchors: Floats) -> None:
    for i in range(len(labels)):
        if len(sums) > _MANY_CLASSES:
            look_ahead(sums, labels, i)
        shift_row(sums, x, w[i], i, origin, anchors, -1, labels[i])
        sums[np.uint64(labels[i]), len(anchors), 0] += 1


@kernel
def _add_levels(sums: Ints, codes: np.ndarray, w: Floats, labels: Ints, values: Floats, anchors: Floats) -> None:
    """`values` are those of the indicators where they are set."""
    for category in range(len(codes)):
        for i in range(len(labels)):
            c = codes[category, i]
            high, low = split(w[i], values[c], anchors[c, 0], anchors[c, 1])
            sums[labels[i], c, 0] += high
            sums[labels[i], c, 1] += low


@kernel
def _class_means(sums: Ints, anchors: Floats) -> tuple[Floats, Floats]:
    d = len(anchors) - 1
    weight, mean = np.empty(len(sums)), np.empty((len(sums), d))
    for k in range(len(sums)):
        weight[k] = join(sums[k, d, 0], sums[k, d, 1], anchors[d, 0], anchors[d, 1])[0]
        for c in range(d):
            total = join(sums[k, c, 0], sums[k, c, 1], anchors[c, 0], anchors[c, 1])[0]
            mean[k, c] = total / weight[k] if weight[k] > 0 else np.nan
    return weight, mean


@inline
def mean_and_variance(weight: DoubleDouble, total: DoubleDouble, squares: DoubleDouble) -> tuple[float, float]:
    """The extra precision absorbs the cancellation."""
    first, second = quotient(total, weight), quotient(squares, weight)
    return first[0], max(less_product(second, first, first)[0], 0.0)


@kernel
def _central(sums: Ints, anchors: Floats) -> tuple[float, Floats, Floats]:
    """Total weight, means and variances."""
    coarse, fine = anchors[0], anchors[1]
    mean, variance = np.empty(len(sums) - 1), np.empty(len(sums) - 1)
    weight = join(sums[0, 0, 0], sums[0, 0, 1], coarse, fine)
    for c in range(len(mean)):
        total = join(sums[c + 1, 0, 0], sums[c + 1, 0, 1], coarse, fine)
        squares = join(sums[c + 1, 1, 0], sums[c + 1, 1, 1], coarse, fine)
        mean[c], variance[c] = mean_and_variance(weight, total, squares)
    return weight[0], mean, variance
