"""Bisecting k-means (Steinbach, Karypis and Kumar, 2000): the largest squared error is split first.

A cluster is a run of `order`, and its slot in the queue is where that run starts. A split depends
only on the cluster's rows and the seed, so stopping early gives the top of the whole tree.
"""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.hierarchy.dendrogram import Joins
from duckclust.core.cluster.hierarchy.queue import ABSENT, enter, first, level, tournament
from duckclust.core.cluster.kmeans.lloyd import lloyd
from duckclust.core.cluster.kmeans.seeding import seed_centers
from duckclust.core.kernels import exact, threads
from duckclust.core.kernels.distance import nearest, rdists
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.rng import mix
from duckclust.core.kernels.simd import LANES, fma, item, lane, lesser, load, splat, total

_STARTS = 3
_SAMPLE = 1024  # The starts run on about this many rows, and the best is finished on all.
_FIRST_DUE = 0.618  # Not a round number, which sums of equal chances would tie with.
_MAX_ITER = 300
_TOLERANCE = 1e-4  # The centres' squared movement, as a share of the cluster's variance.


def divide(x: Floats, mass: Floats, reach: Floats, seed: int, clusters: int, height: float) -> Joins:
    """Split until there are that many clusters or none is above that height.

    No column of x goes further than `reach` from zero. The rows of a cluster that stays whole are all
    joined at its height.
    """
    heaviest = max(mass.max(), 2 * mass.sum() / _SAMPLE)  # In a cluster, or in its sample.
    anchors = exact.grid(np.append(reach, 1.0) * heaviest, len(x))
    pairs, heights = np.empty((len(x) - 1, 2), np.int64), np.empty(len(x) - 1)
    _divide(x, mass, anchors, seed, clusters, height, tournament(len(x)), pairs, heights, threads.current().stop)
    threads.checkpoint()
    return Joins(pairs, heights)


@kernel
def _divide(
    x: Floats,
    mass: Floats,
    anchors: Floats,
    seed: int,
    clusters: int,
    lowest: float,
    ranking: Ints,
    pairs: Ints,
    heights: Floats,
    stop: Flags,
) -> None:
    n, step = len(x), len(x) - 1
    order, end, error = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    for i in range(n):
        order[i] = i
    runs, ceiling = (0, n, n), np.inf
    while not stop[0]:
        for start, after in ((runs[0], runs[1]), (runs[1], runs[2])):
            if after > start:
                end[start] = after
                error[start] = _squared_error(x, mass, order[start:after])
                enter(ranking, start, -level(error[start]) if after - start > 1 else ABSENT)
        if n - step >= clusters:
            break
        start = first(ranking)
        ceiling = min(ceiling, np.sqrt(2 * error[start]))
        if ceiling <= lowest:
            break
        middle = start + _split(x, mass, order[start : end[start]], error[start], anchors, seed, stop)
        step -= 1
        pairs[step, 0], pairs[step, 1] = order[start], order[middle]
        heights[step] = ceiling
        runs = start, middle, end[start]
    start = step = 0
    while start < n and not stop[0]:
        for i in range(start + 1, end[start]):
            pairs[step, 0], pairs[step, 1] = order[start], order[i]
            heights[step] = min(ceiling, np.sqrt(2 * error[start]))
            step += 1
        start = end[start]


@kernel
def _squared_error(x: Floats, mass: Floats, rows: Ints) -> float:
    """By West's update (1979), which needs one pass and loses no digits to an offset."""
    mean, weight, error = np.zeros(x.shape[1]), 0.0, 0.0
    for row in rows:
        share = mass[row] / (weight + mass[row])
        rdist = 0.0
        for c in range(len(mean)):
            step = item(x, (row, c)) - mean[c]
            mean[c] += step * share
            rdist += step * step
        error += rdist * weight * share
        weight += mass[row]
    return error


