"""Lloyd's iterations on all rows, block by block.

A block remembers its labels and sums where it can, so a sweep pays only for the rows that move.
With many centres it also remembers how safe each label is (Hamerly, 2010) and skips the safe rows.
Neither changes the result, so it is the same when the memory is lost between sweeps.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.kmeans.lloyd import Solution, recenter, sweep
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.distance import nearest
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import item
from duckclust.core.lazy import lazy
from duckclust.core.stats import moments
from duckclust.core.stats.moments import shift_row

_WORTH_BOUNDS = 512  # Centres times features. Below it, measuring a row is cheaper than fetching it.
_BATCH = 504
_SAFE = 1 - 1e-9  # Bounds are loosened by more than rounding could tighten them.

_Measured = tuple[Ints, Ints, float]


class Polisher:
    def __init__(self, rows: Rows, spare: Block, spherical: bool = False) -> None:
        self.rows, self.spare, self.spherical = rows, spare, spherical
        self.grid = rows.extent.origin, moments.class_grid(rows)
        span = rows.extent.high - rows.extent.low
        self.loss_bound = (2.0 if spherical else float(span @ span)) * rows.extent.heaviest * 2

    @lazy
    def weight(self) -> float:
        return moments.spread(self.rows).weight

    def finish(self, start: Solution, max_iter: int, tolerance: float) -> Solution:
        """Continue until the centres move no more than `tolerance`, with no cluster left empty."""
        centers, iterations, converged = start.centers, start.iterations, False
        while True:
            last = converged or iterations >= max_iter
            if last or centers.size < _WORTH_BOUNDS:
                sums, loss = self._measure(centers)
            else:
                sums, loss = self.rows.reduce(_revisit, centers, *self.grid), None
            means, moved = recenter(centers, sums, *self.grid, self.spare.padded_x, self.spherical)
            rescue = moved == np.inf and iterations < max_iter + len(centers)
            if moved == 0 or (last and not rescue):
                loss = self._measure(centers)[1] if loss is None else loss
                return Solution(centers, loss, iterations, converged or moved == 0)
            centers = means
            iterations += 1
            converged = moved <= tolerance

    def _measure(self, centers: Floats, bound: float | None = None) -> tuple[Ints, float]:
        """The clusters' sums and the loss. `bound` is above every row's share of that."""
        grid = exact.grid(bound or self.loss_bound, self.rows.n)
        sums, limbs, largest = self.rows.reduce(_measure, centers, *self.grid, grid, merge=_merge)
        if not bound and 0 < largest < self.loss_bound * 2.0**-30:  # An outlier has made the grid too coarse.
            return self._measure(centers, largest)
        return sums, float(exact.value(limbs, grid))


@dataclass
class _Memory:
    labels: Floats
    sums: Ints
    centers: Floats
    slack: Floats | None = None  # How much nearer each row is to its own centre than to any other, at least.


def _recall(block: Block, centers: Floats) -> _Memory:
    """Taken out of the block while it changes, so that a failure cannot leave it half updated."""
    memory = block.memo.pop(_Memory, None)
    if memory and len(memory.centers) == len(centers):
        return memory
    return _Memory(
        np.full(len(block.padded_w), -1.0), np.zeros((len(centers), len(block.padded_x) + 1, 2), np.int64), centers
    )


def _measure(block: Block, centers: Floats, origin: Floats, anchors: Floats, loss_grid: Floats) -> _Measured:
    old = _recall(block, centers)
    _, largest, high, low = sweep(
        block.padded_x, block.padded_w, centers, old.labels, old.sums, origin, anchors, loss_grid
    )
    block.memo[_Memory] = _Memory(old.labels, old.sums.copy(), centers)
    return old.sums, np.array([high, low]), largest


def _merge(a: _Measured, b: _Measured) -> _Measured:
    return a[0] + b[0], a[1] + b[1], max(a[2], b[2])


def _revisit(block: Block, centers: Floats, origin: Floats, anchors: Floats) -> Ints:
    old = _recall(block, centers)
    slack = np.zeros(block.n) if old.slack is None else old.slack
    if old.slack is not None:
        drift = np.linalg.norm(centers - old.centers, axis=1) / _SAFE
        slack -= (drift + drift.max())[old.labels[: block.n].astype(np.int64)]
    _relabel(
        block.padded_x,
        block.padded_w,
        centers,
        np.flatnonzero(slack <= 0),
        old.labels,
        slack,
        old.sums,
        origin,
        anchors,
    )
    block.memo[_Memory] = _Memory(old.labels, old.sums.copy(), centers, slack)
    return old.sums


@kernel
def _relabel(
    x: Floats,
    w: Floats,
    centers: Floats,
    doubtful: Ints,
    labels: Floats,
    slack: Floats,
    sums: Ints,
    origin: Floats,
    anchors: Floats,
) -> None:
    """Measure the doubtful rows against every centre, a gathered batch at a time."""
    batch = np.zeros((len(x), _BATCH))
    for first in range(0, len(doubtful), _BATCH):
        size = min(_BATCH, len(doubtful) - first)
        for c in range(len(x)):
            for b in range(size):
                batch[c, b] = item(x, (c, doubtful[first + b]))
        found = nearest(batch, centers, np.bool_(False))  # type: ignore[arg-type]
        for b in range(size):
            i = doubtful[first + b]
            slack[i] = np.sqrt(found[2, b]) * _SAFE - np.sqrt(found[0, b])
            if found[1, b] != labels[i]:
                shift_row(sums, batch, w[i], b, origin, anchors, int(labels[i]), int(found[1, b]))
                labels[i] = found[1, b]
