"""One group's side of a comparison. Each part is computed only if a test asks for it."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.lazy import lazy
from duckclust.core.regression.compare import units
from duckclust.core.regression.compare.by_row import Held, Streamed
from duckclust.core.regression.ols import Ols
from duckclust.core.regression.variance import SMALL_SAMPLE, Variance, cluster_influences, dense, variance
from duckclust.core.regression.variance.estimators import Contrasts
from duckclust.core.stats import moments
from duckclust.core.stats.gram import gram
from duckclust.core.stats.ldl import COLLINEAR

_ALONE = 1e-3  # A contrast's length in the lone directions that is more than rounding.
_ILL_CONDITIONED = 100  # A change of basis loses the square of this from a covariance's digits.


@dataclass(frozen=True)
class Slopes:
    """All that a group can say of the source's slopes, as k contrasts with classical errors of 1 and no correlation.

    They span the same space whatever the reference levels, and whichever of two collinear terms was dropped.
    """

    directions: Floats  # (k, rank): orthonormal rows over Q.
    contrasts: Floats  # (k, terms): over the coefficients, with zeros for the intercept and terms that are not shown.


@dataclass(frozen=True)
class Side:
    fit: Ols
    shown: Flags  # The source's terms, the intercept first, less those that fixed effects absorb.
    se: str | None  # The kind of errors, as for `variance`.
    tag: str | None  # Of the clusters.

    @property
    def kind(self) -> str | None:
        """That of a textbook test. None for the small-sample tests."""
        return None if self.se in SMALL_SAMPLE else self.se

    @property
    def has_errors(self) -> bool:
        return self.fit.sigma > 0 and bool(self.fit.kept.any()) and (self.tag is None or len(self.codes) > 1)

    @lazy
    def rows(self) -> Held | Streamed:
        """For errors that are not clustered."""
        directions, errors = self.terms
        lengths = errors * (self.fit.bread.outcome_unit / self.fit.sigma)
        return (Held if dense.suits(self.fit, ()) else Streamed)(self.fit, directions, lengths)

    @lazy
    def codes(self) -> Ints:
        assert self.tag
        return self.fit.rows.codes(self.tag)

    @lazy
    def leverage(self) -> units.Leverage:
        if self.tag:
            return units.of_clusters(self.fit, self.tag, self.codes, finds_lone=self.kind is None)
        if self.kind == "classical":
            return units.Leverage(0.0, 0.0, np.empty((0, self.fit.rank)))
        return self.rows.leverage

    @lazy
    def weight_effect(self) -> float:
        """Kish's: about what unequal weights make of a robust variance over the classical one, under equal errors."""
        return moments.design_effect(self.fit.rows, self.fit.weight)

    @lazy
    def errors(self) -> Variance:
        return self.variance() if self.kind or self.tag else self.rows.default_errors(self.se)

    @lazy
    def influences(self) -> Floats:
        """What each cluster adds to each coefficient's error: a root of `errors`."""
        assert self.tag
        _, root = cluster_influences(self.fit, self.tag, adjusted=self.kind is None)
        if self.kind != "hc1":
            return root
        j = np.argmax(np.diagonal(self.errors.scaled) * self.fit.kept)
        return root / np.linalg.norm(root[j] / self.errors.std_error[j])

    @lazy
    def terms(self) -> tuple[Floats, Floats]:
        """Each coefficient as a unit row over Q, and its classical error, which is zero if it is not kept."""
        directions, length = Contrasts.of(self.fit, None)
        return directions, length * (self.fit.sigma / self.fit.bread.outcome_unit)

    @property
    def errorless(self) -> Flags:
        """The terms in which no residual varies."""
        if not self.has_errors:
            return np.ones(len(self.shown), np.bool_)
        robust = np.hypot.reduce(self.influences, axis=1) if self.tag else self.errors.std_error
        return ~(robust > COLLINEAR * self.terms[1]) & ~self.alone

    @lazy
    def alone(self) -> Flags:
        """The terms that rest on one unit."""
        if not self.has_errors or not len(self.leverage.lone):
            return np.zeros(len(self.shown), np.bool_)
        return np.linalg.norm(self.terms[0] @ self.leverage.lone.T, axis=1) > _ALONE

    def moved_by(self, left_out: Flags) -> Flags:
        """The slopes whose estimates also carry the effects of these terms, which were left out of the fit."""
        relations = self._basis.T @ self._coordinates[:, left_out]
        return np.append(False, (np.abs(relations[1:]) > COLLINEAR).any(axis=1))

    @lazy
    def slopes(self) -> Slopes:
        directions, lone = np.eye(self.fit.rank)[self._span], self.leverage.lone[:, self._span]
        contrasts = self._coordinates * np.append(0.0, self.fit.bread.unit / self.fit.sigma)[: len(self.shown)]
        if not lone.size:
            return Slopes(directions, contrasts)
        _, lengths, turn = np.linalg.svd(lone)
        rest = turn[np.count_nonzero(lengths > COLLINEAR) :]
        left = rest @ contrasts
        left[:, np.abs(left).max(axis=0, initial=0) < COLLINEAR * np.abs(contrasts).max(axis=0)] = 0.0
        return Slopes(rest @ directions, left)

    @property
    def slope_covariance(self) -> Floats:
        """That of the contrasts of `slopes`."""
        contrasts, errors = self.slopes.contrasts * self.fit.kept, self.errors
        if np.abs(contrasts * self.terms[1]).max(initial=0) > _ILL_CONDITIONED:
            contrasts, errors = np.eye(len(contrasts)), self.variance(contrasts)
        turn = contrasts * errors.unit
        return turn @ errors.scaled @ turn.T

    def variance(self, contrasts: Floats | None = None) -> Variance:
        return variance(self.fit, self.se, (self.tag,) if self.tag else (), contrasts)

    @property
    def _span(self) -> slice:
        """The slopes' columns of Q. The intercept's comes before them, and any for fixed effects after."""
        return slice(int(self.fit.kept[0]), np.count_nonzero(self.fit.kept))

    @property
    def _basis(self) -> Floats:
        return self.fit.bread.basis[self._span, : len(self.shown)]

    @lazy
    def _coordinates(self) -> Floats:
        """Each of the source's working columns, less its mean, over the slopes' columns of Q."""
        fit, terms = self.fit, len(self.shown)
        varying = self.shown & np.append(False, ~fit.rows.extent.constant)[:terms]
        found, kept = np.zeros(self._basis.shape), np.append(False, fit.kept[1:])
        found[:, kept] = np.linalg.inv(self._basis[:, kept]).T
        if (left_out := varying & ~kept).any():
            products = gram(fit.rows)
            unit = np.append(1.0, products.unit / fit.bread.unit)[:terms]
            found[:, left_out] = self._basis @ (products.high[:terms, :terms] * np.outer(unit, unit))[:, left_out]
        return found
