"""The length of each figure's influences over the rows, with none of them stored."""

from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, absolute, fma, greater, item, load, splat, store
from duckclust.core.stats.linear import TILE, Linear, Tiled, codes_of, fill_tile, map_tile


def lengths(rows: Rows, maps: list[Linear], factors: Callable[[Block], list[Floats]]) -> Floats:
    """A row's influences are the sum of the maps, each times a factor of that row's. The maps share their centre."""
    whole = Linear(maps[0].center, np.vstack([own.weights for own in maps]), np.hstack([own.offset for own in maps]))
    acts, anchors = whole.weights.any(axis=1) | (whole.offset != 0), exact.grid(1.0, rows.n)

    def with_factors(block: Block) -> Block:
        table = np.zeros((len(maps), len(block.padded_w)))
        np.stack(factors(block), out=table[:, : block.n])
        return block.replace(factors=table.T)

    def measure(block: Block, unit: Floats) -> tuple[Floats, Ints]:
        columns = block.dense, codes_of(block), np.ascontiguousarray(block.tags["factors"].T)
        largest, limbs = _measure(whole.tiled(block.layout), acts, *columns, 1 / unit, anchors)
        return largest.max(axis=1), limbs.view(np.int64).sum(axis=2) - len(block.padded_w) * anchors.view(np.int64)

    rows, ones = rows.view(with_factors).once(), np.ones(len(maps[0].offset))
    unit = exact.power_above(np.max(rows.map(lambda block: measure(block, ones)[0]), axis=0))
    return np.sqrt(exact.value(rows.reduce(lambda block: measure(block, unit)[1]), anchors)) * unit


@kernel
def _measure(
    maps: Tiled, acts: Flags, x: Floats, codes: np.ndarray, factors: Floats, shrink: Floats, anchors: Floats
) -> tuple[Floats, Floats]:
    """By lane: each figure's greatest influence, and the running limbs of their squares, if none is over 1."""
    figures, coarse, fine = len(shrink), splat(anchors[0]), splat(anchors[1])
    largest, sums = np.zeros((figures, LANES)), np.zeros((figures, 2, LANES))
    tile, mapped, influences = np.zeros((len(x), TILE)), np.empty(TILE), np.zeros(TILE)
    for start in range(0, x.shape[1], TILE):
        size = fill_tile(tile, maps.center, x, start)
        for f in range(figures):
            for k in range(len(factors)):
                if not acts[k * figures + f]:
                    continue
                map_tile(mapped, maps, k * figures + f, tile, codes, start)
                for i in range(0, size, LANES):
                    store(influences, i, fma(load(mapped, i), load(factors, (k, start + i)), load(influences, i)))
            most, high, low = load(largest, (f, 0)), load(sums, (f, 0, 0)), load(sums, (f, 1, 0))
            for i in range(0, size, LANES):
                own = load(influences, i) * splat(item(shrink, f))
                store(influences, i, splat(0.0))
                most = greater(most, absolute(own))
                high, low = add_products(high, low, own, own, coarse, fine)
            store(largest, (f, 0), most)
            store(sums, (f, 0, 0), high)
            store(sums, (f, 1, 0), low)
    return largest, sums
