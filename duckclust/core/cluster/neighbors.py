"""The distance from each row to its k-th nearest row, which is how the density methods measure density.

Each distinct row gathers candidates from the k-d tree and, whenever it holds twice what it needs, keeps the
nearest by quickselect. Beyond the search itself that costs O(k) a row, where a heap would cost O(k log k).
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import wide, wide_neighbors
from duckclust.core.cluster.forest import Reach
from duckclust.core.cluster.select import keep_nearest
from duckclust.core.cluster.wide import Wide
from duckclust.core.kernels import walk
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.distinct import distinct
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.kdtree import LEAF, Tree
from duckclust.core.kernels.simd import LANES, item, store
from duckclust.errors import NotEstimable, count

MOST_NEIGHBORS = 100_000  # A thread holds 1 kB of candidates for each.


@dataclass(frozen=True)
class Cloud:
    """The distinct rows of a table, ready to be searched."""

    x: Floats  # Ascending.
    copies: Ints
    inverse: Ints  # For each row of the table, its distinct row.
    index: Tree | Wide
    metric: Metric

    @classmethod
    def of(cls, x: Floats, metric: Metric) -> "Cloud":
        unique, inverse = distinct(x)
        return cls(unique, np.bincount(inverse), inverse, wide.index(unique, metric), metric)

    def reach(self, points: int) -> Reach:
        if isinstance(self.index, Wide):
            return wide_neighbors.reach(self.index, self.copies, points)
        rdists = np.empty(len(self.x))
        walk.each_leaf(_reach, self.index, self.copies[self.index.order], points, self.metric.l1, rdists)
        return Reach.plain(rdists)


def kth_distance(x: Floats, k: int, metric: Metric) -> Floats:
    """From each scaled row to its k-th nearest other row."""
    need_rows(len(x), k + 1, f"k = {k:,}")
    cloud = Cloud.of(x, metric)
    return _radius(cloud.reach(k + 1).rdist, metric)[cloud.inverse]


def need_rows(n: int, points: int, purpose: str) -> None:
    if n < points:
        raise NotEstimable(f"{purpose} needs at least {points:,} rows, and has {count(n, 'row')}.")


def _radius(rdists: Floats, metric: Metric) -> Floats:
    """Distances, raised in the last digit where their squares would fall short of the rdists."""
    distances = metric.distance(rdists)
    if metric.root:
        np.nextafter(distances, np.inf, out=distances, where=distances * distances < rdists)
    return distances


@kernel
def _reach(tree: Tree, leaves: Ints, stack: Ints, halt: Flags, copies: Ints, need: int, l1: bool, out: Floats) -> None:
    room = min(2 * need, len(copies)) + LEAF
    rdists, counts, scanned = np.empty((LEAF, room)), np.empty((LEAF, room), np.int64), np.empty(LEAF)
    bounds, size, lacking = np.empty(LEAF), np.empty(LEAF, np.int64), np.empty(LEAF, np.int64)
    for leaf in leaves:
        if halt[0]:
            return
        start = tree.start[leaf]
        for r in range(LEAF):
            bounds[r], size[r], lacking[r] = np.inf, 0, need
        top = walk.begin(stack, leaf, walk.every_row(tree, leaf))
        while top:
            top, node, rows = walk.pop(stack, top)
            if tree.child[node]:
                top = walk.descend(tree, stack, top, leaf, node, rows, bounds, l1)
                continue
            while rows:
                r, rows = walk.take(rows)
                found = walk.leaf_rdists(tree, node, start + r, l1)
                near = walk.within(found, item(bounds, r)) & walk.every_row(tree, node)
                if not near:
                    continue
                for v in range(LEAF // LANES):
                    store(scanned, v * LANES, found[v])
                size[r], added = _gather(rdists, counts, r, size[r], scanned, near, copies, tree.start[node])
                lacking[r] -= added
                if lacking[r] <= 0:
                    bounds[r], size[r] = keep_nearest(rdists, counts, r, size[r], need)
                    lacking[r] = need
        for r in range(tree.stop[leaf] - start):
            if lacking[r] < need:
                bounds[r] = keep_nearest(rdists, counts, r, size[r], need)[0]
            out[tree.order[start + r]] = bounds[r]


@inline
def _gather(
    rdists: Floats, counts: Ints, r: int, size: int, scanned: Floats, near: int, copies: Ints, start: int
) -> tuple[int, int]:
    """Add a leaf's near rows to r's candidates. Returns the new size, and how many rows that added with copies."""
    added = 0
    while near:
        j, near = walk.take(near)
        place = np.uint64(r), np.uint64(size)
        rdists[place], counts[place] = item(scanned, j), item(copies, start + j)
        size += 1
        added += item(copies, start + j)
    return size, added
