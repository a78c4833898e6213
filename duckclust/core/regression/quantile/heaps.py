"""Heaps of rows at a quantile, as round wages make. An estimate stays on a heap, and then jumps to the next.

A heap is either exact ties, or a crowd near the plane: deflating wages or adding a weak regressor blurs the ties, but
the estimate still jumps.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.quantile.planes import Vertex
from duckclust.core.regression.quantile.program import ON_PLANE, Columns

GAP = "gap"  # The tag of the gap between the outer planes at each row, as a share of its mean.

_NEAR = np.pi / 50  # Of that gap, on each side of a plane. No round number lands on this edge.
_WIDER = 4.0  # The rows within this many times as far show how many to expect.
_CHANCE = 2.0  # Standard deviations of a count.
_WHOLE = 2.0**30  # Shares become whole numbers of this many parts, so that they add up in any order.


@dataclass(frozen=True)
class Heaps:
    columns: Columns
    vertices: tuple[Vertex, ...]
    mean_gap: float
    windows: int  # How many widths of crowd to look for.

    def influence(self, fit: Fit, error: Floats) -> Floats:
        """For each term, the absolute influence of a heap's rows over its `error`. It is the most of any heap."""
        counts = fit.rows.reduce(self._counts)
        expected = np.diff(counts) / (_WIDER - 1)
        by_chance = expected + _CHANCE * np.sqrt(expected * _WIDER / (_WIDER - 1))
        by_chance[:, 0] = 0.0  # No row is exactly on a plane by chance.
        extra = counts[:, :-1] - by_chance - self.columns.terms  # So many are on any vertex.
        if not (extra > 0).any():
            return np.zeros(len(error))

        def sums(block: Block) -> Ints:
            found = np.zeros((*extra.shape, len(error)), np.int64)
            for i in np.flatnonzero((extra > 0).any(axis=1)):
                for j, chosen in enumerate(self._windows(block, self.vertices[i])[:-1]):
                    if extra[i, j] > 0 and chosen.any():
                        shares = np.abs(fit.influence(block.take(np.flatnonzero(chosen)))) / error[:, None]
                        found[i, j] = (shares * _WHOLE).round().astype(np.int64).sum(axis=1)
            return found

        heaped = np.maximum(extra, 0) / np.maximum(counts[:, :-1], 1)
        return (fit.rows.reduce(sums) * heaped[..., None]).max(axis=(0, 1)) / _WHOLE

    def _counts(self, block: Block) -> Ints:
        return np.array([[np.count_nonzero(rows) for rows in self._windows(block, own)] for own in self.vertices])

    def _windows(self, block: Block, vertex: Vertex) -> list[Flags]:
        """The rows on the plane, and those in ever wider windows around it."""
        columns = self.columns
        heights = columns.heights(block, vertex.plane) if vertex.has_ties else columns.residuals(block, vertex.plane)
        distance = np.abs(heights) / block.tags[GAP]
        return [distance < ON_PLANE, *(distance < _NEAR * self.mean_gap * _WIDER**i for i in range(self.windows + 1))]
