"""The swap search of FasterPAM (Schubert and Rousseeuw, 2021), in linear memory.

One pass over the rows prices a candidate against all k medoids at once. Distances are computed as
they are needed, eight at a time, which for narrow rows is faster than reading them from a matrix. Rows are laid out
by cluster, so that what each medoid's removal would cost is a sum over one run of them.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.kernels import sphere
from duckclust.core.kernels.distance import Metric, nearest_two, rank, rdists, rdists4
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, at_most, fma, item, lesser, load, splat, sqrt, store, total, vector

TIE = 1e-10  # Losses within this share of each other are equal, so that rounding decides nothing.
_BATCH = 16  # Candidates priced before the best of them is swapped in. A swap costs about as many prices.
_WEIGHT, _NEAREST, _SECOND = 0, 1, 2  # The rows of `known`.
_PLAIN, _ROOT, _ARC = 0, 1, 2


class Ruler(NamedTuple):
    """How the kernels measure."""

    l1: bool
    form: int  # How an rdist becomes the distance.
    table: Floats  # Empty, or the rdists between all rows. A row's one column is then its number.

    @classmethod
    def of(cls, metric: Metric, table: Floats) -> "Ruler":
        return cls(metric.l1, _ARC if metric.arc else _ROOT if metric.root else _PLAIN, table)


@kernel
def nearest(columns: Floats, centers: Floats, ruler: Ruler) -> Floats:
    """As `distance.nearest`."""
    found = np.empty((3, columns.shape[1]))
    for i in range(0, columns.shape[1], LANES):
        _find_nearest(columns, i, centers, ruler, found)
    return found


@kernel
def faster_pam(
    columns: Floats, w: Floats, x: Floats, start: Ints, candidates: Ints, ruler: Ruler, stop: Flags
) -> tuple[Ints, float]:
    """Swap candidates for medoids until none lowers the loss. Returns the medoids and that loss."""
    medoids = start.copy()
    centers = np.empty((len(start) + 1, x.shape[1]))  # The last is the medoid just removed.
    for p in range(len(start)):
        _copy_row(x, start[p], centers, p)
    found = nearest(columns, centers[:-1], ruler)
    ordered, known, bounds, loss = arrange(columns, w, found, len(start), ruler.form)
    first = fruitless = 0
    while fruitless < len(candidates) and not stop[0]:
        batch = candidates[first : first + _BATCH]
        first = first + _BATCH if first + _BATCH < len(candidates) else 0
        fruitless += len(batch)
        changes, victims = price(ordered, known, bounds, loss, x, batch, ruler)
        best, least = -1, 0.0
        for b in range(len(batch)):
            if changes[b] < least - TIE * loss:
                best, least = b, changes[b]
        if best >= 0:
            _copy_row(centers, victims[best], centers, len(start))
            _copy_row(x, batch[best], centers, victims[best])
            _remeasure(columns, centers[:-1], centers, victims[best], ruler, found)
            ordered, known, bounds, loss = arrange(columns, w, found, len(start), ruler.form)
            medoids[victims[best]] = batch[best]
            fruitless = 0
    return medoids, loss


@kernel
def arrange(columns: Floats, w: Floats, found: Floats, k: int, form: int) -> tuple[Floats, Floats, Ints, float]:
    """From the result of `nearest`: the columns by cluster, each padded to whole vectors; those rows' weights
    and distances to their nearest two medoids; where the clusters start; and the loss."""
    bounds, free, place = np.zeros(k + 1, np.int64), np.zeros(k, np.int64), np.empty(len(w), np.uint64)
    for i in range(len(w)):
        free[int(found[1, i])] += 1
    for p in range(k):
        bounds[p + 1] = bounds[p] + (free[p] + LANES - 1) // LANES * LANES
        free[p] = bounds[p]
    size = bounds[k] | LANES
    ordered, known = np.zeros((len(columns), size)), np.zeros((3, size))
    for i in range(len(w)):
        place[i] = free[int(found[1, i])]
        free[int(found[1, i])] += 1
        known[_WEIGHT, place[i]] = w[i]
        known[_NEAREST, place[i]] = found[0, i]
        known[_SECOND, place[i]] = found[2, i]
    for c in range(len(columns)):
        for i in range(len(w)):
            ordered[np.uint64(c), place[i]] = item(columns, (c, i))
    loss = splat(0.0)
    for i in range(0, size, LANES):
        store(known, (_NEAREST, i), _distances(load(known, (_NEAREST, i)), form))
        store(known, (_SECOND, i), _distances(load(known, (_SECOND, i)), form))
        loss = fma(load(known, (_WEIGHT, i)), load(known, (_NEAREST, i)), loss)
    return ordered, known, bounds, total(loss)


@kernel
def price(
    ordered: Floats, known: Floats, bounds: Ints, loss: float, x: Floats, candidates: Ints, ruler: Ruler
) -> tuple[Floats, Ints]:
    """For each candidate: the change in the loss from its best swap, and which medoid (the first, on a tie) goes."""
    changes, victims = np.empty(len(candidates)), np.zeros(len(candidates), np.int64)
    points, gain, sums = np.zeros((4, x.shape[1])), np.empty(4), np.empty((4, 2))
    for first in range(0, len(candidates), 4):
        size = min(4, len(candidates) - first)
        for b in range(size):
            _copy_row(x, candidates[first + b], points, b)
            gain[b], changes[first + b] = 0.0, np.inf
        for p in range(len(bounds) - 1):
            start, stop = bounds[p], bounds[p + 1]
            if len(ruler.table):
                _price_cluster(ordered, known, start, stop, points, size, ruler, True, False, sums)
            elif ruler.l1:  # Spelling out the flags lets each branch compile without them.
                _price_cluster(ordered, known, start, stop, points, size, ruler, False, True, sums)
            else:
                _price_cluster(ordered, known, start, stop, points, size, ruler, False, False, sums)
            for b in range(size):
                gain[b] += sums[b, 0]
                if sums[b, 1] - sums[b, 0] < changes[first + b] - TIE * loss:
                    changes[first + b], victims[first + b] = sums[b, 1] - sums[b, 0], p
        for b in range(size):
            changes[first + b] += gain[b] - loss
    return changes, victims


@inline
def _price_cluster(
    ordered: Floats,
    known: Floats,
    start: int,
    stop: int,
    points: Floats,
    size: int,
    ruler: Ruler,
    stored: bool,
    l1: bool,
    sums: Floats,
) -> None:
    """For up to four candidates: one cluster's loss with the candidate added, and with its medoid also gone."""
    a = b = c = d = (splat(0.0), splat(0.0))
    form = _PLAIN if l1 else ruler.form
    for i in range(start, stop, LANES):
        if stored:
            to_a, to_b = _look_up(ruler, ordered, i, points[0, 0]), _look_up(ruler, ordered, i, points[1, 0])
            to_c, to_d = _look_up(ruler, ordered, i, points[2, 0]), _look_up(ruler, ordered, i, points[3, 0])
        else:
            to_a, to_b, to_c, to_d = rdists4(ordered, i, points, 0, size, l1)
        if form != _PLAIN:
            to_a, to_b = _distances(to_a, form), _distances(to_b, form)
            to_c, to_d = _distances(to_c, form), _distances(to_d, form)
        row = load(known, (_WEIGHT, i)), load(known, (_NEAREST, i)), load(known, (_SECOND, i))
        a, b, c, d = _add(a, to_a, row), _add(b, to_b, row), _add(c, to_c, row), _add(d, to_d, row)
    for slot, pair in enumerate((a, b, c, d)):
        sums[slot, 0], sums[slot, 1] = total(pair[0]), total(pair[1])