@kernel
def _split(x: Floats, mass: Floats, rows: Ints, error: float, anchors: Floats, seed: int, stop: Flags) -> int:
    """Put the side of the first row in front, keeping each side in order. Returns that side's length."""
    if len(rows) == 2:
        return 1
    columns, w = _gather(x, mass, rows)
    weights = splat(0.0)
    for i in range(0, len(w), LANES):
        weights += load(w, i)
    weight, origin = total(weights), np.zeros(x.shape[1])
    tolerance = _TOLERANCE * error / weight / x.shape[1]
    sampled = len(rows) >= 2 * _SAMPLE
    few, few_w = _coreset(columns, w, weight, error) if sampled else (columns, w)
    settings = origin, anchors, _MAX_ITER, tolerance, stop, False
    best, least = np.zeros((2, x.shape[1])), np.inf
    for attempt in range(_STARTS):
        seeds = seed_centers(few, few_w, 2, True, mix(mix(seed, rows[0]), attempt), stop)
        centers, loss, _, _ = lloyd(few, few_w, seeds, *settings)
        if loss < least * (1 - 1e-9):
            best, least = centers, loss
    if sampled:
        best = lloyd(columns, w, best, *settings)[0]
    side = nearest(columns, best, False)[1]
    return _partition(rows, side, np.empty(len(rows), np.int64))


@kernel
def _coreset(columns: Floats, w: Floats, weight: float, error: float) -> tuple[Floats, Floats]:
    """A systematic sample, half by weight and half by squared error, so that it misses no far rows that matter.

    These are the lightweight coreset's chances (Bachem, Lucic and Krause, 2018).
    """
    mean = _mean(columns, w, weight)
    by_weight = splat(_SAMPLE / 2 / weight)
    by_error = splat(_SAMPLE / 2 / error if error > 0 else 0.0)
    few, few_w = np.zeros((len(columns), _SAMPLE + LANES)), np.zeros(_SAMPLE + LANES)
    due, n = _FIRST_DUE, 0
    for i in range(0, len(w), LANES):
        inclusion = lesser(load(w, i) * fma(by_error, rdists(columns, i, mean, 0, False), by_weight), splat(1.0))
        if due + total(inclusion) < 1:
            due += total(inclusion)
            continue
        for r in range(LANES):
            due += lane(inclusion, r)
            if due >= 1 and n < len(few_w):
                for c in range(len(columns)):
                    few[c, n] = columns[c, i + r]
                few_w[n] = w[i + r] / lane(inclusion, r)
                due -= 1
                n += 1
    for i in range(n, len(few_w)):
        for c in range(len(columns)):
            few[c, i] = few[c, 0]
    return few, few_w


@kernel
def _mean(columns: Floats, w: Floats, weight: float) -> Floats:
    mean = np.empty((1, len(columns)))
    for c in range(len(columns)):
        sums = splat(0.0)
        for i in range(0, len(w), LANES):
            sums = fma(load(w, i), load(columns, (c, i)), sums)
        mean[0, c] = total(sums) / weight
    return mean


@kernel
def _gather(x: Floats, mass: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """The rows as a block's columns and weights."""
    n = len(rows)
    vectors = (n + LANES - 1) // LANES
    room = (vectors | 1) * LANES  # An odd number, as in `simd.padded`.
    columns, w = np.empty((x.shape[1], room)), np.empty(room)
    for i in range(room):
        row = rows[min(i, n - 1)]
        w[i] = mass[row] if i < n else 0.0
        for c in range(x.shape[1]):
            columns[c, i] = item(x, (row, c))
    return columns, w


@inline
def _partition(rows: Ints, side: Floats, spare: Ints) -> int:
    kept = moved = 0
    for i in range(len(rows)):
        rows[kept] = spare[moved] = rows[i]
        stays = side[i] == side[0]
        kept += 1 if stays else 0
        moved += 0 if stays else 1
    for i in range(moved):
        rows[kept + i] = spare[i]
    return kept if moved else 1  # Rows whose squared differences underflow cannot be told apart.
