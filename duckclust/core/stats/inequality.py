"""Indices of inequality of one positive column, for the population that the weights stand for (Cowell, 2011)."""

import itertools

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import join, split
from duckclust.core.kernels.jit import kernel
from duckclust.core.stats import moments
from duckclust.core.stats.quantiles import quantiles

MOST_SORTED = 2_000_000  # Rows at a time. More are taken range by range, with a pass for each.


def gini(rows: Rows, mean: float, weight: float) -> float:
    """Half the mean difference of two rows, over the mean: the integral of F (1 - F), divided by the mean."""
    anchors = exact.grid(rows.extent.heaviest, rows.n)
    area = 0.0
    for low, high in itertools.pairwise(_edges(rows)):
        limbs, y, w = zip(*rows.map(_between, low, high, anchors), strict=True)
        ascending = _sorted(np.concatenate(y), np.concatenate(w))
        area += _area(*ascending, np.sum(limbs, axis=0), low, high, weight, anchors)
    return area / mean


def entropies(rows: Rows, mean: float) -> tuple[float, float]:
    """Theil's index and the mean log deviation. The second holds only if no value is zero."""
    ends = _entropy(np.append(rows.extent.low, rows.extent.high) / mean)  # Both are convex, so these bound them.
    extent = Extent(np.zeros(2), ends.max(axis=1), rows.extent.heaviest) if rows.extent.low[0] > 0 else None
    terms = rows.view(lambda block: block.replace(_entropy(block.dense[0] / mean)), 2, extent)
    theil, deviation = moments.spread(terms).mean
    return theil, deviation


def theil_between(rows: Rows, tag: str, mean: float) -> float:
    """Theil's index if each row had its class's mean."""
    classes = moments.by_code(rows, tag, rows.codes(tag))
    parts = classes.weight * _entropy(classes.mean[:, 0] / mean)[0]
    return float(np.sort(parts).sum() / np.sort(classes.weight).sum())  # Sorted, so that the labels do not matter.


def _entropy(ratio: Floats) -> Floats:
    """r ln r and -ln r, each with r - 1 taken off or added. That has a mean of zero, and leaves no term negative."""
    log = np.log(np.where(ratio > 0, ratio, 1.0))
    return np.array([ratio * log - (ratio - 1), (ratio - 1) - log])


def _edges(rows: Rows) -> Floats:
    """Values with at most `MOST_SORTED` rows strictly between one and the next."""
    ranges = -(-rows.n // MOST_SORTED)
    if ranges == 1:
        return np.append(rows.extent.low, rows.extent.high)
    counted = rows.view(lambda block: block.replace(w=np.ones(block.n)))
    return np.unique(quantiles(counted, np.linspace(0, 1, ranges + 1)))


def _between(block: Block, low: float, high: float, anchors: Floats) -> tuple[Ints, Floats, Floats]:
    """The limbs of the weight up to `low`, and the values and weights of the rows inside the range."""
    y = block.x[0]
    inside, below = (low < y) & (y < high), block.w[y <= low]
    return exact.dot(below, np.ones(len(below)), anchors), y[inside], block.w[inside]


def _sorted(y: Floats, w: Floats) -> tuple[Floats, Floats]:
    if (w == w[:1]).all():  # Sorting values is several times quicker than finding their order.
        return np.sort(y), w
    order = np.argsort(y)
    return y[order], w[order]


@kernel
def _area(y: Floats, w: Floats, below: Ints, low: float, high: float, weight: float, anchors: Floats) -> float:
    """The integral of F (1 - F) from `low` to `high`. F is summed exactly, so the order of ties does not matter."""
    coarse, fine, area, start = below[0], below[1], 0.0, low
    for i in range(len(y) + 1):
        end = y[i] if i < len(y) else high
        if end > start:
            share = join(coarse, fine, anchors[0], anchors[1])[0] / weight
            area += share * (1 - share) * (end - start)
            start = end
        if i < len(y):
            more = split(w[i], 1.0, anchors[0], anchors[1])
            coarse, fine = coarse + more[0], fine + more[1]
    return area
