"""Looks for good centres on a sample."""

from collections.abc import Callable, Iterable

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels import exact, threads
from duckclust.core.kernels.distance import nearest
from duckclust.core.kmeans.breathing import breathe
from duckclust.core.kmeans.line import optimal_cuts
from duckclust.core.kmeans.lloyd import Solution, descend
from duckclust.core.kmeans.seeding import seed_centers
from duckclust.core.rows import Block, Extent
from duckclust.core.sample import Sample

_STARTS = 12
_BREATHERS = 2  # How many of the best starts breathe.
_DEEPEST_BREATH = 5
_GAIN = 1e-4  # A breath that lowers the loss by a smaller share has failed.
_WORTH_THREADS = 1 << 15  # Cells times centres.


class Search:
    def __init__(self, sample: Sample, extent: Extent, max_iter: int, tolerance: float) -> None:
        self.sample, self.x, self.w = sample, sample.block.x, sample.block.w
        self.stop = threads.current().stop
        anchors = exact.grid(np.concatenate([extent.reach, [1.0]]) * self.w.max(), len(self.w))
        self.settings = extent.origin, anchors, max_iter, tolerance, self.stop

    def starts(self, k: int, count: int, spread_out: bool, seed: int) -> list[Solution]:
        """Plain starts, the best first."""

        def start(i: int) -> Solution:
            return self.descend(seed_centers(self.x, self.w, k, spread_out, _subseed(seed, i), self.stop))

        return ranked(self._each(start, range(count), k))

    def thorough(self, k: int, spread_out: bool, seed: int) -> list[Solution]:
        """Several starts, of which the best then breathe. The best first."""
        if k in (1, len(self.sample.x)):
            return self.starts(k, 1, spread_out, seed)
        found = self.starts(k, _STARTS, spread_out, seed)
        chosen = self.unlike(found, _BREATHERS)
        deeper = self._each(lambda i: self._breathe(chosen[i], _subseed(seed, -1 - i)), range(len(chosen)), k)
        return ranked([*deeper, *found])

    def on_line(self, k: int, column: int) -> Solution:
        """The optimum, for a sample that varies in one column."""
        x, w = self.sample.x, self.sample.w / self.w.max()
        cuts = optimal_cuts(x[:, column], w, k)[:-1]
        offsets = np.add.reduceat((x - x[0]) * w[:, None], cuts) / np.add.reduceat(w, cuts)[:, None]
        return Solution(x[0] + offsets, 0.0, 0, True)

    def unlike(self, solutions: list[Solution], most: int) -> list[Solution]:
        """The first few solutions, without those whose centres nearly repeat an earlier one's."""
        kept: list[Solution] = []
        for solution in solutions:
            if len(kept) < most and not any(self._alike(solution, other) for other in kept):
                kept.append(solution)
        return kept

    def descend(self, centers: Floats) -> Solution:
        found = Solution(*descend(self.x, self.w, centers, *self.settings))
        threads.checkpoint()
        return found

    def _alike(self, a: Solution, b: Solution) -> bool:
        if self.sample.complete:
            return a.inertia <= b.inertia * (1 + 1e-9)
        return bool(nearest(Block.of(a.centers).x, b.centers, False)[0].max() <= 0.02 * b.inertia / self.w.sum())

    def _breathe(self, best: Solution, seed: int) -> Solution:
        k = len(best.centers)
        depth, now, breaths = min(_DEEPEST_BREATH, k, len(self.sample.x) - k), best, 0
        while depth > 0:
            breaths += 1
            wide = self.descend(breathe(self.x, self.w, now.centers, depth, _subseed(seed, breaths)))
            now = self.descend(breathe(self.x, self.w, wide.centers, -depth, 0))
            depth -= now.inertia >= best.inertia * (1 - _GAIN)
            best = ranked([best, now])[0]
        return best

    def _each(self, function: Callable[[int], Solution], items: Iterable[int], k: int) -> list[Solution]:
        return threads.run(function, items) if self.x.size * k > _WORTH_THREADS else list(map(function, items))


def ranked(solutions: list[Solution]) -> list[Solution]:
    """By inertia. Near ties with the best keep their order, so that rounding cannot pick the winner."""
    level = min(solution.inertia for solution in solutions) * (1 + 1e-9)
    return sorted(solutions, key=lambda solution: max(solution.inertia, level))


def _subseed(seed: int, i: int) -> int:
    return (seed * 1_000_003 + i) % 2**63
