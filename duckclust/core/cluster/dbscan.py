"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) in linear memory: no list of neighbours is ever stored.

Three searches of the k-d tree find the core rows, link them, and give each border row its nearest one.
Counting stops at `min_points`, and linking skips nodes that are linked already, so a wide `eps` is cheap too.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import wide_dbscan
from duckclust.core.cluster.eps import choose_eps
from duckclust.core.cluster.neighbors import Cloud
from duckclust.core.kernels import kdtree, unionfind, walk
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.kdtree import LEAF, Tree
from duckclust.core.kernels.simd import LANES, item, lane, lowest, set_bits

ROLES = ("core", "border", "noise")
_CORE, _BORDER, _NOISE = range(len(ROLES))


@dataclass(frozen=True)
class Dbscan:
    labels: Ints  # From 0, and -1 for noise.
    roles: np.ndarray  # Places in ROLES.
    eps: float


class _Links(NamedTuple):
    """What the searches share. Rows are those of the tree."""

    limit: float  # eps, as an rdist.
    l1: bool
    cores: Ints  # By leaf: the mask of its core rows.
    fringe: Ints  # By leaf: the mask of its other rows that have a neighbour.
    group: Ints  # By core row: the mask of the rows that it is linked to inside its leaf.
    parent: Ints


def dbscan(x: Floats, eps: float | None, min_points: int, metric: Metric) -> Dbscan:
    """For scaled rows. Without `eps`, it is chosen from the rows."""
    cloud = Cloud.of(x, metric)
    eps = choose_eps(cloud, min_points) if eps is None else eps
    if isinstance(cloud.index, Tree):
        labels, roles = _label(cloud.index.order, *_search(cloud.index, cloud.copies, metric, eps, min_points))
    else:
        found = wide_dbscan.search(cloud.index, cloud.copies, metric.limit(eps), min_points)
        labels, roles = _label(np.arange(len(cloud.x)), *found)
    return Dbscan(labels[cloud.inverse], roles[cloud.inverse], eps)


def _search(tree: Tree, copies: Ints, metric: Metric, eps: float, min_points: int) -> tuple[Floats, Ints]:
    """By row of the tree: the root of each core row, and the nearest core row of each border row."""
    n = len(copies)
    cores, fringe = np.zeros((2, len(tree.start)), np.int64)
    links = _Links(metric.limit(eps), metric.l1, cores, fringe, np.zeros(n, np.int64), np.arange(n))
    copies = copies[tree.order]
    walk.each_leaf(_find_cores, tree, links, copies, _repeated(tree, copies), min_points)
    for quick in (True, False):  # One link a leaf joins most of a cluster, and then whole nodes can be skipped.
        sole = kdtree.sole_by_node(tree, _roots(links))
        walk.each_leaf(_link, tree, links, sole, quick)
    nearest = np.full(n, -1)
    walk.each_leaf(_find_borders, tree, links, sole, nearest)
    return _roots(links), nearest


@kernel
def _repeated(tree: Tree, copies: Ints) -> Ints:
    """By leaf, the mask of its rows that occur more than once. The others can be counted by their bits."""
    masks = np.zeros(len(tree.start), np.int64)
    for leaf in tree.leaves:
        start, mask = tree.start[leaf], 0
        for r in range(tree.stop[leaf] - start):
            mask |= (item(copies, start + r) > 1) << r
        masks[leaf] = mask
    return masks


@kernel
def _find_cores(
    tree: Tree, leaves: Ints, stack: Ints, halt: Flags, links: _Links, copies: Ints, repeated: Ints, need: int
) -> None:
    """Fill in `cores`, `fringe` and `group`. A row leaves the search once it has found enough."""
    bounds, found = np.full(LEAF, links.limit), np.empty(LEAF, np.int64)
    for leaf in leaves:
        if halt[0]:
            return
        start, short = tree.start[leaf], walk.every_row(tree, leaf)
        found[:] = 0
        top = walk.begin(stack, leaf, short)
        while top and short:
            top, node, rows = walk.pop(stack, top)
            rows &= short
            if tree.child[node]:
                top = walk.descend(tree, stack, top, leaf, node, rows, bounds, links.l1)
                continue
            first, present = tree.start[node], walk.every_row(tree, node)
            while rows:
                r, rows = walk.take(rows)
                near = _near(tree, links, node, start + r) & present
                rows_near = item(found, r) + set_bits(near)
                near &= repeated[node]
                while near and rows_near < need:
                    j, near = walk.take(near)
                    rows_near += item(copies, first + j) - 1
                found[r] = rows_near
                short &= ~((rows_near >= need) << r)
        links.cores[leaf] = walk.every_row(tree, leaf) & ~short
        while short:
            r, short = walk.take(short)
            links.fringe[leaf] |= (found[r] > copies[start + r]) << r
        _group_cores(tree, links, leaf)


@inline
def _near(tree: Tree, links: _Links, node: int, i: int) -> int:
    return walk.within(walk.leaf_rdists(tree, node, i, links.l1), links.limit)


