"""The distributions that Wald statistics are referred to."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from duckclust.core.arrays import Flags, Floats
from duckclust.core.regression.variance import Variance

_TOLERATED = 0.2


@dataclass(frozen=True)
class Test:
    statistic: float = np.nan
    df: int | None = None  # None if there is nothing to compare.
    p_value: float = np.nan
    corrected: bool = False  # Whether a classical test has the correction of Welch and Johansen.
    unreliable: bool = False  # Whether a textbook robust test has too few rows or clusters.
    shocked: bool = False  # Whether it allows for the shocks of dominant clusters.


class Misfit(NamedTuple):
    """By group: its share of the misfit, and what `Variance` says of the contrast in which that lies."""

    share: Floats
    df: Floats
    widening: Floats
    shocked: Flags

    @classmethod
    def of(cls, misfit: Floats, errors: list[Variance], j: int) -> "Misfit":
        """For the j-th contrast of each group's errors."""
        fields = (
            np.array(own) for own in zip(*((e.effective[j], e.widening[j], e.shocked[j]) for e in errors), strict=True)
        )
        return cls((misfit**2).sum(axis=1), *fields)

    @property
    def mean_df(self) -> float:
        return float(1 / np.average(1 / self.df, weights=self.share))


def johansen(statistic: float, df: int, noise: float) -> float:
    """The p-value of Welch (1951) and Johansen (1980). Noise in the variances inflates the statistic by twice A."""
    scaled = statistic / (df + 2 * noise - 6 * noise / (df + 2))
    return float(special.fdtrc(df, df * (df + 2) / (3 * noise), scaled))


def is_slight(noise: float, df: int, share: float = _TOLERATED) -> bool:
    """Whether that inflation is under this share of the statistic's deviation."""
    return 2 * noise < share * (2 * df) ** 0.5


def allowing_for_shocks(test: Test, statistic: float, misfit: Misfit) -> Test:
    """Flips miss a dominant cluster's shock, since the fit under the null spreads it over the other clusters.

    So the statistic must also pass with the widened errors: as a whole, and with its excess taken for one squared t.
    """
    if not misfit.shocked.any() or not misfit.share.any() or not test.df:
        return test
    statistic /= np.average(misfit.widening**2, weights=misfit.share)
    whole, excess = special.chdtrc(test.df, statistic), max(statistic - (test.df - 1), 0.0)
    p_value = np.maximum(test.p_value, np.fmax(whole, special.fdtrc(1, misfit.mean_df, excess)))
    return dataclasses.replace(test, p_value=float(p_value), shocked=True)


def classical(statistic: float, df: int, noise: float) -> Test:
    if is_slight(noise, df):
        return Test(statistic, df, float(special.chdtrc(df, statistic)))
    return Test(statistic, df, johansen(statistic, df, noise), corrected=True)


def textbook(statistic: float, df: int, clusters: int | None, unreliable: bool) -> Test:
    """Chi-squared or, as in Stata, F on the number of clusters less one."""
    p_value = special.fdtrc(df, clusters - 1, statistic / df) if clusters else special.chdtrc(df, statistic)
    return Test(statistic, df, float(p_value), unreliable=unreliable and not np.isnan(statistic))


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, over the values that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1.0)
    return adjusted
