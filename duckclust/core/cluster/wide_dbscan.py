"""DBSCAN for wide rows, in one pass over the pairs.

A pair of core rows is linked as it is met. A row that is not yet core notes its neighbours, and those pairs are
settled at the end. If `min_points` is too large for such notes, a second pass meets them again.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.wide import Wide, each_tile, measure
from duckclust.core.kernels import unionfind
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import item

MOST_NOTED = 128


class _Rows(NamedTuple):
    copies: Ints
    lacking: Ints  # The neighbours that a row has yet to find. A core row lacks none.
    noted: Ints
    notes: Ints  # How many it has noted.
    parent: Ints
    nearest: Ints  # The nearest core row of one that is not core, or -1,
    rdist: Floats  # and the rdist to it.


def search(wide: Wide, copies: Ints, limit: float, min_points: int) -> tuple[Floats, Ints]:
    """For each row: its cluster's root if it is core, or NaN; and else its nearest core row within the limit, or -1."""
    n, bounds = len(copies), np.full(len(wide.screen.low), limit)
    noted = np.empty((n, min_points if min_points <= MOST_NOTED else 0), np.int64)
    notes, nearest = np.zeros(n, np.int64), np.full(n, -1)
    rows = _Rows(copies, min_points - copies, noted, notes, np.arange(n), nearest, np.full(n, np.inf))
    each_tile(_count, wide, bounds, rows, limit)
    if noted.size:
        others = noted[np.arange(min_points) < notes[:, None]]
        surely_within = np.full(len(others), -np.inf)
        _settle(wide, np.arange(n).repeat(notes), others, surely_within, rows, limit)
    else:
        each_tile(_settle, wide, bounds, rows, limit)
    unionfind.flatten(rows.parent)
    return np.where(rows.lacking <= 0, rows.parent, np.nan), nearest


@kernel
def _count(wide: Wide, a: Ints, b: Ints, lowers: Floats, rows: _Rows, limit: float) -> None:
    for pair in range(len(lowers)):
        i, j = a[pair], b[pair]
        if max(item(rows.lacking, i), item(rows.lacking, j)) <= 0:
            _link(wide, rows, i, j, lowers[pair], limit)
        elif _is_within(wide, i, j, lowers[pair], limit):
            _note(rows, i, j)
            _note(rows, j, i)


@inline
def _note(rows: _Rows, i: int, j: int) -> None:
    if rows.lacking[i] > 0 and rows.noted.size:
        rows.noted[i, rows.notes[i]] = j
        rows.notes[i] += 1
    rows.lacking[i] -= rows.copies[j]


@kernel
def _settle(wide: Wide, a: Ints, b: Ints, lowers: Floats, rows: _Rows, limit: float) -> None:
    """Once the core rows are known. A border row takes the nearest: on a tie, the first in ascending order."""
    for pair in range(len(lowers)):
        i, j = (a[pair], b[pair]) if rows.lacking[a[pair]] > 0 else (b[pair], a[pair])
        if rows.lacking[j] > 0:
            continue
        if rows.lacking[i] <= 0:
            _link(wide, rows, i, j, lowers[pair], limit)
        elif lowers[pair] <= rows.rdist[i]:
            rdist = measure(wide, i, j, lowers[pair], True)
            if rdist <= limit and (rdist, j) < (rows.rdist[i], rows.nearest[i]):
                rows.rdist[i], rows.nearest[i] = rdist, j


@inline
def _link(wide: Wide, rows: _Rows, i: int, j: int, lower: float, limit: float) -> None:
    if unionfind.find(rows.parent, i) != unionfind.find(rows.parent, j) and _is_within(wide, i, j, lower, limit):
        unionfind.union(rows.parent, i, j)


@inline
def _is_within(wide: Wide, i: int, j: int, lower: float, limit: float) -> bool:
    return measure(wide, i, j, lower, False) <= limit or measure(wide, i, j, lower, True) <= limit
