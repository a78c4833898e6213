"""The distance from each row to its k-th nearest row, which is how the density methods measure density.

Each distinct row gathers candidates from the k-d tree and, whenever it holds twice what it needs, keeps the
nearest by quickselect. Beyond the search itself that costs O(k) a row, where a heap would cost O(k log k).
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import wide
from duckclust.core.cluster.wide import Wide, measure, next_near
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

    def reach(self, points: int) -> Floats:
        """For each distinct row, the least rdist that takes in this many rows, itself and its copies included."""
        rdists = np.empty(len(self.x))
        if isinstance(self.index, Tree):
            walk.each_leaf(_reach, self.index, self.copies[self.index.order], points, self.metric.l1, rdists)
        else:
            wide.each_strip(_reach_wide, self.index, np.arange(len(self.x)), self.copies, points, rdists)
        return rdists


def kth_distance(x: Floats, k: int, metric: Metric) -> Floats:
    """From each scaled row to its k-th nearest other row."""
    need_rows(len(x), k + 1, f"k = {k:,}")
    cloud = Cloud.of(x, metric)
    return _radius(cloud.reach(k + 1), metric)[cloud.inverse]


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
def _reach(
    tree: Tree, leaves: Ints, stack: Floats, halt: Flags, copies: Ints, need: int, l1: bool, out: Floats
) -> None:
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
                    bounds[r], size[r] = _keep_nearest(rdists, counts, r, size[r], need)
                    lacking[r] = need
        for r in range(tree.stop[leaf] - start):
            if lacking[r] < need:
                bounds[r] = _keep_nearest(rdists, counts, r, size[r], need)[0]
            out[tree.order[start + r]] = bounds[r]


@kernel
def _reach_wide(index: Wide, rows: Ints, products: np.ndarray, copies: Ints, need: int, out: Floats) -> None:
    room = min(2 * need, len(copies))
    rdists, counts = np.empty((1, room)), np.empty((1, room), np.int64)
    for r, i in enumerate(rows):
        bound = np.inf
        for exactly in (False, True):
            size, lacking, j = 0, need, next_near(index, i, products, r, 0, bound)
            while j < len(copies):
                rdists[0, size], counts[0, size] = measure(index, i, j, products[r, j], exactly), copies[j]
                size, lacking = size + 1, lacking - copies[j]
                j = next_near(index, i, products, r, j + 1, bound)
                if lacking <= 0 or j == len(copies):
                    kept, size = _keep_nearest(rdists, counts, 0, size, need)
                    bound, lacking = min(bound, kept), need
        out[i] = bound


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


@inline
def _keep_nearest(rdists: Floats, counts: Ints, r: int, size: int, need: int) -> tuple[float, int]:
    """Cut r's candidates down to exactly `need` rows. Returns the greatest rdist kept, and the new size."""
    low, high = 0, size
    while True:
        a, b, c = item(rdists, (r, low)), item(rdists, (r, (low + high) >> 1)), item(rdists, (r, high - 1))
        pivot = max(min(a, b), min(max(a, b), c))
        middle, nearer, tied = _nearer_first(rdists, counts, r, low, high, pivot)
        if nearer >= need:
            high = middle
        elif nearer + tied >= need:
            rdists[r, middle], counts[r, middle] = pivot, need - nearer
            return pivot, middle + 1
        else:
            low = _nearer_first(rdists, counts, r, middle, high, np.nextafter(pivot, np.inf))[0]
            need -= nearer + tied


@inline
def _nearer_first(rdists: Floats, counts: Ints, r: int, low: int, high: int, pivot: float) -> tuple[int, int, int]:
    """Lomuto's partition, without branches. Returns where the rest start, and the rows below and at the pivot."""
    middle, nearer, tied = low, 0, 0
    for i in range(low, high):
        here, there = (np.uint64(r), np.uint64(i)), (np.uint64(r), np.uint64(middle))
        rdist, rows = rdists[here], counts[here]
        rdists[here], counts[here] = rdists[there], counts[there]
        rdists[there], counts[there] = rdist, rows
        middle += 1 if rdist < pivot else 0
        nearer += rows if rdist < pivot else 0
        tied += rows if rdist == pivot else 0
    return middle, nearer, tied
