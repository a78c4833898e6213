"""The silhouette (Rousseeuw, 1987) over all pairs, in linear memory.

A row scores (b - a) / max(a, b), where a is its mean distance to its own cluster and b the least to another.
A row that is alone in its cluster scores 0.

Rows are sorted by cluster and each pair is visited once: a strip of one cluster's rows is measured
against itself and everything after it, and both sides keep their sums. Duplicates are measured once.
With weights, the distance from a row to a cluster is the weighted mean over that cluster's other rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import exact, threads
from duckclust.core.kernels.distance import TIE, Metric, differ, rdists4
from duckclust.core.kernels.distinct import distinct
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, fma, item, load, padded, splat, sqrt, store, total
from duckclust.errors import DuckclustError, NotEstimable, count

MOST_DISTINCT = 2_000_000
_STRIP = 256
_TILE_CELLS = 2048  # What a strip is measured against at a time, to stay in the first-level cache.
_WAVE = 32  # Strips in flight; each returns a sum for every later row.


@dataclass(frozen=True)
class Silhouette:
    score: Floats
    neighbor: Ints


def silhouette(x: Floats, w: Floats, labels: Ints, metric: Metric) -> Silhouette:
    """For scaled rows with labels 0 to k - 1, each in use."""
    sizes = np.bincount(labels)
    if len(sizes) < 2:
        raise NotEstimable(f"a silhouette needs at least 2 clusters, but there is 1, with {count(len(x), 'row')}.")
    unique, inverse = distinct(np.column_stack([labels, metric.codes_last(x)]))
    if len(unique) > MOST_DISTINCT:
        raise DuckclustError(
            f"an exact silhouette takes at most {MOST_DISTINCT:,} distinct rows, and there are {len(unique):,}. "
            "Use cluster_quality with sample := 50000."
        )
    weights = exact.sums_by(inverse, w, len(unique))
    layout = _Layout(np.ascontiguousarray(unique[:, 1:]), weights, unique[:, 0].astype(np.int64))
    own, b, neighbor = (values[layout.place[inverse]] for values in _measure(layout, metric))
    others = layout.cluster_weight[labels] - w
    a = own / np.where(others > 0, others, np.inf)
    scale = np.maximum(a, b)
    score = (b - a) / np.where(scale > 0, scale, 1.0)
    return Silhouette(np.where(sizes[labels] > 1, score, 0.0), neighbor)


class _Ruler(NamedTuple):
    """The metric, as the kernels take it."""

    l1: bool
    root: bool
    dense: int  # The columns after these hold codes.
    mismatch: float


class _Layout:
    """Distinct rows by cluster, with each cluster padded by weightless rows to whole vectors."""

    def __init__(self, x: Floats, w: Floats, labels: Ints) -> None:
        sizes = np.bincount(labels)
        self.starts = np.r_[0, np.cumsum(-(-sizes // LANES) * LANES)]
        self.place = np.arange(len(x)) + (self.starts[:-1] - (np.cumsum(sizes) - sizes))[labels]
        self.x, self.w = np.zeros((padded(self.starts[-1]), x.shape[1])), np.zeros(padded(self.starts[-1]))
        self.x[self.place], self.w[self.place] = x, w
        self.panels = np.ascontiguousarray(self.x.reshape(-1, LANES, x.shape[1]).mT)  # Eight rows each, by column.
        self.cluster_weight = exact.sums_by(labels, w, len(sizes))


def _measure(layout: _Layout, metric: Metric) -> tuple[Floats, Floats, Ints]:
    """Each row's summed distance to its own cluster, its least mean distance to another, and the first so near."""
    starts, size = layout.starts, len(layout.w)
    own, to_cluster = np.zeros(size), np.zeros(size)
    before = np.full(size, np.inf), np.zeros(size, np.int64)  # The nearest of the earlier clusters,
    after = np.full(size, np.inf), np.zeros(size, np.int64)  # and of the later ones.
    strips = [(c, i) for c in range(len(starts) - 1) for i in range(starts[c], starts[c + 1], _STRIP)]
    ruler = _Ruler(metric.l1, metric.root, layout.x.shape[1] - len(metric.coded), metric.mismatch)

    def measure(strip: tuple[int, int]) -> Floats:
        arrays = layout.panels, layout.x, layout.w, layout.cluster_weight
        return _strip(*arrays, starts, *strip, ruler, own, *after)

    for first in range(0, len(strips), _WAVE):
        threads.checkpoint(1 - (1 - first / len(strips)) ** 2)
        wave = strips[first : first + _WAVE]
        results = threads.run(measure, wave) if size > 512 else map(measure, wave)
        for (cluster, start), sums in zip(wave, results, strict=True):
            to_cluster[start:] += sums[start:]
            if start + _STRIP >= starts[cluster + 1]:
                _close(cluster, starts, layout.cluster_weight[cluster], to_cluster, own, *before)
    later = after[0] * TIE < before[0]
    return own, np.where(later, after[0], before[0]), np.where(later, after[1], before[1])


