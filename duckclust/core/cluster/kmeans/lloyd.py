"""Lloyd's iterations (1982) on rows in memory.

Cluster sums are exact, so they can be updated for just the rows that moved and never drift.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.kernels.distance import nearest, nearest_two
from duckclust.core.kernels.exact import add_products, join
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import (
    LANES,
    absolute,
    bits,
    fma,
    greater,
    greatest,
    load,
    splat,
    store,
    total,
    total_bits,
)
from duckclust.core.stats.moments import shift_row

_CANCELLED = 1e-24  # The squared length of a mean that is only rounding.


@dataclass(frozen=True)
class Solution:
    centers: Floats
    inertia: float
    iterations: int
    converged: bool


@kernel
def sweep(
    x: Floats,
    w: Floats,
    centers: Floats,
    labels: Floats,
    sums: Ints,
    origin: Floats,
    anchors: Floats,
    loss_grid: Floats,
) -> tuple[float, float, int, int]:
    """Give each row to its nearest centre, keeping `labels` (-1 at first) and `sums` in step.

    Returns the loss, its largest term, and the loss again as exact limbs on `loss_grid`.
    """
    fresh = np.empty(LANES)
    loss = largest = high = low = splat(0.0)
    for i in range(0, len(w), LANES):
        best, label, _ = nearest_two(x, i, centers, False)
        weight = load(w, i)
        loss, largest = fma(weight, best, loss), greater(largest, weight * best)
        high, low = add_products(high, low, weight, best, splat(loss_grid[0]), splat(loss_grid[1]))
        if greatest(absolute(label - load(labels, i))) > 0:
            store(fresh, 0, label)
            for lane in range(LANES):
                if fresh[lane] != labels[i + lane]:
                    shift_row(sums, x, w[i + lane], i + lane, origin, anchors, int(labels[i + lane]), int(fresh[lane]))
            store(labels, i, label)
    high_sum = total_bits(high) - len(w) * bits(loss_grid[0])
    low_sum = total_bits(low) - len(w) * bits(loss_grid[1])
    return total(loss), greatest(largest), high_sum, low_sum


@kernel
def recenter(
    centers: Floats, sums: Ints, origin: Floats, anchors: Floats, spare: Floats, spherical: bool
) -> tuple[Floats, float]:
    """The clusters' means and their squared movement. An empty cluster takes the farthest spare row.

    If `spherical`, the rows are directions and so are the means (Dhillon and Modha, 2001).
    """
    k, d = centers.shape
    means = np.empty((k, d))
    moved, empty = 0.0, -1
    for p in range(k):
        weight = join(sums[p, d, 0], sums[p, d, 1], anchors[d, 0], anchors[d, 1])[0]
        if weight <= 0:
            empty = p
        for c in range(d):
            offset = join(sums[p, c, 0], sums[p, c, 1], anchors[c, 0], anchors[c, 1])[0]
            means[p, c] = origin[c] + offset / weight if weight > 0 else centers[p, c]
        if spherical:
            _normalize(means, centers, p)
        for c in range(d):
            moved += (means[p, c] - centers[p, c]) * (means[p, c] - centers[p, c])
    if empty >= 0:
        found = nearest(spare, means, False)
        far = 0
        for i in range(spare.shape[1]):
            far = i if found[0, i] > found[0, far] else far
        for c in range(d):
            means[empty, c] = spare[c, far]
        moved = np.inf if found[0, far] > 0 else moved
    return means, moved


@inline
def _normalize(means: Floats, centers: Floats, p: int) -> None:
    """To the rows' length, sqrt(1/2). Rows that cancel out are as near to every direction, so the old one stays."""
    squares = old_squares = 0.0
    for c in range(means.shape[1]):
        squares, old_squares = squares + means[p, c] ** 2, old_squares + centers[p, c] ** 2
    for c in range(means.shape[1]):
        if squares > _CANCELLED:
            means[p, c] /= np.sqrt(2 * squares)
        else:
            means[p, c] = centers[p, c] / np.sqrt(2 * old_squares) if old_squares else np.sqrt(0.5 / means.shape[1])


@kernel
def lloyd(
    x: Floats,
    w: Floats,
    centers: Floats,
    origin: Floats,
    anchors: Floats,
    max_iter: int,
    tolerance: float,
    stop: Flags,
    spherical: bool,
) -> tuple[Floats, float, int, bool]:
    """Iterate on a sample. Returns the fields of a `Solution`."""
    labels = np.empty(len(w))
    sums = np.zeros((len(centers), len(anchors), 2), np.int64)
    labels[:] = -1.0
    iterations, converged = 0, False
    while True:
        loss = sweep(x, w, centers, labels, sums, origin, anchors, anchors[0])[0]
        if converged or iterations >= max_iter or stop[0]:
            return centers, loss, iterations, converged
        centers, moved = recenter(centers, sums, origin, anchors, x, spherical)
        iterations += 1
        converged = moved <= tolerance
