"""Looks for good centres on a sample."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster.kmeans import polish
from duckclust.core.cluster.kmeans.breathing import breathe
from duckclust.core.cluster.kmeans.exact_1d import optimal_cuts
from duckclust.core.cluster.kmeans.hartigan import hartigan
from duckclust.core.cluster.kmeans.lloyd import Solution, lloyd
from duckclust.core.cluster.kmeans.seeding import seed_centers, subseed
from duckclust.core.data.block import Block
from duckclust.core.data.parts import LocalParts
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.data.sample import Sample
from duckclust.core.kernels import exact, threads
from duckclust.core.kernels.distance import nearest
from duckclust.core.kernels.screen import Screen

R = TypeVar("R")

_FIRST_STARTS, _MORE_STARTS = 8, 12  # More are made unless nearly all the first agree.
_MANY_CLUSTERS, _FEW_STARTS = 100, 2  # The luck of a start evens out over so many centres.
_BREATHERS = 3  # How many of the best starts breathe.
_PROMISING = 1.05  # Starts that are worse than the best by more do not.
_DEEPEST_BREATH = 5
_FEW_A_CLUSTER = 40
_MOST_HARTIGAN = 20_000  # Rows times centres.
_HEAVY_SHARE = 0.005  # Tails are heavy if one row has this share of the loss,
_HEAVY_ROWS = 30  # and as much as this many average rows.
_GAIN = 1e-4  # A breath that lowers the loss by a smaller share has failed.
_WORTH_THREADS, _WORTH_BOUNDS = 1 << 15, 3 << 20  # Cells times centres.


class Search:
    def __init__(
        self,
        sample: Sample,
        extent: Extent,
        max_iter: int,
        tolerance: float,
        spherical: bool = False,
        seeded: dict[int, Floats] | None = None,
    ) -> None:
        """`seeded` has, by seed, the centres that k-means++ has found on this sample already."""
        self.sample = sample
        self.seeded = seeded or {}
        self.x, self.w = sample.block.padded_x, sample.block.padded_w
        self.max_iter, self.tolerance, self.spherical = max_iter, tolerance, spherical
        self.extent = Extent(extent.low, extent.high, float(self.w.max()))
        # For `unlike`. On a complete sample the losses are exact, so only true repeats may go.
        self.weight = None if sample.complete else float(self.w.sum())
        self.stop = threads.current().stop
        anchors = exact.grid(np.concatenate([extent.reach, [1.0]]) * self.w.max(), len(self.w))
        self.settings = extent.origin, anchors, max_iter, tolerance, self.stop, spherical

    def starts(self, k: int, count: int, spread_out: bool, seed: int) -> list[Solution]:
        """Plain starts, the best first."""

        def start(i: int) -> Solution:
            own = subseed(seed, i)
            if spread_out and own in self.seeded:
                return self.lloyd(self.seeded[own])
            return self.lloyd(seed_centers(self.x, self.w, k, spread_out, own, self.stop))

        return ranked(self._each(start, range(count), k))

    def thorough(self, k: int, spread_out: bool, seed: int, effort: int) -> list[Solution]:
        """Several starts, of which the best then breathe. The best first."""
        if k in (1, len(self.sample.x)):
            return self.starts(k, 1, spread_out, seed)
        if k >= _MANY_CLUSTERS and len(self.sample.x) > _FEW_A_CLUSTER * k:
            return self._deepened(self.starts(k, _FEW_STARTS, spread_out, seed), _FEW_STARTS, seed)
        found = self.starts(k, _FIRST_STARTS, spread_out, seed)
        tiny = len(self.sample.x) <= _FEW_A_CLUSTER * k
        disputed = found[-2].inertia > found[0].inertia * (1 + _GAIN)
        heavy_tailed = disputed and not tiny and self._is_heavy_tailed(found[0])
        if disputed or tiny:
            more = _MORE_STARTS * (1 if self.sample.complete else 1 + effort)
            found = ranked(found + self.starts(k, more, spread_out, subseed(seed, -100)))
        if tiny:  # Greedy starts are too alike here.
            found = ranked(found + self.starts(k, _MORE_STARTS, False, seed))
        cheap = self.sample.complete and len(self.sample.x) * k <= _MOST_HARTIGAN
        if heavy_tailed or (tiny and cheap):
            found = self._with_hartigan(found, 2 * _MORE_STARTS)
        found = self._deepened(found, _BREATHERS + effort - 1, seed)
        return self._with_hartigan(found, _BREATHERS) if heavy_tailed or cheap else found

    def _deepened(self, found: list[Solution], most: int, seed: int) -> list[Solution]:
        """With all that the best few meet as they breathe."""
        close = [s for s in found if s.inertia <= found[0].inertia * _PROMISING]
        chosen, k = unlike(close, most, self.weight), len(found[0].centers)
        deeper = self._each(lambda i: self._breathe(chosen[i], subseed(seed, -1 - i)), range(len(chosen)), k)
        return ranked([solution for chain in deeper for solution in chain] + found)

    def lloyd(self, centers: Floats) -> Solution:
        if self.x.size * len(centers) >= _WORTH_BOUNDS and centers.size >= polish.WORTH_BOUNDS:
            return self._lloyd_with_bounds(centers)
        found = Solution(*lloyd(self.x, self.w, centers, *self.settings))
        threads.checkpoint()
        return found

    def _lloyd_with_bounds(self, centers: Floats) -> Solution:
        """Each run has its own memory of the block, and all share the screen."""
        whole = self.sample.block
        block = dataclasses.replace(whole, memo=dict(whole.memo))
        rows = Rows(LocalParts.of([block]), block.n, len(self.x), known_extent=self.extent)
        polisher = polish.Polisher(rows, lambda: whole, self.spherical)
        found = polisher.finish(Solution(centers, np.inf, 0, False), self.max_iter, self.tolerance)
        if Screen in block.memo:
            whole.memo[Screen] = block.memo[Screen]
        return found

    def _with_hartigan(self, found: list[Solution], most: int) -> list[Solution]:
        """The best few improved by Hartigan's moves, which pay where single rows matter."""

        def improve(i: int) -> Solution:
            return self.lloyd(hartigan(self.sample.x, self.sample.w, chosen[i].centers))

        chosen = unlike(found, most)
        return ranked(self._each(improve, range(len(chosen)), len(found[0].centers)) + found)

    def _is_heavy_tailed(self, solution: Solution) -> bool:
        losses = self.w * nearest(self.x, solution.centers, False)[0]
        return bool(losses.max() > solution.inertia * max(_HEAVY_SHARE, _HEAVY_ROWS / len(self.sample.x)))

    def _breathe(self, best: Solution, seed: int) -> list[Solution]:
        """Every solution met on the way, since a sample may rank them wrongly."""
        k = len(best.centers)
        depth = min(_DEEPEST_BREATH, k, len(self.sample.x) - k)
        now = best
        met: list[Solution] = []
        while depth > 0:
            wide = self.lloyd(breathe(self.x, self.w, now.centers, depth, subseed(seed, len(met) + 1)))
            now = self.lloyd(breathe(self.x, self.w, wide.centers, -depth, 0))
            if now.inertia >= best.inertia * (1 - _GAIN):
                depth -= 1
            best = ranked([best, now])[0]
            met.append(now)
        return met

    def _each(self, function: Callable[[int], R], items: Iterable[int], k: int) -> list[R]:
        return threads.run(function, items) if self.x.size * k > _WORTH_THREADS else list(map(function, items))


