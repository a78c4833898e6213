"""Indices of inequality of one positive column, for the population that the weights stand for (Cowell, 2011)."""

import itertools
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import collapse
from duckclust.core.kernels.exact import join, split
from duckclust.core.kernels.jit import kernel
from duckclust.core.stats import moments, ordered
from duckclust.core.stats.grouped import Moments
from duckclust.core.stats.quantiles import of_ascending, quantiles

_OUTER_DECILES = np.array([0.1, 0.9])
_TINY = np.finfo(np.float64).tiny


class Indices(NamedTuple):
    """One of each for each group. The caller sets aside those that `least` and `mean` leave undefined."""

    least: Floats
    mean: Floats
    half_difference: Floats
    theil: Floats
    mld: Floats
    between: Floats  # The part of `theil`, or NaN with no classes.
    tenth: Floats
    ninetieth: Floats


def indices(rows: Rows, tag: str | None) -> Indices:
    """`tag` holds the classes."""
    spread, least = moments.spread(rows), rows.extent.low[0]
    mean = float(spread.mean[0])
    has_entropy = least >= 0 and mean > 0
    theil, mld = entropies(rows, mean, spread.weight) if has_entropy else (np.nan, np.nan)
    between = theil_between(rows, tag, mean) if has_entropy and tag else np.nan
    area, deciles = dispersion(rows, spread.weight)
    return Indices(*np.array([least, mean, area, theil, mld, between, *deciles])[:, None])


def indices_of_each(bundle: Bundle, tag: str | None) -> Indices:
    """The same for the outcome in each group."""
    spread, (y, w) = Moments.within(bundle, bundle.y).spread, bundle.ascending(bundle.y)
    mean, anchors = spread.mean[:, 0], exact.grid(bundle.extent.heaviest, y.shape[-1])

    def mean_entropies(amounts: Floats) -> Floats:
        terms = np.array(_entropy(amounts / spread.mean)).swapaxes(0, 1)
        return np.maximum(Moments.within(bundle, terms).spread.mean.T, 0.0)

    theil, mld = mean_entropies(bundle.y[:, 0])
    between = mean_entropies(_class_means(bundle, tag))[0] if tag else np.full(len(mean), np.nan)
    area = _areas(y[:, 0], w[:, 0], bundle.n, spread.weight.ravel(), anchors)
    least = bundle.outcome_extent.low[:, 0]
    return Indices(least, mean, area, theil, mld, between, *of_ascending(y, w, _OUTER_DECILES)[..., 0])


def dispersion(rows: Rows, weight: float) -> tuple[float, Floats]:
    """Half the mean difference of two rows, which is the integral of F (1 - F), and the 10th and 90th percentiles."""
    if not ordered.is_sortable(rows):
        return _area_by_ranges(rows, weight), quantiles(rows, _OUTER_DECILES)[:, 0]
    y = ordered.ascending(rows)
    past, below = np.modf(_OUTER_DECILES * (len(y) - 1))
    low, high = (y.take(below.astype(np.int64) + i, mode="clip") for i in range(2))
    return _even_area(y), low + past * (high - low)


def entropies(rows: Rows, mean: float, weight: float) -> tuple[float, float]:
    """Theil's index and the mean log deviation. The second holds only if no value is zero."""
    ends = _entropy(np.append(rows.extent.low, rows.extent.high) / mean)  # Both are convex, so these bound them.
    anchors = exact.grid(np.max(ends, axis=1) * rows.extent.heaviest, rows.n)
    theil, deviation = exact.value(rows.reduce(_entropy_sums, mean, anchors), anchors) / weight
    return max(theil, 0.0), max(deviation, 0.0)


def theil_between(rows: Rows, tag: str, mean: float) -> float:
    """Theil's index if each row had its class's mean."""
    classes = moments.by_code(rows, tag, rows.codes(tag))
    parts = classes.weight * _entropy(classes.mean[:, 0] / mean)[0]
    return float(np.sort(parts).sum() / np.sort(classes.weight).sum())  # Sorted, so that the labels do not matter.


def _class_means(bundle: Bundle, tag: str) -> Floats:
    """For each row, that of its class in its group."""
    labels = bundle.tags[tag].ravel()
    first, classes = collapse(np.stack([bundle.members, labels], axis=1, dtype=np.float64))
    found = Moments.of(bundle.y.reshape(1, -1), bundle.w.ravel(), classes, len(first))
    return found.spread.mean.take(classes).reshape(bundle.w.shape)


def _entropy(ratio: Floats) -> tuple[Floats, Floats]:
    """r ln r and -ln r, each with r - 1 taken off or added. That has a mean of zero, and leaves no term negative."""
    log, excess = np.log(np.maximum(ratio, _TINY)), ratio - 1
    return ratio * log - excess, excess - log


def _entropy_sums(block: Block, mean: float, anchors: Floats) -> Ints:
    terms = _entropy(block.x[0] / mean)
    return np.array([exact.dot(own, block.w, grid) for own, grid in zip(terms, anchors, strict=True)])


@kernel
def _even_area(y: Floats) -> float:
    """The integral of F (1 - F), for ascending values of equal weight."""
    n, step, area = len(y), 1 / len(y), 0.0
    for i in range(1, n):
        area += (i * step) * ((n - i) * step) * (y[i] - y[i - 1])
    return area


def _area_by_ranges(rows: Rows, weight: float) -> float:
    """The same for any rows. Those that are too many to sort at once take a pass for each range of values."""
    anchors = exact.grid(rows.extent.heaviest, rows.n)
    area = 0.0
    for low, high in itertools.pairwise(_edges(rows)):
        limbs, y, w = zip(*rows.map(_between, low, high, anchors), strict=True)
        ascending = _sorted(np.concatenate(y), np.concatenate(w))
        area += _area(*ascending, np.sum(limbs, axis=0), low, high, weight, anchors)
    return area


def _edges(rows: Rows) -> Floats:
    """Values with at most `MOST_SORTED` rows strictly between one and the next."""
    ranges = -(-rows.n // ordered.MOST_SORTED)
    if ranges == 1:
        return np.append(rows.extent.low, rows.extent.high)
    counted = rows.view(lambda block: block.replace(w=np.ones(block.n)))
    return np.unique(quantiles(counted, np.linspace(0, 1, ranges + 1)))


def _between(block: Block, low: float, high: float, anchors: Floats) -> tuple[Ints, Floats, Floats]:
    """The limbs of the weight up to `low`, and the values and weights of the rows inside the range."""
    y = block.x[0]
    inside = np.flatnonzero((low < y) & (y < high))
    return exact.dot(block.w, (y <= low).astype(np.float64), anchors), y.take(inside), block.w.take(inside)


def _sorted(y: Floats, w: Floats) -> tuple[Floats, Floats]:
    if (w == w[:1]).all():  # Sorting values is several times quicker than finding their order.
        return np.sort(y), w
    order = np.argsort(y)
    return y.take(order), w.take(order)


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


@kernel
def _areas(y: Floats, w: Floats, n: Ints, weight: Floats, anchors: Floats) -> Floats:
    out, none = np.empty(len(n)), np.zeros(2, np.int64)
    for g in range(len(n)):
        out[g] = _area(y[g, : n[g]], w[g, : n[g]], none, y[g, 0], y[g, n[g] - 1], weight[g], anchors[g])
    return out
