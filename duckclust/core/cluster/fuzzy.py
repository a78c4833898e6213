"""Fuzzy c-means (Bezdek, 1981): every row belongs to every cluster by degrees.

It minimises the sum of w u^m d² over rows and clusters, where a row's memberships u are in proportion to
d^(-2 / (m - 1)), and a centre is the mean of the rows weighted by w u^m.

Starts are tried on a sample, and the best is finished on all rows. An iteration is one streaming pass
that costs rows x clusters x features; memberships are never stored. It is several times slower where m
is not 1.5, 2 or 3, since other powers are taken one number at a time.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.centers import Centers
from duckclust.core.cluster.kmeans.coreset import refine
from duckclust.core.cluster.kmeans.fit import require_distinct
from duckclust.core.cluster.kmeans.lloyd import recenter
from duckclust.core.cluster.kmeans.search import Search, unlike
from duckclust.core.cluster.kmeans.seeding import seed_centers
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.data.sample import Sampler
from duckclust.core.kernels.distance import nearest, rdists4
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, bits, if_less, item, lesser, load, splat, sqrt, store, total_bits
from duckclust.core.stats import moments

_STARTS = 6
_RIVALS = 3  # The different k-means solutions among those starts that go on to a fuzzy trial.
_TRIAL_TOL = 1e-6
_TRIAL_ITERATIONS = 100
_TILE = 128  # Rows whose memberships stay in the first-level cache while they are summed.


@dataclass(frozen=True)
class Settings:
    m: float = 2.0
    max_iter: int = 1000
    tol: float = 1e-10
    seed: int = 0


@dataclass(frozen=True)
class Solution:
    centers: Floats
    iterations: int
    converged: bool
    collapsed: bool  # Whether two centres have all but met.


def fit(rows: Rows, k: int, settings: Settings) -> Solution:
    """The rows are scaled, and best stored."""
    spread = moments.spread(rows)
    sampler, size = Sampler(rows, spread, settings.seed), max(4096, 128 * k)
    first = sampler.draw(size)
    require_distinct(len(first.x), k)
    coreset = refine(sampler, first, size, k)
    drawn, variance = coreset.sample, coreset.variance
    search = Search(drawn, rows.extent, _TRIAL_ITERATIONS, 1e-3 * variance)
    starts = unlike(search.starts(k, _STARTS, True, settings.seed), _RIVALS, search.weight)
    few = Rows.of(drawn.x, drawn.w)
    trial = settings.m, _TRIAL_ITERATIONS, _TRIAL_TOL * variance, drawn.block.padded_x
    # k-means gives outliers a centre, which fuzzy optima often do not. So one more start is near the mean.
    anywhere = seed_centers(drawn.block.padded_x, drawn.block.padded_w, k, False, settings.seed, search.stop)
    inner = spread.mean + 0.3 * (anywhere - spread.mean)
    rivals = [_iterate(few, centers, *trial)[0] for centers in (*(start.centers for start in starts), inner)]
    losses = np.array(
        [drawn.block.padded_w @ _score(drawn.block.padded_x, centers, settings.m)[1] for centers in rivals]
    )
    best = rivals[np.argmax(losses <= losses.min() * (1 + 1e-9))]
    found = _iterate(rows, best, settings.m, settings.max_iter, settings.tol * variance, drawn.block.padded_x)
    closest = nearest(Block.of(found[0]).padded_x, found[0], False)[2].min()
    return Solution(*found, collapsed=bool(closest < 1e-4 * variance))


def memberships(centers: Centers, m: float, block: Block) -> Floats:
    """For unscaled rows: k memberships for each. Rows on a centre belong to it wholly."""
    return _score(centers.scaling(block).padded_x, centers.centers, m)[0][: block.n]


def statistics(rows: Rows, centers: Floats, m: float) -> tuple[float, float]:
    """The objective and Bezdek's partition coefficient (the mean of a row's summed u²), for scaled rows."""

    def terms(block: Block) -> Block:
        shares, loss = _score(block.padded_x, centers, m)
        return block.replace(np.array([loss, sum(share * share for share in shares.T)]))

    found = moments.spread(rows.view(terms, 2))
    return found.mean[0] * found.weight, found.mean[1]


def _iterate(
    rows: Rows, centers: Floats, m: float, max_iter: int, tolerance: float, spare: Floats
) -> tuple[Floats, int, bool]:
    grid = rows.extent.origin, moments.class_grid(rows)
    for iteration in range(1, max_iter + 1):
        centers, moved = recenter(centers, rows.reduce(_block_sums, centers, m, *grid), *grid, spare, False)
        if moved <= tolerance:
            return centers, iteration, True
    return centers, max_iter, False


def _block_sums(block: Block, centers: Floats, m: float, origin: Floats, anchors: Floats) -> Ints:
    return _sums(block.padded_x, block.padded_w, centers, m, origin, anchors)


@inline
def _power(base: Vec, exponent: float, lanes: Floats) -> Vec:
    if exponent == 1.0:
        return base
    if exponent == 2.0:
        return base * base
    if exponent == 0.5:
        return sqrt(base)
    store(lanes, 0, base)
    for lane in range(LANES):
        lanes[lane] **= exponent
    return load(lanes, 0)


@inline
def _weigh(
    x: Floats, i: int, centers: Floats, m: float, ratio: Floats, share: Floats, lanes: Floats
) -> tuple[Vec, Vec]:
    """For eight rows: fill in the least rdist over each rdist, and the memberships. Returns that rdist, and the
    greatest membership to the power m - 1. Ratios of at most 1 cannot overflow, whatever m is."""
    k = len(centers)
    least, whole = splat(np.inf), splat(0.0)
    for p in range(0, k, 4):
        for offset, rdist in enumerate(rdists4(x, i, centers, p, k, False)):
            store(ratio, (p + offset, 0), rdist)
            least = lesser(least, rdist)
    for p in range(k):
        rdist = load(ratio, (p, 0))
        store(ratio, (p, 0), if_less(least, rdist, least / rdist, splat(1.0)))
        store(share, (p, 0), _power(load(ratio, (p, 0)), 1 / (m - 1), lanes))
        whole += load(share, (p, 0))
    top = splat(1.0) / whole
    for p in range(k):
        store(share, (p, 0), load(share, (p, 0)) * top)
    return least, _power(top, m - 1, lanes)


@kernel
def _score(x: Floats, centers: Floats, m: float) -> tuple[Floats, Floats]:
    """Each row's memberships and its term of the objective."""
    k, n = len(centers), x.shape[1]
    ratio, share, lanes = np.empty((k + 3, LANES)), np.empty((k, LANES)), np.empty(LANES)
    shares, loss = np.empty((n, k)), np.empty(n)
    for i in range(0, n, LANES):
        least, top = _weigh(x, i, centers, m, ratio, share, lanes)
        store(loss, i, least * top)
        for lane in range(LANES):
            for p in range(k):
                shares[i + lane, p] = share[p, lane]
    return shares, loss


