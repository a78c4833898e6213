"""Keeps the nearest of a row's candidates by quickselect. Each candidate counts for its copies."""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import item


@inline
def keep_nearest(rdists: Floats, counts: Ints, r: int, size: int, need: int) -> tuple[float, int]:
    """Cut r's candidates down to exactly `need` rows. Returns the greatest rdist kept, and the new size."""
    low, high = 0, size
    while True:
        a, b, c = item(rdists, (r, low)), item(rdists, (r, (low + high) >> 1)), item(rdists, (r, high - 1))
        pivot = max(min(a, b), min(max(a, b), c))
        middle, nearer, tied = _nearer_first(rdists, counts, r, low, high, pivot)
        if nearer >= need:
            high = middle
        elif nearer + tied >= need:
            rdists[r, middle], counts[r, middle] = pivot, need - nearer
            return pivot, middle + 1
        else:
            low = _nearer_first(rdists, counts, r, middle, high, np.nextafter(pivot, np.inf))[0]
            need -= nearer + tied


@inline
def _nearer_first(rdists: Floats, counts: Ints, r: int, low: int, high: int, pivot: float) -> tuple[int, int, int]:
    """Lomuto's partition, without branches. Returns where the rest start, and the rows below and at the pivot."""
    middle, nearer, tied = low, 0, 0
    for i in range(low, high):
        here, there = (np.uint64(r), np.uint64(i)), (np.uint64(r), np.uint64(middle))
        rdist, rows = rdists[here], counts[here]
        rdists[here], counts[here] = rdists[there], counts[there]
        rdists[there], counts[there] = rdist, rows
        middle += 1 if rdist < pivot else 0
        nearer += rows if rdist < pivot else 0
        tied += rows if rdist == pivot else 0
    return middle, nearer, tied
