"""The Gram matrix X'WX, from exact sums. A category's part is summed by code, with no indicators."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.bundle import MOST_ROWS, Bundle
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import add_products, join, split
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.prefetch import read_ahead
from duckclust.core.kernels.simd import LANES, bits, item, load, splat, sqrt, store, total_bits

_TILE = 256  # Rows whose columns stay in the first-level cache while every pair is multiplied.


@dataclass(frozen=True)
class Gram:
    """Weighted cross-products of the working columns [1, (x - origin) / unit], as double-doubles."""

    high: Floats
    low: Floats
    origin: Floats
    unit: Floats


class Grid(NamedTuple):
    """What brings every product below 1, and the anchors on which they are then summed."""

    origin: Floats
    unit: Floats
    weight_unit: Any  # For a bundle, one for each group.
    anchors: Floats

    @classmethod
    def of(cls, extent: Extent, n: int) -> "Grid":
        weight_unit = exact.power_above(extent.heaviest**0.5) ** 2  # So a weight of 1 keeps an exact root.
        return cls(extent.origin, exact.power_above(extent.reach), weight_unit, exact.grid(0.99, n))


class _Order(NamedTuple):
    """The levels with those of the largest category last, so that no table of pairs need be square in them."""

    categories: list[int]
    columns: Ints  # The design's, in this order.
    numbers: np.ndarray | None  # The place of each of the design's among those, unless it stays.
    crossed: int  # The levels of all other categories.

    @staticmethod
    def of(layout: Layout) -> "_Order":
        """The cache must not hold the layout, which may be mapped from a file of spilled rows."""
        return _Order._of(layout.width, tuple((span.start, span.stop) for span in layout.categories))

    @staticmethod
    @functools.lru_cache(8)
    def _of(width: int, ends: tuple[tuple[int, int], ...]) -> "_Order":
        spans = [np.arange(*own) for own in ends]
        if len(spans) == 1:
            return _Order([0], np.arange(width), None, 0)
        categories = sorted(range(len(spans)), key=lambda c: len(spans[c]))
        levels = np.concatenate([spans[c] for c in categories])
        columns = np.append(levels, np.delete(np.arange(width), levels))
        return _Order(categories, columns, np.argsort(columns).astype(np.int32), len(levels) - max(map(len, spans)))

    def renumbered(self, codes: np.ndarray) -> np.ndarray:
        return codes if self.numbers is None else self.numbers.take(codes[self.categories])


class _Sums(NamedTuple):
    """Levels are in their `_Order`."""

    dense: Ints
    layout: Layout | None = None
    by_level: Ints = np.zeros(0, np.int64)  # Each indicator with each dense working column.
    pairs: Ints = np.zeros(0, np.int64)  # Indicators of different categories with each other.


def gram(rows: Rows, outcome: Extent | None = None) -> Gram:
    """Given the extent of the `outcome`, that is the last column."""
    extent = rows.extent if outcome is None else rows.extent.beside(outcome)
    grid = Grid.of(extent, rows.n)
    sums = rows.reduce(_block_sums, grid, outcome is not None, merge=_merge)
    limbs, origin, unit = sums.dense, grid.origin, grid.unit
    if sums.layout:
        dense, origin, unit = _dense_columns(sums.layout, outcome is not None), np.zeros(len(unit)), np.ones(len(unit))
        origin[dense], unit[dense] = grid.origin[dense], grid.unit[dense]
        limbs = _assembled(sums, dense, len(unit))
    out = np.empty((2, len(limbs), len(limbs)))
    _symmetric(out[0], out[1], limbs, grid.anchors)
    out *= grid.weight_unit
    return Gram(out[0], out[1], origin, unit)


def grams(bundle: Bundle, extent: Extent) -> Gram:
    """One for each group. The `extent` is that of the columns and the outcome."""
    grid = Grid.of(extent, MOST_ROWS)
    out = np.empty((2, len(bundle.n), *(grid.unit.shape[1] + 1,) * 2))
    x = np.ascontiguousarray(bundle.x)
    _each_group(out, x, bundle.y, bundle.w, grid.origin, 1 / grid.unit, 1 / grid.weight_unit, grid.anchors)
    out *= grid.weight_unit[:, None, None]
    return Gram(out[0], out[1], grid.origin, grid.unit)


def sums_and_squares(block: Block, grid: Grid) -> Ints:
    """The limbs of the Gram matrix's first column and of its diagonal, side by side."""
    x, w, layout, lighten = block.dense, block.padded_w, block.layout, 1 / grid.weight_unit
    own = slice(None) if layout is None else layout.dense
    dense = _products(x, x[:0], w, grid.origin[own], 1 / grid.unit[own], lighten, grid.anchors, False)
    if block.codes is None or layout is None:
        return dense
    sums, root = np.zeros((2, layout.width + 1, 2), np.int64), np.sqrt(block.w * lighten)
    sums[:, np.append(0, layout.dense + 1)] = dense.swapaxes(0, 1)
    for codes in block.codes.astype(np.int64):
        values = ((layout.level - grid.origin) / grid.unit).take(codes) * root
        exact.tally(sums[0, 1:], codes, values, root, grid.anchors)
        exact.tally(sums[1, 1:], codes, values, values, grid.anchors)
    return np.ascontiguousarray(sums.swapaxes(0, 1))


