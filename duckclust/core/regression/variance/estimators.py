"""Chooses the estimator, and gives its results in the user's units."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.ols import Solution
from duckclust.core.regression.variance import by_row, dense, shocks, short_levels, tally
from duckclust.core.regression.variance.by_cluster import Clustered, Squares, Sums
from duckclust.core.regression.variance.gather import CLUSTER
from duckclust.core.regression.variance.hat import Hat
from duckclust.core.regression.variance.satterthwaite import FEWEST_UNITS, Allowance, Plan, Robust
from duckclust.errors import DuckclustError

KINDS = ("classical", "hc0", "hc1", "hc2", "hc3", "cr2")
SMALL_SAMPLE = (None, "cr2")  # Bell and McCaffrey's tests: with allowances where those fail, and as published.
MOST_INFLUENCES = 50_000_000

Needs = Literal["all", "tests", "df"]

_LEVERAGE_POWER = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}


@dataclass(frozen=True)
class Variance:
    """By contrast. It is NaN where no residual is left, or there is only one cluster. A bundle's is by group too."""

    scaled: Floats  # The covariance in units of `unit`, since its own could overflow.
    unit: Floats
    df: Floats
    alone: Flags  # Those that rest on one row or cluster, and have no valid test. CR0 and CR1 do not look.
    effective: Floats  # About how many rows or clusters each rests on.
    units: Any  # How many rows or clusters there are: with two kinds of cluster, the fewer.
    allowance: Allowance | None = None

    @property
    def widening(self) -> Floats:
        """The errors over those of HC2 or CR2."""
        return self.allowance.widening if self.allowance else np.ones(self.unit.shape)

    @property
    def shocked(self) -> Flags:
        """Those whose tests allow for the shocks of dominant clusters."""
        return self.allowance.shocked if self.allowance else np.zeros(self.unit.shape, np.bool_)

    @property
    def std_error(self) -> Floats:
        """NaN for those that are `alone`, or that two-way clustering leaves a negative variance."""
        own = np.diagonal(self.scaled, 0, -2, -1)
        return np.sqrt(np.where(self.alone | (own < 0), np.nan, own)) * self.unit

    @property
    def thin(self) -> Flags:
        """Those with too few rows or clusters behind them for the textbook's robust tests."""
        return self.effective < FEWEST_UNITS

    @property
    def covariance(self) -> Floats:
        unit = np.where(np.isnan(self.std_error), np.nan, self.unit)
        return self.scaled * (unit[..., None] * unit[..., None, :])


class Contrasts(NamedTuple):
    directions: Floats  # Unit rows over Q.
    length: Floats  # The classical error of each, for a residual deviation of one outcome unit.

    @classmethod
    def of(cls, fit: Fit | Solution, contrasts: Floats | None) -> "Contrasts":
        rows = fit.bread.to_terms(fit.bread.basis.mT)
        rows = rows if contrasts is None else contrasts @ rows
        largest = exact.power_above(np.abs(rows).sum(axis=-1))[..., None]  # Squares could overflow.
        length = np.sqrt(np.vecdot(rows / largest, rows / largest)) * largest[..., 0]
        void = length == 0  # Such as a term that is not kept. Any direction will do.
        rows[void, 0] = 1.0
        return cls(rows / (length + void)[..., None], length)

    def unit(self, fit: Fit | Solution, residual_unit: Any) -> Floats:
        """That of an influence times a residual, when both are scaled."""
        return self.length * _by_group(fit.heaviest**0.5 * residual_unit * (fit.sigma != 0))


def variance(
    fit: Fit,
    kind: str | None = None,
    clusters: tuple[str, ...] = (),
    contrasts: Floats | None = None,
    needs: Needs = "all",
) -> Variance:
    """With no `kind`: HC2 or CR2 with Bell and McCaffrey's degrees of freedom, and the allowances of `shocks` and
    `short_levels`. One of `KINDS` is the textbook's.

    `clusters` names one or two tags of codes, and then `kind` can be 'hc0', 'hc1' or 'cr2'. `contrasts` has a row for
    each combination of the coefficients, the intercept first; left out, it is the identity.

    A caller that `needs` only 'tests' may get a lower bound for an `effective` that is not `thin`. One that needs only
    'df' may get NaN for the covariance.
    """
    own = Contrasts.of(fit, contrasts)
    if fit.df_residual == 0:
        return _unknown(own, fit.rows.n)
    if kind == "classical":
        return _classical(fit, own)
    if dense.suits(fit, clusters):
        return _dense(fit, own, kind, clusters)
    hat = Hat(fit, bool(clusters))
    if not clusters:
        return _by_row(hat, own, kind, needs)
    return _one_way(hat, own, kind, clusters) if len(clusters) == 1 else _two_way(hat, own, kind, clusters)


