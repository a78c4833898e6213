"""Each wide row's nearest outsider, for the rounds of `spanning`.

A scan is dear, so it lists the row's shortest edge to each of its nearest few components. Later rounds read the list,
and the row is scanned again only once all of those have joined it.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.forest import NOBODY, Forest
from duckclust.core.cluster.wide import Wide, each_strip, measure, next_near
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.screen import lower
from duckclust.core.kernels.simd import item

LISTED = 32


class Lists(NamedTuple):
    """By row, shortest first and then by the other end. Unused places are NOBODY."""

    other: Ints
    rdist: Floats

    @classmethod
    def empty(cls, n: int) -> "Lists":
        return cls(np.full((n, LISTED), NOBODY), np.empty((n, LISTED)))


def search(wide: Wide, forest: Forest, lists: Lists) -> None:
    """Find the nearest outsider of each row that may have its component's shortest edge."""
    n = len(wide.x)
    component = forest.component[:n].astype(np.int64)
    _recall(forest, component, lists)
    wanted = (forest.outsider == NOBODY) & (forest.rdist[:n] <= forest.bound[component])
    each_strip(_scan, wide, np.flatnonzero(wanted), forest.core, component, lists)
    _recall(forest, component, lists)


@kernel
def _recall(forest: Forest, component: Ints, lists: Lists) -> None:
    """Each listed edge that no longer leads outside is still a lower bound for those that do."""
    for i in range(len(component)):
        for place in range(lists.other.shape[1]):
            other = lists.other[i, place]
            if forest.outsider[i] != NOBODY or other == NOBODY:
                break
            forest.rdist[i] = lists.rdist[i, place]
            if component[other] != component[i]:
                forest.outsider[i] = other
                forest.bound[component[i]] = min(forest.bound[component[i]], forest.rdist[i])


@kernel
def _scan(wide: Wide, rows: Ints, products: np.ndarray, core: Floats, component: Ints, lists: Lists) -> None:
    n = len(component)
    shortest = np.empty(n)  # By component: no less than the row's shortest edge to it.
    for r, i in enumerate(rows):
        shortest[:] = np.inf
        shortest[component[i]], bound = -np.inf, np.inf
        for exactly in (False, True):
            size, j = 0, next_near(wide, i, products, r, 0, bound)
            lists.other[i] = NOBODY
            while j < n:
                floor, own = max(item(core, i), item(core, j)), item(component, j)
                if max(floor, lower(wide.screen, i, wide.screen, j, products[r, j])) <= min(bound, item(shortest, own)):
                    rdist = max(floor, measure(wide, i, j, products[r, j], exactly))
                    shortest[own] = min(shortest[own], rdist)
                    size = _offer(lists, i, size, component, j, rdist)
                    bound = min(bound, lists.rdist[i, size - 1]) if size == lists.other.shape[1] else bound
                j = next_near(wide, i, products, r, j + 1, bound)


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
