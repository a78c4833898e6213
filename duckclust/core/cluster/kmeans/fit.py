"""Chooses the search, and finishes its best results on all rows."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster import numbering
from duckclust.core.cluster.kmeans import narrow
from duckclust.core.cluster.kmeans.coreset import Coreset, cluster_variance, refine
from duckclust.core.cluster.kmeans.lloyd import Solution
from duckclust.core.cluster.kmeans.polish import Polisher
from duckclust.core.cluster.kmeans.search import Search, exact_1d, ranked, unlike
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.rows import Rows
from duckclust.core.data.sample import Reach, Sample, Sampler
from duckclust.core.kernels import threads
from duckclust.core.lazy import lazy
from duckclust.core.stats import moments
from duckclust.errors import NotEstimable, count

MOST_EXACT_1D = 1 << 21  # Distinct values up to which one feature is solved exactly.
_FEW_ROWS = 30_000  # Up to here it costs little to iterate until no row moves.
_SEARCH_ROWS, _TRIAL_ROWS = 6_000, 60_000
_ROUNDS = (12, 3), (3, 30)  # How many solutions enter each round, and for how many iterations.
_FINAL = 2, 2
_ROWS_AN_AXIS = 100  # In the sample that gives the principal axes.
_COMMON = 1 / 8  # A level with this share of an average cluster's weight is searched from the start.
_LEVELS_A_CLUSTER = 4
_SAFELY_LESS = 0.25


@dataclass(frozen=True)
class Settings:
    spread_out: bool = True  # k-means++, not random starts.
    starts: int | None = None  # None: the thorough search.
    max_iter: int = 300
    tol: float = 1e-4
    seed: int = 0
    spherical: bool = False  # Whether the rows are directions, and the centres must be too.


def fit(rows: Rows, ks: list[int], settings: Settings) -> list[Solution]:
    """A solution for each k that the distinct rows allow. The rows are scaled, and best stored."""
    if axes := narrow.axes_for(rows, max(ks)):
        whole = _Whole(rows, None, settings)
        if few := narrow.principal(
            rows, whole.sample(max(_SEARCH_ROWS, _ROWS_AN_AXIS * axes)), axes, settings.spherical
        ):
            return [whole.widen(few, found) for found in fit(few.rows, ks, _for_narrow(settings))]
    solver = _Solver(rows, ks, settings)
    require_distinct(len(solver.sample.x), min(ks))
    return [solver.solve(k) for k in ks if k <= len(solver.sample.x)]


def fit_coded(rows: Rows, layout: Layout, k: int, settings: Settings) -> Solution:
    """For scaled rows that keep their codes. The search takes more levels if a rare one may be worth a centre."""
    whole = _Whole(rows, layout, settings)
    shares = whole.levels.shares[whole.levels.ranked]
    for levels in (int(np.count_nonzero(shares * k >= _COMMON)), _LEVELS_A_CLUSTER * k):
        if not (levels or len(layout.dense)):
            continue
        few = whole.levels.commonest(levels)
        try:
            [found] = fit(few.rows, [k], _for_narrow(settings))
        except NotEstimable:
            continue
        # A centre on a level saves about half of its share. One more among d numbers saves 2 / (d k) of their loss.
        of_numbers = found.inertia / whole.weight - shares[:levels].sum() / 2
        worth = 2 * of_numbers / (max(len(layout.dense), 1) * k)
        if levels >= min(_LEVELS_A_CLUSTER * k, len(shares)) or shares[levels] / 2 < _SAFELY_LESS * worth:
            return whole.widen(few, found)
    return fit(rows.view(lambda block: block.replace(block.padded_x), extent=rows.extent), [k], settings)[0]


def resume(rows: Rows, layout: Layout | None, centers: Floats, settings: Settings) -> Solution:
    """Lloyd's iterations from these centres. Each of the new ones takes the place of the old one that it matches."""
    found = _Whole(rows, layout, settings).finish(Solution(centers, np.inf, 0, False))
    return dataclasses.replace(found, centers=found.centers[numbering.matching(centers, found.centers)])


