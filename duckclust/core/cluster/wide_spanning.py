"""Each wide row's nearest outsider, for the rounds of `spanning`.

A scan is dear, so it lists the row's shortest edge to each of its nearest few components. Later rounds read the list,
and the row is scanned again only once all of those have joined it. An edge is left off if a shorter one is known
between the same two components, since it then cannot be in the tree.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.forest import NOBODY, Forest, Reach
from duckclust.core.cluster.wide import Wide, each_strip, measure
from duckclust.core.kernels.distance import FARTHEST
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.screen import next_near
from duckclust.core.kernels.simd import LANES, greater, if_less, item, load, splat, store

LISTED = 32


class Lists(NamedTuple):
    """By row, shortest first and then by the other end. Unused places are NOBODY, with a floor under any more."""

    other: Ints
    rdist: Floats

    @classmethod
    def of(cls, core: Reach) -> "Lists":
        """No edge is shorter than a row's own reach, so those of just that length can be listed with no scan."""
        n, width = len(core.rdist), min(core.within.shape[1], LISTED)
        shortest = (core.within != NOBODY) & (core.rdist[core.within] <= core.rdist[:, None])
        others = np.sort(np.where(shortest, core.within, n))[:, :width]
        lists = cls(np.full((n, LISTED), NOBODY), core.rdist[:, None].repeat(LISTED, axis=1))
        lists.other[:, :width] = np.where(others < n, others, NOBODY)
        return lists


def search(wide: Wide, forest: Forest, lists: Lists) -> None:
    """Find the nearest outsider of each row that may have its component's shortest edge."""
    n = len(wide.x)
    component = forest.component[:n].astype(np.int64)
    _recall(forest, component, lists)
    wanted = np.flatnonzero((forest.outsider == NOBODY) & (forest.rdist[:n] <= forest.bound[component]))
    by_component = wanted[np.argsort(component[wanted], kind="stable")]
    each_strip(_scan, wide, by_component, forest.core, component, lists)
    _recall(forest, component, lists)


@kernel
def _recall(forest: Forest, component: Ints, lists: Lists) -> None:
    """Each listed edge that no longer leads outside is still a lower bound for those that do."""
    for i in range(len(component)):
        for place in range(lists.other.shape[1]):
            other = lists.other[i, place]
            if forest.outsider[i] != NOBODY:
                break
            forest.rdist[i] = lists.rdist[i, place]
            if other == NOBODY:
                break
            if component[other] != component[i]:
                forest.outsider[i] = other
                forest.bound[component[i]] = min(forest.bound[component[i]], forest.rdist[i])


@kernel
def _scan(wide: Wide, rows: Ints, lowers: Floats, core: Floats, component: Ints, lists: Lists) -> None:
    n, fellows = len(component), 0  # The rows of this one's component that have been scanned before it.
    shortest = np.empty(n)  # By component: no less than the shortest edge to it from that of the row.
    ceiling = np.zeros(lowers.shape[1])  # The same by row, as of some earlier time.
    for r, i in enumerate(rows):
        fellows = fellows + 1 if r and component[i] == component[rows[r - 1]] else 0
        if not fellows:
            shortest[:], ceiling[:] = np.inf, np.inf
            shortest[component[i]] = -np.inf
        elif not fellows & (fellows - 1):  # Ever more seldom, as it changes ever less.
            for j in range(n):
                ceiling[j] = item(shortest, component[j])
        _raise_to_cores(lowers, r, core, i, ceiling)
        bound = FARTHEST
        for exactly in (False, True):
            size, j = 0, next_near(lowers, r, 0, bound)
            lists.other[i] = NOBODY
            while j < n:
                own = item(component, j)
                if lowers[r, j] <= item(shortest, own):
                    rdist = max(item(core, i), item(core, j), measure(wide, i, j, lowers[r, j], exactly))
                    shortest[own] = min(shortest[own], rdist)
                    size = _offer(lists, i, size, component, j, rdist)
                    bound = min(bound, lists.rdist[i, size - 1]) if size == lists.other.shape[1] else bound
                j = next_near(lowers, r, j + 1, bound)
        lists.rdist[i, size:] = bound if bound < FARTHEST else np.inf


@inline
def _raise_to_cores(lowers: Floats, r: int, core: Floats, i: int, ceiling: Floats) -> None:
    """Make row r bound the edges of row i. Those that are above the ceiling become infinite."""
    for j in range(0, lowers.shape[1], LANES):
        edges = greater(greater(load(core, j), splat(item(core, i))), load(lowers, (r, j)))
        store(lowers, (r, j), if_less(load(ceiling, j), edges, splat(np.inf), edges))


@inline
def _offer(lists: Lists, i: int, size: int, component: Ints, j: int, rdist: float) -> int:
    """Put an edge in row i's list, in place of a longer one to its component or else the last. Returns the size."""
    place = 0
    while place < size and item(component, item(lists.other, (i, place))) != component[j]:
        place += 1
    place = min(place, lists.other.shape[1] - 1)
    if place < size and lists.rdist[i, place] <= rdist:  # The others come in ascending order, so the first wins a tie.
        return size
    size = max(size, place + 1)
    while place and lists.rdist[i, place - 1] > rdist:
        lists.other[i, place], lists.rdist[i, place] = lists.other[i, place - 1], lists.rdist[i, place - 1]
        place -= 1
    lists.other[i, place], lists.rdist[i, place] = j, rdist
    return size
