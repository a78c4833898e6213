"""Finds the best mixture of k classes.

Many starts run on a sample, the better ones for longer. The best is then improved by moving classes: one is dropped
and another split in two (after Ueda, Nakano, Ghahramani and Hinton, 2000). Close rivals meet on all rows, and the
winner is iterated there to the end.
"""

from dataclasses import dataclass, replace

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.lazy import lazy
from duckclust.core.mixture.draws import draws
from duckclust.core.mixture.em import Em, Run
from duckclust.core.mixture.table import Table
from duckclust.errors import NotEstimable, count

_SAMPLE_ROWS = 5_000
_STARTS = 24
_FIRST_STARTS, _AGREEING = 8, 3  # So many are tried first, and so many of those must agree.
_CLEAR_LEAD = 0.02  # In the log-likelihood of one row.
_PARAMETERS_AT_ONCE = 50_000
_RIVALS = 3
_ROUNDS = (9, 8), (21, _RIVALS), (90, _RIVALS)  # The steps of each round, and how many mixtures go on from it.
_MOVES, _NEWCOMERS, _MOST_MOVE_ROUNDS = 12, 16, 4
_SETTLED = 0.01  # A gain in log-likelihood that is not worth another cycle while mixtures are compared.
_TRIFLE = 0.5  # One that is not worth more moves, or more passes over a large table.
_TRIAL_STEPS, _TRIAL_GROWTH = 30, 8  # The most of those passes, and the size of the larger sample over the first.
_TOL_A_ROW, _MOST_TOL = 1e-7, 0.1
_POLISH, _STILL = 300, 1e-10  # On a small table, so many more steps may bring a fit this near to rest.
_EMPTY = 0.01  # Rows of the table, at their mean weight.


@dataclass(frozen=True)
class Settings:
    k: int | None = None
    max_k: int = 5
    starts: int | None = None  # None: the thorough search.
    max_iter: int = 2000
    tol: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Mixture:
    """A fit. Its log-likelihoods are those of the working columns."""

    theta: Floats  # (classes, width)
    rows: Floats  # By class: the sum of its weighted posteriors.
    log_likelihood: float
    credited: float  # The same, less what classes on few rows or on ties owe to their sharpness.
    has_empty: bool
    iterations: int
    converged: bool

    @property
    def k(self) -> int:
        return len(self.theta)

    def ordered(self, order: Ints) -> "Mixture":
        return replace(self, theta=self.theta[order], rows=self.rows[order])


def sample_of(table: Table, parameters: int, seed: int) -> Table:
    return table.sample(max(_SAMPLE_ROWS, min(20 * parameters, 10 * _SAMPLE_ROWS)), draws(seed, 1).item())


