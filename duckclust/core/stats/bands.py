"""Where classes stand in one column: their medians, their rows in equal bands, and which counts can be shown."""

import functools
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows, add_each
from duckclust.core.kernels import exact
from duckclust.core.stats import ordered
from duckclust.core.stats.quantiles import quantiles
from duckclust.core.stats.tallies import tally

_ROUNDING = 1e-9


class Bands(NamedTuple):
    """By band, from the lowest, and class."""

    n: Ints  # Rounded so that each class keeps its total.
    share: Floats  # Of the band's weight.


def medians(rows: Rows, tag: str, wanted: Flags) -> Floats:
    """Of the wanted classes, which must have rows."""
    found, sortable = np.full(len(wanted), np.nan), ordered.is_sortable(rows)
    for code in np.flatnonzero(wanted).tolist():
        is_own = functools.partial(_is_class, tag=tag, code=code)
        if sortable:
            ascending = ordered.ascending(rows, is_own)
            found[code] = ascending[(len(ascending) - 1) // 2] / 2 + ascending[len(ascending) // 2] / 2
        elif own := rows.where(is_own):
            found[code] = quantiles(own, np.array([0.5]))[0, 0]
    return found


def bands(rows: Rows, tag: str, classes: int, count: int) -> Bands:
    """Each band has the same weight. Rows that tie on a boundary are shared out in proportion."""
    edges, anchors = _edges(rows, np.arange(1, count) / count), exact.grid(rows.extent.heaviest, rows.n)
    n, limbs = rows.reduce(_steps, tag, classes, edges, anchors, merge=add_each)
    running, total = exact.value(limbs.cumsum(axis=0), anchors), exact.value(limbs.cumsum(axis=0).sum(axis=1), anchors)

    def up_to_boundaries(by_step: np.ndarray) -> Floats:
        boundaries = total[-1] * np.arange(count + 1) / count
        return np.array([np.interp(boundaries, np.append(0, total), np.append(0, own)) for own in by_step.T]).T

    counted = up_to_boundaries(n.cumsum(axis=0))
    counted[0], counted[-1] = 0, n.sum(axis=0)
    weight = np.diff(up_to_boundaries(running), axis=0)
    weight[weight < _ROUNDING * running[-1]] = 0.0
    return Bands(np.diff(_whole(counted), axis=0), weight / weight.sum(axis=1, keepdims=True))


def withheld(found: Bands, least: int) -> Flags:
    """The cells with under `least` rows, and enough others that the table's totals give none of them away.

    They form a rectangle, in which every band and class has two cells or more, with `least` rows between them. Any one
    cell of such a rectangle can change while all totals stay.
    """
    n, totals = found.n, found.n.sum(axis=0)
    is_filled = (n > 0) | (found.share > 0)
    small = (totals > 0) & (np.maximum(n, 1) < least) & (is_filled | (totals < least))
    in_bands, in_classes = small.any(axis=1), small.any(axis=0)
    while small.any():
        more_classes = _next(n.T, in_classes, in_bands, least)
        more_bands = _next(n, in_bands, in_classes, least)
        if more_classes is not None:
            in_classes[more_classes] = True
        elif more_bands is not None:
            in_bands[more_bands] = True
        else:
            break
    return np.outer(in_bands, in_classes)


def _next(n: Ints, lines: Flags, across: Flags, least: int) -> int | None:
    """Another line of `n` to withhold, if those so far leave too little doubt: the smallest that helps."""
    lacking = across & (n[lines].sum(axis=0) < least)
    if np.count_nonzero(lines) > 1 and not lacking.any():
        return None
    helpful = np.flatnonzero(~lines & n[:, lacking].any(axis=1))
    if not len(helpful) and np.count_nonzero(lines) == 1:
        helpful = np.flatnonzero(~lines & n.any(axis=1))
    return int(helpful[np.argmin(n[helpful][:, across].sum(axis=1))]) if len(helpful) else None


def _whole(running: Floats) -> Ints:
    """Counts up to each boundary, rounded across the classes in turn, so that two halves do not make two people."""
    across = np.floor(running.cumsum(axis=1) + 0.5 + _ROUNDING).astype(np.int64)
    return np.maximum.accumulate(np.diff(across, axis=1, prepend=0), axis=0)


def _is_class(block: Block, tag: str, code: int) -> Flags:
    return np.equal(block.tags[tag], code)


def _edges(rows: Rows, shares: Floats) -> Floats:
    """Values among which is the one that each of these shares of the weight falls on."""
    if ordered.is_sortable(rows):
        return np.unique(ordered.ascending(rows)[(shares * rows.n).astype(np.int64)])
    below, above = np.max(rows.map(_neighbours, quantiles(rows, shares)[:, 0]), axis=0)
    return np.unique(np.append(below, -above))


def _neighbours(block: Block, values: Floats) -> Floats:
    """The greatest value up to each, and the least above it, negated."""
    ascending = np.concatenate([[-np.inf], np.sort(block.x[0]), [np.inf]])
    places = np.searchsorted(ascending, values, side="right")
    return np.array([ascending[places - 1], -ascending[places]])


def _steps(block: Block, tag: str, classes: int, edges: Floats, anchors: Floats) -> tuple[Ints, Ints]:
    """Rows and weight by class: below the first edge, on it, between it and the next, and so on."""
    step, shape = np.zeros(block.n, np.uint8), (2 * len(edges) + 1, classes)
    for edge in edges:
        step += block.x[0] >= edge
        step += block.x[0] > edge
    cells, size = step * np.int64(classes) + block.tags[tag], shape[0] * classes
    return np.bincount(cells, minlength=size).reshape(shape), tally(cells, block.w, size, anchors).reshape(*shape, 2)
