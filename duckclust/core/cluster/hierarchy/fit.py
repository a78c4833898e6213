"""Builds the tree of a table's distinct rows, with the method that suits the linkage."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.hierarchy.agglomerate import agglomerate
from duckclust.core.cluster.hierarchy.dendrogram import Joins
from duckclust.core.cluster.hierarchy.divisive import divide
from duckclust.core.cluster.hierarchy.linkages import OVER_PAIRS
from duckclust.core.cluster.hierarchy.queue import levels
from duckclust.core.cluster.kmeans.fit import require_distinct
from duckclust.core.cluster.spanning import spanning_tree
from duckclust.core.data.rows import Extent
from duckclust.core.kernels import exact
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.distinct import distinct
from duckclust.core.stats.scaling import Scaling
from duckclust.errors import DuckclustError

MOST_OVER_PAIRS = 500_000  # Distinct rows, for the linkages that visit every pair.
_LIGHTEST = 2.0**-100  # An exact sum rounds far smaller weights than the rest to zero.


@dataclass(frozen=True)
class Settings:
    """With `k` or `height`, the tree need only be right down to that cut."""

    linkage: str
    metric: Metric
    seed: int = 0
    k: int | None = None
    height: float | None = None


def fit(x: Floats, w: Floats | None, extent: Extent, settings: Settings) -> tuple[Joins, Ints]:
    """The joins between the distinct rows, and each row's place among those."""
    unique, row_of = distinct(x)
    n, linkage = len(unique), settings.linkage
    require_distinct(n, settings.k or 1)
    if n == 1:
        return Joins(np.empty((0, 2), np.int64), np.empty(0)), row_of
    if linkage == "single":
        return _single(unique, settings.metric), row_of
    if linkage in OVER_PAIRS and n > MOST_OVER_PAIRS:
        raise DuckclustError(
            f"linkage {linkage!r} visits every pair of rows, so it takes at most {MOST_OVER_PAIRS:,} distinct rows, "
            f"and there are {n:,}. Use linkage 'ward', 'single' or 'divisive', or a sample."
        )
    mass = _masses(row_of, w, n)
    if extent.origin.any():
        unique -= extent.origin  # An offset would cost the centres digits.
    if linkage == "divisive":
        return divide(unique, mass, extent.reach, settings.seed, settings.k or n, settings.height or -1.0), row_of
    return agglomerate(unique, mass, linkage, settings.metric), row_of


def steadied(scaling: Scaling, linkage: str) -> Scaling:
    """The spanning tree breaks ties by the last digit, which the weights' unit must not reach through the scaling."""
    if linkage != "single":
        return scaling
    step = np.spacing(scaling.divisor) * 2.0**13
    shift, divisor = (np.round(value / step) * step for value in (scaling.shift, scaling.divisor))
    return Scaling(np.where((divisor > 0) & np.isfinite(shift), shift, scaling.shift), divisor, scaling.metric)


def _masses(row_of: Ints, w: Floats | None, n: int) -> Floats:
    """Weights count relative to their mean, so that their unit cannot change a height."""
    if w is None:
        return np.bincount(row_of).astype(np.float64)
    mass = exact.sums_by(row_of, w, n)
    return np.maximum(mass * (len(w) / mass.sum()), _LIGHTEST)


def _single(x: Floats, metric: Metric) -> Joins:
    """The spanning tree's edges in ascending order are the merges (Gower and Ross, 1969)."""
    a, b, rdist = spanning_tree(x, metric)
    pairs, level = np.column_stack([a, b]), levels(rdist)
    if ((level[1:] == level[:-1]) & (rdist[1:] != rdist[:-1])).any():  # Ties that rounding has put out of order.
        by_rows = np.argsort(a * len(x) + b)
        pairs = pairs.take(by_rows[np.argsort(level[by_rows], kind="stable")], axis=0)
    return Joins(pairs, metric.distance(rdist))
