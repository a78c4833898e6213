"""Chooses the number of classes by BIC."""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels import threads
from duckclust.core.lazy import lazy
from duckclust.core.mixture.search import Mixture, Search
from duckclust.core.mixture.table import Table
from duckclust.errors import count

_CLOSE_BIC = 6.0  # A k within this of the best is finished before it is judged.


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

    @lazy
    def beats_one(self) -> bool:
        """Whether it has a better BIC than one class."""
        return _credited_bic(self.search, self.mixture) < _credited_bic(self.search, self.search.exactly(1))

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
        return _bic(self.search, self.mixture.k, self.log_likelihood)


def best(search: Search) -> tuple[Mixture, list[str]]:
    """The mixture with the k that was asked for, or else the best. With notes on that choice."""
    if search.settings.k:
        return search.exactly(search.settings.k), []
    fits, judged = [search.exactly(1)], functools.partial(_credited_bic, search)
    for k in filter(search.has_room, range(2, search.settings.max_k + 1)):
        threads.checkpoint((k - 1) / search.settings.max_k)
        fits.append(search.rough(k))
    bound = min(map(judged, fits)) + _CLOSE_BIC
    fits = [search.finish(fit) if fit.k > 1 and judged(fit) <= bound else fit for fit in fits]
    chosen = min(fits, key=judged)
    return chosen, _notes(search, chosen.k, fits)


def _bic(search: Search, k: int, log_likelihood: float) -> float:
    """Schwarz's (1978). Unequal weights count as the fewer equal rows that they are worth."""
    effect = search.table.design_effect
    return -2 * log_likelihood / effect + search.em.parameters(k) * np.log(search.table.n / effect)


def _credited_bic(search: Search, fit: Mixture) -> float:
    return np.inf if fit.has_empty else _bic(search, fit.k, fit.credited)


def _notes(search: Search, k: int, fits: list[Mixture]) -> list[str]:
    lowest = min(fits, key=lambda fit: _bic(search, fit.k, fit.log_likelihood))
    if lowest.k != k:
        return [f"k = {lowest.k} has a lower BIC, but only through a class that has few rows or sits on ties"]
    if k == search.settings.max_k > 1:
        return ["the best k is max_k, so more classes may fit better"]
    if k == len(fits) < search.settings.max_k:
        few = "rows" if search.table.units == search.table.n else "rows or units"
        return [f"too few {few} to try more than {count(k, 'class')}"]
    return []
