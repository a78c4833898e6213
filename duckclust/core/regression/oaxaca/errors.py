"""Standard errors and degrees of freedom for the figures of a decomposition, by the delta method.

A row or a cluster moves a figure through the regressions' coefficients and through the groups' means. Those influences
are added up, squared and summed, which allows for unequal variances and for sampling in the regressors. Residuals are
adjusted as in HC2 and CR2. A figure has the fewest degrees of freedom, and the greatest allowance for shocks, of the
estimates that it is made of.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels.distinct import collapse
from duckclust.core.regression import ols
from duckclust.core.regression.oaxaca import influences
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

    def lower(self, figures: Ints, found: Variance, contrasts: Ints | int = 0) -> None:
        """`contrasts` says which of those that were found belongs to each figure."""
        self.df[figures] = np.minimum(self.df[figures], found.df[contrasts])
        self.widening[figures] = np.maximum(self.widening[figures], found.widening[contrasts])
        self.shocked[figures] |= found.shocked[contrasts]


def _weakest(split: Split, fits: list[Dependence], clusters: tuple[str, ...]) -> _Tests:
    """The degrees of freedom are NaN for a figure that rests on one row or cluster.

    A shared coefficient that does so harms no explained part, since that unit's error then shows in the means.
    """
    tests = _Tests(len(fits[0].gradient))
    for own in fits:
        used = np.flatnonzero(own.gradient[:, own.fit.kept].any(axis=1))
        first, contrasts = _up_to_sign(own.gradient[used])
        found = variance(own.fit, None, clusters, own.gradient[used[first]], needs="df")
        harmless = (own.side is None) & (used < split.unexplained_total + (split.reference == "neumark"))
        tests.lower(used, found, contrasts)
        tests.df[used[found.alone[contrasts] & ~harmless]] = np.nan
    return tests


def _up_to_sign(rows: Floats) -> tuple[Ints, Ints]:
    """As `collapse`. What a shared coefficient adds to an explained part, it takes from the unexplained one."""
    leading = np.take_along_axis(rows, np.argmax(rows != 0, axis=1)[:, None], axis=1)
    return collapse(rows * np.sign(leading))


@dataclass(frozen=True)
class _Side:
    """One group's rows, and their influence on the figures through its means."""

    rows: Rows
    regressors: Linear  # By figure, what a row with all the weight adds through them.
    by_more: Floats  # (figures, values)
    more: Callable[[Block], Floats]  # Those values less their means.
    weight: float
    concentration: float  # The sum of the squared shares of the weight.

    @classmethod
    def of(cls, rows: Rows, spread: moments.Spread, means: Means) -> "_Side":
        by_x, by_more = np.hsplit(means.gradient, [rows.d])
        more = moments.spread(rows.view(lambda block: block.replace(means.more(block)), by_more.shape[1]))

        def centred(block: Block) -> Floats:
            return means.more(block) - more.mean[:, None] - more.remainder[:, None]

        regressors = Linear(spread.mean, by_x, -by_x @ spread.remainder)
        return cls(rows, regressors, by_more, centred, more.weight, moments.design_effect(rows, more.weight) / rows.n)

    @property
    def figures(self) -> int:
        return len(self.by_more)

    def deviation(self, block: Block) -> Floats:
        """By figure, for a row with all the weight."""
        found = self.regressors(block)
        for column, values in zip(self.by_more.T, self.more(block), strict=True):
            moved = np.flatnonzero(column)
            found[moved] += column[moved, None] * values
        return found

    def adjusted(self, share: Floats, own: Floats) -> Floats:
        """A unit's share of the weight, raised so that its squared deviation is unbiased under equal errors.

        `own` is the sum of its rows' squared shares. With equal weights, this is HC2's and CR2's adjustment of a mean.
        """
        left = (1 - share) ** 2 + share**2 * np.maximum(self.concentration / own - 1, 0.0)
        return share / np.sqrt(np.where(left > 0, left, np.inf))


def _by_row(fits: list[Dependence], sides: list[_Side]) -> Floats:
    through = [(own, adjusted_residual(own.fit)) for own in fits]
    found: Floats = np.hypot(*(_length(side, number, through) for number, side in enumerate(sides)))
    return found


def _length(side: _Side, number: int, through: list[tuple[Dependence, Callable[[Block], Floats]]]) -> Floats:
    """That of one group's influences. `through` has the fits, with their adjusted residuals."""
    through = [(own, residual) for own, residual in through if own.side in (None, number)]
    center, steps = side.regressors.center, [(own.step, residual) for own, residual in through]
    constants = [Linear(center, 0 * side.regressors.weights, column) for column in side.by_more.T]
    levers = [_in_group(own.fit.lever(own.gradient), center, is_first=number == 0) for own, _ in through]

    def factors(block: Block) -> list[Floats]:
        share = block.w / side.weight
        share = side.adjusted(share, share**2)
        return [share, *(share * side.more(block)), *(block.w * residual(step(block)) for step, residual in steps)]

    return influences.lengths(side.rows, [side.regressors, *constants, *levers], factors)


def _in_group(lever: Linear, center: Floats, is_first: bool) -> Linear:
    """About this centre. The pooled fit's last column is the first group's indicator, which is constant there."""
    moved = np.append(center, is_first)[: len(lever.center)] - lever.center
    return Linear(center, lever.weights[:, : len(center)], lever.offset + lever.weights @ moved)


def _by_cluster(split: Split, fits: list[Dependence], sides: list[_Side], tag: str) -> Floats:
    codes = split.sample.rows.codes(tag)
    found = [cluster_influences(own.fit, tag, own.gradient) for own in fits]
    root = np.zeros((sides[0].figures, len(codes)))
    for some, part in found + [_cluster_means(side, tag) for side in sides]:
        root[:, np.searchsorted(codes, some)] += part
    return np.hypot.reduce(root, axis=1)  # Squares could overflow.


def _cluster_means(side: _Side, tag: str) -> tuple[Ints, Floats]:
    codes = side.rows.codes(tag)

    def deviations(block: Block) -> Block:
        return block.replace(np.vstack([side.deviation(block), block.w / side.weight]))

    found = moments.by_code(side.rows.view(deviations, side.figures + 1), tag, codes)
    share = found.weight / side.weight
    return codes, found.mean[:, :-1].T * side.adjusted(share, share * found.mean[:, -1])
