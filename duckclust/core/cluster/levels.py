"""Distances to centres from rows that keep their categories as codes: one lookup for each, whatever its levels."""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, Layout
from duckclust.core.kernels import distance
from duckclust.core.kernels.distance import rank, rdists4
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, item, splat, store, vector


def nearest(block: Block, centers: Floats, l1: bool = False) -> Floats:
    """`distance.nearest` for a scaled block, with or without codes."""
    if block.codes is None or block.layout is None:
        return distance.nearest(block.dense, centers, l1)
    codes = np.empty((len(block.codes), len(block.padded_w)), np.int32)
    codes[:, : block.n], codes[:, block.n :] = block.codes, block.codes[:, -1:]
    dense = centers.take(block.layout.dense, axis=1)
    return nearest_by_code(block.dense, codes, dense, level_rdists(centers, block.layout, l1), l1)


def level_rdists(centers: Floats, layout: Layout, l1: bool) -> Floats:
    """For each centre and level: that category's part of the rdist. It is exactly zero at a centre of one level."""
    table, size = np.zeros(centers.shape), np.abs if l1 else np.square
    for span in layout.categories:
        absent = size(centers[..., span])
        table[..., span] = (absent.sum(axis=-1, keepdims=True) - absent) + size(layout.level - centers[..., span])
    return table


@kernel
def nearest_by_code(columns: Floats, codes: np.ndarray, points: Floats, table: Floats, l1: bool) -> Floats:
    out, k = np.empty((3, codes.shape[1])), len(points)
    for i in range(0, codes.shape[1], LANES):
        best, label, second = splat(np.inf), splat(0.0), splat(np.inf)
        for first in range(0, k, 4):
            for offset, rdists in enumerate(rdists4(columns, i, points, first, k, l1)):
                if first + offset < k:
                    whole = _with_levels(rdists, codes, i, table, first + offset)
                    best, label, second = rank(best, label, second, whole, first + offset)
        store(out, (0, i), best)
        store(out, (1, i), label)
        store(out, (2, i), second)
    return out


@inline
def _with_levels(rdists: Vec, codes: np.ndarray, i: int, table: Floats, p: int) -> Vec:
    def at(c: int, lane: int) -> float:
        return float(item(table, (p, np.int64(item(codes, (c, i + lane))))))

    for c in range(len(codes)):
        rdists += vector(at(c, 0), at(c, 1), at(c, 2), at(c, 3), at(c, 4), at(c, 5), at(c, 6), at(c, 7))
    return rdists
