"""Chooses the estimator, and gives its results in the user's units."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import blas
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.variance import by_row, tally
from duckclust.core.regression.variance.by_cluster import Clustered, Squares, Sums
from duckclust.core.regression.variance.gather import CLUSTER
from duckclust.core.regression.variance.hat import ABSORBED, NO_RESIDUAL, Hat
from duckclust.core.regression.variance.satterthwaite import Plan
from duckclust.errors import DuckclustError

KINDS = ("classical", "hc0", "hc1", "hc2", "hc3")
MOST_INFLUENCES = 50_000_000

_LEVERAGE_POWER = {"hc2": 1, "hc3": 2}


@dataclass(frozen=True)
class Variance:
    """By contrast. It is NaN where no residual is left, or there is only one cluster."""

    scaled: Floats  # The covariance in units of `unit`, since its own could overflow.
    unit: Floats
    df: Floats
    alone: Flags  # Those that rest on one row or cluster, and have no valid test. CR0 and CR1 do not look.
    effective: Floats  # About how many rows or clusters each rests on.
    units: int  # How many rows or clusters there are: with two kinds of cluster, the fewer.

    @property
    def std_error(self) -> Floats:
        """NaN for those that are `alone`, or that two-way clustering leaves a negative variance."""
        own = np.diagonal(self.scaled)
        return np.sqrt(np.where(self.alone | (own < 0), np.nan, own)) * self.unit

    @property
    def covariance(self) -> Floats:
        unit = np.where(np.isnan(self.std_error), np.nan, self.unit)
        return self.scaled * unit * unit[:, None]


class _Contrasts(NamedTuple):
    directions: Floats  # Unit rows over Q.
    length: Floats  # The classical error of each, for a residual deviation of one outcome unit.

    @classmethod
    def of(cls, fit: Fit, contrasts: Floats | None) -> "_Contrasts":
        rows = fit.bread.to_terms(fit.bread.basis.T)
        rows = rows if contrasts is None else contrasts @ rows
        size = np.abs(rows).max(axis=1, keepdims=True)  # Squares could overflow.
        rows = np.divide(rows, size, out=np.ones_like(rows), where=size > 0)
        norm = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
        return cls(rows / norm, (size * norm)[:, 0])

    def unit(self, hat: Hat) -> Floats:
        """That of an influence times a residual, when both are scaled."""
        return self.length * (np.sqrt(hat.heaviest) * hat.residual_unit if hat.fit.sigma else 0.0)


def variance(
    fit: Fit, kind: str | None = None, clusters: tuple[str, ...] = (), contrasts: Floats | None = None
) -> Variance:
    """With no `kind`: HC2 or CR2, with Bell and McCaffrey's degrees of freedom. One of `KINDS` is the textbook's.

    `clusters` names one or two tags of codes, and then `kind` can be 'hc0' or 'hc1'. `contrasts` has a row for each
    combination of the coefficients, the intercept first; left out, it is the identity.
    """
    with blas.serial():
        own = _Contrasts.of(fit, contrasts)
        if fit.df_residual == 0:
            return _plain(np.full((len(own.length),) * 2, np.nan), own.length, np.nan, fit.rows.n)
        if kind == "classical":
            unit = own.length * (fit.sigma / fit.bread.outcome_unit)
            return _plain(own.directions @ own.directions.T, unit, fit.df_residual, fit.rows.n)
        hat = Hat(fit)
        if not clusters:
            return _by_row(hat, own, kind)
        return _one_way(hat, own, kind, clusters) if len(clusters) == 1 else _two_way(hat, own, kind, clusters)


def adjusted_residual(fit: Fit) -> Callable[[Block], Floats]:
    """Like `fit.residual`, but each is divided by its deviation under equal errors. It is zero at a leverage of 1."""
    with blas.serial():
        hat = Hat(fit)
        remaining, scaled, unit = by_row.Remaining.of(hat), hat.scaled, hat.residual_unit

    def residual(block: Block) -> Floats:
        own = scaled(block)
        return by_row.over(own.y * unit, remaining(own), 0.5)

    return residual


def cluster_influences(
    fit: Fit, tag: str, contrasts: Floats | None = None, adjusted: bool = True
) -> tuple[Ints, Floats]:
    """The clusters' codes, ascending, and a root of CR2 with a column for each: c (X'WX)^-1 X_g' W_g A_g e_g.

    Without `adjusted`, A_g is the identity, and it is a root of CR0.
    """
    with blas.serial():
        hat, own = Hat(fit), _Contrasts.of(fit, contrasts)
        rows = _tagged(hat, (tag,), adjusted)
        codes = rows.codes(CLUSTER)
        if len(codes) * len(own.length) > MOST_INFLUENCES:
            raise DuckclustError(
                f"{len(own.length):,} estimates by {len(codes):,} clusters exceed the limit of {MOST_INFLUENCES:,}."
            )
        if adjusted or len(codes) * len(own.length) > tally.MOST_CELLS:
            sums = Clustered(hat, own.directions, adjusted, keeps_influences=True).sums(rows)
        else:
            sums = tally.sums(hat, rows, codes, own.directions)
    root, unit = np.empty((len(own.length), len(codes))), own.unit(hat)
    for some, influences in sums.influences:
        root[:, np.searchsorted(codes, some)] = (influences * unit).T
    return codes, root


def _plain(scaled: Floats, unit: Floats, df: float, units: int) -> Variance:
    m = len(unit)
    return Variance(scaled, unit, np.full(m, float(df)), np.zeros(m, np.bool_), np.full(m, float(units)), units)


def _by_row(hat: Hat, own: _Contrasts, kind: str | None) -> Variance:
    if kind is None:
        covariance, df, moments = by_row.bell_mccaffrey(hat, own.directions)
        return Variance(covariance, own.unit(hat), df, moments.alone, df, hat.n)
    covariance, effective, moments = by_row.textbook(hat, own.directions, _LEVERAGE_POWER.get(kind, 0))
    factor, df = hat.n / hat.fit.df_residual if kind == "hc1" else 1.0, np.full(len(effective), hat.fit.df_residual)
    return Variance(covariance * factor, own.unit(hat), df * 1.0, moments.alone, effective, hat.n)


def _one_way(hat: Hat, own: _Contrasts, kind: str | None, tags: tuple[str, ...]) -> Variance:
    rows = _tagged(hat, tags, kind is None)
    codes = rows.codes(CLUSTER)
    if len(codes) < 2:
        return _plain(np.full((len(own.length),) * 2, np.nan), own.length, np.nan, 1)
    if kind is None:
        return _cr2(hat, own, rows, len(codes))
    sums = _unadjusted(hat, rows, codes, own.directions)
    found = _plain(sums.covariance * _factor(hat, kind, len(codes)), own.unit(hat), len(codes) - 1, len(codes))
    return dataclasses.replace(found, effective=sums.finish(hat).df)


def _cr2(hat: Hat, own: _Contrasts, rows: Rows, clusters: int) -> Variance:
    width, listed = hat.width, min(clusters, hat.width)
    plan = Plan(len(own.length), clusters, width * (min(hat.n, clusters * width) + clusters * listed), width * listed)

    def sums(directions: Floats, squares: Squares) -> Sums:
        return Clustered(hat, directions, True, squares, lists_all=clusters <= width).sums(rows)

    first = sums(own.directions, "exact" if plan.all_exact else "bound")
    moments = first.finish(hat)
    df = plan.df(moments, lambda few: sums(own.directions[few], "exact").finish(hat))
    return Variance(first.covariance, own.unit(hat), df, moments.alone, df, clusters)


def _two_way(hat: Hat, own: _Contrasts, kind: str | None, tags: tuple[str, ...]) -> Variance:
    """The sum of the two one-way variances, less that of their intersections (Cameron, Gelbach and Miller, 2011).

    By default no variance is less than either one-way variance, and the degrees of freedom are the fewer.
    """
    a, b = (_one_way(hat, own, kind and "hc0", (tag,)) for tag in tags)
    units, rows = min(a.units, b.units), _tagged(hat, tags, kind is None)
    if units < 2:
        return a if a.units < 2 else b
    if kind is None:
        scaled = a.scaled + b.scaled - Clustered(hat, own.directions, True).sums(rows).covariance
        scaled = _at_least(scaled, np.maximum(np.diagonal(a.scaled), np.diagonal(b.scaled)), a.scaled + b.scaled)
    else:
        both = _unadjusted(hat, rows, rows.codes(CLUSTER), own.directions).covariance
        scaled = (a.scaled + b.scaled - both) * _factor(hat, kind, units)
    df, effective = np.minimum(a.df, b.df), np.minimum(a.effective, b.effective)
    return Variance(scaled, a.unit, df, a.alone | b.alone, effective, units)


def _at_least(covariance: Floats, least: Floats, fallback: Floats) -> Floats:
    """With no variance below `least`. If it is no covariance matrix, the correlations are those of the fallback."""
    deviation = np.sqrt(np.maximum(np.diagonal(covariance), least))
    source = covariance if np.linalg.eigvalsh(covariance)[0] > 0 else fallback
    size = np.sqrt(np.diagonal(source))
    ratio = np.divide(deviation, size, out=np.zeros_like(size), where=size > 0)
    return source * ratio * ratio[:, None]


def _unadjusted(hat: Hat, rows: Rows, codes: Ints, directions: Floats) -> Sums:
    if len(codes) * len(directions) <= tally.MOST_CELLS:
        return tally.sums(hat, rows, codes, directions)
    return Clustered(hat, directions, adjusted=False).sums(rows)


def _factor(hat: Hat, kind: str, clusters: int) -> float:
    """CR1 is G / (G - 1) (n - 1) / (n - p) times CR0, as in Stata."""
    left = hat.fit.df_residual + hat.fit.absorbed.nested
    return clusters / (clusters - 1) * (hat.n - 1) / left if kind == "hc1" else 1.0


def _tagged(hat: Hat, tags: tuple[str, ...], adjusted: bool) -> Rows:
    """The scaled rows, whose one tag is a code for these tags together."""

    def tagged(block: Block) -> Block:
        code = block.tags[tags[0]].astype(np.int64, copy=False)
        code = code << 32 | block.tags[tags[1]] if len(tags) > 1 else code
        if adjusted and ABSORBED in block.tags:
            block = block.replace(y=block.y / np.sqrt(np.maximum(1 - block.tags[ABSORBED], NO_RESIDUAL)))
        return dataclasses.replace(block, tags={CLUSTER: code})

    return hat.rows.view(tagged)
