"""Exact weighted quantiles in a few streaming passes.

Each pass counts the weight in bins over the range that still holds a quantile, and narrows the
range to one bin, until it is a single value.

The definition is the usual linear interpolation (R's type 7), with the lightest row counted as one
observation. So equal weights give the unweighted answer, and the weights' scale does not matter.
"""

import math

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import join, split
from duckclust.core.kernels.jit import inline, kernel

_MOST_BINS = 2048
_SNAP = 1e-9  # Rounding in the weights must not move a quantile off a value that rows hold.


def quantiles(rows: Rows, shares: Floats) -> Floats:
    """One row for each share, one column for each feature."""
    extent, anchors = rows.extent, exact.grid(rows.extent.heaviest, rows.n)
    lightest = rows.reduce(lambda block: block.w.min(), merge=min)
    bins = min(_MOST_BINS, 4 * rows.n)
    # For each feature and share: the range's two ends, the next value above it, and the answer.
    state = np.empty((rows.d, len(shares), 4))
    state[:] = np.stack([extent.low, extent.high, extent.high, np.full(rows.d, np.nan)], axis=1)[:, None]
    whole = rows.reduce(_histogram, state[:, :1].copy(), anchors, bins, merge=_merge)  # It serves every share.
    weights, ends = (np.repeat(own, len(shares), axis=1) for own in whole)
    below, total = np.zeros((rows.d, len(shares), 2), np.int64), weights[0, 0].sum(axis=0)
    while True:
        _narrow(state, below, weights, ends, shares, total, lightest, anchors)
        if not np.isnan(state[..., 3]).any():
            return np.ascontiguousarray(state[..., 3].T)
        weights, ends = rows.reduce(_histogram, state, anchors, bins, merge=_merge)


def quantiles_within(bundle: Bundle, x: Floats, shares: Floats) -> Floats:
    """For some columns of a bundle's rows: by share, group and column."""
    return of_ascending(*bundle.ascending(x), shares)


def of_ascending(x: Floats, w: Floats, shares: Floats) -> Floats:
    """The same from what `Bundle.ascending` gives."""
    size = x.shape[-1]
    found = _walk(x.reshape(-1, size), w.reshape(-1, size), shares, exact.grid(0.99, size))
    return found.reshape(len(shares), *x.shape[:-1])


def _histogram(block: Block, state: Floats, anchors: Floats, bins: int) -> tuple[Ints, Floats]:
    weights = np.zeros((*state.shape[:2], bins, 2), np.int64)
    ends = np.full(weights.shape, np.inf)  # A bin's least value, and its greatest negated.
    _count(block.padded_x, block.padded_w, block.n, state, anchors, weights, ends)
    return weights, ends


def _merge(a: tuple[Ints, Floats], b: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
    return a[0] + b[0], np.minimum(a[1], b[1])


@kernel
def _count(x: Floats, w: Floats, n: int, state: Floats, anchors: Floats, weights: Ints, ends: Floats) -> None:
    bins = weights.shape[2]
    for c in range(state.shape[0]):
        for q in range(state.shape[1]):
            low, high = state[c, q, 0], state[c, q, 1]
            width = high - low if high > low else 1.0
            for i in range(n if np.isnan(state[c, q, 3]) else 0):
                value = x[c, i]
                if (low <= value) & (value <= high):
                    b = min(int((value - low) / width * bins), bins - 1)
                    coarse, fine = split(w[i], 1.0, anchors[0], anchors[1])
                    weights[c, q, b, 0] += coarse
                    weights[c, q, b, 1] += fine
                    ends[c, q, b, 0] = min(ends[c, q, b, 0], value)
                    ends[c, q, b, 1] = min(ends[c, q, b, 1], -value)


@inline
def _past(high: int, low: int, position: float, lightest: float, anchors: Floats) -> float:
    """How far a cumulative weight has gone past a position, in observations."""
    weight = join(high, low, anchors[0], anchors[1])
    return ((weight[0] - position) + weight[1]) / lightest


@inline
def _interpolated(value: float, following: float, past: float) -> float:
    return value if past > 1 - _SNAP else value + (1 - past) * (following - value)


@kernel
def _narrow(
    state: Floats,
    below: Ints,
    weights: Ints,
    ends: Floats,
    shares: Floats,
    total: Ints,
    lightest: float,
    anchors: Floats,
) -> None:
    """Keep the first bin whose cumulative weight passes each position; answer once it holds one value."""
    for c in range(state.shape[0]):
        for q in range(state.shape[1]):
            if not np.isnan(state[c, q, 3]):
                continue
            position = shares[q] * (join(total[0], total[1], anchors[0], anchors[1])[0] - lightest)
            past, high, low = 0.0, below[c, q, 0], below[c, q, 1]
            for b in range(weights.shape[2]):
                if ends[c, q, b, 0] == np.inf:
                    continue
                if past > _SNAP:
                    state[c, q, 2] = ends[c, q, b, 0]
                    break
                below[c, q, 0], below[c, q, 1] = high, low
                high, low = high + weights[c, q, b, 0], low + weights[c, q, b, 1]
                past = _past(high, low, position, lightest, anchors)
                state[c, q, 0], state[c, q, 1] = ends[c, q, b, 0], -ends[c, q, b, 1]
            value, following = state[c, q, 0], state[c, q, 2]
            if value == state[c, q, 1]:
                state[c, q, 3] = _interpolated(value, following, past)


@kernel
def _walk(x: Floats, w: Floats, shares: Floats, anchors: Floats) -> Floats:
    """Along each row of x, to the first value whose cumulative weight passes each position."""
    out, running = np.full((len(shares), len(x)), np.nan), np.empty((x.shape[1], 2), np.int64)
    for r in range(len(x)):
        n, lightest, heaviest = 0, np.inf, 0.0
        while n < x.shape[1] and w[r, n] > 0:
            n, lightest, heaviest = n + 1, min(lightest, w[r, n]), max(heaviest, w[r, n])
        lighten, high, low = math.ldexp(1.0, -math.frexp(heaviest)[1]), 0, 0
        for i in range(n):
            coarse, fine = split(w[r, i], lighten, anchors[0], anchors[1])
            high, low = high + coarse, low + fine
            running[i, 0], running[i, 1] = high, low
        lightest *= lighten
        for q in range(len(shares) if n else 0):
            position, i = shares[q] * (join(high, low, anchors[0], anchors[1])[0] - lightest), 0
            past = _past(running[0, 0], running[0, 1], position, lightest, anchors)
            while past <= _SNAP and i < n - 1:
                i += 1
                past = _past(running[i, 0], running[i, 1], position, lightest, anchors)
            out[q, r] = _interpolated(x[r, i], x[r, min(i + 1, n - 1)], past) + 0.0
    return out
