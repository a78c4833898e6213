"""Chooses the search, and finishes its best results on all rows."""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.cluster.kmeans.lloyd import Solution
from duckclust.core.cluster.kmeans.polish import Polisher
from duckclust.core.cluster.kmeans.search import Search, ranked, unlike
from duckclust.core.data import sample
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import threads
from duckclust.core.stats import moments
from duckclust.errors import NotEstimable, count

MOST_EXACT_1D = 1 << 21  # Distinct values up to which one feature is solved exactly.
_FEW_ROWS = 30_000  # Up to here it costs little to iterate until no row moves.
_SEARCH_ROWS, _TRIAL_ROWS = 6_000, 60_000
_ROUNDS = (12, 3), (3, 30)  # How many solutions enter each round, and for how many iterations.
_FINAL = 2, 2


@dataclass(frozen=True)
class Settings:
    spread_out: bool = True  # k-means++, not random starts.
    starts: int | None = None  # None: the thorough search.
    max_iter: int = 300
    tol: float = 1e-4
    seed: int = 0


def fit(rows: Rows, ks: list[int], settings: Settings) -> list[Solution]:
    """A solution for each k that the distinct rows allow, from one sample. The rows are scaled, and best stored."""
    solver = _Solver(rows, ks, settings)
    require_distinct(len(solver.sample.x), min(ks))
    return [solver.solve(k) for k in ks if k <= len(solver.sample.x)]


def require_distinct(distinct: int, k: int) -> None:
    if distinct < k:
        raise NotEstimable(f"the features have {count(distinct, 'distinct row')}, but k is {k}.")


class _Solver:
    def __init__(self, rows: Rows, ks: list[int], settings: Settings) -> None:
        self.rows, self.settings = rows, settings
        self.spread = moments.spread(rows)
        self.varying = np.flatnonzero(rows.extent.high > rows.extent.low)
        self.is_1d = len(self.varying) == 1 and settings.starts is None
        # A large table can afford a longer search, unless it is to be searched for many k.
        self.effort = 1 if settings.starts or len(ks) > 1 else min(1 + rows.n // 250_000, 3)
        size = MOST_EXACT_1D if self.is_1d else max(self.effort * _SEARCH_ROWS, 128 * max(ks))
        self.sample = sample.draw(rows, self.spread, size, settings.seed)
        self.tolerance = settings.tol * float(self.spread.sd @ self.spread.sd) / max(len(self.varying), 1)
        self.search = Search(self.sample, rows.extent, settings.max_iter // 2, self.tolerance)
        self.whole = Polisher(rows, self.sample.block)

    def solve(self, k: int) -> Solution:
        settings, complete = self.settings, self.sample.complete
        if self.is_1d:
            return self.whole.finish(self.search.exact_1d(k, self.varying[0]), settings.max_iter, 0.0)
        if settings.starts:
            found = self.search.starts(k, settings.starts, settings.spread_out, settings.seed)
            contenders = found[:1] if complete else found
            return ranked([self.whole.finish(start, settings.max_iter, self.tolerance) for start in contenders])[0]
        found = self.search.thorough(k, settings.spread_out, settings.seed, self.effort)
        best = found[0] if complete else self._successive_halving(found)
        tolerance = 0.0 if complete or self.rows.n <= _FEW_ROWS else self.tolerance
        return self.whole.finish(best, settings.max_iter, tolerance)

    def _successive_halving(self, found: list[Solution]) -> Solution:
        """Solutions that the sample cannot tell apart meet on more rows, the better ones for longer.

        After Jamieson and Talwalkar (2016).
        """
        judged_on, weight = len(self.sample.x), self.search.weight
        for stage, (survivors, iterations) in enumerate((*_ROUNDS, _FINAL)):
            is_final = stage == len(_ROUNDS)
            # The final is for doubts that a sample of the trial's size leaves; earlier rounds allow for slow movers.
            doubt = 1 + (0.5 / np.sqrt(self._trial.rows.n) if is_final else 2 / np.sqrt(judged_on))
            found = unlike([s for s in found if s.inertia <= found[0].inertia * doubt], survivors, weight)
            if len(found) == 1 or (is_final and self._trial is self.whole):
                break
            judge = self.whole if is_final else self._trial
            found = ranked(self._round(found, judge, iterations))
            weight = judge.weight
        return found[0]

    def _round(self, found: list[Solution], judge: Polisher, iterations: int) -> list[Solution]:
        def run(start: Solution) -> Solution:
            return judge.finish(start, min(start.iterations + iterations, self.settings.max_iter), self.tolerance / 4)

        return threads.run(run, found) if judge.rows.n <= 2 * _TRIAL_ROWS else list(map(run, found))

    @functools.cached_property
    def _trial(self) -> Polisher:
        """A larger sample, drawn only if the search leaves a doubt."""
        size = max(_TRIAL_ROWS, 4 * len(self.sample.x))
        if self.rows.n <= 2 * size:
            return self.whole
        larger = sample.draw(self.rows, self.spread, size, self.settings.seed)
        return Polisher(Rows.of(larger.x, larger.w), self.sample.block)
