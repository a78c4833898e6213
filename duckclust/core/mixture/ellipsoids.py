"""Classes that are multivariate normals, with the four forms of covariance of Celeux and Govaert (1995) in common use.

The working columns are 1 and the scaled features. A class's parameters are its mean and the modified Cholesky factors
of its covariance (Pourahmadi, 1999), which may take any values: the log deviation of each feature given those before
it, and minus its coefficients on them.
"""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.centers import label
from duckclust.core.cluster.kmeans.search import Search
from duckclust.core.cluster.kmeans.seeding import seed_centers, subseed
from duckclust.core.data.rows import Extent
from duckclust.core.data.sample import Sample
from duckclust.core.mixture import em
from duckclust.core.mixture.draws import normals
from duckclust.core.mixture.em import LOG_ROOT_TAU, Densities
from duckclust.core.mixture.kernels import widened
from duckclust.core.mixture.table import Batch

FORMS = ("full", "diagonal", "tied", "spherical")

_RIDGE = 1e-12  # Of each second moment: more than its rounding, so that a covariance stays positive definite.
_LLOYD_STEPS = 10


@dataclass(frozen=True)
class Ellipsoids:
    form: str
    floor: Floats  # The least deviation of each feature. No covariance is less than the diagonal of their squares.
    units: Floats  # Each working column's unit, in proportion. A sphere is one in the original units.

    @property
    def d(self) -> int:
        return len(self.floor)

    @property
    def diagonal(self) -> bool:
        return self.form in ("diagonal", "spherical")

    def parameters(self, k: int) -> int:
        triangle = self.d * (self.d + 1) // 2
        return k * self.d + {"full": k * triangle, "diagonal": k * self.d, "tied": triangle, "spherical": k}[self.form]

    def least_rows(self, k: int) -> int:
        return {"full": k * (self.d + 1), "tied": k + self.d}.get(self.form, 2 * k)

    def means(self, own: Floats) -> Floats:
        return own[..., : self.d]

    def roots(self, own: Floats) -> Floats:
        """The lower triangular R for which R'R is the inverse of the covariance."""
        unit = np.broadcast_to(np.eye(self.d), (*own.shape[:-1], self.d, self.d)).copy()
        if not self.diagonal:
            unit[..., _below(self.d)] = own[..., 2 * self.d :]
        return unit * np.exp(-own[..., self.d : 2 * self.d, None])

    def covariances(self, own: Floats) -> Floats:
        factor = np.tril(np.linalg.inv(self.roots(own)))
        return factor @ factor.swapaxes(-1, -2)

    def densities(self, own: Floats) -> Densities:
        return densities(self.means(own), self.roots(own), self.diagonal)

    def centers(self, own: Floats) -> Floats:
        return np.concatenate([np.zeros((*own.shape[:-1], 1)), self.means(own)], axis=-1)

    def m_step(self, own: Floats, moments: Floats) -> Floats:
        weight = moments[..., :1, :1] + 1e-100
        shift, second = moments[..., 1:, :1] / weight, moments[..., 1:, 1:] / weight
        scatter = second * (1 + _RIDGE * np.eye(self.d)) - shift * shift.swapaxes(-1, -2)
        if self.form == "tied":
            scatter = (weight * scatter).sum(axis=-3, keepdims=True) / weight.sum(axis=-3, keepdims=True)
        shape = self._deviations(scatter) if self.diagonal else self._factors(self._floored(scatter))
        shape = np.broadcast_to(shape, (*own.shape[:-1], shape.shape[-1]))
        return np.concatenate([self.means(own) + shift[..., 0], shape], axis=-1)

    def starts(self, sample: Batch, k: int, count: int, seed: int) -> tuple[Floats, Floats]:
        """Partitions by k-means, under several scalings of the features."""
        x, w = sample.x[1:, : sample.n].T, sample.w[: sample.n]
        labels = [_partition(x * scale, w, k, seed, i) for i, scale in enumerate(self._scalings(x, count, seed))]
        shares = widened(np.array(labels)[:, None] == np.arange(k)[:, None])
        own = np.zeros((count, k, self.d))
        for _ in range(2):  # The first turn finds the means, about which the second takes the moments.
            moments = em.moments(sample, shares, self.centers(own), self.diagonal)
            own = self.m_step(own, moments)
        return np.maximum(moments[..., 0, 0] / w.sum(), 1e-15), own

    def split(self, own: Floats, seed: int) -> Floats:
        """The halves move apart in a random direction, in proportion to the class's spread."""
        direction = normals(seed, len(own), self.d, 1)
        step = np.zeros(own.shape)
        step[:, : self.d] = np.linalg.solve(self.roots(own), direction / np.sqrt(self.d))[..., 0]
        return np.stack([own + step, own - step], axis=1)

    def newcomers(self, sample: Batch, count: int, seed: int) -> Floats:
        """None, since k-means++ seeks out the small clusters."""
        return np.empty(0)

    def is_thin(self, rows: Floats) -> Flags:
        """With so few rows a class's own covariance is singular, or nearly. With a shared one, it is one row."""
        return rows < {"full": self.d + 1.5, "tied": 1.5}.get(self.form, 2.5)

    def on_heap(self, own: Floats, rows: Floats) -> Flags:
        """None, since the floor leaves a class nothing to gain from ties."""
        return np.zeros(own.shape[:-1], np.bool_)

    def at_floor(self, own: Floats) -> Flags:
        """By class and feature: whether the floor holds up the variance in a direction that leans on it."""
        if self.diagonal:
            return own[..., self.d :] <= np.log(self._least) + 1e-6
        _, sharpness, directions = np.linalg.svd(self.roots(own) * self.floor)
        leaning = ((sharpness > 1 - 1e-6)[..., None] * directions**2).sum(axis=-2)
        return leaning > 0.25 * leaning.max(axis=-1, keepdims=True)

    @property
    def _least(self) -> Floats:
        """A sphere's floor has the volume of the features' own."""
        return np.exp(np.log(self.floor * self.units).mean()) / self.units if self.form == "spherical" else self.floor

    def _deviations(self, scatter: Floats) -> Floats:
        variances = np.diagonal(scatter, axis1=-2, axis2=-1)
        if self.form == "spherical":
            variances = (variances * self.units**2).mean(axis=-1, keepdims=True) / self.units**2
        return np.log(np.maximum(variances, self._least**2)) / 2

    def _floored(self, scatter: Floats) -> Floats:
        """The likeliest covariance that is no less than the floor: in its units, eigenvalues below 1 are raised to 1
        (Ingrassia, 2004). They are found from an inverse, so that a very large one costs them no digits."""
        cells = self.floor * self.floor[:, None]
        relative = scatter / cells
        inverse = np.linalg.inv(relative + np.eye(self.d))
        low = (inverse**2).sum(axis=(-2, -1)) > 0.25  # Or no eigenvalue of the inverse is above a half.
        if low.any():
            values, vectors = np.linalg.eigh(inverse[low])
            relative[low] += vectors * (2 - 1 / np.maximum(values, 0.5))[:, None] @ vectors.swapaxes(-1, -2)
        return relative * cells

    def _factors(self, covariance: Floats) -> Floats:
        factor = np.linalg.cholesky(covariance)
        deviations = np.diagonal(factor, axis1=-2, axis2=-1)
        unit = np.linalg.inv(factor / deviations[..., None, :])
        return np.concatenate([np.log(deviations), unit[..., _below(self.d)]], axis=-1)

    def _scalings(self, x: Floats, count: int, seed: int) -> Floats:
        """As they are, by ranges that no outlier can stretch, and ever more unequally at random."""
        if self.form == "spherical":
            return np.tile(self.units, (count, 1))
        scales = np.exp(normals(seed + 1, count, self.d) * np.linspace(0, 2, count)[:, None])
        scales[:4] = 1.0
        distinct = [np.unique(column) for column in x.T] if count > 1 else []
        scales[1::2] /= [max(own[3 * len(own) // 4] - own[len(own) // 4], 1e-12) for own in distinct] or 1.0
        return scales


def densities(means: Floats, roots: Floats, diagonal: bool) -> Densities:
    """For columns that are 1 and then the features."""
    d = means.shape[-1]
    maps = np.concatenate([-roots @ means[..., None], roots], axis=-1)
    peaks = np.log(np.diagonal(roots, axis1=-2, axis2=-1)).sum(axis=-1) - d * LOG_ROOT_TAU
    return Densities(maps, _spans(d, diagonal), peaks)


@functools.lru_cache(16)
def _spans(d: int, diagonal: bool) -> Ints:
    return np.array([[j + 1 if diagonal else 1, j + 2] for j in range(d)])


@functools.lru_cache(16)
def _below(d: int) -> Flags:
    return np.tri(d, k=-1, dtype=np.bool_)


def _partition(x: Floats, w: Floats, k: int, seed: int, start: int) -> Ints:
    """Every third start keeps its k-means++ seeds, since Lloyd's steps make starts alike."""
    sample = Sample(x, w, complete=False)
    search = Search(sample, Extent(x.min(axis=0), x.max(axis=0), w.max()), _LLOYD_STEPS, 0.0)
    centers = seed_centers(search.x, search.w, k, True, subseed(seed, start), search.stop)
    return label(sample.block, centers if start % 3 == 2 else search.lloyd(centers).centers)
