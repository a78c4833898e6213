"""Finds the best mixture of k classes, and the best k.

Many starts run on a sample, the better ones for longer. The best is then improved by moving classes: one is dropped
and another split in two (after Ueda, Nakano, Ghahramani and Hinton, 2000). Close rivals meet on all rows, and the
winner is iterated there to the end.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.rng import uniforms
from duckclust.core.lazy import lazy
from duckclust.core.mixture.em import Em, Run
from duckclust.core.mixture.table import Table
from duckclust.errors import NotEstimable, count

_SAMPLE_ROWS = 5_000
_STARTS = 24
_PARAMETERS_AT_ONCE = 50_000
_ROUNDS = (9, 8), (21, 3), (90, 3)  # The steps of each round, and how many mixtures go on from it.
_MOVES, _NEWCOMERS, _MOST_MOVE_ROUNDS = 12, 16, 4
_SETTLED = 0.01  # A gain in log-likelihood that is not worth another cycle while mixtures are compared.
_POLISH, _STILL = 300, 1e-10  # On a small table, so many more steps may bring a fit this near to rest.
_CLOSE_BIC = 6.0  # A k within this of the best is finished before it is judged.
_EMPTY = 0.5  # Rows.


@dataclass(frozen=True)
class Settings:
    k: int | None = None
    max_k: int = 5
    starts: int | None = None  # None: the thorough search.
    max_iter: int = 2000
    tol: float = 1e-4
    seed: int = 0


@dataclass(frozen=True)
class Mixture:
    """A fit. Its log-likelihoods are those of the working columns."""

    theta: Floats  # (classes, width)
    rows: Floats  # By class: the sum of its weighted posteriors.
    log_likelihood: float
    credited: float  # The same, less what classes on few rows or on ties owe to their sharpness.
    iterations: int
    converged: bool

    @property
    def k(self) -> int:
        return len(self.theta)

    def ordered(self, order: Ints) -> "Mixture":
        return replace(self, theta=self.theta[order], rows=self.rows[order])


def normals(seed: int, *shape: int) -> Floats:
    """Standard normal draws."""
    return special.ndtri(draws(seed, *shape))


def draws(seed: int, *shape: int) -> Floats:
    """Uniform draws between 0 and 1."""
    return uniforms(seed % 2**63, 1, np.arange(np.prod(shape))).reshape(shape)


def sample_of(table: Table, parameters: int, seed: int) -> Table:
    return table.sample(max(_SAMPLE_ROWS, min(20 * parameters, 10 * _SAMPLE_ROWS)), draws(seed, 1).item())


def bic(em: Em, table: Table, k: int, log_likelihood: float) -> float:
    """Schwarz's (1978). Unequal weights count as the fewer equal rows that they are worth."""
    return -2 * log_likelihood / table.design_effect + em.parameters(k) * np.log(table.n / table.design_effect)


