"""Standard errors and degrees of freedom for the figures of a decomposition, by the delta method.

A row or a cluster moves a figure through the regressions' coefficients and through the groups' means. Those influences
are added up, squared and summed, which allows for unequal variances and for sampling in the regressors. Residuals are
adjusted as in HC2 and CR2. A figure has the fewest degrees of freedom, and the greatest allowance for shocks, of the
estimates that it is made of.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.regression import ols
from duckclust.core.regression.oaxaca.split import Dependence, Split
from duckclust.core.regression.variance import Variance, adjusted_residual, cluster_influences, variance
from duckclust.core.stats import moments
from duckclust.core.stats.linear import Linear


class Errors(NamedTuple):
    std_error: Floats  # NaN where there is no valid test.
    df: Floats
    shocked: Flags  # As in `Variance`.

    @classmethod
    def unknown(cls, figures: int) -> "Errors":
        return cls(np.full(figures, np.nan), np.full(figures, np.nan), np.zeros(figures, np.bool_))


class Means(NamedTuple):
    """The figures' derivatives by one group's means of the regressors and of some more values."""

    gradient: Floats
    more: Callable[[Block], Floats]


def outcome(block: Block) -> Floats:
    return block.y[None]


def errors(split: Split, means: list[Means], clusters: tuple[str, ...]) -> Errors:
    """`clusters` names a tag of codes, or none."""
    gap = variance(ols.fit(split.sample.indicator, np.ones(1, np.bool_)), None, clusters, np.eye(2)[1:])
    if np.isnan(gap.std_error[0]):
        return Errors.unknown(len(means[0].gradient))
    fits = split.on_fits()
    tests = _weakest(split, fits, clusters)
    tests.lower(np.flatnonzero(np.any([own.gradient.any(axis=1) for own in means], axis=0)), gap)
    usable = [own for own in fits if own.fit.df_residual]
    sides = list(map(_Side.of, split.sample.sides, split.spreads, means))
    std_error = _by_cluster(split, usable, sides, *clusters) if clusters else _by_row(usable, sides)
    tests.lower(np.zeros(1, np.int64), gap)
    std_error = np.append(gap.std_error, (std_error * tests.widening)[1:])
    known = np.isfinite(tests.df)
    return Errors(np.where(known, std_error, np.nan), np.where(known, tests.df, np.nan), tests.shocked)


class _Tests:
    """For each figure, the weakest of those of the estimates that it is made of."""

    def __init__(self, figures: int) -> None:
        self.df, self.widening, self.shocked = np.full(figures, np.inf), np.ones(figures), np.zeros(figures, np.bool_)

    def lower(self, figures: Ints, found: Variance) -> None:
        self.df[figures] = np.minimum(self.df[figures], found.df)
        self.widening[figures] = np.maximum(self.widening[figures], found.widening)
        self.shocked[figures] |= found.shocked


def _weakest(split: Split, fits: list[Dependence], clusters: tuple[str, ...]) -> _Tests:
    """The degrees of freedom are NaN for a figure that rests on one row or cluster.

    A shared coefficient that does so harms no explained part, since that unit's error then shows in the means.
    """
    tests = _Tests(len(fits[0].gradient))
    for own in fits:
        used = np.flatnonzero(own.gradient[:, own.fit.kept].any(axis=1))
        found = variance(own.fit, None, clusters, own.gradient[used])
        harmless = (own.side is None) & (used < split.unexplained_total + (split.reference == "neumark"))
        tests.lower(used, found)
        tests.df[used[found.alone & ~harmless]] = np.nan
    return tests


@dataclass(frozen=True)
class _Side:
    """One group's rows, and their influence on the figures through its means."""

    rows: Rows
    figures: int
    deviation: Callable[[Block], Floats]  # By figure, for a row with all the weight.
    weight: float
    concentration: float  # The sum of the squared shares of the weight.

    @classmethod
    def of(cls, rows: Rows, spread: moments.Spread, means: Means) -> "_Side":
        by_x, by_more = np.hsplit(means.gradient, [rows.d])
        more = moments.spread(rows.view(lambda block: block.replace(means.more(block)), by_more.shape[1]))
        regressors = Linear(spread.mean, by_x, -by_x @ spread.remainder)

        def deviation(block: Block) -> Floats:
            found = regressors(block)
            for column, values in zip(
                by_more.T, means.more(block) - more.mean[:, None] - more.remainder[:, None], strict=True
            ):
                moved = np.flatnonzero(column)
                found[moved] += column[moved, None] * values
            return found

        return cls(rows, len(by_x), deviation, more.weight, 1 / moments.effective_rows(rows))

    def adjusted(self, share: Floats, own: Floats) -> Floats:
        """A unit's share of the weight, raised so that its squared deviation is unbiased under equal errors.

        `own` is the sum of its rows' squared shares. With equal weights, this is HC2's and CR2's adjustment of a mean.
        """
        left = (1 - share) ** 2 + share**2 * np.maximum(self.concentration / own - 1, 0.0)
        return share / np.sqrt(np.where(left > 0, left, np.inf))


def _by_row(fits: list[Dependence], sides: list[_Side]) -> Floats:
    through = [(own.side, _row_influence(own)) for own in fits]
    roots = []
    for number, side in enumerate(sides):
        own = [influence for whose, influence in through if whose in (None, number)]
        step = functools.partial(_row_influences, side=side, through_fits=own)
        spread = moments.spread(side.rows.view(step, side.figures).kept())
        roots.append(np.hypot(spread.sd, spread.mean) * np.sqrt(side.rows.n))
    found: Floats = np.hypot(*roots)
    return found


def _row_influence(own: Dependence) -> Callable[[Block], Floats]:
    lever, residual = own.fit.lever(own.gradient), adjusted_residual(own.fit)

    def influence(block: Block) -> Floats:
        block = own.step(block)
        found = lever(block)
        found *= block.w * residual(block)
        return found

    return influence


def _row_influences(block: Block, side: _Side, through_fits: list[Callable[[Block], Floats]]) -> Block:
    share = block.w / side.weight
    found = side.deviation(block)
    found *= side.adjusted(share, share**2)
    for influence in through_fits:
        found += influence(block)
    return Block.of(found.T)


def _by_cluster(split: Split, fits: list[Dependence], sides: list[_Side], tag: str) -> Floats:
    codes = split.sample.rows.codes(tag)
    found = [cluster_influences(own.fit, tag, own.gradient) for own in fits]
    root = np.zeros((sides[0].figures, len(codes)))
    for some, influences in found + [_cluster_means(side, tag) for side in sides]:
        root[:, np.searchsorted(codes, some)] += influences
    return np.hypot.reduce(root, axis=1)  # Squares could overflow.


def _cluster_means(side: _Side, tag: str) -> tuple[Ints, Floats]:
    codes = side.rows.codes(tag)

    def deviations(block: Block) -> Block:
        columns = np.vstack([side.deviation(block), block.w / side.weight])
        return block.replace(columns, place=np.searchsorted(codes, block.tags[tag]))

    found = moments.by_class(side.rows.view(deviations, side.figures + 1), "place", len(codes))
    share = found.weight / side.weight
    return codes, found.mean[:, :-1].T * side.adjusted(share, share * found.mean[:, -1])
