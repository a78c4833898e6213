"""Linear maps of rows whose results lie row by row, so that a level adds one row of a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, Layout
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
        dense, weights = (
            layout.dense if layout else np.arange(width),
            np.zeros((width + 1, -(-outputs // LANES) * LANES)),
        )
        weights[:-1, :outputs], weights[-1, :outputs] = linear.weights.T, linear.offset
        if layout:
            weights[-1] -= np.delete(linear.center, dense) @ np.delete(weights[:-1], dense, axis=0)
        return cls(weights, dense, linear.center[dense])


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
