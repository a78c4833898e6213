"""HDBSCAN* (Campello, Moulavi and Sander, 2013): the most stable clusters over all of DBSCAN's radii.

The spanning tree under mutual reachability is read from its shortest edge up. Edges of one length are
one level, and join at once, as in the paper. Taking them one at a time would let their order make clusters.
Density is 1 / distance. All but the spanning tree costs O(n).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.neighbors import Cloud, need_rows
from duckclust.core.cluster.spanning import spanning_tree
from duckclust.core.kernels import unionfind
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.jit import inline, kernel

_NONE = -1
_TIED = 1 - 1e-10  # Scaling rounds equal distances apart, so densities this close are one level.


@dataclass(frozen=True)
class Hdbscan:
    labels: Ints  # From 0, and -1 for noise.
    probability: Floats


class _Clusters(NamedTuple):
    """The condensed tree, children before parents."""

    above: Ints
    peak: Floats  # The density at which it splits or dissolves.
    floor: Floats  # The least density that its stability has been summed down to.
    stability: Floats
    home: Ints  # By distinct row: the first cluster that it is in.
    entry: Floats  # By distinct row: the density at which it joins that cluster.


class _Parts(NamedTuple):
    """The connected parts at the level reached, by their root row."""

    parent: Ints
    size: Ints
    cluster: Ints  # _NONE while it is too small.
    ring: Ints  # By row: the next one of its part, while that is too small.
    branches: Ints  # How many clusters meet in it at this level.


def hdbscan(x: Floats, min_cluster_size: int, min_points: int, metric: Metric) -> Hdbscan:
    """For scaled rows. `min_points` counts the row itself."""
    need_rows(len(x), min_points, f"min_points {min_points:,} (by default min_cluster_size)")
    cloud = Cloud.of(x, metric)
    core, n = cloud.reach(min_points), len(cloud.x)
    a, b, gap = spanning_tree(cloud.x, metric, core, cloud.tree)
    with np.errstate(divide="ignore", over="ignore"):
        density, own = 1 / metric.distance(gap), 1 / metric.distance(core)
    room = 2 * min(n, len(x) // min_cluster_size) + 1
    peak, floor, stability = np.zeros((3, room))
    clusters = _Clusters(np.full(room, _NONE), peak, floor, stability, np.full(n, _NONE), np.zeros(n))
    parts = _Parts(np.arange(n), cloud.copies.copy(), np.full(n, _NONE), np.arange(n), np.zeros(n, np.int64))
    k = _condense(a, b, density, own, min_cluster_size, parts, clusters)
    labels, probability = _select(clusters, k)
    return Hdbscan(labels[cloud.inverse], probability[cloud.inverse])


@kernel
def _condense(a: Ints, b: Ints, density: Floats, own: Floats, least: int, parts: _Parts, clusters: _Clusters) -> int:
    """Build the condensed tree, and return its number of clusters. A row's copies join at its `own` density."""
    met, level_of = np.empty((len(own), 3), np.int64), np.full(len(own), _NONE)
    first = k = 0
    while first < len(a):
        level, last, m = density[first], first, 0
        while last < len(a) and density[last] >= level * _TIED:
            for end in (a[last], b[last]):
                root = unionfind.find(parts.parent, end)
                if level_of[root] == first:
                    continue
                if parts.cluster[root] == _NONE and parts.size[root] >= least and own[root] * _TIED > level:
                    parts.cluster[root] = _open(clusters, k, own[root])  # Its copies alone are a cluster.
                    _enter(parts, clusters, root, k, own[root])
                    k += 1
                met[m, 0], met[m, 1], met[m, 2] = root, parts.size[root], parts.cluster[root]
                level_of[root], parts.size[root], parts.cluster[root], parts.branches[root] = first, 0, _NONE, 0
                m += 1
            last += 1
        for edge in range(first, last):
            unionfind.union(parts.parent, a[edge], b[edge])
        k, first = _merge(met, m, level, least, parts, clusters, k), last
    return k


@inline
def _merge(met: Ints, m: int, level: float, least: int, parts: _Parts, clusters: _Clusters, k: int) -> int:
    """Settle the m parts that met at a level, each given by its former root, size and cluster."""
    for i in range(m):
        root = unionfind.find(parts.parent, met[i, 0])
        parts.size[root] += met[i, 1]
        if met[i, 2] != _NONE:
            parts.branches[root] += 1
            parts.cluster[root] = met[i, 2]
    for i in range(m):
        root = met[i, 0]
        if parts.parent[root] == root and parts.size[root] >= least and parts.branches[root] != 1:
            parts.cluster[root] = _open(clusters, k, level)
            k += 1
    for i in range(m):
        former, size, cluster = met[i, 0], met[i, 1], met[i, 2]
        root = unionfind.find(parts.parent, former)
        joined = parts.cluster[root]
        if joined == _NONE:
            parts.ring[former], parts.ring[root] = parts.ring[root], parts.ring[former]
        elif cluster == _NONE:
            _enter(parts, clusters, former, joined, level)
        else:
            clusters.stability[cluster] += size * (clusters.floor[cluster] - level)
            clusters.floor[cluster] = level
            clusters.above[cluster] = _NONE if joined == cluster else joined
    return k


@inline
def _open(clusters: _Clusters, k: int, level: float) -> int:
    clusters.peak[k] = clusters.floor[k] = level
    return k


@inline
def _enter(parts: _Parts, clusters: _Clusters, row: int, cluster: int, level: float) -> None:
    """Put all of a small part's rows into a cluster."""
    while clusters.home[row] == _NONE:
        clusters.home[row], clusters.entry[row] = cluster, level
        row = parts.ring[row]


@kernel
def _select(clusters: _Clusters, k: int) -> tuple[Ints, Floats]:
    """Excess of mass: keep a cluster unless its descendants are more stable. The root is never kept."""
    below, kept = np.zeros(k + 1), np.full(k + 1, _NONE)  # The last place serves _NONE.
    for c in range(k):
        below[clusters.above[c]] += max(below[c], clusters.stability[c])
    number, found = np.full(k + 1, _NONE), 0
    for c in range(k - 2, -1, -1):
        kept[c] = kept[clusters.above[c]]
        if kept[c] == _NONE and clusters.stability[c] >= below[c]:
            kept[c], number[c] = c, found
            found += 1
    labels, probability = np.empty(len(clusters.home), np.int64), np.zeros(len(clusters.home))
    for i in range(len(labels)):
        c = kept[clusters.home[i]]
        labels[i] = number[c]
        if c != _NONE:
            probability[i] = 1.0 if clusters.entry[i] >= clusters.peak[c] else clusters.entry[i] / clusters.peak[c]
    return labels, probability
