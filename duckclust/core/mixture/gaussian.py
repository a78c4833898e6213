"""Fits a mixture of normals, and scores rows against it."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels.distinct import collapse
from duckclust.core.lazy import lazy
from duckclust.core.mixture import ellipsoids, em, search, ties
from duckclust.core.mixture.ellipsoids import Ellipsoids
from duckclust.core.mixture.em import Densities, Em
from duckclust.core.mixture.kernels import widened
from duckclust.core.mixture.scoring import Scores, likeliest
from duckclust.core.mixture.search import Search, Settings
from duckclust.core.mixture.selection import Found, best
from duckclust.core.mixture.table import arrange
from duckclust.core.stats import moments
from duckclust.core.stats.scaling import Scaling
from duckclust.errors import NotEstimable

_WIDEST_SPHERE = 1e100  # The ratio of the features' deviations, whose square must be an ordinary double.


@dataclass(frozen=True)
class Gaussians:
    """Means and covariances are scaled, and only of the columns that vary."""

    scaling: Scaling
    shares: Floats
    means: Floats
    covariances: Floats

    @property
    def centers(self) -> Floats:
        """Scaled, and of every column."""
        return self.spread_out(self.means)

    def spread_out(self, values: np.ndarray) -> Floats:
        """With zeros for the constant columns."""
        out = np.zeros((*values.shape[:-1], len(self.scaling.divisor)))
        out[..., self.scaling.divisor > 0] = values
        return out

    @lazy
    def roots(self) -> Floats:
        """The inverses of the covariances' Cholesky factors."""
        return np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))

    @lazy
    def densities(self) -> Densities:
        """Each times its class's share."""
        found = ellipsoids.densities(self.means, self.roots, diagonal=not np.tril(self.roots, -1).any())
        return found._replace(constants=found.constants + np.log(self.shares))

    def score(self, block: Block) -> Scores:
        """The distance is Mahalanobis's."""
        maps, spans, peaks = self.densities
        x = widened(_working(block, self.scaling).x)
        halves = em.log_densities(x, Densities(maps, spans, np.zeros(len(peaks))))[:, : block.n]
        logs = halves + peaks[:, None]
        cluster = likeliest(logs)
        return Scores(cluster, np.sqrt(0.0 - 2 * halves[cluster, np.arange(block.n)]), logs)

    def label(self, block: Block) -> Ints:
        return self.score(block).cluster

    def assign_partly(self, block: Block, present: Flags) -> tuple[Ints, Floats]:
        """By the margins of the columns that each row has, with the distance scaled up to all of them."""
        cluster, distance, varying = np.full(block.n, -1), np.full(block.n, np.nan), self.scaling.divisor > 0
        first, pattern = collapse(np.ascontiguousarray(present.T, np.float64))
        by_pattern = np.split(np.argsort(pattern, kind="stable"), np.cumsum(np.bincount(pattern))[:-1])
        for has, rows in zip(present.T[first], by_pattern, strict=True):
            if (kept := has[varying]).any():
                scaling = replace(self.scaling, divisor=self.scaling.divisor * has)
                margin = Gaussians(scaling, self.shares, self.means[:, kept], self.covariances[:, kept][:, :, kept])
                found = margin.score(block.take(rows))
                cluster[rows], distance[rows] = found.cluster, found.distance / np.sqrt(kept.mean())
        return cluster, distance


@dataclass(frozen=True)
class Gaussian(Found):
    scaling: Scaling
    family: Ellipsoids

    @lazy
    def model(self) -> Gaussians:
        odds = np.exp(self.mixture.theta[:, 0])
        return Gaussians(
            self.scaling, odds / odds.sum(), self.family.means(self.own), self.family.covariances(self.own)
        )

    @property
    def at_floor(self) -> Flags:
        """By class and column."""
        return self.model.spread_out(self.family.at_floor(self.own)) > 0


def fit(rows: Rows, form: str, settings: Settings, by_tag: bool = False) -> Gaussian:
    """From unscaled rows. Classes are in the order of `numbering`."""
    spread = moments.spread(rows)
    scaling = Scaling(spread.mean, np.where(rows.extent.constant, 0.0, spread.sd))
    units = scaling.divisor[scaling.divisor > 0]
    if not len(units):
        raise NotEstimable("every feature is constant, so there is no density to fit.")
    if form == "spherical" and units.min() * _WIDEST_SPHERE < units.max():
        raise NotEstimable("the features' scales are too far apart for spheres. Standardize them first.")
    table = arrange(rows.view(functools.partial(_working, scaling=scaling), len(units) + 1), spread.weight)
    family = Ellipsoids(form, units, units / units.max())
    sample = search.sample_of(table, family.parameters(settings.k or settings.max_k), settings.seed)
    x, w = sample.first.x[1:, : sample.n], sample.first.w[: sample.n]
    family = replace(family, floor=np.array([ties.least_deviation(column, w) for column in x]))
    searcher = Search(Em(family), table, sample, settings)
    found = Gaussian(searcher, *best(searcher), float(np.log(units).sum()), scaling, family)
    order = numbering.order_centers(found.model.means, rows, found.model.label, by_tag)
    return replace(found, mixture=found.mixture.ordered(order))


def _working(block: Block, scaling: Scaling) -> Block:
    scaled, varying = scaling(block).dense, np.flatnonzero(scaling.divisor)
    x = np.empty((len(varying) + 1, scaled.shape[1]))
    x[0] = 1.0
    scaled.take(varying, axis=0, out=x[1:], mode="clip")
    return block.replace(x)
