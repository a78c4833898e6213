"""The minimum spanning tree, by Borůvka's rounds over the k-d tree (after March, Ram and Gray, 2010).

Each round joins every component to its nearest other one, so there are at most log2(n) rounds. A row is
searched again only if its nearest outsider has joined it and it could still beat its component's best edge.
Edges compare by rdist, then by their lesser row, then by their greater row, which makes the tree unique.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import wide, wide_spanning
from duckclust.core.cluster.forest import NOBODY, Forest, Reach
from duckclust.core.cluster.wide import Wide
from duckclust.core.kernels import kdtree, threads, unionfind, walk
from duckclust.core.kernels.distance import FARTHEST, Metric
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.kdtree import LEAF, Tree
from duckclust.core.kernels.simd import LANES, Vec, at_most, greater, if_less, item, least, lesser, load, splat


class Edges(NamedTuple):
    a: Ints
    b: Ints
    rdist: Floats


def spanning_tree(x: Floats, metric: Metric, core: Reach | None = None, index: Tree | Wide | None = None) -> Edges:
    """The n - 1 edges over distinct rows, with a < b, sorted by rdist, a and b.

    With `core`, an edge is no shorter than the reach of either end (mutual reachability).
    """
    n, index = len(x), index or wide.index(x, metric)
    order = index.order if isinstance(index, Tree) else np.arange(n)
    core = core or Reach.plain(np.zeros(n))
    lists = None if isinstance(index, Tree) else wide_spanning.Lists.of(core)
    floor = np.full(n + LEAF, np.inf)  # No edge reaches the padding.
    floor[:n] = core.rdist[order]
    forest = Forest(floor, np.arange(float(n + LEAF)), np.full(n, NOBODY), floor.copy(), np.full(n, FARTHEST))
    edges = Edges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1))
    parent, found = np.arange(n), 0
    while found < n - 1:
        threads.checkpoint()
        if isinstance(index, Tree):
            walk.each_leaf(_search, index, forest, kdtree.sole_by_node(index, forest.component), metric.l1)
        elif lists:
            wide_spanning.search(index, forest, lists)
        found = _join(order, forest, parent, edges, found)
        unionfind.flatten(parent)
        _next_round(forest, parent)
    return _sorted(edges)


def _sorted(edges: Edges) -> Edges:
    order = np.argsort(edges.rdist)
    rdist = edges.rdist[order]
    tied = rdist[1:] == rdist[:-1]
    if tied.any():  # Sorting by one key, twice, is several times faster than `np.lexsort`.
        place = np.empty(len(rdist), np.int64)
        by_rows = np.argsort(edges.a * (len(rdist) + 1) + edges.b)
        place[by_rows] = np.arange(len(rdist))
        rank = np.r_[0, np.cumsum(~tied)]
        order = by_rows[np.sort(rank * len(rdist) + place[order]) % len(rdist)]
    return Edges(edges.a[order], edges.b[order], rdist)


@kernel
def _search(tree: Tree, leaves: Ints, stack: Ints, halt: Flags, forest: Forest, sole: Floats, l1: bool) -> None:
    """Find the nearest outsider of each row that may have its component's shortest edge."""
    bounds = np.empty(LEAF)
    for leaf in leaves:
        if halt[0]:
            return
        start, searched = tree.start[leaf], 0
        for i in range(start, tree.stop[leaf]):
            bound = item(forest.bound, int(item(forest.component, i)))
            bounds[i - start] = bound
            wanted = (item(forest.outsider, i) == NOBODY) & (item(forest.rdist, i) <= bound)
            searched |= wanted << (i - start)
        top = walk.begin(stack, leaf, searched)
        while top:
            top, node, rows = walk.pop(stack, top)
            rows &= ~_members(forest.component, start, sole[node])
            if tree.child[node]:
                top = walk.descend(tree, stack, top, leaf, node, rows, bounds, l1)
                continue
            while rows:
                r, rows = walk.take(rows)
                _scan(tree, forest, node, start + r, r, bounds, l1)
        while searched:
            r, searched = walk.take(searched)
            forest.rdist[start + r] = bounds[r]


@inline
def _members(component: Floats, start: int, which: float) -> int:
    """The mask of the rows from `start` on that are in this component."""
    mask = 0
    for offset in range(0, LEAF, LANES):
        own = load(component, start + offset)
        mask |= (at_most(own, splat(which)) & at_most(splat(which), own)) << offset
    return mask


@inline
def _scan(tree: Tree, forest: Forest, node: int, i: int, r: int, bounds: Floats, l1: bool) -> None:
    """Offer a leaf's rows to row i, whose bound is `bounds[r]`. Rows past the leaf's end are offered too."""
    rdists = walk.leaf_rdists(tree, node, i, l1)
    if not walk.within(rdists, item(bounds, r)):
        return
    start = item(tree.start, node)
    a, b = _edges(forest, i, start, rdists[0]), _edges(forest, i, start + LANES, rdists[1])
    c, d = _edges(forest, i, start + 2 * LANES, rdists[2]), _edges(forest, i, start + 3 * LANES, rdists[3])
    shortest = least(lesser(lesser(a, b), lesser(c, d)))
    if shortest > item(bounds, r):
        return
    best = item(forest.outsider, i) if shortest == item(bounds, r) else NOBODY
    tied = walk.within((a, b, c, d), shortest)
    while tied:
        offset, tied = walk.take(tied)
        if best == NOBODY or tree.order[start + offset] < tree.order[best]:
            best = start + offset
    forest.outsider[i], bounds[r] = best, shortest
    own = int(item(forest.component, i))
    forest.bound[own] = min(item(forest.bound, own), shortest)


@inline
def _edges(forest: Forest, i: int, j: int, rdists: Vec) -> Vec:
    """From row i to the eight rows from j on. Infinite inside its own component."""
    apart = load(forest.component, j) - splat(item(forest.component, i))
    reach = greater(greater(rdists, splat(item(forest.core, i))), load(forest.core, j))
    return if_less(splat(0.0), apart * apart, reach, splat(np.inf))


@inline
def _key(order: Ints, forest: Forest, i: int) -> tuple[float, int, int]:
    a, b = item(order, i), item(order, item(forest.outsider, i))
    return item(forest.rdist, i), min(a, b), max(a, b)


@kernel
def _join(order: Ints, forest: Forest, parent: Ints, edges: Edges, found: int) -> int:
    """Add each component's shortest edge. Returns how many edges there are now."""
    best = np.full(len(order), NOBODY)
    for i in range(len(order)):
        own = int(forest.component[i])
        contends = (forest.outsider[i] != NOBODY) & (forest.rdist[i] <= item(forest.bound, own))
        if contends and (best[own] == NOBODY or _key(order, forest, i) < _key(order, forest, best[own])):
            best[own] = i
    for i in best:
        if i != NOBODY and unionfind.union(parent, i, forest.outsider[i]):
            edges.rdist[found], edges.a[found], edges.b[found] = _key(order, forest, i)
            found += 1
    return found


@kernel
def _next_round(forest: Forest, root: Ints) -> None:
    """Forget the outsiders that have joined, and bound each component by those that have not."""
    for i in range(len(root)):
        own, outsider = root[i], forest.outsider[i]
        known = (outsider != NOBODY) & (item(root, max(outsider, 0)) != own)
        forest.component[i], forest.bound[i] = own, FARTHEST  # A root comes before its members.
        forest.outsider[i] = outsider if known else NOBODY
        forest.bound[own] = min(item(forest.bound, own), forest.rdist[i] if known else FARTHEST)
