"""Chooses the search, and finishes its best results on all rows."""

from dataclasses import dataclass

import numpy as np

from duckclust.core import moments, sample
from duckclust.core.kmeans.lloyd import Solution
from duckclust.core.kmeans.polish import Polisher
from duckclust.core.kmeans.search import Search, ranked
from duckclust.core.rows import Rows
from duckclust.errors import Unfit, count

MOST_ON_LINE = 1 << 21  # Distinct values up to which one feature is solved exactly.
_FEW_ROWS = 30_000  # Up to here it costs little to iterate until no row moves.
_FINALISTS = 4
_TRIAL_ITERATIONS = 2


@dataclass(frozen=True)
class Settings:
    spread_out: bool = True  # k-means++, not random starts.
    starts: int | None = None  # None: the thorough search.
    max_iter: int = 300
    tol: float = 1e-4
    seed: int = 0


def fit(rows: Rows, ks: list[int], settings: Settings) -> list[Solution]:
    """A solution for each k, from one sample. The rows are scaled, and best stored."""
    spread = moments.spread(rows)
    varying = np.flatnonzero(rows.extent.high > rows.extent.low)
    on_line = len(varying) == 1 and settings.starts is None
    # The thorough search must rank close rivals, which takes a larger sample than a plain start does.
    size = MOST_ON_LINE if on_line else max(4096, 128 * max(ks), min(rows.n // (128 if settings.starts else 32), 32768))
    drawn = sample.draw(rows, spread, size, settings.seed)
    require_distinct(len(drawn.x), min(ks))
    tolerance = settings.tol * float(spread.sd @ spread.sd) / max(len(varying), 1)
    search = Search(drawn, rows.extent, settings.max_iter // 2, tolerance)
    polisher = Polisher(rows, drawn.block)

    def solve(k: int) -> Solution:
        if on_line:
            return polisher.finish(search.on_line(k, varying[0]), settings.max_iter, 0.0)
        if settings.starts is None:
            best = _contest(search.thorough(k, settings.spread_out, settings.seed), search, polisher, settings)
            return polisher.finish(best, settings.max_iter, 0.0 if drawn.complete or rows.n <= _FEW_ROWS else tolerance)
        found = search.starts(k, settings.starts, settings.spread_out, settings.seed)
        contenders = found[:1] if drawn.complete else found
        return ranked([polisher.finish(start, settings.max_iter, tolerance) for start in contenders])[0]

    return [solve(k) for k in ks if k <= len(drawn.x)]


def require_distinct(distinct: int, k: int) -> None:
    if distinct < k:
        raise Unfit(f"the features have {count(distinct, 'distinct row')}, but k is {k}.")


def _contest(found: list[Solution], search: Search, polisher: Polisher, settings: Settings) -> Solution:
    """Solutions that the sample cannot tell apart each get a short trial on all rows."""
    if search.sample.complete:
        return found[0]
    doubt = 1 + 1.5 / np.sqrt(len(search.sample.x))
    finalists = search.unlike([s for s in found if s.inertia <= found[0].inertia * doubt], _FINALISTS)
    if len(finalists) == 1:
        return finalists[0]
    limits = [min(s.iterations + _TRIAL_ITERATIONS, settings.max_iter) for s in finalists]
    return ranked([polisher.finish(s, limit, 0.0) for s, limit in zip(finalists, limits, strict=True)])[0]
