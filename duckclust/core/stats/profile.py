"""Describes each cluster against the whole."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.stats import moments
from duckclust.core.stats.grouped import Moments
from duckclust.core.stats.quantiles import quantiles, quantiles_within


class Description(NamedTuple):
    """One value for each column, or for each cluster and column; NaN where it is undefined."""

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
    if not indicator.all():
        numbers = cluster.view(_numbers, int((~indicator).sum())) if indicator.any() else cluster
        median[~indicator] = quantiles(numbers, np.array([0.5]))[0]
    return _described(np.full(d, cluster.n), moments.spread(cluster), median, cluster.extent, indicator)


def describe_each(bundle: Bundle, indicator: Flags) -> Description:
    found, median = Moments.within(bundle, bundle.x), np.full(bundle.x.shape[:2], np.nan)
    numbers = bundle.x[:, ~indicator] if indicator.any() else bundle.x
    median[:, ~indicator] = quantiles_within(bundle, numbers, np.array([0.5]))[0]
    return _described(found.n.copy(), found.spread, median, found.extent, indicator)


def contrast(clusters: Description) -> tuple[Floats, Floats]:
    """The overall means, and each cluster's distance from them in overall standard deviations.

    The overall variance is the mean of the variances within clusters plus the variance of their means.
    """
    _, weights, means, remainders, sds, _, _, lows, highs = clusters
    shares = weights / weights.sum(axis=0)
    base = means[np.argmax(weights > 0, axis=0), np.arange(means.shape[1])]
    offsets = means - base + remainders
    middle = np.nansum(shares * offsets, axis=0)
    apart = offsets - middle
    unit = np.fmax.reduce(np.maximum(np.abs(apart), sds), axis=0)  # Squares could overflow without it.
    unit[Extent(np.fmin.reduce(lows), np.fmax.reduce(highs), 1.0).constant] = np.nan
    variance = np.nansum(shares * ((apart / unit) ** 2 + (sds / unit) ** 2), axis=0)
    return base + middle, apart / unit / np.sqrt(variance)


def _described(n: Ints, spread: moments.Spread, median: Floats, extent: Extent, indicator: Flags) -> Description:
    sd, weight = np.where(extent.constant, 0.0, spread.sd), np.broadcast_to(spread.weight, n.shape)
    sample_sd = np.where(indicator | (n < 2), np.nan, sd * np.sqrt(n / np.maximum(n - 1, 1)))
    return Description(n, weight, spread.mean, spread.remainder, sd, sample_sd, median, extent.low, extent.high)


def _numbers(block: Block) -> Block:
    return block.replace(block.dense)
