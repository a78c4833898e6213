"""The figures of a decomposition, and how each depends on the estimates that it is made of.

With the groups' means m_a and m_b, their coefficients b_a and b_b, and reference coefficients b (Jann, 2008):

    gap = (m_a - m_b) b  +  m_a (b_a - b) - m_b (b_b - b)
           explained         unexplained

The figures run: the gap; the explained total and its parts; the unexplained total and its parts. A part is a sum of
terms, and arrays over terms start with the intercept.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.lazy import lazy
from duckclust.core.regression import ols
from duckclust.core.stats import moments

SPLIT = "split"  # The tag that holds the two groups' codes.
SIGNS = (1.0, -1.0)  # How each group enters the gap.

Reference = Literal["pooled", "neumark", 0, 1]  # A number takes that group's own coefficients.


@dataclass(frozen=True)
class Sample:
    rows: Rows
    sides: tuple[Rows, Rows]
    first: int  # The code of the group that is subtracted from.

    def view(self, step: Callable[[Block], Block]) -> "Sample":
        """With another outcome."""
        rows, a, b = (own.view(step, extent=own.extent) for own in (self.rows, *self.sides))
        return Sample(rows, (a, b), self.first)

    @lazy
    def with_indicator(self) -> Rows:
        """The first group's indicator is the last column, so it is what drops out if the others imply it."""
        extent = self.rows.extent.beside(Extent(np.zeros(1), np.ones(1), 1.0))
        return self.rows.view(self.add_indicator, self.rows.d + 1, extent)

    @lazy
    def indicator(self) -> Rows:
        extent = Extent(np.zeros(1), np.ones(1), self.rows.extent.heaviest)
        return self.rows.view(functools.partial(_indicator, first=self.first), 1, extent)

    @property
    def add_indicator(self) -> Callable[[Block], Block]:
        return functools.partial(_add_indicator, first=self.first)


class Dependence(NamedTuple):
    """The figures' derivatives by one fit's coefficients."""

    fit: ols.Ols
    gradient: Floats  # (figures, terms)
    side: int | None = None  # The group whose rows it was fitted to, if not both.
    step: Callable[[Block], Block] = Block.replace  # From a group's block to the fit's.


@dataclass(frozen=True)
class Split:
    sample: Sample
    wanted: Flags
    parts: Floats  # A row of zeros and ones over the terms for each part.
    reference: Reference

    @lazy
    def pooled(self) -> ols.Ols:
        return ols.fit(self.sample.with_indicator, np.append(self.wanted, True))

    @lazy
    def fits(self) -> list[ols.Ols]:
        return [ols.fit(rows, self.wanted) for rows in self.sample.sides]

    @lazy
    def common(self) -> ols.Ols:
        """The fit that has the reference coefficients: Jann's, Neumark's (1988) or one group's."""
        if self.reference == "pooled":
            return self.pooled
        return ols.fit(self.sample.rows, self.wanted) if self.reference == "neumark" else self.fits[self.reference]

    @lazy
    def spreads(self) -> list[moments.Spread]:
        return [moments.spread(rows) for rows in self.sample.sides]

    @property
    def means(self) -> list[Floats]:
        return [np.append(1.0, own.mean) for own in self.spreads]

    @property
    def coef(self) -> Floats:
        return self.common.coef[: len(self.wanted) + 1]

    @property
    def apart(self) -> Floats:
        return np.append(0.0, self.spreads[0].less(self.spreads[1]))

    @property
    def unexplained_total(self) -> int:
        """Its place among the figures."""
        return 2 + len(self.parts)

    def estimate(self) -> Floats:
        a, b = (moments.spread(rows.outcome) for rows in self.sample.sides)
        gap, explained = a.less(b)[0], self.apart * self.coef
        own = [mean * (fit.coef - self.coef) for mean, fit in zip(self.means, self.fits, strict=True)]
        unexplained = self.parts @ (own[0] - own[1])
        return np.r_[gap, explained.sum(), self.parts @ explained, gap - explained.sum(), unexplained]

    @property
    def separable(self) -> bool:
        """False if the regressors tell the groups apart exactly."""
        return bool(self.pooled.kept[-1])

    @property
    def transferable(self) -> bool:
        """Whether the reference coefficients are known for all that varies in either group."""
        return self.separable and bool(np.array_equal(self.common.kept[: len(self.coef)], self.pooled.kept[:-1]))

    def identified(self) -> Flags:
        """A part needs a term that was kept in the pooled fit, and none that either group leaves open."""
        kept = self.pooled.kept[:-1]
        explained = self.parts @ kept > 0
        open_terms = _unidentified(self.fits[0]) | _unidentified(self.fits[1])
        found = np.r_[True, True, explained, True, explained & (self.parts @ (open_terms & kept) == 0)]
        found[1:] &= self.transferable
        return found

    def on_fits(self) -> list[Dependence]:
        """By the product rule. The gap's own row is zero: it has a regression to itself."""
        zero, by_part = np.zeros_like(self.apart), self.parts * self.apart
        common = np.vstack([zero, self.apart, by_part, -self.apart, -by_part])
        own = [np.zeros_like(common) for _ in SIGNS]
        for gradient, sign, mean in zip(own, SIGNS, self.means, strict=True):
            gradient[self.unexplained_total + 1 :] = sign * self.parts * mean
        shared = []
        if self.reference == "pooled":  # The unexplained total is then just the indicator's coefficient.
            common = np.c_[common, np.zeros(len(common))]
            common[self.unexplained_total] = np.append(zero, 1.0)
            shared = [Dependence(self.common, common, step=self.sample.add_indicator)]
        elif self.reference == "neumark":
            shared = [Dependence(self.common, common)]
        else:  # The reference group's mean outcome is its mean fitted value.
            own[self.reference] += common
            own[self.reference][self.unexplained_total] += SIGNS[self.reference] * self.means[self.reference]
        return shared + [Dependence(self.fits[side], own[side], side) for side in range(2)]

    def on_means(self, side: int) -> Floats:
        """The derivatives by a group's means of the regressors and, last, of the outcome."""
        coef = self.coef
        by_x = np.vstack([0 * coef, coef, self.parts * coef, -coef, self.parts * (self.fits[side].coef - coef)])
        gradient = np.c_[by_x[:, 1:], np.arange(len(by_x)) == self.unexplained_total]
        if self.reference in ("pooled", side):  # `on_fits` has all of it.
            gradient[self.unexplained_total] = 0.0
        return SIGNS[side] * gradient


def _unidentified(fit: ols.Ols) -> Flags:
    """A column of zeros is harmless: its missing coefficient would be multiplied by a mean of zero."""
    extent = fit.rows.extent
    return fit.aliased | (~fit.kept & np.append(False, (extent.low != 0) | (extent.high != 0)))


def _indicator(block: Block, first: int) -> Block:
    return block.replace((block.tags[SPLIT] == first)[None])


def _add_indicator(block: Block, first: int) -> Block:
    return block.beside(block.tags[SPLIT] == first)
