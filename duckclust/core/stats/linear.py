"""Linear maps of rows: LDA and PCA axes, fitted values, residuals.

A kernel that only sums what a map gives need not store it. It takes the map as `Tiled`, and for each tile of rows
calls `fill_tile`, and then `map_tile` for each output.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, Layout, fill_padding
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.prefetch import read_ahead
from duckclust.core.kernels.simd import LANES, fma, item, load, splat, store

TILE = 4 * LANES  # Rows. Four sums at once hide the time that each addition takes.

_NO_CODES = np.zeros((0, 0), np.int32)


class Tiled(NamedTuple):
    """A `Linear` over the dense columns, plus a lookup for each category."""

    center: Floats
    weights: Floats
    offset: Floats
    levels: Floats  # (outputs, features)


@dataclass(frozen=True)
class Linear:
    """offset + weights @ (x - center). Centring first keeps the digits of columns with a large offset."""

    center: Floats
    weights: Floats  # (outputs, features)
    offset: Floats

    def __call__(self, block: Block) -> Floats:
        """A row of results for each output."""
        return self.padded(block)[:, : block.n]

    def padded(self, block: Block) -> Floats:
        out = map_rows(self.tiled(block.layout), block.dense, codes_of(block))
        return fill_padding(out, block.n) if block.layout else out

    def tiled(self, layout: Layout | None) -> Tiled:
        center, weights, offset = map(np.ascontiguousarray, (self.center, self.weights, self.offset))
        if layout is None:
            return Tiled(center, weights, offset, weights)
        levels_center = center.copy()
        levels_center[..., layout.dense] = 0.0
        if levels_center.any():
            offset = offset - (weights * levels_center[..., None, :]).sum(axis=-1)
        return Tiled(center.take(layout.dense, axis=-1), weights.take(layout.dense, axis=-1), offset, weights)


def codes_of(block: Block) -> np.ndarray:
    return _NO_CODES if block.codes is None else block.codes


@inline
def fill_tile(tile: Floats, center: Floats, x: Floats, start: int) -> int:
    """Centres the rows from `start`, and counts them. The tile is (columns, TILE), and starts as zeros."""
    size = min(TILE, x.shape[1] - start)
    for c in range(len(x)):
        read_ahead(x, c, start + 2 * TILE, TILE)
        middle = splat(item(center, c))
        for i in range(0, size, LANES):
            store(tile, (c, i), load(x, (c, start + i)) - middle)
    return size


@inline
def map_tile(out: Floats, linear: Tiled, o: int, tile: Floats, codes: np.ndarray, start: int) -> None:
    """Output o, into TILE numbers. Not by BLAS, whose rounding depends on a row's position."""
    first = second = third = fourth = splat(item(linear.offset, o))
    for c in range(len(tile)):
        weight = item(linear.weights, (o, c))
        if weight:
            first = fma(load(tile, (c, 0)), splat(weight), first)
            second = fma(load(tile, (c, LANES)), splat(weight), second)
            third = fma(load(tile, (c, 2 * LANES)), splat(weight), third)
            fourth = fma(load(tile, (c, 3 * LANES)), splat(weight), fourth)
    store(out, 0, first)
    store(out, LANES, second)
    store(out, 2 * LANES, third)
    store(out, 3 * LANES, fourth)
    for c in range(len(codes)):
        for i in range(min(TILE, codes.shape[1] - start)):
            out[i] += item(linear.levels, (o, np.int64(item(codes, (c, start + i)))))


@kernel
def map_rows(linear: Tiled, x: Floats, codes: np.ndarray) -> Floats:
    out, tile, mapped = np.empty((len(linear.offset), x.shape[1])), np.zeros((len(x), TILE)), np.empty(TILE)
    for start in range(0, x.shape[1], TILE):
        size = fill_tile(tile, linear.center, x, start)
        for o in range(len(out)):
            map_tile(mapped, linear, o, tile, codes, start)
            for i in range(0, size, LANES):
                store(out, (o, start + i), load(mapped, i))
    return out