def variance_of_each(
    found: Solution, bundle: Bundle, kind: str | None, weighted: bool, clusters: tuple[str, ...] = ()
) -> Variance:
    """The same for each group of a bundle. `clusters` can name one tag, if `kind` is 'hc0' or 'hc1'."""
    own = Contrasts.of(found, None)
    if kind == "classical":
        return _classical(found, own)
    rows = dense.Dense.of_each(found, bundle, own.directions, weighted, clusters)
    if clusters:
        errors = _finished(found, rows.cr0(), own.unit(found, rows.residual_unit), kind, rows.clusters)
    else:
        errors = _dense_by_row(found, own, kind, rows)
    errors.scaled[(found.df_residual == 0) | (errors.units < 2)] = np.nan
    return errors


def adjusted_residual(fit: Fit) -> Callable[[Block], Floats]:
    """Like `fit.residual`, but each is divided by its deviation under equal errors. It is zero at a leverage of 1."""
    hat = Hat(fit)
    remaining, scaled = by_row.Remaining.of(hat), hat.scaled

    def residual(block: Block) -> Floats:
        own = scaled(block)
        return by_row.over(own.y, remaining(own), 0.5)

    return residual


def cluster_influences(
    fit: Fit, tag: str, contrasts: Floats | None = None, adjusted: bool = True
) -> tuple[Ints, Floats]:
    """The clusters' codes, ascending, and a root of CR2 with a column for each: c (X'WX)^-1 X_g' W_g A_g e_g.

    Without `adjusted`, A_g is the identity, and it is a root of CR0.
    """
    hat, own = Hat(fit, clustered=True), Contrasts.of(fit, contrasts)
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
    root, unit = np.empty((len(own.length), len(codes))), own.unit(hat.fit, hat.residual_unit)
    for some, influences in sums.influences:
        root[:, np.searchsorted(codes, some)] = (influences * unit).T
    return codes, root


def _by_group(value: Any) -> np.ndarray:
    """One number, or one for each group of a bundle, in a shape that spreads over the contrasts."""
    return np.asarray(value)[..., None]


def _plain(scaled: Floats, unit: Floats, df: Any, units: Any) -> Variance:
    zeros = np.zeros(unit.shape)
    return Variance(scaled, unit, zeros + _by_group(df), zeros > 0, zeros + _by_group(units), units)


def _classical(fit: Fit | Solution, own: Contrasts) -> Variance:
    unit = own.length * _by_group(fit.sigma / fit.bread.outcome_unit)
    return _plain(own.directions @ own.directions.mT, unit, fit.df_residual, fit.n)


def _unknown(own: Contrasts, units: int) -> Variance:
    return _plain(np.full((len(own.length),) * 2, np.nan), own.length, np.nan, units)


def _finished(fit: Fit | Solution, found: Robust, unit: Floats, kind: str | None, clusters: Any = None) -> Variance:
    scaled, df = found.covariance, found.df
    if found.allowance:
        scaled = scaled * np.outer(found.allowance.widening, found.allowance.widening)
    if kind not in SMALL_SAMPLE:
        scaled = scaled * _by_group(_factor(fit, kind, clusters))[..., None]
        df = np.zeros(unit.shape) + _by_group(fit.df_residual if clusters is None else clusters - 1)
    units = fit.n if clusters is None else clusters
    return Variance(scaled, unit, df, found.moments.alone, found.df, units, found.allowance)


def _dense(fit: Fit, own: Contrasts, kind: str | None, tags: tuple[str, ...]) -> Variance:
    rows = dense.Dense.of(fit, own.directions, tags)
    if not tags:
        return _dense_by_row(fit, own, kind, rows)
    if (clusters := rows.members.shape[1]) == 1:
        return _unknown(own, 1)
    found = rows.cr2(_patterns(fit, own, kind)) if kind in SMALL_SAMPLE else rows.cr0()
    return _finished(fit, found, own.unit(fit, rows.residual_unit), kind, clusters)


def _dense_by_row(fit: Fit | Solution, own: Contrasts, kind: str | None, rows: dense.Dense) -> Variance:
    found = rows.bell_mccaffrey() if kind in SMALL_SAMPLE else rows.textbook(_LEVERAGE_POWER[kind])
    return _finished(fit, found, own.unit(fit, rows.residual_unit), kind)


def _patterns(fit: Fit, own: Contrasts, kind: str | None) -> tuple[Floats, ...]:
    return () if kind else shocks.patterns(fit, own.directions)


def _by_row(hat: Hat, own: Contrasts, kind: str | None, needs: Needs) -> Variance:
    if kind in SMALL_SAMPLE:
        found = by_row.bell_mccaffrey(hat, own.directions, df_only=needs == "df")
    else:
        found = by_row.textbook(hat, own.directions, _LEVERAGE_POWER[kind], rough=needs != "all")
    if kind is None and hat.fit.absorbed.short:
        found = found._replace(allowance=short_levels.allowance(hat, own.directions))
    return _finished(hat.fit, found, own.unit(hat.fit, hat.residual_unit), kind)


