"""The distributions that Wald statistics are referred to."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats

_TOLERATED = 0.2


@dataclass(frozen=True)
class Test:
    statistic: float = np.nan
    df: int | None = None  # None if there is nothing to compare.
    p_value: float = np.nan
    corrected: bool = False  # Whether a classical test has the correction of Welch and Johansen.
    unreliable: bool = False  # Whether a textbook robust test has too few rows or clusters.


def johansen(statistic: float, df: int, noise: float) -> float:
    """The p-value of Welch (1951) and Johansen (1980). Noise in the variances inflates the statistic by twice A."""
    scaled = statistic / (df + 2 * noise - 6 * noise / (df + 2))
    return float(special.fdtrc(df, df * (df + 2) / (3 * noise), scaled))


def is_slight(noise: float, df: int, share: float = _TOLERATED) -> bool:
    """Whether that inflation is under this share of the statistic's deviation."""
    return 2 * noise < share * (2 * df) ** 0.5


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
