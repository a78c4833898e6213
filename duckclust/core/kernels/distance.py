"""Distances between rows. Kernels compare reduced distances, and turn them into distances last.

A reduced distance (`rdist`) is a sum of squared differences or, with `l1`, of absolute ones: the distance
before its root. Differences are taken directly: expanding the square loses every digit on a column with
a large offset. All forms add the columns in the same order, so they agree to the last bit.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels import sphere
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import (
    HAS_AVX512,
    LANES,
    Vec,
    absolute,
    fma,
    fused,
    greater,
    if_less,
    item,
    lesser,
    load,
    splat,
    store,
)

TIE = 1 + 1e-12  # Reduced distances within this factor are a tie, so that rounding never picks a row's centre.
_MANY_COLUMNS = 24  # From here on, eight sums at a time are quicker than four, if the registers hold them.
FARTHEST = float(np.finfo(np.float64).max)  # A bound that takes in every rdist but an infinite one.


@dataclass(frozen=True)
class Metric:
    """A distance as a function of the reduced distance, once `scaling` has prepared the rows for it."""

    name: str
    l1: bool
    root: bool
    arc: bool = False  # Whether the rdist is a squared chord, and the distance its arc in metres.
    coded: tuple[int, ...] = ()  # Columns that hold a category's codes. The k-d tree and the silhouette take those.
    mismatch: float = 0.0  # What two different codes add to the rdist. They are at least that far apart.

    def distance(self, rdists: Floats) -> Floats:
        return sphere.metres(rdists) if self.arc else np.sqrt(rdists) if self.root else rdists

    def limit(self, distance: float) -> float:
        """The rdist up to which rows are within that distance."""
        return sphere.squared_chord(distance) if self.arc else distance * distance if self.root else distance

    def codes_last(self, x: Floats) -> Floats:
        """The rows with their coded columns after the others."""
        return np.hstack([np.delete(x, self.coded, axis=1), x[:, self.coded]]) if self.coded else x

    def width(self, d: int) -> int:
        """The columns that d features are prepared as."""
        return d + 1 if self.arc or self.name == "cosine" else d


EUCLIDEAN = Metric("euclidean", l1=False, root=True)
METRICS = {
    "euclidean": EUCLIDEAN,
    "manhattan": Metric("manhattan", l1=True, root=False),
    "cosine": Metric("cosine", l1=False, root=False),  # On rows of length sqrt(1/2), the rdist is 1 - cos.
    "gower": Metric("gower", l1=True, root=False),
    "haversine": Metric("haversine", l1=False, root=False, arc=True),
}


@inline
def rdist(a: Floats, i: int, b: Floats, j: int, l1: bool) -> float:
    """Between row i of a and row j of b, both stored row by row."""
    total = 0.0
    for c in range(a.shape[1]):
        step = item(a, (i, c)) - item(b, (j, c))
        total = total + abs(step) if l1 else fused(step, step, total)
    return total


@inline
def _grow(total: Vec, step: Vec, l1: bool) -> Vec:
    return total + absolute(step) if l1 else fma(step, step, total)


@inline
def differ(step: Vec, mismatch: float) -> Vec:
    """What codes add to an rdist, from their difference."""
    return lesser(absolute(step), splat(mismatch))


@inline
def rdists(columns: Floats, i: int, points: Floats, p: int, l1: bool) -> Vec:
    """From rows i to i + 7, stored column by column, to point p, stored row by row."""
    total = splat(0.0)
    for c in range(columns.shape[0]):
        total = _grow(total, load(columns, (c, i)) - splat(item(points, (p, c))), l1)
    return total


@inline
def rdists4(columns: Floats, i: int, points: Floats, p: int, stop: int, l1: bool) -> tuple[Vec, Vec, Vec, Vec]:
    """`rdists` to points p to p + 3, sharing the loads. Past `stop`, the last point is repeated."""
    q, r, s = min(p + 1, stop - 1), min(p + 2, stop - 1), min(p + 3, stop - 1)
    to_p = to_q = to_r = to_s = splat(0.0)
    for c in range(columns.shape[0]):
        values = load(columns, (c, i))
        to_p = _grow(to_p, values - splat(item(points, (p, c))), l1)
        to_q = _grow(to_q, values - splat(item(points, (q, c))), l1)
        to_r = _grow(to_r, values - splat(item(points, (r, c))), l1)
        to_s = _grow(to_s, values - splat(item(points, (s, c))), l1)
    return to_p, to_q, to_r, to_s


@inline
def rdists8(columns: Floats, i: int, points: Floats, p: int, l1: bool) -> tuple[Vec, ...]:
    """`rdists` to points p to p + 7. Over many columns, four sums alone would wait for their own additions."""
    a = b = c = d = e = f = g = h = splat(0.0)
    for j in range(columns.shape[0]):
        values = load(columns, (j, i))
        a = _grow(a, values - splat(item(points, (p, j))), l1)
        b = _grow(b, values - splat(item(points, (p + 1, j))), l1)
        c = _grow(c, values - splat(item(points, (p + 2, j))), l1)
        d = _grow(d, values - splat(item(points, (p + 3, j))), l1)
        e = _grow(e, values - splat(item(points, (p + 4, j))), l1)
        f = _grow(f, values - splat(item(points, (p + 5, j))), l1)
        g = _grow(g, values - splat(item(points, (p + 6, j))), l1)
        h = _grow(h, values - splat(item(points, (p + 7, j))), l1)
    return a, b, c, d, e, f, g, h


@inline
def rank(best: Vec, label: Vec, second: Vec, candidate: Vec, p: int) -> tuple[Vec, Vec, Vec]:
    label = if_less(candidate * splat(TIE), best, splat(p), label)
    return lesser(candidate, best), label, lesser(second, greater(candidate, best))


@inline
def nearest_two(columns: Floats, i: int, points: Floats, l1: bool) -> tuple[Vec, Vec, Vec]:
    """For eight rows: the least rdist to a point, that point (the first, on a tie), and the next rdist."""
    k = len(points)
    best, label, second = splat(np.inf), splat(0.0), splat(np.inf)
    by_eights = k - k % 8 if HAS_AVX512 and len(columns) >= _MANY_COLUMNS else 0
    for p in range(0, by_eights, 8):
        found = rdists8(columns, i, points, p, l1)
        for offset in range(8):
            best, label, second = rank(best, label, second, found[offset], p + offset)
    for p in range(by_eights, k, 4):
        to_p, to_q, to_r, to_s = rdists4(columns, i, points, p, k, l1)
        best, label, second = rank(best, label, second, to_p, p)
        if p + 1 < k:
            best, label, second = rank(best, label, second, to_q, p + 1)
        if p + 2 < k:
            best, label, second = rank(best, label, second, to_r, p + 2)
        if p + 3 < k:
            best, label, second = rank(best, label, second, to_s, p + 3)
    return best, label, second


@kernel
def nearest(columns: Floats, points: Floats, l1: bool) -> Floats:
    """`nearest_two` for all rows, as the three rows of the result."""
    out = np.empty((3, columns.shape[1]))
    for i in range(0, columns.shape[1], LANES):
        best, label, second = nearest_two(columns, i, points, l1)
        store(out, (0, i), best)
        store(out, (1, i), label)
        store(out, (2, i), second)
    return out
