"""Describes each cluster against the whole."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.rows import Rows
from duckclust.core.stats import moments
from duckclust.core.stats.quantiles import quantiles


@dataclass(frozen=True)
class Description:
    """One value for each feature; NaN where it is undefined."""

    spread: moments.Spread
    sample_sd: Floats
    median: Floats


def describe(cluster: Rows, indicator: Flags) -> Description:
    spread, median = moments.spread(cluster), np.full(cluster.d, np.nan)
    if not indicator.all():
        numbers = cluster.view(lambda block: block.replace(block.padded_x[~indicator]), int((~indicator).sum()))
        median[~indicator] = quantiles(numbers if indicator.any() else cluster, np.array([0.5]))[0]
    sd = spread.sd * np.sqrt(cluster.n / (cluster.n - 1) if cluster.n > 1 else np.nan)
    return Description(spread, np.where(indicator, np.nan, sd), median)


def contrast(spreads: list[moments.Spread]) -> tuple[Floats, Floats]:
    """The overall means, and each cluster's distance from them in overall standard deviations."""
    weights = np.array([spread.weight for spread in spreads])
    means = np.array([spread.mean - spreads[0].mean + spread.remainder for spread in spreads])
    sds, middle = (
        np.array([spread.sd for spread in spreads]),
        np.average(means, axis=0, weights=weights / weights.sum()),
    )
    unit = np.maximum(np.abs(means - middle), sds).max(axis=0)  # Squares could overflow without it.
    apart, within = (values / np.where(unit > 0, unit, np.nan) for values in (means - middle, sds))
    return spreads[0].mean + middle, apart / np.sqrt(np.average(apart**2 + within**2, axis=0, weights=weights))