@inline
def _group_cores(tree: Tree, links: _Links, leaf: int) -> None:
    """Link a leaf's core rows among themselves, by flooding from each one that is left."""
    start, left = tree.start[leaf], links.cores[leaf]
    while left:
        seed = lowest(left)
        group = frontier = 1 << seed
        while frontier and group != left:
            r, frontier = walk.take(frontier)
            reached = _near(tree, links, leaf, start + r) & left & ~group
            group |= reached
            frontier |= reached
        left &= ~group
        members = group
        while members:
            r, members = walk.take(members)
            links.group[start + r], links.parent[start + r] = group, start + seed


@kernel
def _roots(links: _Links) -> Floats:
    """For each row, the root of its cluster so far, or NaN unless it is core."""
    unionfind.flatten(links.parent)
    roots = np.empty(len(links.parent))
    for i in range(len(roots)):
        roots[i] = links.parent[i] if links.group[i] else np.nan
    return roots


@kernel
def _link(tree: Tree, leaves: Ints, stack: Ints, halt: Flags, links: _Links, sole: Floats, quick: bool) -> None:
    """Link each leaf's core rows to those of earlier leaves or, if `quick`, of the first such leaf in reach."""
    bounds = np.full(LEAF, links.limit)
    for leaf in leaves:
        if halt[0]:
            return
        start = tree.start[leaf]
        top = walk.begin(stack, leaf, links.cores[leaf])
        while top:
            top, node, rows = walk.pop(stack, top)
            if node == leaf or tree.start[node] >= start or sole[node] == np.inf:
                continue
            alike = not np.isnan(sole[node])
            if alike:
                rows = _unlinked(links, start, rows, int(sole[node]))
            if tree.child[node]:
                top = walk.descend(tree, stack, top, leaf, node, rows, bounds, links.l1)
            elif _link_leaves(tree, links, start, rows, node, alike) and quick:
                break


@inline
def _unlinked(links: _Links, start: int, rows: int, other: int) -> int:
    """Those of the rows that are not yet in the other's cluster."""
    root, left = unionfind.find(links.parent, other), rows
    while left:
        i = start + lowest(left)
        left &= ~links.group[i]
        if unionfind.find(links.parent, i) == root:
            rows &= ~links.group[i]
    return rows


@inline
def _link_leaves(tree: Tree, links: _Links, start: int, rows: int, node: int, alike: bool) -> bool:
    """Link the rows to a leaf's core rows, which are all in one cluster if `alike`. Returns whether any was near."""
    linked = False
    while rows:
        r, rows = walk.take(rows)
        near = _near(tree, links, node, start + r) & links.cores[node]
        if near and alike:
            rows &= ~links.group[start + r]
        while near:
            j = tree.start[node] + lowest(near)
            unionfind.union(links.parent, start + r, j)
            near = 0 if alike else near & ~links.group[j]
            linked = True
    return linked


@kernel
def _find_borders(tree: Tree, leaves: Ints, stack: Ints, halt: Flags, links: _Links, sole: Floats, out: Ints) -> None:
    """For each row that is not core, the nearest core row within eps: on a tie, the first in ascending order."""
    bounds = np.empty(LEAF)
    for leaf in leaves:
        if halt[0]:
            return
        start = tree.start[leaf]
        bounds[:] = links.limit
        top = walk.begin(stack, leaf, links.fringe[leaf])
        while top:
            top, node, rows = walk.pop(stack, top)
            if sole[node] == np.inf:
                continue
            if tree.child[node]:
                top = walk.descend(tree, stack, top, leaf, node, rows, bounds, links.l1)
                continue
            while rows:
                r, rows = walk.take(rows)
                rdists = walk.leaf_rdists(tree, node, start + r, links.l1)
                near = walk.within(rdists, bounds[r]) & links.cores[node]
                while near:
                    offset, near = walk.take(near)
                    j = tree.start[node] + offset
                    rdist = lane(rdists[offset // LANES], offset % LANES)
                    best = out[start + r]
                    if best < 0 or (rdist, tree.order[j]) < (bounds[r], tree.order[best]):
                        bounds[r], out[start + r] = rdist, j


@kernel
def _label(order: Ints, roots: Floats, nearest: Ints) -> tuple[Ints, np.ndarray]:
    """The label and role of each distinct row."""
    number, k = np.empty(len(order), np.int64), 0
    for i in range(len(order)):
        number[i] = k
        k += roots[i] == i
    labels, roles = np.empty(len(order), np.int64), np.empty(len(order), np.int8)
    for i in range(len(order)):
        if not np.isnan(roots[i]):
            labels[order[i]], roles[order[i]] = number[int(roots[i])], _CORE
        elif nearest[i] >= 0:
            labels[order[i]], roles[order[i]] = number[int(roots[nearest[i]])], _BORDER
        else:
            labels[order[i]], roles[order[i]] = -1, _NOISE
    return labels, roles
