"""The rdist from each wide row that takes in a number of rows.

One pass over the pairs lists each row's nearest few by their bounds, and then those are measured. A row is scanned
against all the others only if its list would be too long, because many rows are needed or many are nearly tied.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.forest import NOBODY, Reach
from duckclust.core.cluster.select import keep_nearest
from duckclust.core.cluster.wide import Wide, each_strip, each_tile, measure, rdist
from duckclust.core.kernels import threads
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.screen import next_near
from duckclust.core.kernels.simd import item

MOST_LISTED = 48
_SPARE = 8  # Places for rows that the bounds cannot tell from the last one needed.
_TASK_ROWS = 1024


class _Lists(NamedTuple):
    """By row, in order of the upper bounds. Unused places are infinite."""

    other: Ints
    upper: Floats
    bound: Floats  # The upper bound of the last row needed.
    floor: Floats  # No more than the rdist to any row that has dropped off the end.


def reach(wide: Wide, copies: Ints, need: int) -> Reach:
    """A row and its copies count towards the rows needed."""
    n, size = len(copies), need + _SPARE
    listed = size <= min(MOST_LISTED, n)
    found = Reach(np.full(n, np.nan), np.full((n, size if listed else 0), NOBODY))
    if listed:
        bounds = np.full(len(wide.screen.low), np.inf)
        lists = _Lists(np.zeros((n, size), np.int64), np.full((n, size), np.inf), bounds, np.full(n, np.inf))
        lists.other[:, 0], lists.upper[:, 0] = np.arange(n), 0.0
        each_tile(_list, wide, bounds, lists, need)
        threads.ranges(lambda start, stop: _measure(wide, lists, start, stop, copies, need, found), n, _TASK_ROWS)
    each_strip(_scan, wide, np.flatnonzero(np.isnan(found.rdist)), copies, need, found.rdist)
    return found


@kernel
def _list(wide: Wide, a: Ints, b: Ints, lowers: Floats, lists: _Lists, need: int) -> None:
    for pair in range(len(lowers)):
        for i, j in ((a[pair], b[pair]), (b[pair], a[pair])):
            if lowers[pair] <= item(lists.bound, i):
                _offer(wide, lists, i, j, measure(wide, i, j, lowers[pair], False), need)


@inline
def _offer(wide: Wide, lists: _Lists, i: int, j: int, upper: float, need: int) -> None:
    """Into its place on row i's list. What drops into the last place is off the list, and lowers the floor."""
    row, last = np.uint64(i), lists.other.shape[1] - 1
    place = last
    while item(lists.upper, (i, place - 1)) > upper:  # The row itself stays first.
        here = row, np.uint64(place)
        lists.other[here], lists.upper[here] = item(lists.other, (i, place - 1)), item(lists.upper, (i, place - 1))
        place -= 1
    lists.other[row, place], lists.upper[row, place] = j, upper
    lists.bound[row] = lists.upper[row, need - 1]
    lists.floor[row] = min(lists.floor[row], _lower(wide, lists, i, last))


@inline
def _lower(wide: Wide, lists: _Lists, i: int, place: int) -> float:
    gaps = item(wide.screen.gap, i) + item(wide.screen.gap, item(lists.other, (i, place)))
    return float(item(lists.upper, (i, place)) - gaps)


@kernel
def _measure(wide: Wide, lists: _Lists, start: int, stop: int, copies: Ints, need: int, found: Reach) -> None:
    """For those of these rows whose lists hold all that they need."""
    size = lists.other.shape[1]
    measured, rdists, counts = np.empty(size), np.empty((1, size)), np.empty((1, size), np.int64)
    for i in range(start, stop):
        for place, j in enumerate(lists.other[i]):
            measured[place] = rdist(wide.x, i, j) if _lower(wide, lists, i, place) <= lists.bound[i] else np.inf
            rdists[0, place], counts[0, place] = measured[place], copies[j]
        kept = keep_nearest(rdists, counts, 0, size, need)[0]
        if kept < lists.floor[i]:
            found.rdist[i] = kept
            for place in range(1, size):
                found.within[i, place] = lists.other[i, place] if measured[place] <= kept else NOBODY


@kernel
def _scan(wide: Wide, rows: Ints, lowers: Floats, copies: Ints, need: int, out: Floats) -> None:
    room, widest_gap = min(2 * need, len(copies)), wide.screen.gap[: len(copies)].max()
    rdists, counts = np.empty((1, room)), np.empty((1, room), np.int64)
    for r, i in enumerate(rows):
        bound = np.inf
        for _ in range(2):  # First with upper bounds alone. Then those that may be the last one needed are measured.
            doubtful = bound - wide.screen.gap[i] - widest_gap
            size, lacking, j = 0, need, next_near(lowers, r, 0, bound)
            while j < len(copies):
                most = measure(wide, i, j, lowers[r, j], False)
                rdists[0, size], counts[0, size] = most if most < doubtful else rdist(wide.x, i, j), copies[j]
                size, lacking = size + 1, lacking - copies[j]
                j = next_near(lowers, r, j + 1, bound)
                if lacking <= 0 or j >= len(copies):
                    kept, size = keep_nearest(rdists, counts, 0, size, need)
                    bound, lacking = min(bound, kept), need
        out[i] = bound
