"""DBSCAN's three searches for wide rows: one product to count neighbours, and half of one to link the core rows."""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.wide import Wide, each_strip, is_within, measure, next_near
from duckclust.core.kernels import unionfind
from duckclust.core.kernels.jit import kernel


def search(wide: Wide, copies: Ints, limit: float, min_points: int) -> tuple[Floats, Ints]:
    """For each row: its cluster's root if it is core, or NaN; and else its nearest core row within the limit, or -1."""
    n = len(copies)
    found, parent, nearest = np.zeros(n, np.int64), np.arange(n), np.full(n, -1)
    each_strip(_count, wide, np.arange(n), copies, limit, min_points, found)
    core = found >= min_points
    each_strip(_link, wide, np.flatnonzero(core), core, limit, parent, earlier=True)
    each_strip(_find_borders, wide, np.flatnonzero(~core & (found > copies)), core, limit, nearest)
    unionfind.flatten(parent)
    return np.where(core, parent, np.nan), nearest


@kernel
def _count(wide: Wide, rows: Ints, products: np.ndarray, copies: Ints, limit: float, need: int, found: Ints) -> None:
    for r, i in enumerate(rows):
        j = next_near(wide, i, products, r, 0, limit)
        while j < len(copies) and found[i] < need:
            if is_within(wide, i, j, products[r, j], limit):
                found[i] += copies[j]
            j = next_near(wide, i, products, r, j + 1, limit)


@kernel
def _link(wide: Wide, rows: Ints, products: np.ndarray, core: Flags, limit: float, parent: Ints) -> None:
    for r, i in enumerate(rows):
        root, j = unionfind.find(parent, i), next_near(wide, i, products, r, 0, limit)
        while j < i:
            if core[j] and parent[j] != root and is_within(wide, i, j, products[r, j], limit):
                unionfind.union(parent, i, j)
                root = unionfind.find(parent, i)
            j = next_near(wide, i, products, r, j + 1, limit)


@kernel
def _find_borders(wide: Wide, rows: Ints, products: np.ndarray, core: Flags, limit: float, nearest: Ints) -> None:
    """On a tie, the first in ascending order."""
    for r, i in enumerate(rows):
        bound, j = limit, next_near(wide, i, products, r, 0, limit)
        while j < len(core):
            rdist = measure(wide, i, j, products[r, j], True) if core[j] else np.nan
            if rdist < bound or (rdist == bound and nearest[i] < 0):
                bound, nearest[i] = rdist, j
            j = next_near(wide, i, products, r, j + 1, bound)
