"""Bounds on Euclidean rdists between wide rows, from products of the rows rounded to 16 bits.

|a - b|^2 is |a|^2 + |b|^2 - 2 a.b. If rounding takes e from a and f from b, the product loses e.b + a.f - e.f, and
2 |e.b| <= |e|^2 / t + t |b|^2 for any t > 0. So each row has its own share of the error: t |a|^2 + (1 / t + 1) |e|^2.
The bounds only rule pairs out. Exact rdists decide the rest, so the rounding reaches no result.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.shorts import PANEL, PATCH, multiply, new_panels
from duckclust.core.kernels.simd import LANES, Vec, at_most, fma, greater, item, load, lowest, splat, store, total

_LENGTH = 2**15 - 1  # Of each rounded row, in its own steps. A product then stays near or below 2^30.
_MARGIN = 1.001  # Covers the rounding of doubles, here and in the exact rdists.
_UNDERFLOW = 2.0**-900
_TYPICAL_ROWS = 63


class Screen(NamedTuple):
    """Rows less `origin`, each in whole multiples of its own `step`. The doubles are padded to whole panels."""

    words: np.ndarray
    panels: np.ndarray  # The same, for the right side of a product. Empty unless it is `packed`.
    step: Floats
    low: Floats  # The squared length less the error. NaN is near to nothing, and marks a place with no row.
    gap: Floats  # Twice the error.
    origin: Floats

    @classmethod
    def of(cls, x: Floats, origin: Floats | None = None, packed: bool = True) -> "Screen":
        """From rows in any layout. Errors grow with the distance from the origin, which by default is a median."""
        if origin is None:
            few = x[:: 1 + len(x) // _TYPICAL_ROWS]
            origin = np.partition(few, len(few) // 2, axis=0)[len(few) // 2].copy()
        count, width = -(-len(x) // PANEL), -(-x.shape[1] // 2)
        words, panels = np.zeros((len(x), width), np.int32), new_panels(count if packed else 0, width)
        step, low, gap = np.full((3, count * PANEL), np.nan)
        screen = cls(words, panels, step, low, gap, origin)
        put(screen, 0, x)
        return screen


@kernel
def put(screen: Screen, first: int, x: Floats) -> None:
    """Enter these rows, from that place on."""
    d = x.shape[1]
    row, shorts = np.zeros(d + -d % LANES), screen.words.view(np.int16)
    t = np.sqrt(d / 12) / _LENGTH  # The usual |e| / |a|, at which the error is least.
    for i in range(len(x)):
        place = np.uint64(first + i)
        for c in range(d):
            row[c] = item(x, (i, c)) - item(screen.origin, c)
        squares = _squares(row)
        step = np.sqrt(squares + _UNDERFLOW) / _LENGTH
        for c in range(d):
            whole = np.rint(row[c] * (1 / step))
            shorts[place, c] = np.int32(whole)
            row[c] -= whole * step
        error = _MARGIN * (t * squares + (1 / t + 1) * _squares(row)) + _UNDERFLOW
        screen.step[place], screen.low[place], screen.gap[place] = step, squares - error, 2 * error
        if len(screen.panels):
            panel, member = divmod(place, np.uint64(PANEL))
            for c in range(screen.words.shape[1]):
                screen.panels[panel, c, member] = screen.words[place, c]


@inline
def _squares(row: Floats) -> float:
    squares = splat(0.0)
    for c in range(0, len(row), LANES):
        squares = fma(load(row, c), load(row, c), squares)
    return float(total(squares))


@inline
def upper(a: Screen, i: int, b: Screen, j: int, lower: float) -> float:
    """No less than the rdist from row i of a to row j of b, given their lower bound."""
    return float(lower + item(a.gap, i) + item(b.gap, j))


@inline
def _lower(a: Screen, i: int, b: Screen, j: int, products: Vec) -> Vec:
    """No more than the rdists from row i of a to the eight rows of b from j on."""
    return fma(splat(-2 * item(a.step, i)) * load(b.step, j), products, splat(item(a.low, i)) + load(b.low, j))


@kernel
def lower_bounds(a: Screen, rows: Ints, b: Screen) -> Floats:
    """From these rows of a to every place of b."""
    lowers, products = np.empty((len(rows), len(b.low))), np.empty((PATCH, PANEL))
    for left in range(0, len(b.low), PANEL):
        for top in range(0, len(rows), PATCH):
            multiply(a.words, rows[top:], b.panels[left // PANEL], products)
            for r in range(min(PATCH, len(rows) - top)):
                for c in range(0, PANEL, LANES):
                    store(
                        lowers, (top + r, left + c), _lower(a, item(rows, top + r), b, left + c, load(products, (r, c)))
                    )
    return lowers


@inline
def next_near(lowers: Floats, r: int, j: int, bound: float) -> int:
    """The first place from j on where row r of the `lower_bounds` is within the bound, or the end."""
    first = j & -LANES
    unseen = -1 << (j - first)
    while first < lowers.shape[1]:
        near = at_most(load(lowers, (r, first)), splat(bound)) & unseen
        if near:
            return int(first + lowest(near))
        first, unseen = first + LANES, -1
    return first


@kernel
def near_pairs(screen: Screen, rows: Ints, start: int, stop: int, bounds: Floats) -> tuple[Ints, Ints, Floats]:
    """The pairs of one of these consecutive rows and an earlier one from `start` to `stop`, with their lower bounds.

    Only those are given that may be within either row's bound. Both ends of the range are those of panels.
    """
    room, size = len(rows) * (stop - start), 0
    later, earlier, lowers = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    patch = np.empty((PATCH, PANEL))
    for left in range(start, stop, PANEL):
        for top in range(max(left - rows[0], 0), len(rows), PATCH):
            multiply(screen.words, rows[top:], screen.panels[left // PANEL], patch)
            for r in range(min(PATCH, len(rows) - top)):
                i, near = item(rows, top + r), 0
                for c in range(0, PANEL, LANES):
                    lower = _lower(screen, i, screen, left + c, load(patch, (r, c)))
                    near |= at_most(lower, greater(splat(item(bounds, i)), load(bounds, left + c))) << c
                    store(patch, (r, c), lower)
                while near and left + lowest(near) < i:
                    place = np.uint64(size)
                    later[place], earlier[place], lowers[place] = i, left + lowest(near), item(patch, (r, lowest(near)))
                    near &= near - 1
                    size += 1
    return later[:size], earlier[:size], lowers[:size]
