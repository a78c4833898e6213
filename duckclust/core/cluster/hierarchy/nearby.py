"""Finds a cluster's cheapest merge in a k-d tree of the clusters' centres.

The rdist between centres gives the cost itself for Ward's, centroid and median linkage. For linkages
over pairs it gives a lower bound, by Jensen's inequality, and only the clusters that pass it are
measured (as in ParChain: Yu et al., 2021). Past a dozen independent features, the tree prunes little.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.hierarchy.clusters import Clusters, lay_out, pair_cost
from duckclust.core.cluster.hierarchy.linkages import Rule
from duckclust.core.cluster.hierarchy.queue import ABSENT, MARGIN, level
from duckclust.core.kernels import kdtree, walk
from duckclust.core.kernels.distance import FARTHEST
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.kdtree import LEAF, ROOT, Tree
from duckclust.core.kernels.simd import LANES, Vec, at_most, item, load, splat, store


class Index(NamedTuple):
    """The tree follows the merges by widening its boxes, so it is rebuilt from time to time.

    The bound for two clusters is (rdist + their spreads) / (their lightnesses).
    """

    tree: Tree
    slot: Ints  # By row of the tree, like the next three.
    leaf: Ints
    spread: Floats
    lightness: Floats  # Half the inverse of the mass for Ward's linkage, and a half for the others.
    lightest: Floats  # By node. Masses only grow, so it stays a bound.
    parent: Ints  # By family of nodes.
    place: Ints  # By slot: its row of the tree.

    @classmethod
    def of(cls, clusters: Clusters, rule: Rule) -> "Index":
        slots = np.flatnonzero(clusters.mass)
        tree = kdtree.build(clusters.center.take(slots, axis=0))
        slot, n = slots[tree.order], len(slots)
        place = np.empty(len(clusters.mass), np.int64)
        place[slot] = np.arange(n)
        spread, mass = np.zeros(n + LEAF), np.ones(n + LEAF)
        spread[:n] = clusters.spread[slot]
        if rule.ward:
            mass[:n] = clusters.mass[slot]
        leaf = np.repeat(tree.leaves, (tree.stop - tree.start)[tree.leaves])
        parent = np.append(ROOT, np.flatnonzero(tree.child))
        return cls(tree, slot, leaf, spread, 0.5 / mass, 0.5 / kdtree.least_by_node(tree, mass), parent, place)


class Scratch(NamedTuple):
    """One thread's room for a search."""

    stack: Ints  # Of nodes, with a bound for each.
    bounds: Floats  # For the rows of a leaf.
    columns: Floats  # The searching cluster's rows,
    share: Floats  # and their shares.

    @classmethod
    def of(cls, tree: Tree, rows: int) -> "Scratch":
        columns = np.empty((len(tree.columns), rows + LANES))
        return cls(walk.new_stack(tree), np.empty(LEAF), columns, np.empty(rows + LANES))


@inline
def follow(index: Index, clusters: Clusters, rule: Rule, kept: int, gone: int, stays: int) -> None:
    """Put a union in the row of the side that `stays`, and take the other row out of reach."""
    tree, i = index.tree, index.place[stays]
    leaves = gone if stays == kept else kept
    tree.columns[0, index.place[leaves]] = np.inf
    index.place[kept], index.slot[i] = i, kept
    index.spread[i] = clusters.spread[kept]
    if rule.ward:
        index.lightness[i] = 0.5 / clusters.mass[kept]
    for c in range(len(tree.columns)):
        tree.columns[c, i] = value = clusters.center[kept, c]
        node = index.leaf[i]
        while node != ROOT:
            family, member = node >> 3, node & 7
            low, high = tree.boxes[family, 0, c, member], tree.boxes[family, 1, c, member]
            if low <= value <= high:
                break
            tree.boxes[family, 0, c, member], tree.boxes[family, 1, c, member] = min(low, value), max(high, value)
            node = index.parent[family]


