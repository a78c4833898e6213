"""The fits of many groups in one table, so that compiled code can score rows of any of them with no Python between."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.centers import Centers
from duckclust.core.cluster.levels import level_rdists, nearest_by_code
from duckclust.core.data.block import Block, Layout, pad
from duckclust.core.data.bundle import MEMBER
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES
from duckclust.core.stats.linear import Linear, Tiled, codes_of, map_rows
from duckclust.core.stats.scaling import shift_and_divide

LINEAR, EUCLIDEAN, MANHATTAN = range(3)


class Shape(NamedTuple):
    kind: int
    dense: int  # Columns.
    categories: int
    width: int  # Of the design.
    size: int  # The outputs of a linear map, or the centres.


class StackedFits(NamedTuple):
    """A row of `table` for each fit: two vectors, a matrix for the dense columns, and one for the levels."""

    shape: Shape
    table: Floats
    unseen: Flags  # For each fit: its dense columns, then every column of the design.

    @classmethod
    def of(cls, fits: Linear | Centers, unseen: Flags, layout: Layout) -> "StackedFits | None":
        """From fits with a leading axis. None if they need more than a linear map or a plain sum of differences."""
        found = _of_maps(fits, layout) if isinstance(fits, Linear) else _of_centers(fits, layout)
        if found is None:
            return None
        kind, parts = found
        shape = Shape(kind, len(layout.dense), len(layout.categories), layout.width, parts[-1].shape[1])
        table = np.hstack([part.reshape(len(unseen), -1) for part in parts])
        return cls(
            shape, np.ascontiguousarray(table), np.ascontiguousarray(np.hstack([unseen[:, layout.dense], unseen]))
        )

    def __call__(self, block: Block) -> Floats:
        """What `score` gives, for rows that each have a `MEMBER`."""
        codes = codes_of(block).reshape(self.shape.categories, block.n)
        x = pad(np.vstack([block.dense[:, : block.n], codes, block.tags[MEMBER]]))
        return score(x, block.n, self.shape, self.table, self.unseen, np.full(len(self.table), -1))[:, : block.n]


def _of_maps(fits: Linear, layout: Layout) -> tuple[int, list[Floats]]:
    tiled = fits.tiled(layout)
    return LINEAR, [tiled.center, tiled.offset, tiled.weights, tiled.levels]


def _of_centers(fits: Centers, layout: Layout) -> tuple[int, list[Floats]] | None:
    scaling, metric, centers, dense = fits.scaling, fits.scaling.metric, fits.centers, layout.dense
    scaled = scaling.layout_of(layout) if layout.categories else layout
    if not scaled or metric.width(layout.width) != layout.width:
        return None
    parts = [own.take(dense, axis=-1) for own in (scaling.shift, scaling.divisor, centers)]
    return MANHATTAN if metric.l1 else EUCLIDEAN, [*parts, level_rdists(centers, scaled, metric.l1)]


@kernel
def score(x: Floats, n: int, shape: Shape, table: Floats, unseen: Flags, last: Ints) -> Floats:
    """A linear map's outputs, or the nearest centre and the distance to it, with NaN where a row has none.

    `x` is padded, and has the dense columns, the categories' codes and each row's fit, with NaN for a gap.
    `last` is room for a row for each fit, and is -1 throughout before and after.
    """
    usable = _usable(x, n, shape, unseen)
    if len(table) == 1:
        out = _evaluate(x, usable, shape, table[0])
        for o in range(len(out)):
            for i in range(n):
                out[o, i] = out[o, i] if usable[i] else np.nan
        return out
    out = np.full((shape.size if shape.kind == LINEAR else 2, x.shape[1]), np.nan)
    earlier, rows = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(n):  # Chain each fit's rows.
        if usable[i]:
            earlier[i], last[int(x[-1, i])] = last[int(x[-1, i])], i
    for i in range(n):
        if usable[i] and earlier[i] < 0:
            fit, count = int(x[-1, i]), 0
            while last[fit] >= 0:
                rows[count], last[fit], count = last[fit], earlier[last[fit]], count + 1
            _evaluate_some(out, x, rows[:count], shape, table[fit])
    return out


@kernel
def _usable(x: Floats, n: int, shape: Shape, unseen: Flags) -> Flags:
    """The rows that have no gap, and no level that their fit never saw."""
    usable = np.zeros(x.shape[1], np.bool_)
    usable[:n] = True
    for c in range(len(x)):
        for i in range(n):
            usable[i] &= np.isfinite(x[c, i])
    if len(unseen) > 1 or unseen.any():
        for c in range(shape.dense + shape.categories):
            for i in range(n):
                if usable[i] and c < shape.dense:
                    usable[i] = x[c, i] == 0 or not unseen[int(x[-1, i]), c]
                elif usable[i]:
                    usable[i] = not unseen[int(x[-1, i]), shape.dense + int(x[c, i])]
    return usable


@kernel
def _evaluate_some(out: Floats, x: Floats, rows: Ints, shape: Shape, fit: Floats) -> None:
    own = np.zeros((len(x), -(-len(rows) // LANES) * LANES))
    for c in range(len(x)):
        for i in range(len(rows)):
            own[c, i] = x[c, rows[i]]
    found = _evaluate(own, np.ones(own.shape[1], np.bool_), shape, fit)
    for o in range(len(out)):
        for i in range(len(rows)):
            out[o, rows[i]] = found[o, i]


@kernel
def _evaluate(x: Floats, usable: Flags, shape: Shape, fit: Floats) -> Floats:
    d, k = shape.dense, shape.size
    codes = np.empty((shape.categories, x.shape[1]), np.int32)
    for c in range(shape.categories):
        for i in range(x.shape[1]):
            codes[c, i] = x[d + c, i] if usable[i] else 0
    end = d + (k if shape.kind == LINEAR else d)
    first, second = fit[:d], fit[d:end]
    by_column, by_level = fit[end : end + k * d].reshape(k, d), fit[end + k * d :].reshape(k, shape.width)
    if shape.kind == LINEAR:
        return map_rows(Tiled(first, by_column, second, by_level), x[:d], codes)
    out = nearest_by_code(shift_and_divide(x[:d], first, second), codes, by_column, by_level, shape.kind == MANHATTAN)
    for i in range(x.shape[1]):
        out[0, i], out[1, i] = out[1, i], np.sqrt(out[0, i]) if shape.kind == EUCLIDEAN else out[0, i]
    return out[:2]
