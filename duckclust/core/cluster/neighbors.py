"""The distance from each row to its k-th nearest row, which is how the density methods measure density.

Each distinct row gathers candidates from the k-d tree and, whenever it holds twice what it needs, keeps the
nearest by quickselect. Beyond the search itself that costs O(k) a row, where a heap would cost O(k log k).
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.kernels import kdtree, walk
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.distinct import distinct
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.kdtree import LEAF, Tree
from duckclust.core.kernels.simd import LANES, item, store
from duckclust.errors import NotEstimable, count

MOST_NEIGHBORS = 100_000  # A thread holds 1 kB of candidates for each.


@dataclass(frozen=True)
class Cloud:
    """The distinct rows of a table, in a k-d tree."""

    x: Floats  # Ascending.
    copies: Ints
    inverse: Ints  # For each row of the table, its distinct row.
    tree: Tree
    metric: Metric

    @classmethod
    def of(cls, x: Floats, metric: Metric) -> "Cloud":
        unique, inverse = distinct(x)
        return cls(unique, np.bincount(inverse), inverse, kdtree.build(unique), metric)

    def reach(self, points: int) -> Floats:
        """For each distinct row, the least gap that takes in this many rows, itself and its copies included."""
        gaps = np.empty(len(self.x))
        walk.each_leaf(_reach, self.tree, self.copies[self.tree.order], points, self.metric.l1, gaps)
        return gaps


def kth_distance(x: Floats, k: int, metric: Metric) -> Floats:
    """From each scaled row to its k-th nearest other row."""
    need_rows(len(x), k + 1, f"k = {k:,}")
    cloud = Cloud.of(x, metric)
    return _radius(cloud.reach(k + 1), metric)[cloud.inverse]


def need_rows(n: int, points: int, purpose: str) -> None:
    if n < points:
        raise NotEstimable(f"{purpose} needs at least {points:,} rows, and has {count(n, 'row')}.")


def _radius(gaps: Floats, metric: Metric) -> Floats:
    """Distances, raised in the last digit where their squares would fall short of the gaps."""
    distances = metric.distance(gaps)
    if metric.root:
        distances.view(np.int64)[:] += distances * distances < gaps
    return distances


@kernel
def _reach(tree: Tree, leaves: Ints, stack: Ints, halt: Flags, copies: Ints, need: int, l1: bool, out: Floats) -> None:
    room = min(2 * need, len(copies)) + LEAF
    gaps, counts, scanned = np.empty((LEAF, room)), np.empty((LEAF, room), np.int64), np.empty(LEAF)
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
                found = walk.leaf_gaps(tree, node, start + r, l1)
                near = walk.within(found, item(bounds, r)) & walk.every_row(tree, node)
                if not near:
                    continue
                for v in range(LEAF // LANES):
                    store(scanned, v * LANES, found[v])
                size[r], added = _gather(gaps, counts, r, size[r], scanned, near, copies, tree.start[node])
                lacking[r] -= added
                if lacking[r] <= 0:
                    bounds[r], size[r] = _keep_nearest(gaps, counts, r, size[r], need)
                    lacking[r] = need
        for r in range(tree.stop[leaf] - start):
            if lacking[r] < need:
                bounds[r] = _keep_nearest(gaps, counts, r, size[r], need)[0]
            out[tree.order[start + r]] = bounds[r]


@inline
def _gather(
    gaps: Floats, counts: Ints, r: int, size: int, scanned: Floats, near: int, copies: Ints, start: int
) -> tuple[int, int]:
    """Add a leaf's near rows to r's candidates. Returns the new size, and how many rows that added with copies."""
    added = 0
    while near:
        j, near = walk.take(near)
        place = np.uint64(r), np.uint64(size)
        gaps[place], counts[place] = item(scanned, j), item(copies, start + j)
        size, added = size + 1, added + item(copies, start + j)
    return size, added


@inline
def _keep_nearest(gaps: Floats, counts: Ints, r: int, size: int, need: int) -> tuple[float, int]:
    """Cut r's candidates down to exactly `need` rows. Returns the greatest gap kept, and the new size."""
    low, high = 0, size
    while True:
        a, b, c = item(gaps, (r, low)), item(gaps, (r, (low + high) >> 1)), item(gaps, (r, high - 1))
        pivot = max(min(a, b), min(max(a, b), c))
        middle, nearer, tied = _nearer_first(gaps, counts, r, low, high, pivot)
        if nearer >= need:
            high = middle
        elif nearer + tied >= need:
            gaps[r, middle], counts[r, middle] = pivot, need - nearer
            return pivot, middle + 1
        else:
            low, need = (
                _nearer_first(gaps, counts, r, middle, high, np.nextafter(pivot, np.inf))[0],
                need - nearer - tied,
            )


@inline
def _nearer_first(gaps: Floats, counts: Ints, r: int, low: int, high: int, pivot: float) -> tuple[int, int, int]:
    """Lomuto's partition, without branches. Returns where the rest start, and the rows below and at the pivot."""
    middle, nearer, tied = low, 0, 0
    for i in range(low, high):
        here, there = (np.uint64(r), np.uint64(i)), (np.uint64(r), np.uint64(middle))
        gap, rows = gaps[here], counts[here]
        gaps[here], counts[here] = gaps[there], counts[there]
        gaps[there], counts[there] = gap, rows
        middle, nearer, tied = middle + (gap < pivot), nearer + rows * (gap < pivot), tied + rows * (gap == pivot)
    return middle, nearer, tied