@kernel
def _close(cluster: int, starts: Ints, weight: float, sums: Floats, own: Floats, least: Floats, which: Ints) -> None:
    """All of a cluster's strips are in `sums`: hand them to its own rows and to the later ones."""
    for i in range(starts[cluster], starts[-1]):
        if i < starts[cluster + 1]:
            own[i] += sums[i]
        elif sums[i] / weight * TIE < least[i]:
            least[i], which[i] = sums[i] / weight, cluster
        sums[i] = 0.0


@kernel
def _strip(
    panels: Floats,
    x: Floats,
    w: Floats,
    cluster_weight: Floats,
    starts: Ints,
    cluster: int,
    start: int,
    ruler: _Ruler,
    own: Floats,
    least: Floats,
    which: Ints,
) -> Floats:
    """Fill in the strip's own rows, and return its weighted distances summed for each later row."""
    stop = min(start + _STRIP, starts[cluster + 1])
    to_strip, sums = np.zeros(len(w)), np.zeros(_STRIP)
    tile = max(_TILE_CELLS // panels[0].size, 1) * LANES
    for c in range(cluster, len(cluster_weight)):
        for left in range(start if c == cluster else starts[c], starts[c + 1], tile):
            span = left, min(left + tile, starts[c + 1])
            for i in range(start, stop, 4):
                if ruler.l1:  # Spelling out the flag lets each branch compile without it.
                    found = _meet(panels, x, w, i, span, ruler, True, to_strip)
                else:
                    found = _meet(panels, x, w, i, span, ruler, False, to_strip)
                for r in range(4):
                    sums[i - start + r] += found[r]
        for i in range(start, stop):
            summed, sums[i - start] = sums[i - start], 0.0
            if c == cluster:
                own[i], to_strip[i] = summed, 0.0  # Pairs inside the strip were seen from both ends.
            elif summed / cluster_weight[c] * TIE < least[i]:
                least[i], which[i] = summed / cluster_weight[c], c
    return to_strip


@inline
def _meet(
    panels: Floats, x: Floats, w: Floats, i: int, span: tuple[int, int], ruler: _Ruler, l1: bool, theirs: Floats
) -> tuple[float, float, float, float]:
    """The weighted distances from four rows, summed over a span of others. Those get theirs to the four."""
    sum_a = sum_b = sum_c = sum_d = splat(0.0)
    w_a, w_b, w_c, w_d = splat(w[i]), splat(w[i + 1]), splat(w[i + 2]), splat(w[i + 3])
    for j in range(span[0], span[1], LANES):
        a, b, c, d = _rdists(panels[j >> 3], x, i, ruler, l1)
        if ruler.root:
            a, b, c, d = sqrt(a), sqrt(b), sqrt(c), sqrt(d)
        weight = load(w, j)
        sum_a, sum_b = fma(a, weight, sum_a), fma(b, weight, sum_b)
        sum_c, sum_d = fma(c, weight, sum_c), fma(d, weight, sum_d)
        store(theirs, j, fma(a, w_a, fma(b, w_b, fma(c, w_c, fma(d, w_d, load(theirs, j))))))
    return total(sum_a), total(sum_b), total(sum_c), total(sum_d)


@inline
def _rdists(panel: Floats, x: Floats, i: int, ruler: _Ruler, l1: bool) -> tuple[Vec, Vec, Vec, Vec]:
    """From a panel's rows to four of x."""
    a, b, c, d = rdists4(panel[: ruler.dense], 0, x, i, i + 4, l1)
    for j in range(ruler.dense, len(panel)):
        codes = load(panel, (j, 0))
        a += differ(codes - splat(item(x, (i, j))), ruler.mismatch)
        b += differ(codes - splat(item(x, (i + 1, j))), ruler.mismatch)
        c += differ(codes - splat(item(x, (i + 2, j))), ruler.mismatch)
        d += differ(codes - splat(item(x, (i + 3, j))), ruler.mismatch)
    return a, b, c, d
