"""Lloyd's iterations on all rows, block by block.

A block remembers its labels and sums where it can, so a sweep pays only for the rows that move.
With many centres it also remembers how safe each label is (Hamerly, 2010) and skips the safe rows.
Of wide rows it keeps a `Screen`, whose bounds label most of the others.
None of this changes the result, so it is the same when the memory is lost between sweeps.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import levels
from duckclust.core.cluster.kmeans import relabel
from duckclust.core.cluster.kmeans.lloyd import Solution, recenter, sweep
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import split
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.screen import Screen
from duckclust.core.kernels.simd import item
from duckclust.core.lazy import lazy
from duckclust.core.stats import moments

WORTH_BOUNDS = 512  # Centres times features. Below it, measuring a row is cheaper than fetching it.
_WIDE, _WORTH_SCREEN = 32, 1024  # Features, and centres times features.

_Measured = tuple[Ints, Ints, float]


class Polisher:
    def __init__(self, rows: Rows, spare: Callable[[], Block], spherical: bool = False, coded: bool = False) -> None:
        """`spare` gives distinct rows for a cluster that is left empty. `coded` rows keep their categories as codes."""
        self.coded = coded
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
            if last or self.coded or centers.size < WORTH_BOUNDS:
                sums, loss = self._measure(centers)
            else:
                sums, loss = self.rows.reduce(_revisit, centers, *self.grid, self._can_screen(len(centers))), None
            spare = np.empty((self.rows.d, 0)) if sums[:, -1].any(axis=1).all() else self.spare().padded_x
            means, moved = recenter(centers, sums, *self.grid, spare, self.spherical)
            rescue = moved == np.inf and iterations < max_iter + len(centers)
            if moved == 0 or (last and not rescue):
                loss = self._measure(centers)[1] if loss is None else loss
                return Solution(centers, loss, iterations, converged or moved == 0)
            centers = means
            iterations += 1
            converged = moved <= tolerance

    def _can_screen(self, k: int) -> bool:
        """The blocks must stay in memory, with room for a copy at a quarter of their size."""
        rows = self.rows
        held = not rows.steps and not rows.parts.on_disk and rows.room > 2 * rows.n * rows.d
        return held and rows.d >= _WIDE and k * rows.d >= _WORTH_SCREEN

    def _measure(self, centers: Floats, bound: float | None = None) -> tuple[Ints, float]:
        """The clusters' sums and the loss. `bound` is above every row's share of that."""
        grid = exact.grid(bound or self.loss_bound, self.rows.n)
        measure = _measure_coded if self.coded else _measure
        sums, limbs, largest = self.rows.reduce(measure, centers, *self.grid, grid, merge=_merge)
        if not bound and 0 < largest < self.loss_bound * 2.0**-30:  # An outlier has made the grid too coarse.
            return self._measure(centers, largest)
        return sums, float(exact.value(limbs, grid))


@dataclass
class _Memory:
    labels: Floats
    sums: Ints
    centers: Floats
    slack: Floats | None = None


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


def _measure_coded(block: Block, centers: Floats, origin: Floats, anchors: Floats, loss_grid: Floats) -> _Measured:
    """Nothing is remembered, since a block's sums over all the levels could outweigh its rows."""
    assert block.codes is not None and block.layout
    rdists, labels, _ = levels.nearest(block, centers)[:, : block.n]
    sums, layout = np.zeros((len(centers), len(anchors), 2), np.int64), block.layout
    _add_coded(sums, block.dense, block.codes, layout.dense, layout.level, block.padded_w, labels, origin, anchors)
    return sums, exact.dot(block.w, rdists, loss_grid), float((block.w * rdists).max())


def _merge(a: _Measured, b: _Measured) -> _Measured:
    return a[0] + b[0], a[1] + b[1], max(a[2], b[2])


def _revisit(block: Block, centers: Floats, origin: Floats, anchors: Floats, screened: bool) -> Ints:
    old = _recall(block, centers)
    slack = np.zeros(block.n) if old.slack is None else old.slack
    if old.slack is not None:
        drift = np.linalg.norm(centers - old.centers, axis=1) / relabel.SAFE
        slack -= (drift + drift.max())[old.labels[: block.n].astype(np.int64)]
    state = relabel.Labelled(block.padded_x, block.padded_w, old.labels, slack, old.sums, origin, anchors)
    if screened:
        rows = block.memo[Screen] = block.memo.get(Screen) or Screen.of(block.x.T, packed=False)
        relabel.by_screen(state, rows, Screen.of(centers, rows.origin), np.flatnonzero(slack <= 0))
    relabel.by_rdists(state, centers, np.flatnonzero(slack <= 0))
    block.memo[_Memory] = _Memory(old.labels, old.sums.copy(), centers, slack)
    return old.sums


@kernel
def _add_coded(
    sums: Ints,
    x: Floats,
    codes: np.ndarray,
    places: Ints,
    level: float,
    w: Floats,
    labels: Floats,
    origin: Floats,
    anchors: Floats,
) -> None:
    """As `shift_row` would from the indicators: one that can be zero has its origin there, and adds nothing."""
    for i in range(len(labels)):
        own = int(labels[i])
        for c in range(len(x)):
            _add(sums, own, item(places, c), w[i], item(x, (c, i)) - item(origin, item(places, c)), anchors)
        for c in range(len(codes)):
            column = np.int64(item(codes, (c, i)))
            _add(sums, own, column, w[i], level - item(origin, column), anchors)  # type: ignore[arg-type]
        _add(sums, own, len(origin), w[i], 1.0, anchors)


@inline
def _add(sums: Ints, cluster: int, column: int, w: float, value: float, anchors: Floats) -> None:
    high, low = split(w, value, item(anchors, (column, 0)), item(anchors, (column, 1)))
    sums[np.uint64(cluster), np.uint64(column), 0] += high
    sums[np.uint64(cluster), np.uint64(column), 1] += low
