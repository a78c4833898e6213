"""A class's cross-products when most of its regressors are the levels of categories.

Every level moves all the working columns, so their products cost the square of the terms for each row. But they are a
fixed matrix times a few dense columns and the row's indicators, whose products are sums by code.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, Layout
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import item
from duckclust.core.mixture import kernels
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.quadratic import levels_apart


@dataclass(frozen=True)
class Coding:
    """Its columns are 1, some dense ones, the outcome, and then the code of each category."""

    dense: Linear
    turn: Floats  # From those, with indicators for the codes, to the regressors and the outcome.
    categories: int

    @classmethod
    def of(cls, regressors: Linear, layout: Layout) -> "Coding":
        """The first regressor is 1."""
        span, dense, rest = levels_apart(regressors, layout)
        outcome = 1 + span.shape[1]
        turn = np.zeros((len(span) + 1, outcome + 1 + layout.width))
        turn[1:-1, 1:outcome], turn[1:-1, outcome + 1 :] = span[1:], rest[1:]
        turn[0, 0] = turn[-1, outcome] = 1.0
        return cls(dense, turn, len(layout.categories))

    @property
    def width(self) -> int:
        return len(self.dense.offset) + 2 + self.categories

    def columns(self, block: Block, outcome: Floats) -> Floats:
        assert block.codes is not None
        return np.vstack([np.ones(block.n), self.dense(block), outcome, block.codes])

    def products(self, columns: Floats, w: Floats, shares: Floats, centers: Floats) -> Floats:
        """What `kernels.cross_products` gives for the regressors and the outcome. Only the outcome has a centre."""
        m, size = self.width - self.categories, self.turn.shape[1]
        own_centers, sums = np.zeros((len(shares), m)), np.zeros((len(shares), size, size))
        own_centers[:, -1] = centers[:, -1]
        _add_levels(columns[:m], columns[m:], w, shares, own_centers, sums)
        sums[:, :m, m:] = sums[:, m:, :m].mT
        sums[:, :m, :m] = kernels.cross_products(columns[:m], w, shares, own_centers, diagonal=False)
        return self.turn @ sums @ self.turn.T


@kernel
def _add_levels(x: Floats, codes: Floats, w: Floats, shares: Floats, centers: Floats, sums: Floats) -> None:
    """The indicators' rows of each class's products. They come after those of the dense columns."""
    m = len(x)
    for c in range(len(shares)):
        for i in range(len(w)):
            weight = w[i] * shares[c, i]
            for a in range(len(codes)):
                row = np.uint64(m + item(codes, (a, i)))
                for column in range(m):
                    sums[c, row, column] += weight * (item(x, (column, i)) - item(centers, (c, column)))
                for b in range(len(codes)):
                    sums[c, row, np.uint64(m + item(codes, (b, i)))] += weight
