"""Indices that judge a labelling of scaled rows."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.distance import EUCLIDEAN, rdist
from duckclust.core.kernels.jit import kernel
from duckclust.core.metrics.silhouette import silhouette
from duckclust.core.metrics.subsample import Subsampler
from duckclust.core.stats import moments


@dataclass(frozen=True)
class Compactness:
    """NaN where an index is undefined."""

    inertia: float
    calinski_harabasz: float = np.nan
    davies_bouldin: float = np.nan


@dataclass(frozen=True)
class MeanSilhouette:
    n: int
    overall: float = np.nan
    best_cluster: float = np.nan


def compactness(x: Floats, w: Floats, labels: Ints) -> Compactness:
    """For labels 0 to k - 1, each in use.

    Caliński and Harabasz (1974): (between / (k - 1)) / (within / (n - k)), of sums of squares.
    Davies and Bouldin (1979): the mean over clusters of the greatest (radius + other radius) / distance of centres.
    """
    n, k = len(x), int(labels.max()) + 1
    classes = moments.by_class(Rows.of(x, w, cluster=labels), "cluster", k)
    rdists = _rdists_to_own(x, labels, classes.mean)
    inertia = float(exact.sums_by(labels, w * rdists, k).sum())
    if not 1 < k < n:
        return Compactness(inertia)
    apart = classes.offset - np.average(classes.offset, axis=0, weights=classes.weight)
    between = classes.weight @ (apart * apart).sum(axis=1)
    radius = exact.sums_by(labels, w * np.sqrt(rdists), k) / classes.weight
    overlap = float(_worst_overlap(classes.offset, radius).mean())
    variance_ratio = between * (n - k) / (inertia * (k - 1)) if inertia else np.nan
    return Compactness(inertia, variance_ratio, overlap)


def mean_silhouette(x: Floats, w: Floats, labels: Ints, subsampler: Subsampler) -> MeanSilhouette:
    """For labels 0 to k - 1, each in use."""
    drawn, k = subsampler.stratified(labels, w), int(labels.max()) + 1
    if k == 1 or drawn is None:
        return MeanSilhouette(subsampler.size)
    rows, w = drawn
    labels = labels[rows]
    sums = exact.sums_by(labels, w * silhouette(x[rows], w, labels, EUCLIDEAN).score, k)
    weights = exact.sums_by(labels, w, k)
    return MeanSilhouette(subsampler.size, sums.sum() / weights.sum(), (sums / weights).max())


def why_undefined(k: int, indices: Compactness, silhouettes: MeanSilhouette) -> str | None:
    """The reason for each figure that has no value."""
    if k == 1:
        return "the silhouette and the two indices need at least 2 clusters"
    reasons = []
    if np.isnan(silhouettes.overall):
        reasons.append(f"a sample of {silhouettes.n:,} rows is too small for the silhouette of {k:,} clusters")
    if np.isnan(indices.calinski_harabasz):
        reasons.append("no cluster has any spread")
    if np.isinf(indices.davies_bouldin):
        reasons.append("two clusters have the same mean")
    return "; ".join(reasons) or None


@kernel
def _rdists_to_own(x: Floats, labels: Ints, centers: Floats) -> Floats:
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = rdist(x, i, centers, labels[i], False)
    return out


@kernel
def _worst_overlap(centers: Floats, radius: Floats) -> Floats:
    """Infinite where two clusters share a centre."""
    worst = np.zeros(len(centers))
    for a in range(len(centers)):
        for b in range(len(centers)):
            apart = np.sqrt(rdist(centers, a, centers, b, False))
            if a != b:
                worst[a] = max(worst[a], (radius[a] + radius[b]) / apart if apart > 0 else np.inf)
    return worst