@inline
def cheapest(index: Index, clusters: Clusters, rule: Rule, scratch: Scratch, slot: int) -> tuple[int, float]:
    """The cluster that this one merges with at least cost (the lowest slot, on a tie), and that cost."""
    tree, i = index.tree, index.place[slot]
    size = lay_out(clusters, slot, scratch.columns, scratch.share, 0) if rule.over_pairs else 0
    partner, cost, key = slot, np.inf, ABSENT
    limit = FARTHEST
    top = walk.begin_with(scratch.stack, item(index.leaf, i), 0.0)
    while top:
        top, node, bound = walk.pop_value(scratch.stack, top)
        if bound > limit:
            continue
        if item(tree.child, node):
            top = _descend(index, rule, scratch, top, item(tree.child, node), i, limit)
            continue
        start = item(tree.start, node)
        rows = _scan(index, rule, scratch.bounds, node, i, limit)
        while rows:
            r, rows = _most_promising(scratch.bounds, rows, limit)
            other, found = item(index.slot, start + r), item(scratch.bounds, r)
            if found > limit:
                break
            if rule.over_pairs:
                found = pair_cost(clusters, rule, scratch.columns, scratch.share, size, other, limit)
            if level(found) < key or (level(found) == key and other < partner):
                partner, cost, key = other, found, level(found)
                limit = (cost * cost if rule.root else cost) * MARGIN
    return partner, cost


@inline
def _descend(index: Index, rule: Rule, scratch: Scratch, top: int, eldest: int, i: int, limit: float) -> int:
    """Push the members of a family that are within the limit, the nearest on top."""
    rdists = walk.box_rdists(index.tree, eldest, i, rule.l1) + splat(item(index.spread, i))
    bounds = rdists / (load(index.lightest, eldest) + splat(item(index.lightness, i)))
    return walk.push(scratch.stack, top, item(index.leaf, i), eldest, at_most(bounds, splat(limit)), bounds, bounds)


@inline
def _scan(index: Index, rule: Rule, bounds: Floats, node: int, i: int, limit: float) -> int:
    """Write the bounds from row i to a leaf's rows. Returns the mask of the others within the limit."""
    start = item(index.tree.start, node)
    rdists = walk.leaf_rdists(index.tree, node, i, rule.l1)
    if not walk.within(rdists, min(limit * (item(index.lightest, node) + item(index.lightness, i)), FARTHEST)):
        return 0
    a, b = _bound(index, bounds, i, start, 0, rdists[0]), _bound(index, bounds, i, start, LANES, rdists[1])
    c, d = _bound(index, bounds, i, start, 2 * LANES, rdists[2]), _bound(index, bounds, i, start, 3 * LANES, rdists[3])
    rows = walk.within((a, b, c, d), limit) & walk.every_row(index.tree, node)
    return rows & ~(1 << (i - start)) if node == item(index.leaf, i) else rows


@inline
def _bound(index: Index, bounds: Floats, i: int, start: int, offset: int, rdists: Vec) -> Vec:
    spreads = load(index.spread, start + offset) + splat(item(index.spread, i))
    found = (rdists + spreads) / (load(index.lightness, start + offset) + splat(item(index.lightness, i)))
    store(bounds, offset, found)
    return found


@inline
def _most_promising(bounds: Floats, rows: int, limit: float) -> tuple[int, int]:
    """The row with the least bound, and the other rows that are still within the limit."""
    best, left = walk.take(rows)
    lowest = item(bounds, best)
    if left:
        last = load(bounds, 3 * LANES)
        left &= walk.within((load(bounds, 0), load(bounds, LANES), load(bounds, 2 * LANES), last), limit)
        rows = left | 1 << best
    while left:
        r, left = walk.take(left)
        best = r if item(bounds, r) < lowest else best
        lowest = min(lowest, item(bounds, r))
    return best, rows & ~(1 << best)
