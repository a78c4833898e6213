"""Exact sums of powers of the rows' influences on each contrast, with eight contrasts in a vector."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, item, lesser, load, splat, store
from duckclust.core.regression.variance.columns import Table, codes_of, outputs
from duckclust.core.regression.variance.hat import Hat
from duckclust.core.regression.variance.satterthwaite import SLIGHT_RESIDUAL

_LARGEST = SLIGHT_RESIDUAL**-2  # Only a bound can have a greater term, and it then says 1 degree of freedom anyway.


@dataclass(frozen=True)
class Powers:
    directions: Floats  # Scaled so that sum(a^2) is 1 for each.
    table: Table  # a = w table(row).
    anchors: Floats

    @classmethod
    def of(cls, hat: Hat, directions: Floats) -> "Powers":
        if hat.weighted:
            directions = directions / np.sqrt((directions @ hat.heavy_moment * directions).sum(axis=1, keepdims=True))
        return cls(directions, hat.q.table(directions.T), exact.grid(_LARGEST, hat.n))

    def fourth(self, block: Block, factors: Floats) -> Ints:
        """The limbs of sum(factor a^4)."""
        return self._sums(block, factors, True)

    def second(self, block: Block, factors: Floats) -> Ints:
        """The limbs of sum(factor a^2)."""
        if not factors.any():
            return np.zeros((len(self.directions), 2), np.int64)
        return self._sums(block, factors, False)

    def value(self, limbs: Ints) -> Floats:
        return exact.value(limbs, self.anchors)

    def _sums(self, block: Block, factors: Floats, fourth: bool) -> Ints:
        limbs = _sums(self.table, block.dense, codes_of(block), block.padded_w, factors, fourth, self.anchors)
        return limbs[: len(self.directions)]


@kernel
def _sums(
    table: Table, x: Floats, codes: np.ndarray, w: Floats, factors: Floats, fourth: bool, anchors: Floats
) -> Ints:
    sums, limbs = np.empty((table.weights.shape[1], 2), np.int64), np.zeros((2, table.weights.shape[1]))
    one, largest, coarse, fine = splat(1.0), splat(_LARGEST), splat(anchors[0]), splat(anchors[1])
    for i in range(len(factors)):
        for j in range(0, len(sums), LANES):
            a = outputs(table, x, codes, i, j) * splat(item(w, i))
            power = a * a * (a * a) if fourth else a * a
            term = lesser(power * splat(item(factors, i)), largest)
            high, low = add_products(load(limbs, (0, j)), load(limbs, (1, j)), term, one, coarse, fine)
            store(limbs, (0, j), high)
            store(limbs, (1, j), low)
    for j in range(len(sums)):
        for limb in range(2):
            sums[j, limb] = bits(limbs[limb, j]) - len(factors) * bits(anchors[limb])
    return sums