def _for_narrow(settings: Settings) -> Settings:
    return dataclasses.replace(settings, max_iter=max(settings.max_iter // 2, 1))


class _Whole:
    """Finishes on all rows and columns from centres that were found elsewhere. `layout` is given if they keep codes."""

    def __init__(self, rows: Rows, layout: Layout | None, settings: Settings) -> None:
        self.rows, self.layout, self.settings = rows, layout, settings

    @lazy
    def levels(self) -> narrow.Levels:
        assert self.layout
        return narrow.Levels(self.rows, self.layout)

    @lazy
    def spread(self) -> moments.Spread:
        return moments.spread(self.rows)

    @property
    def weight(self) -> float:
        return self.levels.weight if self.layout else self.spread.weight

    def sample(self, size: int) -> Sample:
        return Sampler(self.rows, self.spread, self.settings.seed).draw(size)

    def widen(self, few: narrow.Narrow, found: Solution) -> Solution:
        iterations = min(found.iterations, self.settings.max_iter - 1)
        return self.finish(Solution(few.widen(found.centers), np.inf, iterations, False))

    def finish(self, found: Solution) -> Solution:
        """The tolerance follows the variance within clusters, so it is tightened for as long as that falls."""
        k, settings = len(found.centers), self.settings

        @functools.cache
        def spare() -> Block:
            sample = self.sample(max(_SEARCH_ROWS, 2 * k))
            require_distinct(len(sample.x), k)
            return sample.block

        polisher = Polisher(self.rows, spare, settings.spherical, coded=bool(self.layout))
        if self.rows.n <= _FEW_ROWS:
            return polisher.finish(found, settings.max_iter, 0.0)
        variances, used = self.levels.variances if self.layout else self.spread.sd**2, np.inf
        while found.iterations < settings.max_iter:
            wanted = cluster_variance(variances.sum(), found.inertia / self.weight, int((variances > 0).sum()))
            if wanted >= used / 2:
                break
            found, used = polisher.finish(found, settings.max_iter, settings.tol * wanted), wanted
        return found


def require_distinct(distinct: int, k: int) -> None:
    if distinct < k:
        raise NotEstimable(f"the features have {count(distinct, 'distinct row')}, but k is {k}.")


class _Solver:
    def __init__(self, rows: Rows, ks: list[int], settings: Settings) -> None:
        self.rows, self.settings = rows, settings
        self.varying = np.flatnonzero(rows.extent.high > rows.extent.low)
        self.is_1d = len(self.varying) == 1 and settings.starts is None and not settings.spherical
        # A large table can afford a longer search, unless it is to be searched for many k.
        self.effort = 1 if settings.starts or len(ks) > 1 else min(1 + rows.n // 250_000, 3)
        self.size = MOST_EXACT_1D if self.is_1d else max(self.effort * _SEARCH_ROWS, 128 * max(ks))
        self.sampler = Sampler(rows, moments.spread(rows), settings.seed)
        self.sample = sample = self.sampler.draw(self.size)
        self.whole = Polisher(rows, lambda: sample.block, settings.spherical)
        self._trials: dict[Reach | None, Polisher] = {}

    def solve(self, k: int) -> Solution:
        settings = self.settings
        if self.is_1d:
            return self.whole.finish(exact_1d(self.sample, k, self.varying[0]), settings.max_iter, 0.0)
        coreset = refine(self.sampler, self.sample, self.size, k)
        complete = coreset.sample.complete
        tolerance = settings.tol * coreset.variance
        search = Search(
            coreset.sample, self.rows.extent, settings.max_iter // 2, tolerance, settings.spherical, coreset.seeded
        )
        if settings.starts:
            found = search.starts(k, settings.starts, settings.spread_out, settings.seed)
            contenders = found[:1] if complete else found
            return ranked([self.whole.finish(start, settings.max_iter, tolerance) for start in contenders])[0]
        found = search.thorough(k, settings.spread_out, settings.seed, self.effort)
        best = found[0] if complete else self._successive_halving(found, coreset, search.weight)
        return self.whole.finish(best, settings.max_iter, 0.0 if complete or self.rows.n <= _FEW_ROWS else tolerance)

    def _successive_halving(self, found: list[Solution], coreset: Coreset, weight: float | None) -> Solution:
        """Solutions that the sample cannot tell apart meet on more rows, the better ones for longer.

        After Jamieson and Talwalkar (2016).
        """
        tolerance = self.settings.tol * coreset.variance / 4
        doubt = 2 / np.sqrt(len(coreset.sample.x))  # Wide, to allow for slow movers.
        for survivors, iterations in _ROUNDS:
            found = _contenders(found, doubt, survivors, weight)
            if len(found) == 1:
                return found[0]
            trial = self._trial(coreset)
            found = self._round(found, trial, iterations, tolerance)
            weight = trial.weight
        survivors, iterations = _FINAL  # For the doubt that a sample of the trial's size leaves.
        found = _contenders(found, 0.5 / np.sqrt(trial.rows.n), survivors, weight)
        if len(found) == 1 or trial is self.whole:
            return found[0]
        return self._round(found, self.whole, iterations, tolerance)[0]

    def _round(self, found: list[Solution], judge: Polisher, iterations: int, tolerance: float) -> list[Solution]:
        def run(start: Solution) -> Solution:
            return judge.finish(start, min(start.iterations + iterations, self.settings.max_iter), tolerance)

        return ranked(threads.run(run, found) if judge.rows.n <= 2 * _TRIAL_ROWS else list(map(run, found)))

    def _trial(self, coreset: Coreset) -> Polisher:
        """A larger sample, drawn only if the search leaves a doubt."""
        size = max(_TRIAL_ROWS, 4 * len(coreset.sample.x))
        if self.rows.n <= 2 * size:
            return self.whole
        if coreset.reach not in self._trials:
            larger = self.sampler.draw(size, coreset.reach)
            rows = Rows.of(larger.x, larger.w)
            self._trials = {coreset.reach: Polisher(rows, self.whole.spare, self.settings.spherical)}
        return self._trials[coreset.reach]


def _contenders(found: list[Solution], doubt: float, most: int, weight: float | None) -> list[Solution]:
    """The first few different solutions whose inertia is within that share of the best."""
    return unlike([s for s in found if s.inertia <= found[0].inertia * (1 + doubt)], most, weight)
