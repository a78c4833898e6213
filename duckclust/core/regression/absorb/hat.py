"""The effects' own hat matrix: its rank, and its diagonal.

A row's leverage is w / W + w z' S^- z, where W is the weight of its level of the largest factor, and z holds its
other indicators less their means in that level. With many levels S cannot be inverted, and its diagonal stands in.
That keeps the leverages' sum, and is close where each level has many links.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.lazy import lazy
from duckclust.core.regression.absorb.cells import Cells
from duckclust.core.regression.absorb.schur import Schur, spread_weight

MOST_INVERTED = 500  # Levels of the other factors, up to which rank and leverage are exact. The work is cubic.

_DEPENDENT = 1e-10  # A level is redundant when earlier ones leave this share of its weight.
_MOST_SHARE = 0.9  # Of what the largest factor leaves a row, the most that approximate leverage may take.


@dataclass(frozen=True)
class Hat:
    schur: Schur

    @property
    def is_exact(self) -> bool:
        return self.schur.cells.size <= MOST_INVERTED

    @lazy
    def rank(self) -> int:
        cells = self.schur.cells
        if len(cells.factors) > 2 and self.is_exact:
            return len(cells.factors[0]) + int(np.count_nonzero(np.diag(self._inverse)))
        return rank_bound(cells, range(len(cells.factors)))

    @lazy
    def by_cell(self) -> Floats:
        """The leverage of a row of weight 1 in each cell."""
        cells = self.schur.cells
        if self.is_exact:
            return _leverage(cells.starts, cells.others, cells.weight, self._inverse, 1.0)
        diagonal = self.schur.inverse_diagonal
        free = (self.rank - len(cells.factors[0])) / max(int(np.count_nonzero(diagonal)), 1)
        return _leverage(cells.starts, cells.others, cells.weight, free * diagonal[None], _MOST_SHARE)

    @lazy
    def _inverse(self) -> Floats:
        cells = self.schur.cells
        return _sweep(*_matrix(cells.starts, cells.others, cells.weight, cells.size))


def rank_bound(cells: Cells, chosen: Sequence[int]) -> int:
    """The rank of some factors' indicators: exact for two, and for more an upper bound.

    Each connected set of two factors makes one level redundant (Abowd, Creecy and Kramarz, 2002).
    """
    levels = sum(len(cells.factors[f]) for f in chosen)
    return levels - sum(max(_count_sets(cells, a, b) for a in chosen[:i]) for i, b in enumerate(chosen) if i)


def _count_sets(cells: Cells, a: int, b: int) -> int:
    roots = cells.connected_sets(a, b)[0]
    return int(np.count_nonzero(roots == np.arange(len(roots))))


@kernel
def _matrix(starts: Ints, others: np.ndarray, weight: Floats, size: int) -> tuple[Floats, Floats]:
    """S, and the weight of each level."""
    matrix, weights = np.zeros((size, size)), np.zeros(size)
    by_level, met = np.zeros(size), np.empty(size, np.int64)
    for level in range(len(starts) - 1):
        if starts[level + 1] - starts[level] == 1:
            continue
        total, found = spread_weight(others, weight, starts[level], starts[level + 1], by_level, met)
        for cell in range(starts[level], starts[level + 1]):
            for f in range(others.shape[1]):
                for g in range(others.shape[1]):
                    matrix[others[cell, f], others[cell, g]] += weight[cell]
        for j in range(found):
            share = by_level[met[j]] / total
            for k in range(found):
                matrix[met[j], met[k]] -= share * by_level[met[k]]
        for j in range(found):
            weights[met[j]] += by_level[met[j]]
            by_level[met[j]] = 0.0
    return matrix, weights


@kernel
def _sweep(matrix: Floats, weights: Floats) -> Floats:
    """A generalised inverse, in place, with zeros for the redundant levels (Goodnight, 1979)."""
    for j in range(len(matrix)):
        pivot = matrix[j, j]
        if pivot <= _DEPENDENT * weights[j]:
            matrix[j, :] = matrix[:, j] = 0.0
            continue
        matrix[j, j] = 1.0
        row = matrix[j] / pivot
        for i in range(len(matrix)):
            factor, matrix[i, j] = matrix[i, j], 0.0
            for k in range(len(row)):
                matrix[i, k] = row[k] if i == j else matrix[i, k] - factor * row[k]
    return matrix


@inline
def _entry(inverse: Floats, a: int, b: int) -> float:
    """One row stands for a diagonal matrix."""
    return float(inverse[a, b] if len(inverse) > 1 else inverse[0, a] if a == b else 0.0)


@kernel
def _leverage(starts: Ints, others: np.ndarray, weight: Floats, inverse: Floats, most: float) -> Floats:
    """With G the inverse, d a cell's indicators and m their means: z' G z = d' G d - 2 d' G m + m' G m."""
    size, out = inverse.shape[1], np.empty(len(weight))
    by_level, met, g_mean = np.zeros(size), np.empty(size, np.int64), np.empty(size)
    for level in range(len(starts) - 1):
        total, found = spread_weight(others, weight, starts[level], starts[level + 1], by_level, met)
        mean_g_mean = 0.0
        for j in range(found):
            product = 0.0
            for k in range(found) if len(inverse) > 1 else range(j, j + 1):
                product += _entry(inverse, met[j], met[k]) * by_level[met[k]]
            g_mean[met[j]] = product / total
            mean_g_mean += g_mean[met[j]] * by_level[met[j]] / total
        for cell in range(starts[level], starts[level + 1]):
            form = mean_g_mean
            for f in range(others.shape[1]):
                form -= 2 * g_mean[others[cell, f]]
                for g in range(others.shape[1]):
                    form += _entry(inverse, others[cell, f], others[cell, g])
            out[cell] = 1 / total + min(max(form, 0.0), most * (1 / weight[cell] - 1 / total))
        for j in range(found):
            by_level[met[j]] = 0.0
    return out
