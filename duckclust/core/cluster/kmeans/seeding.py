"""Starting centres, drawn from a sample's distinct rows."""

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.kernels.distance import rdists, rdists4
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.rng import uniform
from duckclust.core.kernels.simd import LANES, fma, if_less, lesser, load, splat, store, total


@kernel
def seed_centers(x: Floats, w: Floats, k: int, spread_out: bool, seed: int, stop: Flags) -> Floats:
    """k different rows: by weight alone, or by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    trials = 1 if not spread_out else 4 if k <= 16 else 8
    centers, tried = np.zeros((k, len(x))), np.empty((trials, len(x)))
    closest, odds, running = np.empty(len(w)), np.empty(len(w)), np.empty(len(w) // LANES)
    for i in range(len(w)):
        closest[i], odds[i] = np.inf, w[i]
    for p in range(k):
        if stop[0]:
            break
        _accumulate(odds, running)
        for t in range(trials):
            row = _pick(odds, running, uniform(seed, p * trials + t))
            for c in range(len(x)):
                tried[t, c] = x[c, row]
        best = _best_trial(x, w, closest, tried) if p and spread_out else 0
        for c in range(len(x)):
            centers[p, c] = tried[best, c]
        for i in range(0, len(w), LANES):
            rdist = lesser(load(closest, i), rdists(x, i, centers, p, False))
            store(closest, i, rdist)
            store(odds, i, load(w, i) * (rdist if spread_out else if_less(splat(0.0), rdist, splat(1.0), rdist)))
    return centers


@inline
def _accumulate(odds: Floats, running: Floats) -> None:
    so_far = 0.0
    for v in range(len(running)):
        so_far += total(load(odds, v * LANES))
        running[v] = so_far


@inline
def _pick(odds: Floats, running: Floats, share: float) -> int:
    """The row at that share of the cumulative odds; never one with no odds."""
    target = share * running[len(running) - 1]
    low, high = 0, len(running) - 1
    while low < high:
        middle = (low + high) // 2
        if running[middle] < target:
            low = middle + 1
        else:
            high = middle
    left = target - (running[low - 1] if low else 0.0)
    row = low * LANES
    for i in range(low * LANES, (low + 1) * LANES):
        if odds[i] > 0 and left > 0:
            left, row = left - odds[i], i
    return row


@inline
def _best_trial(x: Floats, w: Floats, closest: Floats, tried: Floats) -> int:
    """The trial centre that lowers the loss most. Near ties go to the first, whatever the rounding."""
    best, least = 0, np.inf
    for t in range(0, len(tried), 4):
        a = b = c = d = splat(0.0)
        for i in range(0, len(w), LANES):
            to_a, to_b, to_c, to_d = rdists4(x, i, tried, t, len(tried), False)
            weight, now = load(w, i), load(closest, i)
            a, b = fma(weight, lesser(now, to_a), a), fma(weight, lesser(now, to_b), b)
            c, d = fma(weight, lesser(now, to_c), c), fma(weight, lesser(now, to_d), d)
        for offset, loss in enumerate((total(a), total(b), total(c), total(d))):
            if loss < least * (1 - 1e-9):
                best, least = t + offset, loss
    return best
