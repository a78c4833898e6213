"""How sharp a class may be, given the ties in a column.

The likelihood of a mixture has no maximum: a class that shrinks onto one repeated value takes it to infinity. But a
value that stands for an interval of width h has a probability of at most 1, and so a density of at most 1 / h. A
normal density peaks at that when its deviation is h / sqrt(2 pi), which is the floor.
"""

import numpy as np

from duckclust.core.arrays import Floats

_OF_SPREAD = 0.25  # The spread is between classes too, so a heap gets only this part of its share.
_LEAST = 1e-12  # Of a working column, whose deviation is 1. Below it, differences are mostly rounding.


def least_deviation(values: Floats, w: Floats) -> float:
    """h is the usual step between values or, if that is greater, the width of the heaviest heap."""
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return _LEAST
    steps = np.sort(np.diff(distinct))
    width = max(steps[(len(steps) - 1) // 2], _heap_width(distinct, np.bincount(place, w) / w.sum()))
    return max(width / np.sqrt(2 * np.pi), _LEAST)


def _heap_width(distinct: Floats, shares: Floats) -> float:
    """How far from the heap the other rows gather as much weight, within its share of their spread."""
    heap = int(np.argmax(shares >= shares.max() * (1 - 1e-9)))
    distances = np.abs(np.delete(distinct, heap) - distinct[heap])
    order = np.argsort(distances, kind="stable")
    needed = min(shares[heap], (1 - shares[heap]) / 2) * (1 - 1e-9)
    radius = distances[order][np.searchsorted(np.cumsum(np.delete(shares, heap)[order]), needed)]
    spread = distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4]
    return min(radius, _OF_SPREAD * shares[heap] * spread)
