"""A sample that is fine enough for k clusters, also where outliers hold nearly all the variance.

The first sample favours rows far from the mean, and errs by a share of the total variance (Bachem, Lucic and
Krause, 2018). Where k centres leave little of that variance, the error would swamp what is left. The sample is
then drawn again by each row's sensitivity to those centres (Feldman and Langberg, 2011), at one pass a time.
"""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster.kmeans.seeding import seed_centers, subseed
from duckclust.core.data.block import Block
from duckclust.core.data.sample import Reach, Sample, Sampler
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import nearest

_COARSEST = 8  # The variance that a sample is drawn for, over the variance that k centres leave, at most.
_MOST_REDRAWS = 8
_LEAST_SHARE = 1e-24  # Of the total variance. Below it, distances are mostly rounding.


@dataclass(frozen=True)
class Coreset:
    sample: Sample
    reach: Reach | None  # What it was drawn by, unless that is the distance from the mean.
    variance: float  # For each varying feature, at the scale of the clusters. Tolerances are shares of it.
    seeded: dict[int, Floats]  # By seed: centres from k-means++ on this sample, which a start need not find again.


def refine(sampler: Sampler, first: Sample, size: int, k: int) -> Coreset:
    """From a sample of that size which was drawn around the mean."""
    sd = sampler.spread.sd
    total = drawn_for = within = float(sd @ sd)
    sample, reach, seed, seeded = first, None, subseed(sampler.seed, 0), {}
    for redraws in range(_MOST_REDRAWS + 1 if k > 1 else 0):
        x, w = sample.block.padded_x, sample.block.padded_w
        centers = seeded[seed] = seed_centers(x, w, k, True, seed, threads.current().stop)
        threads.checkpoint()
        rdists, labels, _ = nearest(x, centers, False)
        within = max(float((w * rdists).sum() / w.sum()), _LEAST_SHARE * total)
        if sample.complete or drawn_for <= _COARSEST * within or redraws == _MOST_REDRAWS:
            break
        shares = np.bincount(labels.astype(np.int64), w, k) / w.sum()
        reach = functools.partial(_sensitivity, centers=centers, shares=shares, variance=within)
        sample, drawn_for = sampler.draw(size, reach), within
    return Coreset(sample, reach, cluster_variance(total, within, int(np.count_nonzero(sd))), seeded)


def cluster_variance(total: float, within: float, varying: int) -> float:
    """What tolerances are shares of, from the variance of the rows and that within their clusters."""
    return min(total, _COARSEST * within) / max(varying, 1)


def _sensitivity(block: Block, centers: Floats, shares: Floats, variance: float) -> Floats:
    """Half of the sample goes by the loss, a quarter by weight, and a quarter equally to each cluster."""
    rdists, labels, _ = nearest(block.padded_x, centers, False)[:, : block.n]
    rarity = 1 / (len(centers) * shares[labels.astype(np.int64)])
    return rdists / variance + (1 + rarity) / 2
