"""Chooses DBSCAN's radius.

Cutting the spanning tree under mutual reachability at eps leaves DBSCAN's clusters of core rows, so its edges
are all the radii worth trying. Each cut is scored after DBCV (Moulavi et al., 2014): a cluster's validity is
1 - sparseness / separation, and the index is its mean over the rows, with 0 for noise. Here the separation is
the radius at which a cluster meets another, whatever the cut, so that one O(n) sweep scores every cut.

Plain DBCV prefers one far speck against all the rest, and trims each cluster to its densest part. So cuts are
ranked with a sparseness nearer the mean edge than the longest, and weighted by the root of the chance that
two rows differ in cluster (the Gini-Simpson index). Both are empirical: see benchmarks/automatic_choices.py.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.forest import Reach
from duckclust.core.cluster.neighbors import Cloud, need_rows
from duckclust.core.cluster.spanning import spanning_tree
from duckclust.core.kernels import unionfind
from duckclust.core.kernels.jit import kernel

_MARGIN = 1 + 1e-9  # Scaling rounds equal distances apart, and eps must take in them all.
_LONGEST_EDGE_POWER = 0.25  # In the sparseness. The mean edge has the rest.
_SURELY_A_CLUSTER = 50  # Rows. Chance makes smaller clumps in the tails of a large table.
_MOST_LEVELS = 4  # A feature with no more values, such as a flag, does part the rows.
_CHANCE_DBCV = 0.2  # About what one even cloud reaches on a line. Distances vary d times less with d features.


class _Merges(NamedTuple):
    """By edge of the spanning tree, in ascending order: the component that it completes."""

    parent: Ints  # The edge that next extends it. The root's is one past the last.
    size: Floats  # In rows.
    lesser_side: Floats  # The size of the smaller of the two components that the edge joins.
    mean_edge: Floats


def choose_eps(cloud: Cloud, min_points: int) -> float:
    """The best cut or, where that is no better than chance, the knee of the k-distance curve."""
    points, n = max(min_points, 2), len(cloud.inverse)
    need_rows(n, points, f"finding eps for min_points {min_points:,}")
    core = cloud.reach(points)
    if len(cloud.x) > 1:
        min_size = max(points, min(np.sqrt(n) / 2, _SURELY_A_CLUSTER))
        eps, dbcv = _best_cut(cloud, core, min_size)
        if dbcv > _CHANCE_DBCV / _dimensions(cloud):
            return eps * _MARGIN
    return _knee(cloud.metric.distance(core.rdist).repeat(cloud.copies)) * _MARGIN


def _dimensions(cloud: Cloud) -> int:
    """The columns that vary. Codes count as their indicators would."""
    if cloud.metric.arc:
        return 2
    varying = np.flatnonzero(np.ptp(cloud.x, axis=0))
    return sum(len(np.unique(cloud.x[:, c])) if c in cloud.metric.coded else 1 for c in varying)


def _best_cut(cloud: Cloud, core: Reach, min_size: float) -> tuple[float, float]:
    """Its radius and its plain DBCV. Components below `min_size` count as noise."""
    a, b, rdist = spanning_tree(cloud.x, cloud.metric, core, cloud.index)
    length = cloud.metric.distance(rdist)
    merges = _Merges(*_single_linkage(a, b, length, cloud.copies))
    separation = _separation(merges, length, min_size)
    size = np.where((merges.size >= min_size) & (separation > 0), merges.size, 0.0)
    resolution = _resolution(cloud)

    def by_cut(values: Floats) -> Floats:
        """Sums over the components of each cut. One lasts from its own edge until its parent's."""
        return np.cumsum(values - np.bincount(merges.parent, values, len(values) + 1)[:-1])

    def index(sparseness: Floats) -> Floats:
        validity = 1 - np.maximum(sparseness, resolution) / np.where(size > 0, separation, np.inf)
        return by_cut(size * np.maximum(validity, 0.0)) / len(cloud.inverse)

    gini_simpson = 1 - by_cut(size * size) / np.maximum(by_cut(size), 1) ** 2
    sparseness = length**_LONGEST_EDGE_POWER * merges.mean_edge ** (1 - _LONGEST_EDGE_POWER)
    score = np.sqrt(gini_simpson) * index(sparseness)
    ends_a_tie = np.append(length[1:] > length[:-1] * _MARGIN, False)
    score = np.where(ends_a_tie, score.round(9), 0.0)
    best = score.argmax()
    return float(length[best]), float(index(length)[best]) if score[best] > 0 else 0.0


def _resolution(cloud: Cloud) -> float:
    """The coarsest step that a feature is recorded in. Whole years make stripes, and those are no clusters."""
    steps = [np.diff(np.unique(column)) for c, column in enumerate(cloud.x.T) if c not in cloud.metric.coded]
    step = max((own.min() for own in steps if len(own) >= _MOST_LEVELS), default=0.0)
    return float(cloud.metric.distance(np.array(step if cloud.metric.l1 else step * step)))


@kernel
def _single_linkage(a: Ints, b: Ints, length: Floats, copies: Ints) -> tuple[Ints, Floats, Floats, Floats]:
    """The fields of `_Merges`."""
    n = len(copies)
    parent = np.full(n - 1, n - 1)
    size, lesser_side, mean_edge = np.empty(n - 1), np.empty(n - 1), np.empty(n - 1)
    sets = np.arange(n)
    latest = np.full(n, -1)  # By root row, like the next three: its component's last edge.
    rows, edges, total = copies.copy(), np.zeros(n), np.zeros(n)
    for edge in range(n - 1):
        left, right = unionfind.find(sets, a[edge]), unionfind.find(sets, b[edge])
        for side in (left, right):
            if latest[side] >= 0:
                parent[latest[side]] = edge
        lesser_side[edge] = min(rows[left], rows[right])
        unionfind.union(sets, left, right)
        root = min(left, right)
        latest[root] = edge
        rows[root] = rows[left] + rows[right]
        edges[root] = edges[left] + edges[right] + 1
        total[root] = total[left] + total[right] + length[edge]
        size[edge], mean_edge[edge] = rows[root], total[root] / edges[root]
    return parent, size, lesser_side, mean_edge


@kernel
def _separation(merges: _Merges, length: Floats, min_size: float) -> Floats:
    """The radius at which each component first meets another of `min_size` rows, or 0 if it never does."""
    separation = np.zeros(len(length))
    for edge in range(len(length) - 2, -1, -1):
        parent = merges.parent[edge]
        separation[edge] = length[parent] if merges.lesser_side[parent] >= min_size else separation[parent]
    return separation


def _knee(distances: Floats) -> float:
    """Where the sorted k-distances lie farthest below their chord (Satopää et al., 2011).

    Rows with enough copies to be core at any eps say nothing about it, and are left off the curve.
    """
    curve = np.sort(distances[distances > 0])
    if not len(curve):
        return 0.0
    return float(curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)])