@inline
def _look_up(ruler: Ruler, ordered: Floats, i: int, row: float) -> Vec:
    def at(lane: int) -> float:
        return float(item(ruler.table, (int(row), int(item(ordered, (0, i + lane))))))

    return vector(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7))


@inline
def _distances(rdists: Vec, form: int) -> Vec:
    return sphere.arcs(rdists) if form == _ARC else sqrt(rdists) if form == _ROOT else rdists


@inline
def _add(sums: tuple[Vec, Vec], distance: Vec, row: tuple[Vec, Vec, Vec]) -> tuple[Vec, Vec]:
    weight, closest, second = row
    return fma(weight, lesser(distance, closest), sums[0]), fma(weight, lesser(distance, second), sums[1])


@inline
def _remeasure(columns: Floats, centers: Floats, with_old: Floats, new: int, ruler: Ruler, found: Floats) -> None:
    """Update `found` for the rows that have the new or the old medoid among their nearest two."""
    for i in range(0, columns.shape[1], LANES):
        reach = lesser(_rdists(columns, i, centers, new, ruler), _rdists(columns, i, with_old, len(centers), ruler))
        if at_most(reach, load(found, (2, i))):
            _find_nearest(columns, i, centers, ruler, found)


@inline
def _rdists(columns: Floats, i: int, centers: Floats, p: int, ruler: Ruler) -> Vec:
    """For rows in their own order."""
    if len(ruler.table):
        return load(ruler.table, (int(item(centers, (p, 0))), i))
    return rdists(columns, i, centers, p, ruler.l1)


@inline
def _find_nearest(columns: Floats, i: int, centers: Floats, ruler: Ruler, found: Floats) -> None:
    if len(ruler.table):
        best = splat(np.inf), splat(0.0), splat(np.inf)
        for p in range(len(centers)):
            best = rank(best[0], best[1], best[2], _rdists(columns, i, centers, p, ruler), p)
    else:
        best = nearest_two(columns, i, centers, ruler.l1)
    for slot, values in enumerate(best):
        store(found, (slot, i), values)


@inline
def _copy_row(source: Floats, i: int, target: Floats, j: int) -> None:
    for c in range(source.shape[1]):
        target[j, c] = source[i, c]
