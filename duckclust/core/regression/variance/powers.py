"""Exact sums of powers of the rows' influences on each contrast, with eight contrasts in a vector."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, fma, item, lesser, load, splat, store
from duckclust.core.regression.variance.hat import Hat
from duckclust.core.regression.variance.satterthwaite import SLIGHT_RESIDUAL
from duckclust.core.stats.linear import Linear

_LARGEST = SLIGHT_RESIDUAL**-2  # Only a bound can have a greater term, and it then says 1 degree of freedom anyway.
_NO_CODES = np.zeros((0, 0), np.int32)


@dataclass(frozen=True)
class Powers:
    lever: Linear  # a = w lever(row), scaled so that sum(a^2) is 1 for each contrast.
    scale: Floats
    table: Floats  # The lever's weights with a row for each column, and its offset last.
    dense: Ints
    anchors: Floats

    @classmethod
    def of(cls, hat: Hat, directions: Floats) -> "Powers":
        scale = np.ones(len(directions))
        if hat.weighted:
            scale /= np.sqrt((directions @ hat.heavy_moment * directions).sum(axis=1))
        lever = hat.q.times(directions.T * scale)
        dense = hat.q.layout.dense if hat.q.layout else np.arange(len(lever.center))
        table = np.zeros((len(lever.center) + 1, -(-len(directions) // LANES) * LANES))
        table[:-1, : len(scale)], table[-1, : len(scale)] = lever.weights.T, lever.offset
        if hat.q.layout:
            table[-1] -= np.delete(lever.center, dense) @ np.delete(table[:-1], dense, axis=0)
        return cls(lever, scale, table, dense, exact.grid(_LARGEST, hat.n))

    def fourth(self, block: Block, factors: Floats) -> Ints:
        """The limbs of sum(factor a^4)."""
        return self._sums(block, factors, True)

    def second(self, block: Block, chosen: Flags) -> Ints:
        """The limbs of sum(a^2) over some rows."""
        return (
            self._sums(block, chosen.astype(np.float64), False)
            if chosen.any()
            else np.zeros((len(self.scale), 2), np.int64)
        )

    def value(self, limbs: Ints) -> Floats:
        return exact.value(limbs, self.anchors)

    def _sums(self, block: Block, factors: Floats, fourth: bool) -> Ints:
        codes, center = _NO_CODES if block.codes is None else block.codes, self.lever.center
        limbs = _sums(block.dense, codes, block.padded_w, factors, center, self.table, self.dense, fourth, self.anchors)
        return limbs[: len(self.scale)]


@kernel
def _sums(
    x: Floats,
    codes: np.ndarray,
    w: Floats,
    factors: Floats,
    center: Floats,
    table: Floats,
    dense: Ints,
    fourth: bool,
    anchors: Floats,
) -> Ints:
    limbs, centred = np.zeros((2, table.shape[1])), np.empty(len(x))
    one, largest, coarse, fine = splat(1.0), splat(_LARGEST), splat(anchors[0]), splat(anchors[1])
    for i in range(len(factors)):
        for c in range(len(x)):
            centred[c] = item(x, (c, i)) - item(center, item(dense, c))
        for j in range(0, table.shape[1], LANES):
            a = load(table, (len(table) - 1, j))
            for c in range(len(x)):
                a = fma(splat(item(centred, c)), load(table, (item(dense, c), j)), a)
            for c in range(len(codes)):
                a += load(table, (np.int64(item(codes, (c, i))), j))
            a *= splat(item(w, i))
            power = a * a * (a * a) if fourth else a * a
            term = lesser(power * splat(item(factors, i)), largest)
            high, low = add_products(load(limbs, (0, j)), load(limbs, (1, j)), term, one, coarse, fine)
            store(limbs, (0, j), high)
            store(limbs, (1, j), low)
    sums = np.empty((table.shape[1], 2), np.int64)
    for j in range(len(sums)):
        for limb in range(2):
            sums[j, limb] = bits(limbs[limb, j]) - len(factors) * bits(anchors[limb])
    return sums
