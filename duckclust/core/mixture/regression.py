"""Fits a mixture of regressions, and maps it from the working columns back to the user's terms."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.lazy import lazy
from duckclust.core.mixture import em, search, ties
from duckclust.core.mixture.em import Em
from duckclust.core.mixture.levels import Coding
from duckclust.core.mixture.lines import Lines
from duckclust.core.mixture.scoring import Regimes
from duckclust.core.mixture.search import Search, Settings
from duckclust.core.mixture.selection import Found, best
from duckclust.core.mixture.table import Batch, arrange
from duckclust.core.regression.ols import Ols
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.quadratic import is_mostly_levels
from duckclust.errors import NotEstimable

_LEAST_SIGMA = 1e-9  # Of the pooled one, which a code such as 99999999 can make that much greater.
_RAW_ROUNDING = 1e-12  # The outcome is rebuilt from the working columns, which blurs its ties by far less.


@dataclass(frozen=True)
class Basis:
    """Terms made orthonormal, with a mean square of 1."""

    fit: Ols

    @lazy
    def rows(self) -> Floats:
        """Each as a combination of the fit's own working columns."""
        rows = self.fit.bread.basis * np.sqrt(self.fit.weight)
        rows[0, 0] = 1.0
        return rows

    @lazy
    def columns(self) -> Linear:
        return self.fit.bread.combination(self.rows)

    @lazy
    def to_terms(self) -> Floats:
        """The matrix from coefficients on these to those on the user's terms."""
        return replace(self.fit.bread, outcome_unit=1.0).to_terms(self.rows.T)

    @lazy
    def originals(self) -> Floats:
        """The kept terms but the constant, centred and standardized, as combinations of these."""
        back = np.linalg.inv(self.rows[:, self.fit.kept])[1:]
        back[:, 0] = 0.0
        return back / np.linalg.norm(back, axis=1, keepdims=True)

    def linear(self, coef: Floats) -> Linear:
        """The map from a block to these combinations."""
        return self.fit.bread.combination(coef @ self.rows)


@dataclass(frozen=True)
class Regression(Found):
    """Classes are in order of falling share."""

    x: Basis
    z: Basis | None
    unit: float  # That of the working outcome.
    lines: Lines

    @property
    def gate(self) -> Floats:
        """The class equation on its working columns, against the first class."""
        gate = self.mixture.theta[:, : self.search.em.gates]
        return gate - gate[0]

    @property
    def coef(self) -> Floats:
        """(classes, terms)"""
        return self.x.fit.coef + self.unit * self.own[:, :-1] @ self.x.to_terms.T

    @property
    def sigma(self) -> Floats:
        return self.unit * self.lines.sigma(self.own)

    @lazy
    def shares(self) -> Floats:
        """Of the units."""
        [weights] = self.table.sum(lambda batch: (self.posteriors(batch) @ batch.w,))
        return weights / weights.sum()

    @lazy
    def regimes(self) -> Regimes:
        pooled, apart = self.x.fit.predictor, self.x.linear(self.unit * self.own[:, :-1])
        means = Linear(pooled.center, pooled.weights + apart.weights, pooled.offset + apart.offset)
        constant = Linear(pooled.center, np.zeros(means.weights.shape), self.gate[:, 0].copy())
        return Regimes(means, self.sigma, self.z.linear(self.gate) if self.z else constant)

    def posteriors(self, batch: Batch) -> Floats:
        """(classes, units)"""
        log_priors = em.priors(batch, self.gate[None])[1]
        return em.posteriors(batch, log_priors, self.lines.densities(self.own[None]))[0][0]

    @property
    def at_floor(self) -> Flags:
        return self.lines.at_floor(self.own)


def fit(pooled: Ols, gate: Ols | None, in_units: bool, settings: Settings) -> Regression:
    """From least squares on the equation's terms, and on those of the class equation. Only their bases are used."""
    if not pooled.rss > 0:
        raise NotEstimable("one equation fits every row exactly, so there are no classes to find.")
    x, z = Basis(pooled), Basis(gate) if gate and gate.rank > 1 else None
    deviation, gated = np.sqrt(pooled.rss / pooled.weight), z.fit.rank if z else 0
    unit = float(deviation * pooled.bread.outcome_unit)
    layout = pooled.rows.layout
    coding = Coding.of(x.columns, layout) if layout and is_mostly_levels(layout, pooled.rank) else None
    step = functools.partial(_working, x=x, z=z, coding=coding, deviation=deviation)
    rows = pooled.rows.view(step, pooled.rank + 1 + gated + (coding.width if coding else 0))
    table = arrange(rows, pooled.weight, gated, in_units, coding)
    sample = search.sample_of(table, (settings.k or settings.max_k) * (pooled.rank + 1 + gated), settings.seed)
    slopes = (pooled.coef[1:] * pooled.bread.unit / unit)[pooled.kept[1:]]
    coef = np.linalg.solve(x.rows[:, pooled.kept].T, np.append(0.0, slopes))
    lines = Lines(coef, _least_sigma(sample.first, coef))
    searcher = Search(Em(lines, max(gated, 1)), table, sample, settings)
    found = Regression(searcher, *best(searcher), np.log(unit), x, z, unit, lines)
    return replace(found, mixture=found.mixture.ordered(np.argsort(-np.round(found.shares, 9), kind="stable")))


def _working(block: Block, x: Basis, z: Basis | None, coding: Coding | None, deviation: float) -> Block:
    outcome = x.fit.residual(block) / deviation
    columns = [x.columns(block), outcome]
    if z:
        columns.append(z.columns(block))
    if coding:
        columns.append(coding.columns(block, outcome))
    return block.replace(np.vstack(columns))


def _least_sigma(sample: Batch, pooled: Floats) -> float:
    outcome = (np.append(pooled, 1.0) @ sample.x)[: sample.n]
    order = np.argsort(outcome)
    fresh = np.diff(outcome[order], prepend=-np.inf) > _RAW_ROUNDING * np.linalg.norm(np.append(pooled, 1.0))
    tied = outcome[order][fresh][np.cumsum(fresh) - 1]
    return max(ties.least_deviation(tied, sample.row_w[order]), _LEAST_SIGMA)
