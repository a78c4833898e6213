"""The two moves of breathing k-means (Fritzke, 2020), which carry centres out of a local optimum."""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels.distance import nearest, rdist
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.rng import uniform


@kernel
def breathe(x: Floats, w: Floats, centers: Floats, change: int, seed: int) -> Floats:
    """Add `change` centres where the loss is greatest or, if negative, remove the least useful."""
    k, d = centers.shape
    found = nearest(x, centers, False)
    loss, utility = np.zeros(k), np.zeros(k)
    for i in range(len(w)):
        p = int(found[1, i])
        loss[p] += w[i] * found[0, i]
        utility[p] += w[i] * (found[2, i] - found[0, i])
    out = np.empty((k + change, d))
    if change > 0:
        _split(centers, loss, x, found, out, seed)
    else:
        _prune(centers, utility, loss, out)
    return out


@inline
def _first_extreme(values: Floats, sign: float) -> int:
    """The largest value (or with sign -1 the smallest). Near ties go to the first."""
    best = 0
    for p in range(len(values)):
        if sign * values[p] > sign * values[best] * (1 + sign * 1e-9):
            best = p
    return best


@inline
def _split(centers: Floats, loss: Floats, x: Floats, found: Floats, out: Floats, seed: int) -> None:
    """Give each of the worst centres a twin, a small step towards one of its own rows."""
    for p in range(len(out)):
        parent = p
        row = int(uniform(seed, p) * x.shape[1])
        if p >= len(centers):
            parent = _first_extreme(loss, 1.0)
            loss[parent] = 0.0
            for _ in range(x.shape[1]):
                if found[1, row] == parent and found[0, row] > 0:
                    break
                row = (row + 7919) % x.shape[1]  # A prime stride, since neighbours in a sample are alike.
        for c in range(len(x)):
            out[p, c] = centers[parent, c] + (0.01 * (x[c, row] - centers[parent, c]) if p != parent else 0.0)


@inline
def _prune(centers: Floats, utility: Floats, removed: Floats, out: Floats) -> None:
    """A removed centre's neighbour is spared: the two looked useless only because of each other."""
    k, spared = len(centers), 0
    for p in range(k):
        removed[p] = 0.0
    for _ in range(k - len(out)):
        victim = _first_extreme(utility, -1.0)
        removed[victim], utility[victim] = 1.0, np.inf
        neighbor, least = victim, np.inf
        for p in range(k):
            apart = rdist(centers, p, centers, victim, False)
            if not removed[p] and apart < least * (1 - 1e-9):
                neighbor, least = p, apart
        if spared < len(out):
            utility[neighbor] = np.inf
            spared += 1
    kept = 0
    for p in range(k):
        if not removed[p] and kept < len(out):
            for c in range(centers.shape[1]):
                out[kept, c] = centers[p, c]
            kept += 1
