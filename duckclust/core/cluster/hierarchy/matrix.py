"""The last merges, once a matrix between the clusters is small. It serves every linkage but Ward's.

Filling it visits each pair of rows once, which is the quadratic part of the linkages over pairs. After that
a union's costs follow from its two sides' (Lance and Williams, 1967). The matrix holds each pair once,
and a cluster looks only at later ones.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.hierarchy.clusters import Clusters, fold, lay_out
from duckclust.core.cluster.hierarchy.linkages import Rule, shares
from duckclust.core.cluster.hierarchy.queue import Candidates, accept, first, is_stale, level, propose
from duckclust.core.kernels import pairwise, threads
from duckclust.core.kernels.distance import rdists, rdists4
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, fused, greater, item, least, lesser, load, padded, splat, store

_CELLS_PER_CALL = 1 << 22  # Pairs of rows times features.
_LEAST_PER_CALL = 16  # Clusters.


class _Matrix(NamedTuple):
    """Clusters a < b are at `costs[offset[a] + b]`."""

    costs: Floats
    offset: Ints
    floor: Floats  # Infinite for a cluster that has gone, and for the padding. Else zero.
    left: Ints  # The clusters that have not gone, ascending, in its first places.


def finish(clusters: Clusters, rule: Rule, pairs: Ints, costs: Floats) -> None:
    """Make all the remaining merges, and write them to `pairs` and `costs`."""
    slots = np.flatnonzero(clusters.mass)
    table = _between_rows(clusters.x, rule) if len(slots) == len(clusters.x) else _between(clusters, slots, rule)
    floor = np.repeat([0.0, np.inf], [len(slots), LANES])
    matrix = _Matrix(table, pairwise.offsets(len(slots)), floor, np.arange(len(slots)))
    _merge_all(matrix, rule, clusters.mass[slots], Candidates.among(len(slots)), pairs, costs, threads.current().stop)
    threads.checkpoint()
    pairs[:] = slots[pairs]


def _between_rows(x: Floats, rule: Rule) -> Floats:
    table = pairwise.condensed(x, rule.l1)
    return np.sqrt(table, out=table) if rule.root else table


def _between(clusters: Clusters, slots: Ints, rule: Rule) -> Floats:
    (n, d), stop = clusters.x.shape, threads.current().stop
    columns, share = np.zeros((d, padded(n + LANES))), np.zeros(padded(n + LANES))
    starts = _lay_out_all(clusters, slots, columns, share)
    table, offset = np.zeros(len(slots) * (len(slots) - 1) // 2 + LANES), pairwise.offsets(len(slots))
    rows = np.ascontiguousarray(columns.T)
    size = max(_LEAST_PER_CALL, _CELLS_PER_CALL * len(slots) // (n * n * d))
    threads.ranges(lambda a, b: _fill(table, offset, rule, rows, columns, share, starts, a, b, stop), len(slots), size)
    threads.checkpoint()
    return table


@kernel
def _lay_out_all(clusters: Clusters, slots: Ints, columns: Floats, share: Floats) -> Ints:
    starts = np.zeros(len(slots) + 1, np.int64)
    for a in range(len(slots)):
        starts[a + 1] = lay_out(clusters, slots[a], columns, share, starts[a])
    return starts


@kernel
def _fill(
    table: Floats,
    offset: Ints,
    rule: Rule,
    rows: Floats,
    columns: Floats,
    share: Floats,
    starts: Ints,
    low: int,
    high: int,
    stop: Flags,
) -> None:
    """The costs from clusters `low` to `high` to all later ones."""
    reach = np.empty(len(share))
    for a in range(low, high):
        for i in range(starts[a + 1], starts[-1], LANES):
            if stop[0]:
                return
            _reach(reach, rule, rows, columns, share, starts[a], starts[a + 1], i)
        for b in range(a + 1, len(offset)):
            cost = 0.0
            for i in range(item(starts, b), item(starts, b + 1)):
                cost = max(cost, item(reach, i)) if rule.farthest else cost + item(reach, i) * item(share, i)
            table[offset[a] + b] = cost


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
    matrix: _Matrix, rule: Rule, mass: Floats, queue: Candidates, pairs: Ints, costs: Floats, stop: Flags
) -> None:
    step = fresh = 0
    while step < len(costs) and not stop[0]:
        slot = fresh if fresh < len(mass) else first(queue.ranking)
        if fresh < len(mass):
            fresh += 1
        elif not is_stale(queue, slot):
            slot, gone = accept(queue, slot, pairs, costs, step)
            step += 1
            _remove(matrix, gone, len(mass) - step)
            _unite(matrix, rule, mass, slot, gone, costs[step - 1], len(mass) - step)
            if not rule.over_pairs:
                _offer_union(matrix, queue, slot, step)
        partner, cost = _cheapest(matrix, slot)
        propose(queue, slot, partner, cost, step)


@inline
def _remove(matrix: _Matrix, gone: int, count: int) -> None:
    """`count` clusters remain."""
    matrix.floor[gone] = np.inf
    for place in range(count):
        here, after = item(matrix.left, place), item(matrix.left, place + 1)
        matrix.left[np.uint64(place)] = here if here < gone else after


@inline
def _unite(matrix: _Matrix, rule: Rule, mass: Floats, kept: int, gone: int, cost: float, count: int) -> None:
    own, other = shares(rule, mass[kept], mass[gone])
    spread = 0.0 if rule.over_pairs else own * other * cost  # Of the two centres about the union's.
    mass[kept] += mass[gone]
    for i in matrix.left[:count]:
        if i != kept:
            place = _place(matrix, i, kept)
            a, b = item(matrix.costs, place), item(matrix.costs, _place(matrix, i, gone))
            matrix.costs[np.uint64(place)] = max(a, b) if rule.farthest else fused(a, own, b * other) - spread


@inline
def _offer_union(matrix: _Matrix, queue: Candidates, union: int, step: int) -> None:
    """To the earlier clusters. Only between centres can a union be cheaper than both of its sides."""
    for i in matrix.left:
        if i == union:
            break
        cost = item(matrix.costs, _place(matrix, i, union))
        if (level(cost), union) < (level(item(queue.cost, i)), item(queue.partner, i)):
            propose(queue, i, union, cost, step)


@inline
def _place(matrix: _Matrix, a: int, b: int) -> int:
    return int(item(matrix.offset, min(a, b)) + max(a, b))


@inline
def _cheapest(matrix: _Matrix, slot: int) -> tuple[int, float]:
    """Of the later clusters: the first, on a tie. With none left, the cost is infinite."""
    start, lowest = matrix.offset[slot], splat(np.inf)
    for i in range(slot + 1, len(matrix.offset), LANES):
        lowest = lesser(lowest, greater(load(matrix.costs, start + i), load(matrix.floor, i)))
    if least(lowest) == np.inf:
        return slot, np.inf
    best, i = level(least(lowest)), slot + 1
    while level(least(greater(load(matrix.costs, start + i), load(matrix.floor, i)))) > best:
        i += LANES
    while level(max(matrix.costs[start + i], matrix.floor[i])) > best:
        i += 1
    return i, matrix.costs[start + i]