@kernel
def _sums(x: Floats, w: Floats, centers: Floats, m: float, origin: Floats, anchors: Floats) -> Ints:
    """Each cluster's exact sums of features and of 1, weighted by w times membership to the power m."""
    k, d = centers.shape
    ratio, share, lanes = np.empty((k + 3, LANES)), np.empty((k, LANES)), np.empty(LANES)
    pull, sums = np.empty((k, _TILE)), np.zeros((k, d + 1, 2), np.int64)
    for start in range(0, len(w), _TILE):
        size = min(_TILE, len(w) - start)
        for i in range(0, size, LANES):
            weight = _weigh(x, start + i, centers, m, ratio, share, lanes)[1] * load(w, start + i)
            for p in range(k):
                store(pull, (p, i), weight * load(ratio, (p, 0)) * load(share, (p, 0)))
        for c in range(d + 1):
            coarse, fine = anchors[c, 0], anchors[c, 1]
            for p in range(k):
                high = low = splat(0.0)
                for i in range(0, size, LANES):
                    value = load(x, (c, start + i)) - splat(item(origin, c)) if c < d else splat(1.0)
                    high, low = add_products(high, low, load(pull, (p, i)), value, splat(coarse), splat(fine))
                sums[p, c, 0] += total_bits(high) - size * bits(coarse)
                sums[p, c, 1] += total_bits(low) - size * bits(fine)
    return sums
