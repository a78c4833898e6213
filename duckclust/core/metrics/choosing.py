"""k-means for a run of k, and the rules that pick one of them."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.cluster.centers import label
from duckclust.core.cluster.kmeans import fit
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Points, Rows
from duckclust.core.decomposition import pca
from duckclust.core.kernels import threads
from duckclust.core.kernels.distinct import collapse
from duckclust.core.kernels.rng import uniforms
from duckclust.core.metrics import quality
from duckclust.core.metrics.subsample import Subsampler


@dataclass(frozen=True)
class Gap:
    """For k = 1 and up. Infinite where the rows have no inertia left, NaN where the references have none."""

    gap: Floats
    se: Floats

    @property
    def choice(self) -> int | None:
        """The least k whose gap is within three standard errors of the highest. None if that is the last k tried.

        Measuring from the highest gap is after Dudoit and Fridlyand (2002). The original rule compares each k
        with the next alone, and stops at the first split that gains little. The highest of many gaps is
        high by chance: with one standard error, uniform rows would often get clusters.
        """
        if np.isnan(self.gap).all():
            return None
        top = np.nanargmax(self.gap)
        difference_se = np.hypot(self.se, self.se[top])
        k = int(np.argmax(self.gap >= self.gap[top] - 3 * difference_se)) + 1
        return k if k < len(self.gap) or self.gap[top] == np.inf else None


@dataclass(frozen=True)
class Judged:
    """For each k from 1 that the distinct rows allow."""

    indices: list[quality.Compactness]
    silhouettes: list[quality.MeanSilhouette]
    finest: Ints  # The labels for the last k.

    @property
    def best_by_silhouette(self) -> int | None:
        scores = np.array([found.overall for found in self.silhouettes])
        return None if np.isnan(scores).all() else int(np.nanargmax(scores)) + 1


def judge(rows: Rows, points: Points, subsampler: Subsampler, max_k: int, seed: int) -> Judged:
    distinct = len(collapse(points.x)[0])
    indices, silhouettes = [], []
    for k, found in enumerate(fit.fit(rows, list(range(1, max_k + 1)), fit.Settings(seed=seed)), 1):
        threads.checkpoint()
        labels = np.concatenate(rows.map(label, found.centers[numbering.order(found.centers)]))
        compactness = quality.compactness(points.x, points.w, labels)
        if k == distinct:  # All that is left is the rounding of the means.
            compactness = quality.Compactness(0.0, np.nan, compactness.davies_bouldin * 0.0)
        indices.append(compactness)
        silhouettes.append(quality.mean_silhouette(points.x, points.w, labels, subsampler))
    return Judged(indices, silhouettes, labels)


def elbow(inertia: Floats) -> int | None:
    """The k farthest below the straight line between the ends of the curve of log inertia.

    Without the logarithm the first few splits dwarf the rest, and the answer is nearly always 2 to 4.
    """
    curve = np.log(inertia[inertia > 0])
    if len(curve) < 3:
        return None
    sag = np.round(np.linspace(curve[0], curve[-1], len(curve)) - curve, 9)
    return int(sag.argmax()) + 1 if sag.max() > 0 else None


def gap_statistic(x: Floats, w: Floats, max_k: int, references: int, seed: int) -> Gap:
    """Tibshirani, Walther and Hastie (2001), with references uniform over the box of the principal axes.

    It costs one run of fits for each reference. The references have the rows' own number and weights.
    """
    if (x == x[0]).all():
        return Gap(np.full(1, np.nan), np.full(1, np.nan))
    sides = np.ptp(pca.fit(Rows.of(x, w), np.ones(x.shape[1])).project(Block.of(x)), axis=1)
    own, weights = _log_inertia(x, w, max_k, seed), np.sort(w)
    expected = np.empty((references, len(own)))
    for b in range(references):
        threads.checkpoint(b / references)
        box = uniforms(seed, len(sides), np.arange(len(x)) + (b + 1) * 2**40).T * sides
        expected[b] = _log_inertia(np.ascontiguousarray(box), weights, len(own), seed)
    with np.errstate(invalid="ignore"):
        gap = expected.mean(axis=0) - own
        se = expected.std(axis=0) * np.sqrt(1 + 1 / references)
    if 2 * len(own) > len(x):  # A chance tie among a few rows is no sign that each value is a cluster.
        gap[gap == np.inf] = np.nan
    return Gap(gap, se)


def _log_inertia(x: Floats, w: Floats, max_k: int, seed: int) -> Floats:
    distinct = len(collapse(x)[0])
    found = fit.fit(Rows.of(x, w), list(range(1, min(max_k, distinct - 1) + 1)), fit.Settings(seed=seed))
    inertia = [solution.inertia for solution in found]
    if distinct <= max_k:
        inertia.append(0.0)
    with np.errstate(divide="ignore"):
        return np.log(inertia)
