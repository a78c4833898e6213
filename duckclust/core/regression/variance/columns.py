"""Linear maps of rows whose results lie row by row, so that a level adds one row of a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.rows import Extent
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, fma, item, load, splat, store
from duckclust.core.stats.linear import Linear, codes_of


class Table(NamedTuple):
    """A `Linear` for kernels that put eight of its outputs in a vector."""

    weights: Floats  # A row for each column of the design, and the offset last.
    dense: Ints
    center: Floats  # Of the dense columns.

    @classmethod
    def of(cls, linear: Linear, layout: Layout | None) -> "Table":
        outputs, width = linear.weights.shape
        dense = layout.dense if layout else np.arange(width)
        weights = np.zeros((width + 1, -(-outputs // LANES) * LANES))
        tiled = linear.tiled(layout)
        weights[:-1, :outputs], weights[-1, :outputs] = tiled.levels.T, tiled.offset
        return cls(weights, dense, tiled.center)

    def reach(self, extent: Extent, layout: Layout | None) -> tuple[Floats, Floats]:
        """Two parts of a bound on the size of each output: the levels', and the dense columns'."""
        weights, dense, center = self
        low, high = extent.low[dense], extent.high[dense]
        least = greatest = weights[-1] + ((low - center) + (high - center)) / 2 @ weights[dense]
        for span in layout.categories if layout else ():
            least, greatest = least + weights[span].min(axis=0), greatest + weights[span].max(axis=0)
        return np.maximum(-least, greatest), (high - low) / 2 @ np.abs(weights[dense])


@inline
def four_rows(table: Table, tile: Floats, place: int, codes: np.ndarray, i: int, j: int) -> tuple[Vec, Vec, Vec, Vec]:
    """The outputs from the j-th, for the rows from the i-th, which lie centred in the tile from `place`.

    Codes have no padding, so the last is repeated.
    """
    first = second = third = fourth = load(table.weights, (len(table.weights) - 1, j))
    last = codes.shape[1] - 1
    for c in range(len(tile)):
        weights = load(table.weights, (item(table.dense, c), j))
        first = fma(splat(item(tile, (c, place))), weights, first)
        second = fma(splat(item(tile, (c, place + 1))), weights, second)
        third = fma(splat(item(tile, (c, place + 2))), weights, third)
        fourth = fma(splat(item(tile, (c, place + 3))), weights, fourth)
    for c in range(len(codes)):
        first += load(table.weights, (np.int64(item(codes, (c, min(i, last)))), j))
        second += load(table.weights, (np.int64(item(codes, (c, min(i + 1, last)))), j))
        third += load(table.weights, (np.int64(item(codes, (c, min(i + 2, last)))), j))
        fourth += load(table.weights, (np.int64(item(codes, (c, min(i + 3, last)))), j))
    return first, second, third, fourth


@inline
def _outputs(table: Table, x: Floats, codes: np.ndarray, i: int, j: int) -> Vec:
    """Row i's outputs from the j-th."""
    found = load(table.weights, (len(table.weights) - 1, j))
    for c in range(len(x)):
        centred = item(x, (c, i)) - item(table.center, c)
        found = fma(splat(centred), load(table.weights, (item(table.dense, c), j)), found)
    for c in range(len(codes)):
        found += load(table.weights, (np.int64(item(codes, (c, i))), j))
    return found


@dataclass(frozen=True)
class Columns:
    """U @ matrix, for any rows."""

    matrix: Floats
    plain: Table  # The part from Q.
    weighted: Table | None  # The part from WQ, before each row's weight.

    def __call__(self, block: Block, sizes: Ints) -> Floats:
        """(clusters, rows, columns) for consecutive clusters of these sizes. Rows of zeros fill the smaller ones."""
        tables = self.plain, self.weighted or self.plain, self.weighted is not None
        return _stack(*tables, block.dense, codes_of(block), block.padded_w, sizes)[:, :, : self.matrix.shape[1]]


@kernel
def _stack(plain: Table, weighted: Table, both: bool, x: Floats, codes: np.ndarray, w: Floats, sizes: Ints) -> Floats:
    longest = 0
    for size in sizes:  # `sizes.max()` takes half a second to compile.
        longest = max(longest, size)
    out, start = np.zeros((len(sizes), longest, plain.weights.shape[1])), 0
    for g in range(len(sizes)):
        for i in range(start, start + sizes[g]):
            for j in range(0, out.shape[2], LANES):
                found = _outputs(plain, x, codes, i, j)
                if both:
                    found = fma(_outputs(weighted, x, codes, i, j), splat(w[i]), found)
                store(out, (g, i - start, j), found)
        start += sizes[g]
    return out