@dataclass(frozen=True)
class Search:
    em: Em
    table: Table
    sample: Table
    settings: Settings

    def best(self) -> tuple[Mixture, list[str]]:
        """With notes on the choice of k."""
        if self.settings.k:
            return self._exactly(self.settings.k), []
        ks = [k for k in range(1, self.settings.max_k + 1) if k == 1 or self._has_room(k)]
        fits = [self._exactly(1)]
        for k in ks[1:]:
            threads.checkpoint((k - 1) / len(ks))
            fits.append(self._rough(k))
        bound = min(map(self._credited_bic, fits)) + _CLOSE_BIC
        fits = [self._finish(fit) if fit.k > 1 and self._credited_bic(fit) <= bound else fit for fit in fits]
        chosen = min(fits, key=self._credited_bic)
        return chosen, self._notes(chosen, fits)

    def beats_one(self, fit: Mixture) -> bool:
        """Whether it has a better BIC than one class."""
        return self._credited_bic(fit) < self._one_class_bic

    @lazy
    def _one_class_bic(self) -> float:
        return self._credited_bic(self._exactly(1))

    def _notes(self, chosen: Mixture, fits: list[Mixture]) -> list[str]:
        lowest = min(fits, key=lambda fit: bic(self.em, self.table, fit.k, fit.log_likelihood))
        if lowest.k != chosen.k:
            return [f"k = {lowest.k} has a lower BIC, but only through a class that has few rows or sits on ties"]
        if chosen.k == self.settings.max_k > 1:
            return ["the best k is max_k, so more classes may fit better"]
        if chosen.k == len(fits) < self.settings.max_k:
            few = "rows" if self.table.units == self.table.n else "rows or units"
            return [f"too few {few} to try more than {count(chosen.k, 'class')}"]
        return []

    def _least_rows(self, k: int) -> int:
        return self.em.family.least_rows(k) + (k - 1) * (self.em.gates - 1)

    def _has_room(self, k: int) -> bool:
        return self.table.n >= self._least_rows(k) and self.table.units >= k

    def _credited_bic(self, fit: Mixture) -> float:
        return bic(self.em, self.table, fit.k, fit.credited) if fit.rows.min() >= _EMPTY else np.inf

    def _exactly(self, k: int) -> Mixture:
        if self.table.n < (least := self._least_rows(k)):
            raise NotEstimable(f"{count(self.table.n, 'row')} cannot fit {count(k, 'class')}: it takes {least:,}.")
        if self.table.units < k:
            raise NotEstimable(f"{count(self.table.units, 'unit')} cannot fill {count(k, 'class')}.")
        found = self._finish(self._rough(k))
        if found.rows.min() < _EMPTY:
            raise NotEstimable(f"a class emptied in the best fit, so the rows hold fewer than {k} classes. Lower k.")
        return found

    def _rough(self, k: int) -> Mixture:
        """The best mixture that the search finds, near enough to its optimum to be compared."""
        starts = 1 if k == 1 else self.settings.starts or self._afforded(k, _STARTS)
        theta = self.em.joined(*self.em.family.starts(self.sample.first, k, starts, self.settings.seed))
        found = self._race(theta)
        for turn in range(0 if k == 1 or self.settings.starts else _MOST_MOVE_ROUNDS):
            before = found[0].credited
            found = _ranked(
                found + self._race(np.concatenate([self._moves(found[0], turn), *self._arrivals(found[0], turn)])), 3
            )
            if found[0].credited < before + 0.5:
                break
        if self.sample is self.table:
            return found[0]
        doubt = 5 * np.sqrt(self.em.parameters(k))
        rivals = np.array([own.theta for own in found if own.credited > found[0].credited - doubt])
        if len(rivals) == 1 and self.settings.k:
            return found[0]
        return self._run(self.table, rivals, min(30, self.settings.max_iter), gain=50 * _SETTLED)[0]

    def _afforded(self, k: int, starts: int) -> int:
        """Fewer for a mixture with very many parameters."""
        return int(np.clip(_PARAMETERS_AT_ONCE // self.em.parameters(k), 4, starts))

    def _race(self, theta: Floats) -> list[Mixture]:
        """Successive halving on the sample."""
        for steps, survivors in _ROUNDS:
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
        count = self._afforded(best.k, _NEWCOMERS)
        newcomers = self.em.family.newcomers(self.sample.first, count, self.settings.seed + turn)
        if not len(newcomers):
            return []
        theta, gone = np.repeat(best.theta[None], count, axis=0), int(best.rows.argmin())
        theta[:, gone] = best.theta[best.rows.argmax()]
        theta[:, gone, 0] -= 2
        self.em.own(theta)[:, gone] = newcomers
        return [theta]

    def _finish(self, start: Mixture) -> Mixture:
        most, tol = self.settings.max_iter, self.settings.tol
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
        own = self.em.own(run.theta)
        family = self.em.family
        suspect, peak = family.is_thin(run.rows) | family.on_heap(own, run.rows), family.densities(own).constants
        widest = np.where(suspect & ~suspect.all(axis=1, keepdims=True), np.inf, peak).min(axis=1, keepdims=True)
        credited = run.log_likelihood - (suspect * run.rows * np.maximum(peak - widest, 0.0)).sum(axis=1)
        each = zip(run.theta, run.rows, run.log_likelihood, credited, strict=True)
        return [Mixture(*fields, run.steps, run.converged) for fields in each]


@dataclass(frozen=True)
class Found:
    """The chosen mixture, with what it was fitted on."""

    search: Search
    mixture: Mixture
    notes: list[str]
    log_unit: float  # The log of the volume, in the original units, of a unit cube of the working outcomes.

    @property
    def table(self) -> Table:
        return self.search.table

    @property
    def own(self) -> Floats:
        return self.search.em.own(self.mixture.theta)

    @property
    def has_twins(self) -> bool:
        """Whether two classes have all but met, in their own deviations."""
        maps = self.search.em.family.densities(self.own).maps
        return any((np.abs(maps[:c] - maps[c]).max(axis=(1, 2)) < 0.01).any() for c in range(1, len(maps)))

    @property
    def log_likelihood(self) -> float:
        return self.mixture.log_likelihood - self.table.n * self.log_unit

    @property
    def bic(self) -> float:
        return bic(self.search.em, self.table, self.mixture.k, self.log_likelihood)


def _ranked(found: list[Mixture], most: int) -> list[Mixture]:
    """The best few, without repeats. Near ties keep their order, so that rounding cannot pick the winner."""
    merit = np.array([own.credited / own.rows.sum() - 1e6 * (own.rows.min() < _EMPTY) for own in found])
    kept: list[Mixture] = []
    for i in np.argsort(-np.round(merit, 9), kind="stable"):
        if len(kept) < most and not any(_alike(found[i], other) for other in kept):
            kept.append(found[i])
    return kept


def _alike(a: Mixture, b: Mixture) -> bool:
    n = a.rows.sum()
    return abs(a.credited - b.credited) < 2e-5 * n and np.abs(np.sort(a.rows) - np.sort(b.rows)).max() < 0.01 * n
