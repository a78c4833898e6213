"""Starting centres, drawn from a sample's distinct rows."""

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.kernels.distance import rdists, rdists4
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.rng import uniform
from duckclust.core.kernels.simd import LANES, at_most, fma, if_less, item, lesser, load, splat, store, total


def subseed(seed: int, i: int) -> int:
    return (seed * 1_000_003 + i) % 2**63


@kernel
def seed_centers(x: Floats, w: Floats, k: int, spread_out: bool, seed: int, stop: Flags) -> Floats:
    """k different rows: by weight alone, or by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    trials = 1 if not spread_out else 4 if k <= 16 else 8
    centers, tried = np.zeros((k, len(x))), np.empty((trials, len(x)))
    closest, odds, running = np.empty(len(w)), np.empty(len(w)), np.empty(len(w) // LANES)
    losses, nearer = np.empty((trials, LANES)), np.ones((len(running), trials), np.uint8)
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
        best = _best_trial(x, w, closest, tried, losses, nearer) if p and spread_out else 0
        for c in range(len(x)):
            centers[p, c] = tried[best, c]
        for i in range(0, len(w), LANES):
            if not item(nearer, (i // LANES, best)):
                continue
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
def _best_trial(x: Floats, w: Floats, closest: Floats, tried: Floats, losses: Floats, nearer: np.ndarray) -> int:
    """The trial centre that lowers the loss most. Near ties go to the first, whatever the rounding.

    `nearer` is set to say, for each vector of rows and each trial, whether it would take any of them.
    """
    for t in range(len(tried)):
        store(losses, (t, 0), splat(0.0))
    for i in range(0, len(w), LANES):
        weight, now = load(w, i), load(closest, i)
        for first in range(0, len(tried), 4):
            found = rdists4(x, i, tried, first, len(tried), False)
            for offset in range(4):
                t = first + offset
                store(losses, (t, 0), fma(weight, lesser(now, found[offset]), load(losses, (t, 0))))
                nearer[np.uint64(i // LANES), np.uint64(t)] = at_most(found[offset], now)
    best = 0
    for t in range(len(tried)):
        if total(load(losses, (t, 0))) < total(load(losses, (best, 0))) * (1 - 1e-9):
            best = t
    return best
