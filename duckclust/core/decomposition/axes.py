"""What LDA and PCA have in common: a few linear axes through the features."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.kernels.double_double import less_product, quotient
from duckclust.core.kernels.jit import kernel
from duckclust.core.stats.linear import Linear


@dataclass(frozen=True)
class Axes:
    """For a bundle, every array has a leading axis of groups."""

    project: Linear  # From features in their own units.
    std_loading: Floats  # (axes, features): comparable across features.
    strength: Floats  # Each axis's eigenvalue.
    explained: Floats  # That, as a share of all the eigenvalues.

    def place(self, block: Block) -> Block:
        """The rows, with the axes for their features."""
        return block.replace(self.project.padded(block))


def leading_signs(loadings: Floats) -> Floats:
    """For each axis, the sign that makes its largest loading (the first, on a near tie) positive."""
    size = np.abs(loadings)
    leading = np.argmax(size >= size.max(axis=-1, keepdims=True) * (1 - 1e-9), axis=-1, keepdims=True)
    return np.where(np.take_along_axis(loadings, leading, axis=-1)[..., 0] < 0, -1.0, 1.0)


@kernel
def eliminated(high: Floats, low: Floats, size: int, classes: Ints) -> tuple[Floats, Floats]:
    """The first rows and columns of a Gram matrix, about the means of the classes whose indicators are these columns.

    The extra precision absorbs the cancellation.
    """
    out, out_low = high[:size, :size].copy(), low[:size, :size].copy()
    for c in classes:
        for a in range(size):
            if high[c, a]:
                mean = quotient((high[c, a], low[c, a]), (high[c, c], low[c, c]))
                for b in range(size):
                    out[a, b], out_low[a, b] = less_product((out[a, b], out_low[a, b]), mean, (high[c, b], low[c, b]))
    return out, out_low
