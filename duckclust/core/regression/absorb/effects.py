"""The effects themselves: how they are normalised, and which of their sums the rows determine.

Lists run over the factors, with the largest first.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.kernels import exact, rng
from duckclust.core.kernels.simd import LANES
from duckclust.core.lazy import lazy
from duckclust.core.regression.absorb.factors import Factor
from duckclust.core.regression.absorb.schur import Schur

UNDETERMINED = 1e-7  # A sum of null effects above this is not rounding.


@dataclass(frozen=True)
class Effects:
    factors: Sequence[Factor]
    weights: Sequence[Floats]  # Of each level.
    raw: Sequence[Floats]  # One solution among many.
    schur: Schur | None  # For several factors.

    @lazy
    def values(self) -> list[Floats]:
        return self._normalised(self.raw)

    @lazy
    def components(self) -> list[Ints]:
        """Each level's connected set with the largest factor; for that one, with the next."""
        return [self._sets[0][0], *(own for _, own in self._sets)] if self._sets else [0 * self.factors[0].codes]

    @lazy
    def null(self) -> list[Floats]:
        """Random effects that sum to zero in every row of the fit, or nothing for one factor.

        They could be added to any solution. So the rows determine a sum of effects just where these sum to zero.
        """
        if self.schur is None:
            return []
        drawn = rng.uniforms(0, 1, np.arange(self.schur.cells.size)).T
        sums = self.schur.times(np.repeat(drawn, LANES, axis=1))[:, :1]
        others = drawn - self.schur.solve(sums, np.array([self.weights[0].sum()]))
        return [-self.schur.means(others)[:, 0], *self.schur.cells.by_factor(others[:, 0])]

    @property
    def ambiguous(self) -> list[Factor]:
        """The factors whose effects the normalisation leaves open, as with worker, age and year."""
        if len(self.factors) < 3:
            return []
        left = self._normalised(self.null)
        return [factor for factor, own in zip(self.factors, left, strict=True) if np.abs(own).max() > UNDETERMINED]

    def scorer(self) -> Callable[[Block], Floats]:
        """From rows to their sums of effects. It holds nothing but numbers for each level."""
        return functools.partial(_totals, factors=self.factors, effects=self.raw, null=self.null)

    @lazy
    def _sets(self) -> list[list[Ints]]:
        """For each other factor: the sets of the largest factor's levels and of its own, from the most rows down."""
        found = []
        for f in range(1, len(self.factors)):
            assert self.schur
            largest, own = self.schur.cells.connected_sets(0, f)
            by_size = np.argsort(-np.bincount(largest, self.factors[0].n), kind="stable")
            number = np.argsort(by_size)
            found.append([number[largest], number[own]])
        return found

    def _normalised(self, effects: Sequence[Floats]) -> list[Floats]:
        """Each other factor gets a weighted mean of zero in each of its sets, and the largest makes up for that."""
        largest, others = effects[0], []
        for own, weights, (outer, sets) in zip(effects[1:], self.weights[1:], self._sets, strict=True):
            count = int(sets.max()) + 1
            shares = weights / exact.sums_by(sets, weights, count)[sets]
            means = exact.sums_by(sets, shares * own, count)
            largest = largest + means[outer]
            others.append(own - means[sets])
        return [largest, *others]


def _totals(block: Block, factors: Sequence[Factor], effects: Sequence[Floats], null: Sequence[Floats]) -> Floats:
    """NaN for a row with an unseen level, or with levels that no rows connect."""
    places = [factor.places(block) for factor in factors]
    known = np.min(places, axis=0) >= 0
    if null:
        known &= np.abs(_sum_at(null, places)) < UNDETERMINED
    return np.where(known, _sum_at(effects, places), np.nan)


def _sum_at(effects: Sequence[Floats], places: Sequence[Ints]) -> Floats:
    return functools.reduce(np.add, map(np.take, effects, places))
