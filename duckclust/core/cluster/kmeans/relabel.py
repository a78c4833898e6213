"""Finds the nearest centre again for the rows whose label is in doubt."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.distance import nearest
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.screen import Screen, lower_bounds, next_near, upper
from duckclust.core.kernels.simd import LANES, item, least, lesser, load, splat
from duckclust.core.stats.moments import shift_row

SAFE = 1 - 1e-9  # Bounds are loosened by more than rounding could tighten them.
_BATCH, _SCREENED = 504, 48  # Rows at a time.


class Labelled(NamedTuple):
    """A block's rows, and what is kept in step with their labels."""

    x: Floats
    w: Floats
    labels: Floats  # -1 at first.
    slack: Floats  # How much nearer each row is to its own centre than to any other, at least.
    sums: Ints
    origin: Floats
    anchors: Floats


@kernel
def by_screen(state: Labelled, rows: Screen, points: Screen, doubtful: Ints) -> None:
    """A row stays in doubt unless the bounds show one centre to be the nearest."""
    for first in range(0, len(doubtful), _SCREENED):
        some = doubtful[first : first + _SCREENED]
        lowers = lower_bounds(rows, some, points)
        for r, i in enumerate(some):
            nearest_lower = _least_of(lowers, r)
            own = next_near(lowers, r, 0, nearest_lower)
            lowers[r, own] = np.inf
            slack = np.sqrt(_least_of(lowers, r)) * SAFE - np.sqrt(upper(rows, i, points, own, nearest_lower))
            if slack > 0:
                _give(state, i, own, slack, state.x, i)


@inline
def _least_of(lowers: Floats, r: int) -> float:
    lanes = splat(np.inf)
    for p in range(0, lowers.shape[1], LANES):
        lanes = lesser(load(lowers, (r, p)), lanes)  # In this order it passes over NaN.
    return float(least(lanes))


@kernel
def by_rdists(state: Labelled, centers: Floats, doubtful: Ints) -> None:
    """Measure the doubtful rows against every centre, a gathered batch at a time."""
    for first in range(0, len(doubtful), _BATCH):
        size = min(_BATCH, len(doubtful) - first)
        batch = np.zeros((len(state.x), (size + -size % LANES) | LANES))
        for c in range(len(batch)):
            for b in range(size):
                batch[c, b] = item(state.x, (c, doubtful[first + b]))
        found = nearest(batch, centers, False)
        for b in range(size):
            slack = np.sqrt(found[2, b]) * SAFE - np.sqrt(found[0, b])
            _give(state, doubtful[first + b], int(found[1, b]), slack, batch, b)


@inline
def _give(state: Labelled, i: int, label: int, slack: float, columns: Floats, place: int) -> None:
    """Give row i to that centre. Its values are at that place of `columns`."""
    state.slack[i] = slack
    if label != state.labels[i]:
        shift_row(state.sums, columns, state.w[i], place, state.origin, state.anchors, int(state.labels[i]), label)
        state.labels[i] = label
