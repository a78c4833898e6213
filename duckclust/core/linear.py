"""Linear maps of rows: LDA and PCA axes, fitted values, residuals."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, fma, item, load, splat, store

_TILE = 512


@dataclass(frozen=True)
class Linear:
    """offset + weights @ (x - center). Centring first keeps the digits of columns with a large offset."""

    center: Floats
    weights: Floats  # (outputs, features)
    offset: Floats

    def __call__(self, columns: Floats) -> Floats:
        """One padded row of results for each output. Columns past the map's own are ignored."""
        return _apply(columns, self.center, np.ascontiguousarray(self.weights), self.offset)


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
