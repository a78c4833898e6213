"""HDBSCAN* (Campello, Moulavi and Sander, 2013): the most stable clusters over all of DBSCAN's radii.

The spanning tree under mutual reachability is read from its shortest edge up. Edges of one length are
one level, and join at once, as in the paper. Taking them one at a time would let their order make clusters.
A level's density, the paper's lambda, is 1 / distance.
A cluster's stability sums, over its rows, the range of lambda for which the row is in it.
All but the spanning tree costs O(n).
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


class _CondensedTree(NamedTuple):
    """Its clusters, children before parents."""

    parent: Ints
    lambda_max: Floats  # The density at which it splits or dissolves.
    lambda_min: Floats  # The least density that its stability has been summed down to.
    stability: Floats
    point_cluster: Ints  # By distinct row: the first cluster that it is in.
    point_lambda: Floats  # By distinct row: the density at which it joins that cluster.

    @classmethod
    def empty(cls, most_clusters: int, n: int) -> "_CondensedTree":
        return cls(
            parent=np.full(most_clusters, _NONE),
            lambda_max=np.zeros(most_clusters),
            lambda_min=np.zeros(most_clusters),
            stability=np.zeros(most_clusters),
            point_cluster=np.full(n, _NONE),
            point_lambda=np.zeros(n),
        )


class _Parts(NamedTuple):
    """The connected parts at the level reached, by their root row."""

    parent: Ints
    size: Ints
    cluster: Ints  # _NONE while it is too small.
    ring: Ints  # By row: the next one of its part, while that is too small.
    branches: Ints  # How many clusters meet in it at this level.

    @classmethod
    def singletons(cls, copies: Ints) -> "_Parts":
        n = len(copies)
        return cls(np.arange(n), copies.copy(), np.full(n, _NONE), np.arange(n), np.zeros(n, np.int64))


def hdbscan(x: Floats, min_cluster_size: int, min_points: int, metric: Metric) -> Hdbscan:
    """For scaled rows. `min_points` counts the row itself."""
    need_rows(len(x), min_points, f"min_points {min_points:,} (by default min_cluster_size)")
    cloud = Cloud.of(x, metric)
    core = cloud.reach(min_points)
    a, b, rdist = spanning_tree(cloud.x, metric, core, cloud.index)
    with np.errstate(divide="ignore", over="ignore"):
        edge_lambda = 1 / metric.distance(rdist)
        core_lambda = 1 / metric.distance(core.rdist)
    most_leaves = min(len(cloud.x), len(x) // min_cluster_size)
    tree = _CondensedTree.empty(2 * most_leaves + 1, len(cloud.x))
    parts = _Parts.singletons(cloud.copies)
    k = condense_tree(a, b, edge_lambda, core_lambda, min_cluster_size, parts, tree)
    labels, probability = extract_eom_clusters(tree, k)
    return Hdbscan(labels[cloud.inverse], probability[cloud.inverse])


@kernel
def condense_tree(
    a: Ints, b: Ints, edge_lambda: Floats, core_lambda: Floats, min_size: int, parts: _Parts, tree: _CondensedTree
) -> int:
    """Build the condensed tree, and return its number of clusters. A row's copies join at its `core_lambda`."""
    met = np.empty((len(core_lambda), 3), np.int64)
    level_of = np.full(len(core_lambda), _NONE)
    first = k = 0
    while first < len(a):
        level = edge_lambda[first]
        last, m = first, 0
        while last < len(a) and edge_lambda[last] >= level * _TIED:
            for end in (a[last], b[last]):
                root = unionfind.find(parts.parent, end)
                if level_of[root] == first:
                    continue
                if parts.cluster[root] == _NONE and parts.size[root] >= min_size and core_lambda[root] * _TIED > level:
                    parts.cluster[root] = _open(tree, k, core_lambda[root])  # Its copies alone are a cluster.
                    _enter(parts, tree, root, k, core_lambda[root])
                    k += 1
                met[m, 0], met[m, 1], met[m, 2] = root, parts.size[root], parts.cluster[root]
                level_of[root] = first
                parts.size[root] = parts.branches[root] = 0
                parts.cluster[root] = _NONE
                m += 1
            last += 1
        for edge in range(first, last):
            unionfind.union(parts.parent, a[edge], b[edge])
        k = _merge(met, m, level, min_size, parts, tree, k)
        first = last
    return k


@inline
def _merge(met: Ints, m: int, level: float, min_size: int, parts: _Parts, tree: _CondensedTree, k: int) -> int:
    """Settle the m parts that met at a level, each given by its former root, size and cluster."""
    for i in range(m):
        root = unionfind.find(parts.parent, met[i, 0])
        parts.size[root] += met[i, 1]
        if met[i, 2] != _NONE:
            parts.branches[root] += 1
            parts.cluster[root] = met[i, 2]
    for i in range(m):
        root = met[i, 0]
        if parts.parent[root] == root and parts.size[root] >= min_size and parts.branches[root] != 1:
            parts.cluster[root] = _open(tree, k, level)
            k += 1
    for i in range(m):
        former, size, cluster = met[i, 0], met[i, 1], met[i, 2]
        root = unionfind.find(parts.parent, former)
        joined = parts.cluster[root]
        if joined == _NONE:
            parts.ring[former], parts.ring[root] = parts.ring[root], parts.ring[former]
        elif cluster == _NONE:
            _enter(parts, tree, former, joined, level)
        else:
            tree.stability[cluster] += size * (tree.lambda_min[cluster] - level)
            tree.lambda_min[cluster] = level
            tree.parent[cluster] = _NONE if joined == cluster else joined
    return k


@inline
def _open(tree: _CondensedTree, k: int, level: float) -> int:
    tree.lambda_max[k] = tree.lambda_min[k] = level
    return k


@inline
def _enter(parts: _Parts, tree: _CondensedTree, row: int, cluster: int, level: float) -> None:
    """Put all of a small part's rows into a cluster."""
    while tree.point_cluster[row] == _NONE:
        tree.point_cluster[row], tree.point_lambda[row] = cluster, level
        row = parts.ring[row]


@kernel
def extract_eom_clusters(tree: _CondensedTree, k: int) -> tuple[Ints, Floats]:
    """Excess of mass: keep a cluster unless its descendants are more stable. The root is never kept."""
    below, kept = np.zeros(k + 1), np.full(k + 1, _NONE)  # The last place serves _NONE.
    for c in range(k):
        below[tree.parent[c]] += max(below[c], tree.stability[c])
    number, found = np.full(k + 1, _NONE), 0
    for c in range(k - 2, -1, -1):
        kept[c] = kept[tree.parent[c]]
        if kept[c] == _NONE and tree.stability[c] >= below[c]:
            kept[c], number[c] = c, found
            found += 1
    labels, probability = np.empty(len(tree.point_cluster), np.int64), np.zeros(len(tree.point_cluster))
    for i in range(len(labels)):
        c = kept[tree.point_cluster[i]]
        labels[i] = number[c]
        if c != _NONE:
            own, densest = tree.point_lambda[i], tree.lambda_max[c]
            probability[i] = 1.0 if own >= densest else own / densest
    return labels, probability