def exact_1d(sample: Sample, k: int, column: int) -> Solution:
    """The optimum, for a sample that varies in one column."""
    x, w = sample.x, sample.w / sample.w.max()
    cuts = optimal_cuts(x[:, column], w, k)[:-1]
    offsets = np.add.reduceat((x - x[0]) * w[:, None], cuts) / np.add.reduceat(w, cuts)[:, None]
    return Solution(x[0] + offsets, 0.0, 0, True)


def unlike(solutions: list[Solution], most: int, weight: float | None = None) -> list[Solution]:
    """The first few of ranked solutions, without repeats. Given the rows' total weight, near repeats go too."""

    def alike(a: Solution, b: Solution) -> bool:
        if a.inertia <= b.inertia * (1 + 1e-9):
            return True
        if weight is None:
            return False
        return bool(nearest(Block.of(a.centers).padded_x, b.centers, False)[0].max() <= 0.02 * b.inertia / weight)

    kept: list[Solution] = []
    for solution in solutions:
        if len(kept) < most and not any(alike(solution, other) for other in kept):
            kept.append(solution)
    return kept


def ranked(solutions: list[Solution]) -> list[Solution]:
    """By inertia. Near ties with the best keep their order, so that rounding cannot pick the winner."""
    level = min(solution.inertia for solution in solutions) * (1 + 1e-9)
    return sorted(solutions, key=lambda solution: max(solution.inertia, level))
