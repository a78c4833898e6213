"""The nearest centre of a row that lacks some features, by those that it has (Dixon, 1979)."""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.centers import Centers
from duckclust.core.data.block import Block, pad
from duckclust.core.kernels.distance import TIE
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import (
    LANES,
    Vec,
    absolute,
    fma,
    greater,
    if_less,
    item,
    lesser,
    load,
    splat,
    sqrt,
    store,
)

_ROUNDING = 1e-24  # An rdist that is zero but for rounding.


def assign(fit: Centers, block: Block, present: Flags, share: Floats) -> tuple[Ints, Floats]:
    """`present` is by column and row. The sum over a `share` of the features is scaled up to all of them.

    A row whose features are as near to one centre as to every other has no cluster: -1.
    """
    metric, kept = fit.scaling.metric, pad(present)
    if metric.name == "haversine":  # Half of a place is none.
        return np.full(block.n, -1), np.full(block.n, np.nan)
    x = fit.scaling.embed(np.where(kept, fit.scaling.standardize(block.padded_x), 0.0))
    cosine = metric.name == "cosine"
    if cosine:
        kept = np.vstack([kept, np.ones(kept.shape[1])])
    least, labels, most = _nearest(x, kept, fit.centers, metric.l1, cosine)[:, : block.n]
    told = (most > least * TIE + _ROUNDING) if len(fit.centers) > 1 else share > 0
    distances = metric.distance(least if cosine else least / share)
    return np.where(told, labels, -1).astype(np.int64), np.where(told, distances, np.nan)


@kernel
def _nearest(x: Floats, kept: Floats, centers: Floats, l1: bool, cosine: bool) -> Floats:
    """Over the columns that are kept for each row: its least rdist, that centre, and its greatest rdist."""
    out = np.empty((3, x.shape[1]))
    for i in range(0, x.shape[1], LANES):
        least, label, most = splat(np.inf), splat(0.0), splat(0.0)
        for p in range(len(centers)):
            stretch = _to_length(kept, i, centers, p) if cosine else splat(1.0)
            rdist = splat(0.0)
            for c in range(len(x)):
                step = load(kept, (c, i)) * (load(x, (c, i)) - stretch * splat(item(centers, (p, c))))
                rdist = rdist + absolute(step) if l1 else fma(step, step, rdist)
            rdist = if_less(stretch, splat(np.inf), rdist, splat(1.0))  # Nothing is left of it: a right angle.
            label = if_less(rdist * splat(TIE), least, splat(p), label)
            least, most = lesser(rdist, least), greater(rdist, most)
        store(out, (0, i), least)
        store(out, (1, i), label)
        store(out, (2, i), most)
    return out


@inline
def _to_length(kept: Floats, i: int, centers: Floats, p: int) -> Vec:
    """The factor that brings what is kept of a centre back to the length of a direction, sqrt(1/2)."""
    squares = splat(0.0)
    for c in range(len(kept)):
        squares = fma(load(kept, (c, i)), splat(item(centers, (p, c)) ** 2), squares)
    return sqrt(splat(0.5) / squares)