def _dense_columns(layout: Layout, outcome: bool) -> Ints:
    return np.append(layout.dense, layout.width) if outcome else layout.dense


def _block_sums(block: Block, grid: Grid, outcome: bool) -> _Sums:
    y = block.padded_y[None] if outcome and block.padded_y is not None else block.dense[:0]
    own = slice(None) if block.layout is None else _dense_columns(block.layout, outcome)
    arrays = block.dense, y, block.padded_w, grid.origin[own], 1 / grid.unit[own], 1 / grid.weight_unit, grid.anchors
    if block.codes is None or block.layout is None:
        return _Sums(_products(*arrays, True))
    order = _Order.of(block.layout)
    by_level, some = _level_products(*arrays, order.renumbered(block.codes), block.layout.width)
    pairs = np.zeros((block.layout.width, order.crossed, 2), np.int64)
    pairs[:, : some.shape[1]] = some
    return _Sums(_products(*arrays, True), block.layout, by_level, pairs)


def _merge(a: _Sums, b: _Sums) -> _Sums:
    return _Sums(a.dense + b.dense, a.layout, a.by_level + b.by_level, a.pairs + b.pairs)


def _assembled(sums: _Sums, dense: Ints, width: int) -> Ints:
    """The limbs of the whole lower triangle."""
    limbs, places = np.zeros((width + 1, width + 1, 2), np.int64), np.append(0, dense + 1)
    assert sums.layout
    columns = _Order.of(sums.layout).columns + 1
    crossed = columns[: sums.pairs.shape[1], None]
    limbs[columns, crossed] = sums.pairs.swapaxes(0, 1)
    limbs[crossed, columns] += sums.pairs.swapaxes(0, 1)
    limbs[columns, columns] = sums.by_level[:, 0]
    limbs[columns[:, None], places] = sums.by_level
    limbs[places[:, None], columns] += sums.by_level.transpose(1, 0, 2)
    limbs[places[:, None], places] = sums.dense
    return limbs


