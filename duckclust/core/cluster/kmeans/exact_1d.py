"""Exactly optimal k-means on one feature, where clusters are intervals.

Dynamic programming finds the cuts, by divide and conquer within each layer (Grønlund et al., 2017).
Two facts confine each cut to a narrow window first. The best cuts for j clusters interleave with
those for j - 1. And they are a fixed point of Lloyd's step, which is monotone on a line, so stepping
from the ends of the windows moves those ends inwards without passing them.
"""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.double_double import DoubleDouble, difference, less_product, product, quotient
from duckclust.core.kernels.jit import inline, kernel

_MOST_STEPS = 2000


def optimal_cuts(x: Floats, w: Floats, k: int) -> Ints:
    """For ascending distinct x: k + 1 positions from 0 to len(x), with a cluster between each two."""
    x = x - x[len(x) // 2]
    sums = _running_sums(x, w)
    cuts = np.array([0, len(x)])
    for _ in range(k - 1):
        threads.checkpoint()
        low = np.concatenate([[0], np.maximum(cuts[:-1], 1), [len(x)]])
        high = np.concatenate([[0], np.minimum(cuts[1:], len(x) - 1), [len(x)]])
        _tighten(x, sums, low, 1)
        _tighten(x, sums, high, -1)
        cuts = _best_cuts(sums, low, np.maximum(low, high))
    return cuts


@kernel
def _running_sums(x: Floats, w: Floats) -> Floats:
    """Of w, wx and wx², in doubled precision because a cluster's loss is a difference of them."""
    sums = np.zeros((len(x) + 1, 3, 2))
    for i in range(len(x)):
        term = (-w[i], 0.0)
        for power in range(3):
            sums[i + 1, power, 0], sums[i + 1, power, 1] = difference((sums[i, power, 0], sums[i, power, 1]), term)
            term = product(term, (x[i], 0.0))
    return sums


@inline
def _between(sums: Floats, power: int, start: int, stop: int) -> DoubleDouble:
    return difference((sums[stop, power, 0], sums[stop, power, 1]), (sums[start, power, 0], sums[start, power, 1]))


@inline
def _loss(sums: Floats, start: int, stop: int) -> float:
    first = _between(sums, 1, start, stop)
    return less_product(_between(sums, 2, start, stop), first, quotient(first, _between(sums, 0, start, stop)))[0]


@inline
def _mean(sums: Floats, start: int, stop: int) -> float:
    return _between(sums, 1, start, stop)[0] / _between(sums, 0, start, stop)[0]


@kernel
def _tighten(x: Floats, sums: Floats, ends: Ints, inwards: int) -> None:
    """Move one end of each window by Lloyd steps, stopping a row short to allow for rounding."""
    for _ in range(min(_MOST_STEPS, len(x) // len(ends))):
        moved = False
        for j in range(1, len(ends) - 1):
            left = min(ends[j - 1], ends[j] - 1)
            right = max(ends[j + 1], ends[j] + 1)
            middle = (_mean(sums, left, ends[j]) + _mean(sums, ends[j], right)) / 2
            cut = np.searchsorted(x, middle) - inwards
            if (cut - ends[j]) * inwards > 0:
                ends[j], moved = cut, True
        if not moved:
            break


@kernel
def _best_cuts(sums: Floats, low: Ints, high: Ints) -> Ints:
    """Cut j lies in low[j]..high[j]; its entry for position i is at place[j] + i."""
    place, size = np.empty(len(low), np.int64), 0
    for j in range(len(low)):
        place[j] = size - low[j]
        size += high[j] - low[j] + 1
    cost, before = np.zeros(size), np.zeros(size, np.int64)
    for j in range(1, len(low)):
        stride = 1
        while 2 * stride <= high[j] - low[j] + 1:
            stride *= 2
        while stride:  # The best earlier cut rises with i, so solved neighbours bound the search.
            for i in range(low[j] + stride - 1, high[j] + 1, 2 * stride):
                first = before[place[j] + i - stride] if i - stride >= low[j] else low[j - 1]
                last = before[place[j] + i + stride] if i + stride <= high[j] else high[j - 1]
                best, least = first, np.inf
                for start in range(first, min(last, i - 1) + 1):
                    total = cost[place[j - 1] + start] + _loss(sums, start, i)
                    if total < least * (1 - 1e-12):
                        best, least = start, total
                cost[place[j] + i], before[place[j] + i] = least, best
            stride //= 2
    cuts = np.zeros(len(low), np.int64)
    cuts[-1] = high[-1]
    for j in range(len(low) - 1, 0, -1):
        cuts[j - 1] = before[place[j] + cuts[j]]
    return cuts