@dataclass(frozen=True)
class Search:
    em: Em
    table: Table
    sample: Table
    settings: Settings

    def _least_rows(self, k: int) -> int:
        return self.em.family.least_rows(k) + (k - 1) * (self.em.gates - 1)

    def has_room(self, k: int) -> bool:
        return self.table.n >= self._least_rows(k) and self.table.units >= k

    def exactly(self, k: int) -> Mixture:
        if self.table.n < (least := self._least_rows(k)):
            raise NotEstimable(f"{count(self.table.n, 'row')} cannot fit {count(k, 'class')}: it takes {least:,}.")
        if self.table.units < k:
            raise NotEstimable(f"{count(self.table.units, 'unit')} cannot fill {count(k, 'class')}.")
        found = self.finish(self.rough(k))
        if found.has_empty:
            raise NotEstimable(f"a class emptied in the best fit, so the rows hold fewer than {k} classes. Lower k.")
        return found

    def rough(self, k: int) -> Mixture:
        """The best mixture that the search finds, near enough to its optimum to be compared."""
        found = self._undisputed(k) or self._thorough(k)
        return found[0] if self.sample is self.table else self._on_more_rows(found)

    def _undisputed(self, k: int) -> list[Mixture]:
        """The mixture that several of a few starts reach, unless another start or a move comes near it."""
        if k == 1 or self.settings.starts or self._afforded(k, _STARTS) < _STARTS:
            return []
        tried = self._first_round(self._starts(k, _FIRST_STARTS))
        [best] = _ranked(tried, 1)
        if best.has_empty or sum(_alike(best, own) for own in tried) < _AGREEING:
            return []
        tried += self._first_round(self._changes(best, 0))
        least = best.credited - _CLEAR_LEAD * best.rows.sum()
        close = _ranked([own for own in tried if own.credited > least], len(tried))
        found = self._race(np.array([own.theta for own in close]), _ROUNDS[1:])
        return found if len(found) == 1 and found[0].credited < best.credited + _TRIFLE else []

    def _first_round(self, theta: Floats) -> list[Mixture]:
        return self._mixtures(self.em.iterate(self.sample, theta, min(_ROUNDS[0][0], self.settings.max_iter), _SETTLED))

    def _thorough(self, k: int) -> list[Mixture]:
        found = self._race(self._starts(k, 1 if k == 1 else self.settings.starts or self._afforded(k, _STARTS)))
        for turn in range(0 if k == 1 or self.settings.starts else _MOST_MOVE_ROUNDS):
            best = found[0]
            found = _ranked(found + self._race(self._changes(best, turn)), _RIVALS)
            if found[0].credited < best.credited + _TRIFLE:
                break
        return found

    def _starts(self, k: int, count: int) -> Floats:
        return self.em.joined(*self.em.family.starts(self.sample.first, k, count, self.settings.seed))

    def _changes(self, best: Mixture, turn: int) -> Floats:
        return np.concatenate([self._moves(best, turn), *self._arrivals(best, turn)])

    def _on_more_rows(self, found: list[Mixture]) -> Mixture:
        """Close rivals meet on a larger sample. For BIC, the winner then needs its likelihood on all rows."""
        doubt = 5 * np.sqrt(self.em.parameters(found[0].k))  # A lead that the sample may owe to chance.
        rivals = np.array([own.theta for own in found if own.credited > found[0].credited - doubt])
        steps, given = min(_TRIAL_STEPS, self.settings.max_iter), self.settings.k is not None
        if given and (self.settings.starts == 1 or found[0].k == 1):
            return found[0]
        best = self._run(self._trial, rivals, steps, _TRIFLE)[0]
        if given or self._trial is self.table:
            return best
        return self._run(self.table, best.theta[None], steps, _TRIFLE)[0]

    @lazy
    def _trial(self) -> Table:
        size, offset = _TRIAL_GROWTH * self.sample.n, draws(self.settings.seed + 1, 1).item()
        return self.table if self.table.n <= 3 * size else self.table.sample(size, offset)

    def _afforded(self, k: int, starts: int) -> int:
        """Fewer for a mixture with very many parameters."""
        return int(np.clip(_PARAMETERS_AT_ONCE // self.em.parameters(k), 4, starts))

    def _race(self, theta: Floats, rounds: tuple[tuple[int, int], ...] = _ROUNDS) -> list[Mixture]:
        """Successive halving on the sample."""
        for steps, survivors in rounds:
            found = _ranked(self._run(self.sample, theta, min(steps, self.settings.max_iter), _SETTLED), survivors)
            theta = np.array([own.theta for own in found])
        return found

    def _moves(self, best: Mixture, turn: int) -> Floats:
        """Starts in which one class is gone and another is split, the small going first and the large splitting."""
        ranks = np.argsort(best.rows, kind="stable")
        pairs = [(a, b) for a in range(best.k) for b in range(best.k) if a != b]
        pairs.sort(key=lambda pair: pair[0] - pair[1])
        moves = self._afforded(best.k, _MOVES)
        gone, parent = ranks[np.array([pairs[(turn * moves + i) % len(pairs)] for i in range(moves)]).T]
        theta, each = np.repeat(best.theta[None], moves, axis=0), np.arange(moves)
        halves = self.em.family.split(self.em.own(best.theta[parent]), self.settings.seed + turn + 1)
        theta[each, parent, 0] -= np.log(2)
        theta[each, gone] = theta[each, parent]
        self.em.own(theta)[each, parent], self.em.own(theta)[each, gone] = halves[:, 0], halves[:, 1]
        return theta

    def _arrivals(self, best: Mixture, turn: int) -> list[Floats]:
        """Starts in which the smallest class gives way to a newcomer."""
        wanted = self._afforded(best.k, _NEWCOMERS)
        newcomers = self.em.family.newcomers(self.sample.first, wanted, self.settings.seed + turn)
        if not len(newcomers):
            return []
        theta, gone = np.repeat(best.theta[None], wanted, axis=0), int(best.rows.argmin())
        theta[:, gone] = best.theta[best.rows.argmax()]
        theta[:, gone, 0] -= 2  # About a seventh of the largest class's share.
        self.em.own(theta)[:, gone] = newcomers
        return [theta]

    def finish(self, start: Mixture) -> Mixture:
        most, tol = self.settings.max_iter, self.settings.tol
        tol = min(_TOL_A_ROW * self.table.n, _MOST_TOL) if tol is None else tol
        run = self.em.iterate(self.table, start.theta[None], most, gain=tol or -np.inf, still=_STILL if tol else 0.0)
        if run.converged and self.sample is self.table:
            rest = self.em.iterate(self.table, run.theta, min(_POLISH, most - run.steps), still=_STILL)
            run = replace(rest, steps=run.steps + rest.steps, converged=True)
        return self._mixtures(run)[0]

    def _run(self, table: Table, theta: Floats, steps: int, gain: float) -> list[Mixture]:
        return _ranked(self._mixtures(self.em.iterate(table, theta, steps, gain=gain)), len(theta))

    def _mixtures(self, run: Run) -> list[Mixture]:
        """A class on a few rows or on a heap of ties can be as sharp as it likes, which would win any comparison.
        So it is credited with no higher a peak than the widest of the others."""
        own, family = self.em.own(run.theta), self.em.family
        suspect, peak = family.is_thin(run.rows) | family.on_heap(own, run.rows), family.densities(own).constants
        widest = np.where(suspect & ~suspect.all(axis=1, keepdims=True), np.inf, peak).min(axis=1, keepdims=True)
        credited = run.log_likelihood - (suspect * run.rows * np.maximum(peak - widest, 0.0)).sum(axis=1)
        has_empty = run.rows.min(axis=1) / run.rows.sum(axis=1) < _EMPTY / self.table.n
        each = zip(run.theta, run.rows, run.log_likelihood, credited, has_empty, strict=True)
        return [Mixture(*fields, run.steps, run.converged) for fields in each]


def _ranked(found: list[Mixture], most: int) -> list[Mixture]:
    """The best few, without repeats. Near ties keep their order, so that rounding cannot pick the winner."""
    merit = np.array([own.credited / own.rows.sum() - 1e6 * own.has_empty for own in found])
    kept: list[Mixture] = []
    for i in np.argsort(-np.round(merit, 9), kind="stable"):
        if len(kept) < most and not any(_alike(found[i], other) for other in kept):
            kept.append(found[i])
    return kept


def _alike(a: Mixture, b: Mixture) -> bool:
    n = a.rows.sum()
    return abs(a.credited - b.credited) < 2e-5 * n and np.abs(np.sort(a.rows) - np.sort(b.rows)).max() < 0.01 * n
