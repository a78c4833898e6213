"""The normal equations of the other factors' effects, once the largest factor is swept out.

With D their indicators and M the map that takes out the largest factor's weighted means, the matrix is the Schur
complement S = D'WMD. It is singular. Its products are taken cell by cell, for eight columns at once.
"""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, Vec, fma, item, load, splat, store
from duckclust.core.lazy import lazy
from duckclust.core.regression.absorb.cells import Cells
from duckclust.errors import NotEstimable

MOST_ITERATIONS = 10_000
TOLERANCE = 1e-12  # Of the error in a column's fitted effects, as a share of that column's deviation.

_PIECE = 1 << 18  # Cells that a thread takes at a time. It fixes the order of the sums.


@dataclass(frozen=True)
class Schur:
    cells: Cells

    def solve(self, sums: Floats, squares: Floats) -> Floats:
        """A solution of S u = `sums`, for columns that have these weighted sums of squares."""
        return np.hstack([
            self._conjugate_gradients(_in_lanes(sums, j), _in_lanes(squares, j))
            for j in range(0, len(squares), LANES)
        ])[:, : len(squares)]  # fmt: skip

    def times(self, effects: Floats) -> Floats:
        """S times eight columns."""
        cells, levels = self.cells, len(self.cells.starts) - 1
        pieces = max(len(cells.weight) // max(_PIECE, LANES * cells.size), 1)
        product = functools.partial(_product, cells.starts, cells.others, cells.weight, effects)
        return functools.reduce(np.add, threads.ranges(product, levels, -(-levels // pieces)))

    def means(self, effects: Floats) -> Floats:
        """The weighted mean of the other factors' effects in each level of the largest."""
        cells, width = self.cells, effects.shape[1]
        lanes = [
            _means(cells.starts, cells.others, cells.weight, _in_lanes(effects, j)) for j in range(0, width, LANES)
        ]
        return (np.hstack(lanes) if len(lanes) > 1 else lanes[0])[:, :width]

    @lazy
    def inverse_diagonal(self) -> Floats:
        """Zero for a level that the largest factor absorbs."""
        diagonal = _diagonal(self.cells.starts, self.cells.others, self.cells.weight, self.cells.size)
        return 1 / np.where(diagonal > 0, diagonal, np.inf)

    def _conjugate_gradients(self, residual: Floats, squares: Floats) -> Floats:
        """Hestenes and Stiefel (1952), preconditioned by the diagonal. Each column stops by itself."""
        solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), np.ones(LANES)
        for _ in range(MOST_ITERATIONS):
            scaled = residual * self.inverse_diagonal[:, None]
            error = _dots(residual, scaled)
            active = ~(error <= TOLERANCE**2 * squares)
            if not active.any():
                return solution
            direction = scaled + direction * np.where(active, error / previous, 0.0)
            product = self.times(direction)
            step = np.where(active, error / _dots(direction, product), 0.0)
            solution += step * direction
            residual -= step * product
            previous = error
        raise NotEstimable(
            f"the fixed effects did not converge in {MOST_ITERATIONS:,} iterations, since few rows link their levels. "
            "Absorb fewer columns, or merge levels."
        )


def _in_lanes(columns: Floats, start: int) -> Floats:
    """A copy of eight columns, with zeros for those past the last."""
    lanes, own = np.zeros((*columns.shape[:-1], LANES)), columns[..., start : start + LANES]
    lanes[..., : own.shape[-1]] = own
    return lanes


@kernel
def _dots(a: Floats, b: Floats) -> Floats:
    out, sums = np.empty(LANES), splat(0.0)
    for level in range(len(a)):
        sums = fma(load(a, (level, 0)), load(b, (level, 0)), sums)
    store(out, 0, sums)
    return out


@inline
def _effect(others: np.ndarray, effects: Floats, cell: int) -> Vec:
    total = load(effects, (np.int64(item(others, (cell, 0))), 0))
    for f in range(1, others.shape[1]):
        total += load(effects, (np.int64(item(others, (cell, f))), 0))
    return total


@inline
def _mean(others: np.ndarray, weight: Floats, effects: Floats, start: int, stop: int) -> Vec:
    sums, total = splat(0.0), 0.0
    for cell in range(start, stop):
        sums = fma(splat(item(weight, cell)), _effect(others, effects, cell), sums)
        total += item(weight, cell)
    return sums * splat(1 / total)


@kernel
def _product(starts: Ints, others: np.ndarray, weight: Floats, effects: Floats, first: int, last: int) -> Floats:
    out = np.zeros_like(effects)
    for level in range(first, last):
        start, stop = starts[level], starts[level + 1]
        if stop - start == 1:
            continue
        mean = _mean(others, weight, effects, start, stop)
        for cell in range(start, stop):
            deviation = splat(item(weight, cell)) * (_effect(others, effects, cell) - mean)
            for f in range(others.shape[1]):
                place = np.int64(item(others, (cell, f))), 0
                store(out, place, load(out, place) + deviation)
    return out


@kernel
def _means(starts: Ints, others: np.ndarray, weight: Floats, effects: Floats) -> Floats:
    out = np.empty((len(starts) - 1, LANES))
    for level in range(len(out)):
        store(out, (level, 0), _mean(others, weight, effects, starts[level], starts[level + 1]))
    return out


@inline
def spread_weight(
    others: np.ndarray, weight: Floats, start: int, stop: int, by_level: Floats, met: Ints
) -> tuple[float, int]:
    """Adds some cells' weights to `by_level`, which must be zero, and lists their levels in `met`.

    Returns their total weight, and the length of that list.
    """
    total, found = 0.0, 0
    for cell in range(start, stop):
        total += item(weight, cell)
        for f in range(others.shape[1]):
            level = np.uint64(item(others, (cell, f)))
            if by_level[level] == 0 and item(weight, cell) > 0:
                met[found] = level
                found += 1
            by_level[level] += item(weight, cell)
    return total, found


@kernel
def _diagonal(starts: Ints, others: np.ndarray, weight: Floats, size: int) -> Floats:
    diagonal, by_level, met = np.zeros(size), np.zeros(size), np.empty(size, np.int64)
    for level in range(len(starts) - 1):
        total, found = spread_weight(others, weight, starts[level], starts[level + 1], by_level, met)
        for j in range(found):
            own = np.uint64(met[j])
            diagonal[own] += by_level[own] * (total - by_level[own]) / total
            by_level[own] = 0.0
    return diagonal
