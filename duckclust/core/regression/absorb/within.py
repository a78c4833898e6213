"""The within estimator: least squares on what the effects leave (Frisch and Waugh, 1933; Lovell, 1963)."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.lazy import lazy
from duckclust.core.regression import ols
from duckclust.core.regression.absorb.clusters import count_nested, for_cr2
from duckclust.core.regression.absorb.effects import Effects
from duckclust.core.regression.absorb.factors import Factor
from duckclust.core.regression.absorb.hat import Hat
from duckclust.core.regression.absorb.projection import Projection, project
from duckclust.core.regression.absorb.schur import TOLERANCE, Schur
from duckclust.core.regression.fit import Absorbed
from duckclust.core.stats.ldl import COLLINEAR
from duckclust.core.stats.linear import Linear

_NO_RESIDUAL = 100 * TOLERANCE  # Of the outcome's deviation.
_SHORT = 20  # Rows. With more in a level, or with two, it takes under 5% from HC2's variance.
_LEVERAGE = "leverage"  # The tag that holds what the effects add to each row's.


@dataclass(frozen=True)
class Within(ols.Ols):
    """`predictor` gives the terms' part of a fitted value, with the constant, and `effects` the rest."""

    swallowed: Flags  # The columns that the effects explain by themselves.
    within_r_squared: float
    projection: Projection
    schur: Schur | None

    @lazy
    def effects(self) -> Effects:
        own = self.projection
        combination = np.append(-self.coef[1:], 1.0) * own.finite_unit
        raw = [(effects * combination).sum(axis=1) for effects in own.effects]
        return Effects(own.factors, own.weights, raw, self.schur)

    @property
    def constant(self) -> float:
        return float(self.predictor.offset[0] - (self.predictor.center * self.coef[1:]).sum())


def fit(rows: Rows, wanted: Flags, tags: Sequence[str], clusters: Sequence[str] = (), adjusted: bool = False) -> Within:
    """The regression of the outcome on the `wanted` columns, and on an effect for each level of these keys.

    Its errors may be clustered only by the tags in `clusters`, and use leverage only if they are `adjusted`.
    """
    factors = sorted((Factor.of(rows, tag) for tag in tags), key=len, reverse=True)
    projection, schur = project(rows, factors)
    hat, by_row = Hat(schur) if schur else None, adjusted and not clusters
    absorbed = Absorbed(
        parameters=hat.rank if hat else len(factors[0]),
        nested=0 if adjusted else count_nested(rows, factors, schur, clusters),
        leverage=_leverage if by_row else None,
        short=tuple(own for own in factors if by_row and ((own.n > 2) & (own.n <= _SHORT)).any()),
    )
    within = rows.view(projection.within)
    if by_row:
        within = within.view(_with_leverage(projection, hat))
    found = _within(within.kept(), wanted, absorbed, projection, schur)
    if adjusted and clusters and found.kept.any():
        return dataclasses.replace(found, **for_cr2(found, factors, clusters))  # type: ignore[arg-type]
    return found


def _within(rows: Rows, wanted: Flags, absorbed: Absorbed, projection: Projection, schur: Schur | None) -> Within:
    sd = projection.sd * projection.finite_unit
    swallowed = rows.extent.reach <= COLLINEAR * sd[:-1]
    plain = _least_squares(rows, wanted & ~swallowed, absorbed, sd[:-1])
    total = plain.weight * (sd[-1] / plain.bread.outcome_unit) ** 2
    noise = _NO_RESIDUAL**2 * total
    rss, sigma = (plain.rss, plain.sigma) if plain.rss > noise else (0.0, 0 * plain.sigma)
    predictor = Linear(projection.center[:-1], plain.coef[None, 1:], projection.center[-1:])
    whole = dataclasses.replace(
        plain, predictor=predictor, intercept=True, sigma=sigma, rss=rss, ess=max(total - rss, 0)
    )
    return Within(
        **vars(whole),
        swallowed=swallowed,
        within_r_squared=plain.r_squared if plain.rss + plain.ess > noise else np.nan,
        projection=projection,
        schur=schur,
    )


def _least_squares(rows: Rows, wanted: Flags, absorbed: Absorbed, sd: Floats) -> ols.Ols:
    """A column is judged collinear against its spread before the effects came out, as it would be beside dummies."""
    while wanted.any():
        found = ols.fit(rows, wanted, False, absorbed)
        kept = np.flatnonzero(found.kept[1:])
        left = found.bread.unit[kept] / found.bread.basis[np.arange(len(kept)), kept + 1] / np.sqrt(found.weight)
        noise = kept[left <= COLLINEAR * sd[kept]]
        if not len(noise):
            return found
        wanted = wanted & (np.arange(len(wanted)) != noise[0])
    # With no term left, one of the effects stands as a constant.
    found = ols.fit(rows, wanted, True, dataclasses.replace(absorbed, parameters=absorbed.parameters - 1))
    return dataclasses.replace(found, kept=np.zeros_like(found.kept))


def _with_leverage(projection: Projection, hat: Hat | None) -> Callable[[Block], Block]:
    places = hat.schur.cells.find if hat else projection.factors[0].places
    by_place = hat.by_cell if hat else 1 / projection.weights[0]
    return lambda block: block.replace(**{_LEVERAGE: block.w * by_place.take(places(block))})


def _leverage(block: Block) -> Floats:
    return block.tags[_LEVERAGE]