def _one_way(hat: Hat, own: Contrasts, kind: str | None, tags: tuple[str, ...]) -> Variance:
    rows = _tagged(hat, tags, kind in SMALL_SAMPLE)
    codes = rows.codes(CLUSTER)
    if len(codes) < 2:
        return _unknown(own, 1)
    if kind in SMALL_SAMPLE:
        found = _cr2(hat, own, rows, len(codes), _patterns(hat.fit, own, kind))
    else:
        sums = _unadjusted(hat, rows, codes, own.directions)
        moments = sums.finish(hat)
        found = Robust(sums.covariance, moments.df, moments)
    return _finished(hat.fit, found, own.unit(hat.fit, hat.residual_unit), kind, len(codes))


def _cr2(hat: Hat, own: Contrasts, rows: Rows, clusters: int, patterns: tuple[Floats, ...]) -> Robust:
    width, few = hat.width, clusters <= hat.width
    work = width * (min(hat.n, clusters * width) + clusters * min(clusters, width))
    plan = Plan(len(own.length), clusters, work, width * (clusters if few else 4 * width))  # Partial sums are copies.

    def sums(directions: Floats, squares: Squares, patterns: tuple[Floats, ...] = ()) -> Sums:
        return Clustered(hat, directions, True, squares, lists_all=few, patterns=patterns).sums(rows)

    first = sums(own.directions, "exact" if plan.all_exact else "bound", patterns)
    moments = first.finish(hat)
    df = plan.df(moments, lambda few: sums(own.directions[few], "exact").finish(hat))
    found = Robust(first.covariance, df, moments)
    return shocks.allowed_for(found, first.exposures, own.directions, hat.core if hat.weighted else None, hat.n)


def _two_way(hat: Hat, own: Contrasts, kind: str | None, tags: tuple[str, ...]) -> Variance:
    """The sum of the two one-way variances, less that of their intersections (Cameron, Gelbach and Miller, 2011).

    By default no variance is less than either one-way variance, and the degrees of freedom are the fewer.
    """
    adjusted = kind in SMALL_SAMPLE
    a, b = (_one_way(hat, own, kind if adjusted else "hc0", (tag,)) for tag in tags)
    units, rows = min(a.units, b.units), _tagged(hat, tags, adjusted)
    if units < 2:
        return a if a.units < 2 else b
    if adjusted:
        scaled = a.scaled + b.scaled - Clustered(hat, own.directions, True).sums(rows).covariance
        scaled = _at_least(scaled, np.maximum(np.diagonal(a.scaled), np.diagonal(b.scaled)), a.scaled + b.scaled)
    else:
        both = _unadjusted(hat, rows, rows.codes(CLUSTER), own.directions).covariance
        scaled = (a.scaled + b.scaled - both) * _factor(hat.fit, kind, units)
    df, effective = np.minimum(a.df, b.df), np.minimum(a.effective, b.effective)
    allowance = Allowance(np.maximum(a.widening, b.widening), a.shocked | b.shocked)
    return Variance(scaled, a.unit, df, a.alone | b.alone, effective, units, allowance)


def _at_least(covariance: Floats, least: Floats, fallback: Floats) -> Floats:
    """With no variance below `least`. If it is no covariance matrix, the correlations are those of the fallback."""
    deviation = np.sqrt(np.maximum(np.diagonal(covariance), least))
    source = covariance if np.linalg.eigvalsh(covariance)[0] > 0 else fallback
    size = np.sqrt(np.diagonal(source))
    ratio = np.divide(deviation, size, out=np.zeros_like(size), where=size > 0)
    return source * np.outer(ratio, ratio)


def _unadjusted(hat: Hat, rows: Rows, codes: Ints, directions: Floats) -> Sums:
    if len(codes) * len(directions) <= tally.MOST_CELLS:
        return tally.sums(hat, rows, codes, directions)
    return Clustered(hat, directions, adjusted=False).sums(rows)


def _factor(fit: Fit | Solution, kind: str | None, clusters: Any) -> Any:
    """HC1 is n / (n - p) times HC0, and CR1 is G / (G - 1) (n - 1) / (n - p) times CR0, as in Stata."""
    if kind != "hc1":
        return 1.0
    if clusters is None:
        return fit.n / fit.df_residual
    nested = fit.absorbed.nested if isinstance(fit, Fit) else 0
    return clusters / (clusters - 1) * (fit.n - 1) / (fit.df_residual + nested)


def _tagged(hat: Hat, tags: tuple[str, ...], adjusted: bool) -> Rows:
    """The scaled rows, whose one tag is a code for these tags together."""
    stretch = hat.fit.absorbed.stretch.get(tags[0]) if adjusted and len(tags) == 1 else None

    def tagged(block: Block) -> Block:
        code = block.tags[tags[0]].astype(np.int64, copy=False)
        code = code << 32 | block.tags[tags[1]] if len(tags) > 1 else code
        return dataclasses.replace(stretch(block) if stretch else block, tags={CLUSTER: code})

    return hat.rows.view(tagged)