@kernel
def _products(
    x: Floats, y: Floats, w: Floats, origin: Floats, shrink: Floats, lighten: float, anchors: Floats, pairs: bool
) -> Ints:
    """The lower triangle for [1, x, y]; without `pairs`, only its first column and its diagonal.

    Rows are multiplied by the root of their weight first. That rounds the data, which is harmless,
    where weighting each product would round the normal equations, which is not.
    """
    d = len(origin)
    sums = np.zeros((d + 1, d + 1 if pairs else 2, 2), np.int64)
    tile = np.empty((d + 1, _TILE + LANES))
    for start in range(0, len(w), _TILE):
        size = min(_TILE, len(w) - start)
        for i in range(0, size, LANES):
            store(tile, (0, i), sqrt(load(w, start + i) * splat(lighten)))
        for c in range(len(x)):
            _fill(tile, c + 1, x, c, start, size, origin[c], shrink[c])
        if len(y):
            _fill(tile, d, y, 0, start, size, origin[d - 1], shrink[d - 1])
        for a in range(d + 1):
            if a < len(x):
                read_ahead(x, a, start + _TILE, _TILE)
            for slot in range(a + 1 if pairs else 2):
                high, low = _dot(tile, a, slot if pairs else a * slot, size, anchors[0], anchors[1])
                sums[a, slot, 0] += high
                sums[a, slot, 1] += low
    return sums


@inline
def _fill(tile: Floats, row: int, x: Floats, c: int, start: int, size: int, origin: float, shrink: float) -> None:
    for i in range(0, size, LANES):
        store(tile, (row, i), (load(x, (c, start + i)) - splat(origin)) * splat(shrink) * load(tile, (0, i)))


@inline
def _dot(tile: Floats, a: int, b: int, size: int, coarse: float, fine: float) -> tuple[int, int]:
    high = low = splat(0.0)
    for i in range(0, size, LANES):
        high, low = add_products(high, low, load(tile, (a, i)), load(tile, (b, i)), splat(coarse), splat(fine))
    return total_bits(high) - size * bits(coarse), total_bits(low) - size * bits(fine)


@kernel
def _level_products(
    x: Floats,
    y: Floats,
    w: Floats,
    origin: Floats,
    shrink: Floats,
    lighten: float,
    anchors: Floats,
    codes: np.ndarray,
    width: int,
) -> tuple[Ints, Ints]:
    """The products that `_products` would give for indicators, with the zeros left out."""
    crossed = 0
    for a in range(len(codes) - 1):
        for i in range(codes.shape[1]):
            crossed = max(crossed, codes[a, i] + 1)
    by_level = np.zeros((width, len(origin) + 1, 2), np.int64)
    pairs = np.zeros((width, crossed, 2), np.int64)
    coarse, fine = anchors[0], anchors[1]
    for i in range(codes.shape[1]):
        root = np.sqrt(item(w, i) * lighten)
        weight = split(root, root, coarse, fine)
        for a in range(len(codes)):
            _add(by_level, codes[a, i], 0, weight)
            for b in range(a):
                _add(pairs, codes[a, i], codes[b, i], weight)
        for c in range(len(origin)):
            value = item(x, (c, i)) if c < len(x) else item(y, (0, i))
            product = split(root, (value - item(origin, c)) * item(shrink, c) * root, coarse, fine)
            for a in range(len(codes)):
                _add(by_level, codes[a, i], c + 1, product)
    return by_level, pairs


@inline
def _add(sums: Ints, row: int, column: int, limbs: tuple[int, int]) -> None:
    place = np.uint64(row), np.uint64(column)  # Unsigned indices skip the test for a negative one.
    sums[place[0], place[1], 0] += limbs[0]
    sums[place[0], place[1], 1] += limbs[1]


@kernel
def _symmetric(high: Floats, low: Floats, sums: Ints, anchors: Floats) -> None:
    for a in range(len(sums)):
        for b in range(a + 1):
            high[a, b], low[a, b] = join(sums[a, b, 0], sums[a, b, 1], anchors[0], anchors[1])
            high[b, a], low[b, a] = high[a, b], low[a, b]


@kernel
def _each_group(
    out: Floats, x: Floats, y: Floats, w: Floats, origin: Floats, shrink: Floats, lighten: Floats, anchors: Floats
) -> None:
    for g in range(len(x)):
        sums = _products(x[g], y[g], w[g], origin[g], shrink[g], lighten[g], anchors, True)
        _symmetric(out[0, g], out[1, g], sums, anchors)
