"""Steers the swap search: many cheap starts, then passes over all rows until no swap is left.

A pass prices every distinct row, so it takes time in the square of their number, and there are usually
two to six. The starts try only a pool of the rows, which makes each a fraction of a pass.
The rdists of wide rows are stored if the budget allows, which changes no bit of the result.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.kmeans.fit import require_distinct
from duckclust.core.cluster.medoids import swaps
from duckclust.core.data.block import Block
from duckclust.core.kernels import exact, pairwise, threads
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.distinct import distinct
from duckclust.core.kernels.rng import uniforms
from duckclust.errors import DuckclustError

MOST_DISTINCT = 500_000
_STARTS = 12, 24  # The fewest and the most. Large clusters get more, as a start is then a small share of a pass.
_FINALISTS = 3
_DOUBT = 0.005  # A start whose loss is higher by a smaller share may still win once it is finished.
_PIECE_CELLS = 1 << 22  # Candidates times rows times features, for one call of the kernel.
_WORTH_TABLE = 12  # Features.
_WORTH_THREADS = 1 << 12  # Rows times features.


@dataclass(frozen=True)
class Medoids:
    centers: Floats  # Scaled.
    loss: float
    equal_to: Ints  # For each row, the centre that it equals, or -1.


@dataclass(frozen=True)
class _Solution:
    medoids: Ints
    loss: float


def fit(x: Floats, w: Floats, k: int, metric: Metric, seed: int, room: float) -> Medoids:
    """For scaled rows, with `room` bytes to spare. No swap of a medoid for another row lowers the result's loss."""
    unique, inverse = distinct(x)
    require_distinct(len(unique), k)
    if len(unique) > MOST_DISTINCT:
        raise DuckclustError(
            f"k-medoids takes at most {MOST_DISTINCT:,} distinct rows, and there are {len(unique):,}. "
            "Use kmeans, or fit a sample and score the rest with assign."
        )
    points, table = unique, np.empty((0, 0))
    if x.shape[1] >= _WORTH_TABLE and 8 * len(unique) ** 2 <= room:
        points, table = np.arange(float(len(unique)))[:, None], pairwise.square(unique, metric.l1)
    found = _Search(points, exact.sums_by(inverse, w, len(unique)), k, swaps.Ruler.of(metric, table), seed).best()
    medoids, place = np.sort(found.medoids), np.full(len(unique), -1)
    place[medoids] = np.arange(k)
    return Medoids(unique[medoids], found.loss, place[inverse])


class _Search:
    def __init__(self, x: Floats, w: Floats, k: int, ruler: swaps.Ruler, seed: int) -> None:
        self.x, self.w, self.k, self.ruler, self.seed = x, w, k, ruler, seed
        self.block, self.everyone = Block.of(x, w), np.arange(len(x))
        self.pool_size = max(int(4 * len(x) ** 0.5), 16 * k)

    def best(self) -> _Solution:
        if self.k == len(self.x):
            return _Solution(self.everyone, 0.0)
        numbers = range(np.clip(len(self.x) // (24 * self.k), *_STARTS) if self.k > 1 else 1)
        found = threads.run(self._start, numbers) if self.x.size > _WORTH_THREADS else list(map(self._start, numbers))
        best, *rivals = _different(found)[:_FINALISTS]
        best = self._finish(best)
        for rival in rivals:
            if rival.loss < best.loss * (1 + _DOUBT):
                best = _different([best, self._finish(rival)])[0]
        return best

    def _start(self, number: int) -> _Solution:
        """From random medoids: first with random candidates, then with those around the medoids found."""
        drawn = self._draw(number)
        rough = self._swap(drawn[: self.k], drawn)
        rdists, labels, _ = self._nearest(rough.medoids)[:, : len(self.x)]
        labels = labels.astype(np.int64)
        typical = np.bincount(labels, rdists) / np.maximum(np.bincount(labels), 1)
        remoteness = np.round(rdists / np.maximum(typical, 1e-300)[labels], 8)  # Rounding must not order ties.
        return self._swap(rough.medoids, _least(remoteness, self.pool_size))

    def _nearest(self, medoids: Ints) -> Floats:
        return swaps.nearest(self.block.padded_x, self.x[medoids], self.ruler)

    def _draw(self, start: int) -> Ints:
        """A pool of different rows, drawn by weight (Efraimidis and Spirakis, 2006)."""
        keys = -np.log(uniforms(self.seed, 1, self.everyone + (start << 32))[0]) / self.w
        return _least(keys, self.pool_size)

    def _swap(self, medoids: Ints, candidates: Ints) -> _Solution:
        arrays = self.block.padded_x, self.block.padded_w, self.x, medoids, candidates
        found = swaps.faster_pam(*arrays, self.ruler, threads.current().stop)
        threads.checkpoint()
        return _Solution(*found)

    def _finish(self, solution: _Solution) -> _Solution:
        """Swap until no row at all improves it. After each pass, the rows that priced best are the candidates."""
        while True:
            changes = np.round(self._price_all(solution.medoids) / (solution.loss or 1.0), 10)
            promising = _least(changes, self.pool_size)
            better = self._swap(solution.medoids, promising) if changes.min() < 0 else solution
            if better.loss >= solution.loss:
                return solution
            solution = better

    def _price_all(self, medoids: Ints) -> Floats:
        found = self._nearest(medoids)
        state = swaps.arrange(self.block.padded_x, self.block.padded_w, found, self.k, self.ruler.form)

        def piece(start: int, stop: int) -> Floats:
            return swaps.price(*state, self.x, self.everyone[start:stop], self.ruler)[0]

        return np.concatenate(threads.ranges(piece, len(self.x), max(_PIECE_CELLS // self.x.size // 4, 1) * 4))


def _different(solutions: list[_Solution]) -> list[_Solution]:
    """By loss, keeping only the first of those that tie."""
    kept: list[_Solution] = []
    for solution in solutions:
        if all(abs(solution.loss - other.loss) > swaps.TIE * other.loss for other in kept):
            kept.append(solution)
    return sorted(kept, key=lambda solution: solution.loss)


def _least(values: Floats, most: int) -> Ints:
    """Where the least values are, in ascending order and then by place."""
    if most >= len(values):
        return np.argsort(values, kind="stable")
    low = np.flatnonzero(values <= np.partition(values, most)[most])
    return low[np.argsort(values[low], kind="stable")[:most]]
