"""Exact sums of powers of the rows' influences on each contrast, with eight contrasts in a vector."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, padded_weights
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, item, lesser, load, splat, store
from duckclust.core.lazy import lazy
from duckclust.core.regression.variance.columns import Table, four_rows
from duckclust.core.regression.variance.hat import Hat, Regressors
from duckclust.core.regression.variance.satterthwaite import SLIGHT_RESIDUAL
from duckclust.core.stats.linear import TILE, codes_of, fill_tile

_LARGEST = SLIGHT_RESIDUAL**-2  # Only a bound can have a greater term, and it then says 1 degree of freedom anyway.


@dataclass(frozen=True)
class Powers:
    directions: Floats  # Scaled so that sum(a^2) is 1 for each.
    q: Regressors
    anchors: Floats

    @classmethod
    def of(cls, hat: Hat, directions: Floats) -> "Powers":
        if hat.weighted:
            directions = directions / np.sqrt((directions @ hat.heavy_moment * directions).sum(axis=1, keepdims=True))
        return cls(directions, hat.q, exact.grid(_LARGEST, hat.n))

    def only(self, chosen: Flags) -> "Powers":
        return dataclasses.replace(self, directions=self.directions[chosen])

    @lazy
    def table(self) -> Table:
        """a = w table(row)."""
        return self.q.table(self.directions.T)

    def reach(self) -> tuple[Floats, Floats]:
        """Two parts of a bound on each contrast's |a|: the levels', and the dense columns'."""
        by_levels, by_dense = self.table.reach(self.q.extent, self.q.layout)
        return by_levels[: len(self.directions)], by_dense[: len(self.directions)]

    def fourth(self, block: Block, factors: Floats) -> Ints:
        """The limbs of sum(factor a^4)."""
        return self._sums(block, factors, True)

    def second(self, block: Block, factors: Floats | Flags) -> Ints:
        """The limbs of sum(factor a^2)."""
        return self._sums(block, factors, False)

    def value(self, limbs: Ints) -> Floats:
        return exact.value(limbs, self.anchors)

    def _sums(self, block: Block, factors: Floats | Flags, fourth: bool) -> Ints:
        if not len(self.directions) or not (fourth or factors.any()):
            return np.zeros((len(self.directions), 2), np.int64)
        rows = block.dense, codes_of(block), block.padded_w, padded_weights(factors, block.n)
        return _sums(self.table, *rows, fourth, self.anchors)[: len(self.directions)]


@kernel
def _sums(
    table: Table, x: Floats, codes: np.ndarray, w: Floats, factors: Floats, fourth: bool, anchors: Floats
) -> Ints:
    sums, limbs = np.empty((table.weights.shape[1], 2), np.int64), np.zeros((2, table.weights.shape[1]))
    tile, one, coarse, fine = np.zeros((len(x), TILE)), splat(1.0), splat(anchors[0]), splat(anchors[1])
    for start in range(0, len(w), TILE):
        for i in range(start, start + fill_tile(tile, table.center, x, start), 4):
            for j in range(0, len(sums), LANES):
                high, low = load(limbs, (0, j)), load(limbs, (1, j))
                for k, lever in enumerate(four_rows(table, tile, i - start, codes, i, j)):
                    a = lever * splat(item(w, i + k))
                    power = a * a * (a * a) if fourth else a * a
                    term = lesser(power * splat(item(factors, i + k)), splat(_LARGEST))
                    high, low = add_products(high, low, term, one, coarse, fine)
                store(limbs, (0, j), high)
                store(limbs, (1, j), low)
    for j in range(len(sums)):
        for limb in range(2):
            sums[j, limb] = bits(limbs[limb, j]) - len(w) * bits(anchors[limb])
    return sums
