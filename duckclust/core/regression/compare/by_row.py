"""What the tests need of a group's rows when errors are not clustered: streamed or, if they are few, held."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import ascending
from duckclust.core.lazy import lazy
from duckclust.core.regression.compare import units
from duckclust.core.regression.compare.units import Leverage
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.variance import Variance, adjusted_residual, variance
from duckclust.core.regression.variance.dense import Dense
from duckclust.core.regression.variance.hat import NO_RESIDUAL, Hat
from duckclust.core.regression.variance.powers import Powers
from duckclust.core.regression.variance.satterthwaite import AMPLE_DF

_SLIGHT_LEVERAGE = 0.05  # With no row above it, Bell and McCaffrey's degrees of freedom are the effective rows.


class Null(NamedTuple):
    """A group's part in the fit under the null, over Q."""

    misfit: Floats
    projection: Floats
    unit: float  # That of the fit's residuals, over its sigma.

    def scores(self, residual: Floats, leverage: Floats, shift: Floats) -> Floats:
        """From adjusted residuals in units of sigma, and the rows' forms in the projection and the misfit."""
        return residual / self.unit * np.sqrt(np.maximum(1 - leverage, 0.0)) + shift


class Scores(NamedTuple):
    """Of the rows' z = w q u, for their residuals u under the null."""

    meat: Floats  # sum(z z')
    diagonal: Callable[[Floats, Floats], Floats]  # The sums of `flips.Diagonal`, from the matrices of its two forms.


@dataclass(frozen=True)
class Streamed:
    fit: Fit
    directions: Floats  # Each coefficient as a unit row over Q.
    lengths: Floats  # Its classical error for a residual deviation of one outcome unit.

    @lazy
    def leverage(self) -> Leverage:
        q, absorbed = self.fit.bread.orthonormal, self.fit.absorbed.leverage
        anchors = exact.grid(1.5, self.fit.rows.n)

        def measure(block: Block) -> tuple[Ints, float, Floats]:
            own = block.tags["own_leverage"]
            share = np.minimum(own * _gain(absorbed(block)), 1.0) if absorbed else own
            lone = np.flatnonzero(share > 1 - NO_RESIDUAL)
            directions = q(block.take(lone)).T if len(lone) else np.empty((0, len(q.offset)))
            return exact.dot(own, share, anchors), share.max(), directions

        squares, greatest, lone = self._levered.reduce(
            measure, merge=lambda a, b: (a[0] + b[0], max(a[1], b[1]), np.vstack([a[2], b[2]]))
        )
        if len(lone):
            lone = lone[ascending(np.ascontiguousarray(lone))]
        return Leverage(float(exact.value(squares, anchors)), greatest, _unit_rows(lone))

    def default_errors(self, kind: str | None) -> Variance:
        """With slight leverages, the textbook's HC2 is as good, and these leverages serve for it."""
        fit, residual = self.fit, self.fit.residual
        if self.leverage.greatest >= _SLIGHT_LEVERAGE or fit.absorbed.parameters:
            return variance(fit, kind)

        def weigh(block: Block) -> Block:
            return block.replace(w=(block.w * residual(block)) ** 2 / (1 - block.tags["own_leverage"]))

        meat, df = units.meat(fit, self._levered.view(weigh).once()), self._effective_rows()
        return Variance(self.directions @ meat @ self.directions.T, self.lengths, df, df < 1, df, fit.rows.n)

    def scores(self, null: Null) -> Scores:
        fit = self.fit
        residual, unit = adjusted_residual(fit), fit.bread.outcome_unit / fit.sigma
        leverage, absorbed = units.form(fit, null.projection), fit.absorbed.leverage
        shift, anchors = fit.bread.combination(null.misfit[None] @ fit.bread.basis), exact.grid(1.5, fit.rows.n)

        def weigh(block: Block) -> Block:
            gain = _gain(absorbed(block)) if absorbed else 1.0
            scores = null.scores(residual(block) * unit, leverage(block) * gain, shift(block)[0] * np.sqrt(gain))
            return block.replace(w=(block.w * scores) ** 2)

        def diagonal(first: Floats, second: Floats) -> Floats:
            forms = units.form(fit, first), units.form(fit, second)
            return exact.value(rows.reduce(_diagonal, *forms, anchors), anchors)

        rows = fit.rows.view(weigh).once()
        return Scores(units.meat(fit, rows), diagonal)

    @lazy
    def _levered(self) -> Rows:
        leverage = units.form(self.fit)
        return self.fit.rows.view(lambda block: block.replace(own_leverage=leverage(block))).once()

    def _effective_rows(self) -> Floats:
        """1 / sum(a^4) for each term. No a^2 exceeds its row's leverage, so a bound on it is at hand."""
        least = 1 / min(self.leverage.squares, self.leverage.greatest)
        if least >= AMPLE_DF:
            return np.full(len(self.lengths), least)
        hat = Hat(self.fit)
        powers, heaviest = Powers.of(hat, self.directions), hat.heaviest
        limbs = self.fit.rows.reduce(lambda block: powers.fourth(block.replace(w=block.w / heaviest), np.ones(block.n)))
        return 1 / powers.value(limbs)


class Held:
    """The same by matrix products, on rows in an order of their own values."""

    def __init__(self, fit: Fit, directions: Floats, lengths: Floats) -> None:
        self.fit, self.lengths, self.rows = fit, lengths, Dense.of(fit, directions)
        self.unit = fit.rows.extent.heaviest**0.5 * self.rows.residual_unit  # Of w q e.
        own = self._form(self.rows.q) * self.rows.w
        self.leverage = Leverage((own * own).sum(), own.max(), _unit_rows(self.rows.q.T[own > 1 - NO_RESIDUAL]))

    def default_errors(self, kind: str | None) -> Variance:
        found = self.rows.bell_mccaffrey()
        return Variance(
            found.covariance, self.lengths * self.unit, found.df, found.moments.alone, found.df, self.fit.rows.n
        )

    def scores(self, null: Null) -> Scores:
        q, w = self.rows.q, self.rows.w
        residual = self.rows.adjusted_residuals * (self.unit * self.fit.bread.outcome_unit / self.fit.sigma)
        weights = (w * null.scores(residual, w * self._form(null.projection @ q), null.misfit @ q)) ** 2

        def diagonal(first: Floats, second: Floats) -> Floats:
            a = weights * self._form(first @ q)
            return np.array([a, a * a, weights * self._form(second @ q)]) @ a

        return Scores(q * weights @ q.T, diagonal)

    def _form(self, turned: Floats) -> Floats:
        return np.einsum("ij,ij->j", self.rows.q, turned)


def _gain(absorbed: Floats) -> Floats:
    """Makes a leverage a share of what fixed effects leave of a row. Zero where they leave nothing."""
    return 1 / np.where(absorbed < 1 - NO_RESIDUAL, 1 - absorbed, np.inf)


def _unit_rows(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True) if len(matrix) else matrix


def _diagonal(
    block: Block, first: Callable[[Block], Floats], second: Callable[[Block], Floats], anchors: Floats
) -> Ints:
    a = first(block)
    return np.array([exact.dot(a, other, anchors) for other in (a, a * a, second(block))])
