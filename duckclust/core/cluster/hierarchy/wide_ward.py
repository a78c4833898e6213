"""Ward's linkage of wide rows, where a search for a cluster's cheapest merge must scan all the others.

So a scan lists the cheapest few, and a floor under the cost of the rest. Ward's linkage is reducible: a union of two
clusters off the list stays above that floor. A cluster looks only at its list until the floor is
the cheaper. It then waits in the queue at that cost, and all that wait are scanned together, in one product.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import wide
from duckclust.core.cluster.hierarchy.clusters import Clusters, unite
from duckclust.core.cluster.hierarchy.linkages import Rule, shares
from duckclust.core.cluster.hierarchy.queue import MARGIN, Candidates, accept, first, is_stale, level, propose
from duckclust.core.cluster.wide import Wide
from duckclust.core.kernels import threads, unionfind
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.screen import Screen, next_near, put, upper
from duckclust.core.kernels.simd import LANES, item, load, splat, store

LISTED = 16
_LEAST_STRIP = 24  # Scanning fewer costs about as much, so those with the lowest floors are scanned early.


class _Lists(NamedTuple):
    """By slot. A list is in order of cost, and then of slot."""

    other: Ints  # Slots, which may since have joined others. One more place holds the first that is left off.
    cost: Floats
    size: Ints
    floor: Floats
    parent: Ints  # The union-find of the slots.


class _Active(NamedTuple):
    """The clusters that were left when the screen was made."""

    slot: Ints  # By row of the screen, like the next.
    lightness: Floats  # Half the inverse of the mass. A merge costs the rdist over the sum of two.
    place: Ints  # By slot: its row.


def merge(clusters: Clusters, rule: Rule, screen: Screen, pairs: Ints, costs: Floats) -> None:
    """Make all the merges, from the singletons' screen."""
    n, step, stop = len(clusters.x), 0, threads.current().stop
    queue, shape = Candidates.among(n), (n, LISTED + 1)
    lists = _Lists(np.empty(shape, np.int64), np.empty(shape), np.zeros(n, np.int64), np.zeros(n), np.arange(n))
    queue.partner[:] = np.arange(n)  # A cluster that waits is its own partner.
    while step < n - 1:
        slots = np.flatnonzero(clusters.mass)
        index = Wide(clusters.center, Screen.of(clusters.center[slots]) if step else screen)
        lightness = np.resize(0.5 / clusters.mass[slots], len(index.screen.low))
        active = _Active(slots, lightness, np.cumsum(clusters.mass > 0) - 1)
        until = min(step + 1 + (n - step) // 4, n - 1)
        while step < until:
            floors = np.where(queue.partner == np.arange(n), -1.0, lists.floor)
            due = _least(np.where(clusters.mass > 0, floors, np.inf))
            wide.each_strip(_scan, index, active.place[due], active, lists)
            step = _merge(index, active, clusters, rule, lists, queue, due, pairs, costs, step, until, stop)
            threads.checkpoint()


def _least(floors: Floats) -> Ints:
    """Those that are negative, and as many more of the lowest as fill a strip."""
    limit = np.partition(floors, _LEAST_STRIP)[_LEAST_STRIP] if len(floors) > _LEAST_STRIP else np.inf
    return np.flatnonzero(floors < max(limit, 0.0))


@kernel
def _scan(index: Wide, rows: Ints, lowers: Floats, active: _Active, lists: _Lists) -> None:
    for r, i in enumerate(rows):
        slot, bound = active.slot[i], np.inf
        for j in range(0, lowers.shape[1], LANES):
            store(lowers, (r, j), load(lowers, (r, j)) / (splat(active.lightness[i]) + load(active.lightness, j)))
        lowers[r, i] = np.nan
        for exactly in (False, True):
            lists.size[slot], lists.floor[slot] = 0, np.inf
            j = next_near(lowers, r, 0, bound)
            while j < len(active.slot):
                other, lightness = item(active.slot, j), item(active.lightness, i) + item(active.lightness, j)
                most = upper(index.screen, i, index.screen, j, lowers[r, j] * lightness)
                _offer(lists, slot, other, (wide.rdist(index.x, slot, other) if exactly else most) / lightness)
                bound = min(bound, lists.floor[slot] * MARGIN)
                j = next_near(lowers, r, j + 1, bound)


@inline
def _offer(lists: _Lists, slot: int, other: int, cost: float) -> None:
    """Into its place on the list. Whatever drops off the end lowers the floor."""
    place, last = lists.size[slot], lists.other.shape[1] - 1
    while place and (level(cost), other) < (level(lists.cost[slot, place - 1]), lists.other[slot, place - 1]):
        lists.other[slot, place], lists.cost[slot, place] = lists.other[slot, place - 1], lists.cost[slot, place - 1]
        place -= 1
    lists.other[slot, place], lists.cost[slot, place] = other, cost
    if lists.size[slot] < last:
        lists.size[slot] += 1
    else:
        lists.floor[slot] = min(lists.floor[slot], lists.cost[slot, last])


@kernel
def _merge(
    index: Wide,
    active: _Active,
    clusters: Clusters,
    rule: Rule,
    lists: _Lists,
    queue: Candidates,
    scanned: Ints,
    pairs: Ints,
    costs: Floats,
    step: int,
    until: int,
    stop: Flags,
) -> int:
    """Go on until the first in the queue waits for a scan. Returns the next step."""
    for slot in scanned:
        propose(queue, slot, lists.other[slot, 0], lists.cost[slot, 0], step)
    others = np.empty(2 * lists.other.shape[1], np.int64)
    while step < until and not stop[0]:
        slot = first(queue.ranking)
        if queue.partner[slot] == slot:
            break
        count = 0
        if not is_stale(queue, slot):
            slot, gone = accept(queue, slot, pairs, costs, step)
            _unite(index, active, clusters, rule, lists, slot, gone, costs[step])
            count, step = _gather(lists, gone, others, count), step + 1
        count, lists.size[slot] = _gather(lists, slot, others, count), 0
        for other in others[:count]:
            lightness = active.lightness[active.place[slot]] + active.lightness[active.place[other]]
            _offer(lists, slot, other, wide.rdist(index.x, slot, other) / lightness)
        if count and lists.cost[slot, 0] * MARGIN < lists.floor[slot]:
            propose(queue, slot, lists.other[slot, 0], lists.cost[slot, 0], step)
        else:
            propose(queue, slot, slot, lists.floor[slot] / MARGIN**2, step)
    return step


@inline
def _unite(
    index: Wide, active: _Active, clusters: Clusters, rule: Rule, lists: _Lists, kept: int, gone: int, cost: float
) -> None:
    """By Lance and Williams' formula, the union costs no less than its sides' mean for a cluster on neither list."""
    own, other = shares(rule, clusters.mass[kept], clusters.mass[gone])
    lists.floor[kept] = own * max(lists.floor[kept], cost) + other * max(lists.floor[gone], cost)
    unite(clusters, rule, kept, gone)
    lists.parent[gone] = kept
    put(index.screen, active.place[kept], index.x[kept : kept + 1])
    active.lightness[active.place[kept]], index.screen.low[active.place[gone]] = 0.5 / clusters.mass[kept], np.nan


@inline
def _gather(lists: _Lists, slot: int, others: Ints, count: int) -> int:
    """Add the clusters that a list now leads to, each once and less its own. Returns the new count."""
    own = unionfind.find(lists.parent, slot)
    for place in range(lists.size[slot]):
        others[count] = other = unionfind.find(lists.parent, lists.other[slot, place])
        earlier = 0
        while others[earlier] != other:
            earlier += 1
        if earlier == count and other != own:
            count += 1
    return count
