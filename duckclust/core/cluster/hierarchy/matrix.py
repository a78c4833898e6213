"""The last merges of a linkage over pairs of rows, once a matrix between the clusters is small.

Filling it visits each pair of rows once, which is the quadratic part of these linkages. After that
a union's costs follow from its two sides' (Lance and Williams, 1967).
"""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.hierarchy.clusters import Clusters, fold, lay_out
from duckclust.core.cluster.hierarchy.linkages import Rule, shares
from duckclust.core.cluster.hierarchy.queue import Candidates, accept, first, is_stale, level, propose
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import rdists, rdists4
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, fma, greater, item, least, lesser, load, padded, splat, store

_CELLS_PER_CALL = 1 << 22  # Pairs of rows times features.
_TILE = 16  # Rows of the matrix that are mirrored together.


def finish(clusters: Clusters, rule: Rule, pairs: Ints, costs: Floats) -> None:
    """Make all the remaining merges, and write them to `pairs` and `costs`."""
    slots = np.flatnonzero(clusters.mass)
    n, d = clusters.x.shape
    columns, share = np.zeros((d, padded(n + LANES))), np.zeros(padded(n + LANES))
    starts = _lay_out_all(clusters, slots, columns, share)
    matrix = np.empty((len(slots), padded(len(slots))))
    stop = threads.current().stop
    rows = np.ascontiguousarray(columns.T)
    size = max(_TILE, _CELLS_PER_CALL * len(slots) // (n * n * d))
    threads.ranges(lambda a, b: _fill(matrix, rule, rows, columns, share, starts, a, b, stop), len(slots), size)
    threads.checkpoint()
    _merge_all(matrix, rule, clusters.mass[slots], Candidates.among(len(slots)), pairs, costs, stop)
    threads.checkpoint()
    pairs[:] = slots[pairs]


@kernel
def _lay_out_all(clusters: Clusters, slots: Ints, columns: Floats, share: Floats) -> Ints:
    starts = np.zeros(len(slots) + 1, np.int64)
    for a in range(len(slots)):
        starts[a + 1] = lay_out(clusters, slots[a], columns, share, starts[a])
    return starts


@kernel
def _fill(
    matrix: Floats,
    rule: Rule,
    rows: Floats,
    columns: Floats,
    share: Floats,
    starts: Ints,
    low: int,
    high: int,
    stop: Flags,
) -> None:
    """The costs from clusters `low` to `high` to all later ones, on both sides of the diagonal."""
    reach = np.empty(len(share))
    for a in range(low, high):
        for i in range(starts[a + 1], starts[-1], LANES):
            if stop[0]:
                return
            _reach(reach, rule, rows, columns, share, starts[a], starts[a + 1], i)
        for b in range(a + 1, len(matrix)):
            cost = 0.0
            for i in range(item(starts, b), item(starts, b + 1)):
                cost = max(cost, item(reach, i)) if rule.farthest else cost + item(reach, i) * item(share, i)
            matrix[a, b] = cost
        matrix[a, a] = np.inf
        for b in range(len(matrix), matrix.shape[1]):
            matrix[a, b] = np.inf
    for tile in range(low, high, _TILE):
        for b in range(tile + 1, len(matrix)):
            for a in range(tile, min(tile + _TILE, high, b)):
                matrix[b, a] = item(matrix, (a, b))


@inline
def _reach(reach: Floats, rule: Rule, rows: Floats, columns: Floats, share: Floats, p: int, end: int, i: int) -> None:
    """The costs from the cluster of rows p to `end` to each of the rows i to i + 7."""
    so_far = splat(0.0)
    while p + 4 <= end:
        to_p, to_q, to_r, to_s = rdists4(columns, i, rows, p, end, rule.l1)
        so_far = fold(rule, fold(rule, so_far, to_p, splat(item(share, p))), to_q, splat(item(share, p + 1)))
        so_far = fold(rule, fold(rule, so_far, to_r, splat(item(share, p + 2))), to_s, splat(item(share, p + 3)))
        p += 4
    for q in range(p, end):
        so_far = fold(rule, so_far, rdists(columns, i, rows, q, rule.l1), splat(item(share, q)))
    store(reach, i, so_far)


@kernel
def _merge_all(
    matrix: Floats, rule: Rule, mass: Floats, queue: Candidates, pairs: Ints, costs: Floats, stop: Flags
) -> None:
    floor = np.zeros(matrix.shape[1])  # An infinite floor hides a cluster that has gone.
    step = fresh = 0
    while step < len(costs) and not stop[0]:
        slot = fresh if fresh < len(mass) else first(queue.ranking)
        if fresh < len(mass):
            fresh += 1
        elif not is_stale(queue, slot):
            slot, gone = accept(queue, slot, pairs, costs, step)
            floor[gone] = np.inf
            step += 1
            _unite(matrix, rule, mass, floor, slot, gone)
        partner = _cheapest(matrix, floor, slot)
        propose(queue, slot, partner, matrix[slot, partner], step)


@inline
def _unite(matrix: Floats, rule: Rule, mass: Floats, floor: Floats, kept: int, gone: int) -> None:
    own, other = shares(rule, mass[kept], mass[gone])
    mass[kept] += mass[gone]
    for i in range(0, len(floor), LANES):
        a, b = load(matrix, (kept, i)), load(matrix, (gone, i))
        store(matrix, (kept, i), greater(a, b) if rule.farthest else fma(a, splat(own), b * splat(other)))
    for i in range(len(mass)):
        if item(floor, i) == 0:
            matrix[i, kept] = item(matrix, (kept, i))


@inline
def _cheapest(matrix: Floats, floor: Floats, slot: int) -> int:
    lowest = splat(np.inf)
    for i in range(0, len(floor), LANES):
        lowest = lesser(lowest, greater(load(matrix, (slot, i)), load(floor, i)))
    best, i = level(least(lowest)), 0
    while level(least(greater(load(matrix, (slot, i)), load(floor, i)))) > best:
        i += LANES
    while level(max(matrix[slot, i], floor[i])) > best:
        i += 1
    return i
