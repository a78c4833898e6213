"""The three loops of an EM step.

In every family a class's log density is a constant less half the squared length of a linear map of the row, and
its sufficient statistics are weighted cross-products. So these kernels serve them all. Their arrays are stored
column by column, with room for whole strides of rows.
"""

import functools
import math

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, fma, greater, if_less, item, load, splat, store, total

STRIDE = 4 * LANES  # Four vectors at a time hide the latency of a multiplication.

_TILE = 256  # Rows whose columns stay in the first-level cache.
_NEGLIGIBLE = -50.0  # A class whose log odds against the best are lower gets no share at all.
_HALVINGS = 7
_TAYLOR = 1 / np.cumprod([1.0, *range(1, 14)])[::-1]


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    room = np.empty(size + LANES)
    start = -room.__array_interface__["data"][0] // room.itemsize % LANES
    return room[start : start + size].reshape(shape)


def widened(values: np.ndarray) -> Floats:
    """A copy with zeros up to a whole stride along the last axis."""
    n = values.shape[-1]
    out = aligned(*values.shape[:-1], -(-n // STRIDE) * STRIDE)
    out[..., :n], out[..., n:] = values, 0.0
    return out


@kernel
def log_densities(x: Floats, maps: Floats, spans: Ints, constants: Floats, out: Floats) -> None:
    """out[c, i] = constants[c] - |maps[c] @ x[:, i]|² / 2.

    The first column of x is 1. Beside that, row j of a map has entries only from spans[j, 0] to before spans[j, 1].
    """
    half = splat(-0.5)
    for i in range(0, x.shape[1], STRIDE):
        for c in range(len(maps)):
            sum0 = sum1 = sum2 = sum3 = splat(0.0)
            for j in range(len(spans)):
                z0 = z1 = z2 = z3 = splat(item(maps, (c, j, 0)))
                for column in range(item(spans, (j, 0)), item(spans, (j, 1))):
                    entry = splat(item(maps, (c, j, column)))
                    z0 = fma(entry, load(x, (column, i)), z0)
                    z1 = fma(entry, load(x, (column, i + LANES)), z1)
                    z2 = fma(entry, load(x, (column, i + 2 * LANES)), z2)
                    z3 = fma(entry, load(x, (column, i + 3 * LANES)), z3)
                sum0, sum1, sum2, sum3 = fma(z0, z0, sum0), fma(z1, z1, sum1), fma(z2, z2, sum2), fma(z3, z3, sum3)
            constant = splat(item(constants, c))
            store(out, (c, i), fma(half, sum0, constant))
            store(out, (c, i + LANES), fma(half, sum1, constant))
            store(out, (c, i + 2 * LANES), fma(half, sum2, constant))
            store(out, (c, i + 3 * LANES), fma(half, sum3, constant))


@inline
def _exp(x: Vec) -> Vec:
    """For x <= 0, to 14 digits: Taylor's series at x / 128, squared seven times."""
    least = splat(_NEGLIGIBLE)
    small, power = greater(x, least) * splat(0.5**_HALVINGS), splat(0.0)
    for term in range(len(_TAYLOR)):
        power = fma(power, small, splat(_TAYLOR[term]))
    for _ in range(_HALVINGS):
        power *= power
    return if_less(x, least, splat(0.0), power)


@kernel
def softmax(logs: Floats, tops: Floats, sums: Floats) -> None:
    """Turn logs (mixtures, classes, rows) into shares in place. The log of their total was tops + log(sums)."""
    for s in range(len(logs)):
        for i in range(0, logs.shape[2], LANES):
            top, whole = load(logs, (s, 0, i)), splat(0.0)
            for c in range(1, logs.shape[1]):
                top = greater(top, load(logs, (s, c, i)))
            for c in range(logs.shape[1]):
                odds = _exp(load(logs, (s, c, i)) - top)
                store(logs, (s, c, i), odds)
                whole += odds
            scale = splat(1.0) / whole
            for c in range(logs.shape[1]):
                store(logs, (s, c, i), load(logs, (s, c, i)) * scale)
            store(tops, (s, i), top)
            store(sums, (s, i), whole)


def cross_products(x: Floats, w: Floats, shares: Floats, centers: Floats, diagonal: bool) -> Floats:
    """For each class c, the summed products of the columns. If `diagonal`, only each one's with the first and itself.

    Columns are taken about centers[c], so that a tight class far from zero keeps its digits, and rows have the
    weight w * shares[c].
    """
    quads, places = _quads(len(x), diagonal)
    sums = np.zeros((len(shares), len(quads) + 1, 4))  # The last stay zero.
    _add_products(x, w, shares, centers, quads, aligned(len(x) + 1, _TILE + LANES), sums)
    return sums.reshape(len(shares), -1).take(places, axis=1)


@functools.lru_cache(16)
def _quads(m: int, diagonal: bool) -> tuple[Ints, Ints]:
    """Rows of a column and four others to multiply it by; and where each entry of the matrix is among the products."""
    if diagonal:
        quads = np.array([[a, 0, a, a, a] for a in range(m)])
    else:
        quads = np.array([[a, *np.minimum(range(b, b + 4), a)] for a in range(m) for b in range(0, a + 1, 4)])
    places, numbers = np.full((m, m), -1), np.arange(4 * len(quads)).reshape(-1, 4)
    places[quads[:, :1], quads[:, 1:]] = places[quads[:, 1:], quads[:, :1]] = numbers
    return quads, places


@kernel
def _add_products(
    x: Floats, w: Floats, shares: Floats, centers: Floats, quads: Ints, tile: Floats, sums: Floats
) -> None:
    weight = len(x)  # The tile's last row.
    for start in range(0, len(w), _TILE):
        size = min(_TILE, len(w) - start)
        for c in range(len(shares)):
            for i in range(0, size, LANES):
                store(tile, (weight, i), load(w, start + i) * load(shares, (c, start + i)))
            for column in range(len(x)):
                center = splat(item(centers, (c, column)))
                for i in range(0, size, LANES):
                    store(tile, (column, i), load(x, (column, start + i)) - center)
            for q in range(len(quads)):
                own, b0, b1, b2, b3 = quads[q, 0], quads[q, 1], quads[q, 2], quads[q, 3], quads[q, 4]
                sum0 = sum1 = sum2 = sum3 = splat(0.0)
                for i in range(0, size, LANES):
                    a = load(tile, (weight, i)) * load(tile, (own, i))
                    sum0, sum1 = fma(a, load(tile, (b0, i)), sum0), fma(a, load(tile, (b1, i)), sum1)
                    sum2, sum3 = fma(a, load(tile, (b2, i)), sum2), fma(a, load(tile, (b3, i)), sum3)
                sums[c, q, 0] += total(sum0)
                sums[c, q, 1] += total(sum1)
                sums[c, q, 2] += total(sum2)
                sums[c, q, 3] += total(sum3)
