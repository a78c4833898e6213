"""Weighted means, deviations and cross-products, from exact sums."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows, add_each
from duckclust.core.kernels import exact
from duckclust.core.kernels.double_double import less_product, quotient
from duckclust.core.kernels.exact import add_products, join, split
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, bits, item, load, splat, sqrt, store, total_bits

_TILE = 256  # Rows whose columns stay in the first-level cache while every pair is multiplied.


@dataclass(frozen=True)
class Spread:
    weight: float
    mean: Floats
    sd: Floats  # The population's.
    remainder: Floats  # What rounding took from the mean, which matters under a large offset.


@dataclass(frozen=True)
class Classes:
    """Counts, weights and means by label. An empty class has NaN means."""

    n: Ints
    weight: Floats
    mean: Floats
    offset: Floats  # The means less the rows' origin, which keeps digits that `mean` rounds away.


@dataclass(frozen=True)
class Gram:
    """Weighted cross-products of [1, (x - origin) / unit], in about twice a double's precision."""

    high: Floats
    low: Floats
    origin: Floats
    unit: Floats


def spread(rows: Rows) -> Spread:
    sums, anchors, unit = _sum_products(rows, pairs=False)
    weight, mean, variance = _central(sums, anchors)
    origin, offset = rows.extent.origin, mean * unit
    rounded = origin + offset
    return Spread(weight * _weight_unit(rows), rounded, np.sqrt(variance) * unit, offset - (rounded - origin))


def gram(rows: Rows) -> Gram:
    sums, anchors, unit = _sum_products(rows, pairs=True)
    high, low = _unpacked(sums, anchors) * _weight_unit(rows)
    return Gram(high, low, rows.extent.origin, unit)


def by_class(rows: Rows, role: str, k: int) -> Classes:
    """For labels 0 to k - 1 in the tag `role`."""
    origin = rows.extent.origin
    anchors = class_grid(rows)
    n, sums = rows.reduce(_class_sums, role, k, origin, anchors, merge=add_each)
    totals = exact.value(sums, anchors)
    offset = totals[:, :-1] / np.where(n > 0, totals[:, -1], np.nan)[:, None]
    return Classes(n, totals[:, -1], origin + offset, offset)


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


def _class_sums(block: Block, role: str, k: int, origin: Floats, anchors: Floats) -> tuple[Ints, Ints]:
    sums = np.zeros((k, len(anchors), 2), np.int64)
    _add_rows(sums, block.padded_x, block.padded_w, block.tags[role], origin, anchors)
    return np.bincount(block.tags[role], minlength=k), sums


@kernel
def _add_rows(sums: Ints, x: Floats, w: Floats, labels: Ints, origin: Floats, anchors: Floats) -> None:
    for i in range(len(labels)):
        shift_row(sums, x, w[i], i, origin, anchors, np.int64(-1), labels[i])  # type: ignore[arg-type]


def _weight_unit(rows: Rows) -> float:
    """An even power of two, so that a weight of 1 keeps an exact square root."""
    return float(exact.power_above(rows.extent.heaviest**0.5)) ** 2


def _sum_products(rows: Rows, pairs: bool) -> tuple[Ints, Floats, Floats]:
    unit, anchors = exact.power_above(rows.extent.reach), exact.grid(0.99, rows.n)
    settings = rows.extent.origin, 1 / unit, 1 / _weight_unit(rows), anchors, pairs
    return rows.reduce(lambda block: _products(block.padded_x, block.padded_w, *settings)), anchors, unit


@kernel
def _products(
    x: Floats, w: Floats, origin: Floats, shrink: Floats, lighten: float, anchors: Floats, pairs: bool
) -> Ints:
    """The lower triangle of the products; without `pairs`, only its first column and its diagonal.

    Rows are multiplied by the root of their weight first. That rounds the data, which is harmless,
    where weighting each product would round the normal equations, which is not.
    """
    d = len(origin)
    sums, tile = np.zeros((d + 1, d + 1 if pairs else 2, 2), np.int64), np.empty((d + 1, _TILE + LANES))
    for start in range(0, len(w), _TILE):
        size = min(_TILE, len(w) - start)
        for i in range(0, size, LANES):
            store(tile, (0, i), sqrt(load(w, start + i) * splat(lighten)))
        for c in range(d):
            center, factor = splat(origin[c]), splat(shrink[c])
            for i in range(0, size, LANES):
                store(tile, (c + 1, i), (load(x, (c, start + i)) - center) * factor * load(tile, (0, i)))
        for a in range(d + 1):
            for slot in range(a + 1 if pairs else 2):
                high, low = _dot(tile, a, slot if pairs else a * slot, size, anchors[0], anchors[1])
                sums[a, slot, 0] += high
                sums[a, slot, 1] += low
    return sums


@inline
def _dot(tile: Floats, a: int, b: int, size: int, coarse: float, fine: float) -> tuple[int, int]:
    high = low = splat(0.0)
    for i in range(0, size, LANES):
        high, low = add_products(high, low, load(tile, (a, i)), load(tile, (b, i)), splat(coarse), splat(fine))
    return total_bits(high) - size * bits(coarse), total_bits(low) - size * bits(fine)


@kernel
def _unpacked(sums: Ints, anchors: Floats) -> Floats:
    out = np.empty((2, len(sums), len(sums)))
    for a in range(len(sums)):
        for b in range(a + 1):
            high, low = join(sums[a, b, 0], sums[a, b, 1], anchors[0], anchors[1])
            out[0, a, b] = out[0, b, a] = high
            out[1, a, b] = out[1, b, a] = low
    return out


@kernel
def _central(sums: Ints, anchors: Floats) -> tuple[float, Floats, Floats]:
    """Total weight, means and variances. The extra precision absorbs the cancellation."""
    coarse, fine = anchors[0], anchors[1]
    mean, variance = np.empty(len(sums) - 1), np.empty(len(sums) - 1)
    weight = join(sums[0, 0, 0], sums[0, 0, 1], coarse, fine)
    for c in range(len(mean)):
        first = quotient(join(sums[c + 1, 0, 0], sums[c + 1, 0, 1], coarse, fine), weight)
        second = quotient(join(sums[c + 1, 1, 0], sums[c + 1, 1, 1], coarse, fine), weight)
        mean[c], variance[c] = first[0], max(less_product(second, first, first)[0], 0.0)
    return weight[0], mean, variance
