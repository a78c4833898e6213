"""Hartigan's moves, which escape fixed points of Lloyd's where a row is a large part of its cluster.

A row of weight w at squared distance r from a cluster of weight W adds w r W / (W + w) to the loss by
joining it, and takes off w r W / (W - w) by leaving it (Hartigan and Wong, 1979).
"""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels.distance import rdist
from duckclust.core.kernels.jit import inline, kernel

_MOST_PASSES = 20


@kernel
def hartigan(x: Floats, w: Floats, start: Floats) -> Floats:
    """Move single rows while that lowers the loss, counting how the two means shift. x is stored row by row."""
    centers, weight = np.zeros(start.shape), np.zeros(len(start))
    labels = np.zeros(len(x), np.int64)
    for i in range(len(x)):
        least = np.inf
        for p in range(len(start)):
            if rdist(x, i, start, p, False) < least:
                labels[i], least = p, rdist(x, i, start, p, False)
        _absorb(centers, weight, labels[i], x, i, w[i])
    for _ in range(_MOST_PASSES):
        moved = False
        for i in range(len(x)):
            own = labels[i]
            rest = weight[own] - w[i]
            least = rdist(x, i, centers, own, False) * weight[own] / rest * (1 - 1e-9) if rest > 1e-9 * w[i] else 0.0
            for p in range(len(start)):
                cost = rdist(x, i, centers, p, False) * weight[p] / (weight[p] + w[i])
                if p != own and cost < least:
                    labels[i], least = p, cost * (1 - 1e-9)
            if labels[i] != own:
                _absorb(centers, weight, own, x, i, -w[i])
                _absorb(centers, weight, labels[i], x, i, w[i])
                moved = True
        if not moved:
            break
    return centers


@inline
def _absorb(centers: Floats, weight: Floats, p: int, x: Floats, i: int, w: float) -> None:
    weight[p] += w
    for c in range(x.shape[1]):
        centers[p, c] += (x[i, c] - centers[p, c]) * (w / weight[p])
