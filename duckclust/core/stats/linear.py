"""Linear maps of rows: LDA and PCA axes, fitted values, residuals."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, fill_padding
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, fma, item, load, splat, store

_TILE = 512


@dataclass(frozen=True)
class Linear:
    """offset + weights @ (x - center). Centring first keeps the digits of columns with a large offset."""

    center: Floats
    weights: Floats  # (outputs, features)
    offset: Floats

    def __call__(self, block: Block) -> Floats:
        """A row of results for each output."""
        return self.padded(block)[:, : block.n]

    def padded(self, block: Block) -> Floats:
        if block.codes is None or block.layout is None:
            return _apply(block.dense, self.center, np.ascontiguousarray(self.weights), self.offset)
        dense, levels_center = block.layout.dense, self.center.copy()
        levels_center[dense] = 0.0
        offset = self.offset - (self.weights * levels_center).sum(axis=1)
        out = _apply(block.dense, self.center[dense], self.weights.take(dense, axis=1), offset)
        _add_levels(out, block.codes, np.ascontiguousarray(self.weights))
        return fill_padding(out, block.n)


@kernel
def _add_levels(out: Floats, codes: np.ndarray, weights: Floats) -> None:
    for o in range(len(out)):
        for c in range(len(codes)):
            for i in range(codes.shape[1]):
                out[o, i] += item(weights, (o, np.int64(codes[c, i])))


@kernel
def _apply(x: Floats, center: Floats, weights: Floats, offset: Floats) -> Floats:
    """Not BLAS, whose rounding depends on a row's position: equal rows must get equal results."""
    out = np.empty((len(offset), x.shape[1]))
    for start in range(0, x.shape[1], _TILE):
        stop = min(start + _TILE, x.shape[1])
        for o in range(len(offset)):
            for i in range(start, stop, LANES):
                store(out, (o, i), splat(offset[o]))
            for c in range(len(center)):
                middle, weight = splat(item(center, c)), item(weights, (o, c))
                for i in range(start, stop if weight else start, LANES):
                    store(out, (o, i), fma(load(x, (c, i)) - middle, splat(weight), load(out, (o, i))))
    return out
