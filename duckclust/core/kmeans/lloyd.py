"""Lloyd's iterations, on a sample in one kernel and on all rows block by block.

Cluster sums are exact, so they can be updated for just the rows that moved and never drift.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core import moments
from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.kernels import exact
from duckclust.core.kernels.distance import nearest, nearest_two
from duckclust.core.kernels.exact import add_products, join
from duckclust.core.kernels.jit import kernel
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
from duckclust.core.moments import shift_row
from duckclust.core.rows import Block, Rows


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
    high_sum, low_sum = total_bits(high) - len(w) * bits(loss_grid[0]), total_bits(low) - len(w) * bits(loss_grid[1])
    return total(loss), greatest(largest), high_sum, low_sum


@kernel
def recenter(centers: Floats, sums: Ints, origin: Floats, anchors: Floats, spare: Floats) -> tuple[Floats, float]:
    """The clusters' means and their squared movement. An empty cluster takes the farthest spare row."""
    (k, d), moved = centers.shape, 0.0
    means = np.empty((k, d))
    empty = -1
    for p in range(k):
        weight = join(sums[p, d, 0], sums[p, d, 1], anchors[d, 0], anchors[d, 1])[0]
        empty = empty if weight > 0 else p
        for c in range(d):
            offset = join(sums[p, c, 0], sums[p, c, 1], anchors[c, 0], anchors[c, 1])[0]
            means[p, c] = origin[c] + offset / weight if weight > 0 else centers[p, c]
            moved += (means[p, c] - centers[p, c]) * (means[p, c] - centers[p, c])
    if empty >= 0:
        found, far = nearest(spare, means, np.bool_(False)), 0  # type: ignore[arg-type]
        for i in range(spare.shape[1]):
            far = i if found[0, i] > found[0, far] else far
        for c in range(d):
            means[empty, c] = spare[c, far]
        moved = np.inf if found[0, far] > 0 else moved
    return means, moved


@kernel
def descend(
    x: Floats, w: Floats, centers: Floats, origin: Floats, anchors: Floats, max_iter: int, tolerance: float, stop: Flags
) -> tuple[Floats, float, int, bool]:
    """Iterate on a sample. Returns the fields of a `Solution`."""
    labels, sums = np.empty(len(w)), np.zeros((len(centers), len(anchors), 2), np.int64)
    labels[:] = -1.0
    iterations, converged = 0, False
    while True:
        loss = sweep(x, w, centers, labels, sums, origin, anchors, anchors[0])[0]
        if converged or iterations >= max_iter or stop[0]:
            return centers, loss, iterations, converged
        centers, moved = recenter(centers, sums, origin, anchors, x)
        iterations += 1
        converged = moved <= tolerance


class Polisher:
    """Iterates on all rows. The blocks remember their labels, so each sweep pays only for changes."""

    def __init__(self, rows: Rows, spare: Block) -> None:
        self.rows, self.spare = rows, spare
        self.origin, self.anchors = rows.extent.origin, moments.class_grid(rows)
        span = rows.extent.high - rows.extent.low
        self.loss_bound = float(span @ span) * rows.extent.heaviest * 2

    def finish(self, start: Solution, max_iter: int, tolerance: float) -> Solution:
        """Continue until the centres move no more than `tolerance`, with no cluster left empty."""
        centers, iterations, converged = start.centers, start.iterations, False
        while True:
            sums, loss = self._sweep(centers)
            means, moved = recenter(centers, sums, self.origin, self.anchors, self.spare.x)
            rescue = moved == np.inf and iterations < max_iter + len(centers)
            if moved == 0 or ((converged or iterations >= max_iter) and not rescue):
                return Solution(centers, loss, iterations, converged or moved == 0)
            centers, iterations, converged = means, iterations + 1, moved <= tolerance

    def _sweep(self, centers: Floats) -> tuple[Ints, float]:
        grid = exact.grid(self.loss_bound, self.rows.n)
        sums, limbs, largest = self.rows.reduce(_sweep_block, centers, self.origin, self.anchors, grid, merge=_merge)
        if largest > self.loss_bound or 0 < largest < self.loss_bound * 2.0**-24:
            self.loss_bound = largest * 2.0**8  # An outlier had made the grid too coarse for the loss.
            return self._sweep(centers)
        return sums, float(exact.value(limbs, grid))


_Swept = tuple[Ints, Ints, float]


def _sweep_block(block: Block, centers: Floats, origin: Floats, anchors: Floats, loss_grid: Floats) -> _Swept:
    labels, sums = block.memo.pop("lloyd", (None, ()))
    if len(sums) != len(centers):
        labels, sums = np.full(len(block.w), -1.0), np.zeros((len(centers), len(anchors), 2), np.int64)
    _, largest, high, low = sweep(block.x, block.w, centers, labels, sums, origin, anchors, loss_grid)
    block.memo["lloyd"] = labels, sums.copy()
    return sums, np.array([high, low]), largest


def _merge(a: _Swept, b: _Swept) -> _Swept:
    return a[0] + b[0], a[1] + b[1], max(a[2], b[2])
