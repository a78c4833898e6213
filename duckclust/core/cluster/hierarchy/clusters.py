"""The clusters of a bottom-up run, and the cost of a merge over all pairs of their rows.

A cluster's slot is its first row. Weighted linkage is average linkage in which a row's share of
its cluster halves with every merge, so neither needs a matrix of distances.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.hierarchy.linkages import Rule, shares
from duckclust.core.kernels.distance import rdist, rdists
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import LANES, Vec, fma, greater, greatest, item, load, splat, sqrt, total


class Clusters(NamedTuple):
    x: Floats
    center: Floats
    mass: Floats  # Zero once the slot is empty.
    spread: Floats  # The mean rdist to the centre, where the rule can use it.
    after: Ints  # Each cluster's rows form a list that starts at its slot and ends with -1.
    share: Floats  # Each row's part in its cluster.

    @classmethod
    def singletons(cls, x: Floats, mass: Floats) -> "Clusters":
        return cls(x, x.copy(), mass.copy(), np.zeros(len(x)), np.full(len(x), -1), np.ones(len(x)))


@inline
def unite(clusters: Clusters, rule: Rule, kept: int, gone: int) -> None:
    center, spread = clusters.center, clusters.spread
    own, other = shares(rule, clusters.mass[kept], clusters.mass[gone])
    if rule.spreads:
        between = rdist(center, kept, center, gone, rule.l1)
        spread[kept] = own * spread[kept] + other * spread[gone] + own * other * between
    for c in range(center.shape[1]):
        center[kept, c] += other * (center[gone, c] - center[kept, c])
    clusters.mass[kept] += clusters.mass[gone]
    clusters.mass[gone] = 0.0
    if rule.over_pairs:
        clusters.after[_reweigh(clusters, kept, own)] = gone
        _reweigh(clusters, gone, other)


@inline
def _reweigh(clusters: Clusters, row: int, factor: float) -> int:
    """Returns the list's last row."""
    while True:
        clusters.share[row] *= factor
        if clusters.after[row] < 0:
            return row
        row = clusters.after[row]


@inline
def lay_out(clusters: Clusters, slot: int, columns: Floats, share: Floats, start: int) -> int:
    """Copy a cluster's rows to `start`, then fill the last vector with a weightless one. Returns their end."""
    row, end, i = slot, start, start
    while row >= 0 or i % LANES:
        share[i] = clusters.share[row] if row >= 0 else 0.0
        for c in range(len(columns)):
            columns[c, i] = item(clusters.x, (row if row >= 0 else slot, c))
        i += 1
        if row >= 0:
            row, end = clusters.after[row], i
    return end


@inline
def fold(rule: Rule, so_far: Vec, rdists: Vec, share: Vec) -> Vec:
    """Take eight more pairs into a running greatest or mean."""
    if rule.farthest:
        return greater(so_far, rdists)
    return fma(sqrt(rdists) if rule.root else rdists, share, so_far)


@inline
def pair_cost(
    clusters: Clusters, rule: Rule, columns: Floats, share: Floats, size: int, row: int, enough: float
) -> float:
    """From the rows laid out to the cluster that starts at `row`. Past `enough`, it may stop short."""
    so_far = splat(0.0)
    while row >= 0:
        own = splat(item(clusters.share, row))
        for i in range(0, size, LANES):
            so_far = fold(rule, so_far, rdists(columns, i, clusters.x, row, rule.l1), own * load(share, i))
        if rule.farthest and greatest(so_far) > enough:
            break
        row = item(clusters.after, row)
    return greatest(so_far) if rule.farthest else total(so_far)
