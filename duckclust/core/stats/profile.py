"""Describes each cluster against the whole."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.stats import moments
from duckclust.core.stats.quantiles import quantiles


class Description(NamedTuple):
    """One value for each column; NaN where it is undefined."""

    n: Ints
    weight: Floats
    mean: Floats
    remainder: Floats  # What rounding took from the mean.
    sd: Floats  # The population's.
    sample_sd: Floats
    median: Floats
    low: Floats
    high: Floats


def describe(cluster: Rows | None, indicator: Flags) -> Description:
    """None stands for no rows."""
    d = len(indicator)
    median = np.full(d, np.nan)
    if cluster is None:
        return Description(np.zeros(d, np.int64), np.zeros(d), *[median] * 7)
    spread, n = moments.spread(cluster), cluster.n
    if not indicator.all():
        numbers = cluster.view(_numbers, int((~indicator).sum())) if indicator.any() else cluster
        median[~indicator] = quantiles(numbers, np.array([0.5]))[0]
    sd = np.where(cluster.extent.constant, 0.0, spread.sd)
    sample_sd = np.where(indicator, np.nan, sd * np.sqrt(n / (n - 1) if n > 1 else np.nan))
    sizes, ends = (np.full(d, n), np.full(d, spread.weight)), (cluster.extent.low, cluster.extent.high)
    return Description(*sizes, spread.mean, spread.remainder, sd, sample_sd, median, *ends)


def contrast(clusters: list[Description]) -> tuple[Floats, Floats]:
    """The overall means, and each cluster's distance from them in overall standard deviations.

    The overall variance is the mean of the variances within clusters plus the variance of their means.
    """
    _, weights, means, remainders, sds, _, _, lows, highs = map(np.array, zip(*clusters, strict=True))
    shares = weights / weights.sum(axis=0)
    base = means[np.argmax(weights > 0, axis=0), np.arange(means.shape[1])]
    offsets = means - base + remainders
    middle = np.nansum(shares * offsets, axis=0)
    apart = offsets - middle
    unit = np.fmax.reduce(np.maximum(np.abs(apart), sds), axis=0)  # Squares could overflow without it.
    unit[Extent(np.fmin.reduce(lows), np.fmax.reduce(highs), 1.0).constant] = np.nan
    variance = np.nansum(shares * ((apart / unit) ** 2 + (sds / unit) ** 2), axis=0)
    return base + middle, apart / unit / np.sqrt(variance)


def _numbers(block: Block) -> Block:
    return block.replace(block.dense)
