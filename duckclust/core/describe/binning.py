"""The rows as bins, and each cluster's weight in them.

A feature is a number or a whole category: the numbers first, then the categories. Its bin 0 holds the missing values.
Classes are the labels' codes plus 1, so that class 0 holds the rows in no cluster.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import NO_LEVEL, Block
from duckclust.core.data.rows import Rows, add_each
from duckclust.core.describe import cuts
from duckclust.core.kernels import exact
from duckclust.core.stats.tallies import tally

CLASS = "class"  # The tag of the binned rows.
MISSING = 0


@dataclass(frozen=True)
class Binned:
    rows: Rows  # `Block.codes` holds each feature's bins.
    cuts: list[Floats]  # For each number. Bin b holds the values from cut b - 2 up to, but without, cut b - 1.
    sizes: list[int]  # The bins of each feature.
    anchors: Floats  # The grid of sums of weights.
    n: Ints  # By class, as are the next two.
    limbs: Ints  # Of the weight.
    means: Floats  # (numbers, classes, 2): the class's own mean, and that of all other rows.

    def is_number(self, feature: int) -> bool:
        return feature < len(self.cuts)


class _Outline(NamedTuple):
    sketches: list[cuts.Sketch]
    low: Floats  # (numbers, classes)
    high: Floats
    heaviest: float

    def __or__(self, other: "_Outline") -> "_Outline":
        sketches = [a | b for a, b in zip(self.sketches, other.sketches, strict=True)]
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return _Outline(sketches, low, high, max(self.heaviest, other.heaviest))


def binned(rows: Rows, label: str, classes: int, roundings: list[cuts.Rounding], levels: list[int]) -> Binned:
    """`rows` may have gaps. Each cluster's least and greatest value get a cut, so that a small one can be fenced in."""
    outline = rows.reduce(_outline, label, classes, merge=_Outline.__or__)
    edges = [
        cuts.between(np.concatenate([sketch.landmarks(), low, high]), rounding)
        for sketch, low, high, rounding in zip(outline.sketches, outline.low, outline.high, roundings, strict=True)
    ]
    anchors = exact.grid(2 * outline.heaviest, rows.n)
    largest = np.fmax.reduce(np.fmax(-outline.low, outline.high), axis=1, initial=0.0)
    units = exact.power_above(largest / 2)
    n, limbs, sums = rows.reduce(_sums, label, classes, units, anchors, merge=add_each)
    totals, weights = exact.value(np.stack([sums, sums.sum(axis=2, keepdims=True) - sums], axis=3), anchors)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = totals / weights * units[:, None, None]
    sizes = [*(len(own) + 2 for own in edges), *(own + 1 for own in levels)]
    bins = rows.view(functools.partial(_bins, label=label, edges=edges), 0).kept()
    return Binned(bins, edges, sizes, anchors, n, limbs, means)


def _outline(block: Block, label: str, classes: int) -> _Outline:
    numbers, own = block.dense[:, : block.n], block.tags[label] + 1
    low, high = np.full((2, len(numbers), classes), np.nan)
    for j, values in enumerate(numbers):
        np.fmin.at(low[j], own, values)
        np.fmax.at(high[j], own, values)
    return _Outline([cuts.Sketch.of(values) for values in numbers], low, high, block.w.max())


def _sums(block: Block, label: str, classes: int, units: Floats, anchors: Floats) -> tuple[Ints, Ints, Ints]:
    """By class: the rows, their weight, and each number's total and the weight of the rows that have it."""
    own = block.tags[label].astype(np.int64) + 1
    sums = np.zeros((2, len(units), classes, 2), np.int64)
    for j, values in enumerate(block.dense[:, : block.n]):
        known = ~np.isnan(values)
        exact.tally(sums[0, j], own, block.w, np.where(known, values / units[j], 0.0), anchors)
        exact.tally(sums[1, j], own, block.w, known.astype(np.float64), anchors)
    return np.bincount(own, minlength=classes), tally(own, block.w, classes, anchors), sums


def _bins(block: Block, label: str, edges: list[Floats]) -> Block:
    bins = [
        np.where(np.isnan(values), MISSING, np.searchsorted(own, values, side="right") + 1)
        for own, values in zip(edges, block.dense[:, : block.n], strict=True)
    ]
    if block.codes is not None and block.layout:
        for codes, span in zip(block.codes, block.layout.categories, strict=True):
            bins.append(np.where(codes == NO_LEVEL, MISSING, codes - span.start + 1))
    tags = {CLASS: block.tags[label].astype(np.int64) + 1}
    return Block(np.empty((0, len(block.padded_w))), block.padded_w, block.n, tags, codes=np.array(bins, np.int16))
