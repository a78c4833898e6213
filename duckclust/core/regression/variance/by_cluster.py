"""CR2 (Bell and McCaffrey, 2002): each cluster's residuals are multiplied by (I - K_gg)^(-1/2) before they are summed.

The inverse is Moore and Penrose's, as in Pustejovsky and Tipton (2018). All results depend on a cluster's rows only
through the cross-products of U and the residuals. So a cluster with more rows than those have columns is replaced by
a square root of them, and no matrix is larger than the lesser of its rows and its columns.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.rows import Rows
from duckclust.core.regression.variance import gather
from duckclust.core.regression.variance.columns import Columns
from duckclust.core.regression.variance.exposure import Clusters, Exposure, column_products
from duckclust.core.regression.variance.gather import Batch, Large
from duckclust.core.regression.variance.hat import NEARLY_VOID, NO_RESIDUAL, Hat
from duckclust.core.regression.variance.satterthwaite import SLIGHT_RESIDUAL, Moments, between

Squares = Literal["diagonal", "bound", "exact"]  # How much of ||G||^2 to find.

_BATCH_CELLS, _BATCH_Z_CELLS = 1 << 18, 1 << 22
_STRAY = 0.02  # The share of other contrasts that can stray into a direction which is only approximate.
_SERIES_NORM = 0.03  # Below this norm of K_gg, a power series is quicker than its eigenvectors.


@dataclass(frozen=True)
class Sums:
    """Over some clusters."""

    clusters: int
    covariance: Floats
    moments: Floats  # The fields of `Moments`, less the pairs that the z's below will give.
    influences: tuple[tuple[Ints, Floats], ...] = ()  # If they are kept: codes, and (clusters, contrasts).
    summed: Floats | None = None  # sum(z z') by contrast.
    waiting: tuple[Floats, ...] = ()  # The z's that will join that sum, as (contrasts, clusters, width).
    listed: tuple[Floats, ...] = ()  # Those that will not.
    exposures: tuple[Exposure, ...] = ()

    def __add__(self, other: "Sums") -> "Sums":
        both = Sums(
            self.clusters + other.clusters,
            self.covariance + other.covariance,
            self.moments + other.moments,
            self.influences + other.influences,
            _total(self.summed, other.summed),
            self.waiting + other.waiting,
            self.listed + other.listed,
            tuple(map(Exposure.merge, self.exposures, other.exposures)),
        )
        is_due = both.waiting and sum(z.shape[1] for z in both.waiting) >= both.waiting[0].shape[2] / 2
        return both._settled() if is_due else both

    def finish(self, hat: Hat) -> Moments:
        trace, squares, lost = self.moments
        if self.listed:
            squares = squares + between(
                hat.core if hat.weighted else None, self._settled().summed, np.hstack(self.listed)
            )
        return Moments(trace, squares, lost)

    def _settled(self) -> "Sums":
        """A sum is as large as the z's of `width` clusters, so it would be wasteful to make one for a few."""
        if not self.waiting:
            return self
        z = np.hstack(self.waiting)
        return dataclasses.replace(self, summed=_total(self.summed, z.mT @ z), waiting=())


class _Stack(NamedTuple):
    """Clusters of one size, as arrays of (clusters, rows, columns)."""

    times: Callable[[Columns], Floats]
    residuals: Floats


@dataclass
class Clustered:
    """Sums over clusters."""

    hat: Hat
    directions: Floats
    adjusted: bool  # Otherwise the residuals are left as they are.
    squares: Squares = "diagonal"
    lists_all: bool = False  # With few clusters, their z's take less room than sum(z z').
    keeps_influences: bool = False
    patterns: tuple[Floats, ...] = ()  # Of the shocks whose exposures are wanted.

    def __post_init__(self) -> None:
        hat, directions, adjusted, squares = self.hat, self.directions, self.adjusted, self.squares
        self.u = hat.columns(np.eye(hat.width))
        self.a = hat.influences(directions)
        self.uc = hat.columns(hat.core) if hat.weighted and adjusted else None
        self.uc_of_square = hat.columns(hat.core_of_square) if hat.weighted and squares == "bound" else None
        self.along = [(hat.regressors(own), hat.influences(own)) for own in self.patterns]

    def sums(self, rows: Rows) -> Sums:
        """From rows with the tag `gather.CLUSTER`, scaled weights, and residuals for their outcome."""
        dense = len(self.hat.q.layout.dense) if self.hat.q.layout else rows.d
        width = self.hat.width
        z_cells = width * len(self.directions) if self.squares == "exact" else 1
        limits = gather.Limits(max(_BATCH_CELLS // width, 2 * width), _BATCH_Z_CELLS // z_cells)
        return functools.reduce(operator.add, gather.each_bucket(rows, dense, limits, self._bucket))

    def _bucket(self, parts: Iterator[Batch | Large]) -> Sums:
        exposures = tuple(Exposure(own, len(self.directions), self.hat.width) for own in self.patterns)
        found = functools.reduce(operator.add, (self._sums(part.codes, self._stack(part), exposures) for part in parts))
        return dataclasses.replace(found, exposures=exposures)

    def _stack(self, part: Batch | Large) -> _Stack:
        if isinstance(part, Large):
            return _from_root(self._root(part.rows)[None])
        stack = _Stack(lambda columns: columns(part.block, part.sizes), part.outcomes)
        if not self.adjusted or stack.residuals.shape[1] <= self.hat.width + 1:
            return stack
        both = np.concatenate([stack.times(self.u), stack.residuals], axis=2)
        return _from_root(np.asarray(np.linalg.qr(both, mode="r")))

    def _root(self, rows: Rows) -> Floats:
        """A few rows with the cross-products of [U, e], from exact sums."""

        def root(power: int) -> Floats:
            return self.hat.q.root(rows, lambda block: block.w**power, 1.0, outcome=True)

        if not self.hat.weighted:
            return root(0).T
        q, e, (m0, m1, m2) = slice(-1), slice(-1, None), (own @ own.T for own in map(root, range(3)))
        blocks = [[m0[q, q], m1[q, q], m0[q, e]], [m1[q, q], m2[q, q], m1[q, e]], [m0[e, q], m1[e, q], m0[e, e]]]
        return _rows_with(np.block(blocks))

    def _sums(self, codes: Ints, stack: _Stack, exposures: tuple[Exposure, ...]) -> Sums:
        a = stack.times(self.a)
        own = column_products(a, a)
        if not self.adjusted:
            moments = np.array([own.sum(axis=0), (own**2).sum(axis=0), np.zeros(own.shape[1])])
            return self._totals(codes, column_products(a, stack.residuals), moments)
        u = stack.times(self.u)
        k = (stack.times(self.uc) if self.uc else u) @ u.mT
        root = InverseRoot.of(k, NEARLY_VOID if self.hat.fit.absorbed.stretch else 0.0)
        t = root.matrix @ a
        self._expose(exposures, stack, Clusters(u, a, t, stack.residuals, own))
        if len(void := root.void_owners):
            own[void] = column_products(t[void], t[void] - k[void] @ t[void])
        squares = (own**2).sum(axis=0)
        if self.squares == "bound":
            square = stack.times(self.uc_of_square) @ u.mT if self.uc_of_square else k
            squares += (column_products(t, t) * column_products(t, (square - k @ k) @ t)).sum(axis=0)
        waiting: tuple[Floats, ...] = ()
        listed: tuple[Floats, ...] = ()
        if self.squares == "exact":
            z, apart = (t.mT @ u).transpose(1, 0, 2), root.slight | self.lists_all
            listed = (z[:, apart],)
            if not apart.all():
                waiting = (z.compress(~apart, axis=1),)
                squares -= ((column_products(t, t) - own)[~apart] ** 2).sum(axis=0)  # Their pairs with themselves.
        moments = np.array([own.sum(axis=0), squares, self._lost(root, u)])
        totals = self._totals(codes, column_products(t, stack.residuals), moments)
        return dataclasses.replace(totals, waiting=waiting, listed=listed)

    def _expose(self, exposures: tuple[Exposure, ...], stack: _Stack, clusters: Clusters) -> None:
        for exposure, (regressors, influences) in zip(exposures, self.along, strict=True):
            weighted = clusters.a if exposure.patterns is self.directions else stack.times(influences)
            exposure.add(clusters, stack.times(regressors) if self.hat.weighted else weighted, weighted)

    def _lost(self, root: "InverseRoot", u: Floats) -> Floats:
        """With stretched regressors, a cluster's Q'WQ is nearer the truth than its K is."""
        q, wq = u[:, :, : self.hat.rank], u[:, :, -self.hat.rank :]
        if not self.hat.fit.absorbed.stretch:
            return lost_share(root, q, self.directions)
        most = 1 - NEARLY_VOID
        suspects = np.einsum("gij,gij->g", q, wq) > most
        shares, vectors = np.linalg.eigh(q[suspects].mT @ wq[suspects])
        lost = (vectors.mT[shares > most] @ self.directions.T) ** 2
        return np.where(lost > _STRAY, lost, 0.0).sum(axis=0)

    def _totals(self, codes: Ints, influences: Floats, moments: Floats) -> Sums:
        kept = ((codes, influences),) if self.keeps_influences else ()
        return Sums(len(codes), influences.T @ influences, moments, kept)


class InverseRoot(NamedTuple):
    matrix: Floats  # (I - K_gg)^(-1/2) for each cluster.
    slight: np.ndarray  # Those in which it is very large.
    void_owners: Ints  # Those in which I - K_gg is singular.
    voids: Floats  # Their eigenvectors as columns, with all zeroed but those of the null space.

    @classmethod
    def of(cls, k: Floats, least: float) -> "InverseRoot":
        norms, slight = np.sqrt(np.einsum("gij,gij->g", k, k)), np.zeros(len(k), np.bool_)
        strong = np.flatnonzero(norms > _SERIES_NORM)
        if len(strong) == len(k):
            return cls.by_eigenvectors(k, least)
        matrix = _series(k, min(norms.max(), _SERIES_NORM))
        if not len(strong):
            return cls(matrix, slight, strong, k[:0])
        some = cls.by_eigenvectors(k[strong], least)
        matrix[strong], slight[strong] = some.matrix, some.slight
        return cls(matrix, slight, strong[some.void_owners], some.voids)

    @classmethod
    def by_eigenvectors(cls, k: Floats, least: float = 0.0) -> "InverseRoot":
        taken, vectors = np.linalg.eigh(k)
        left = np.maximum(1 - taken, least)
        void = left < NO_RESIDUAL
        left, owners = np.where(void, np.inf, left), np.flatnonzero(void[:, -1])
        matrix = vectors / np.sqrt(left)[:, None] @ vectors.mT
        return cls(matrix, left.min(axis=1) < SLIGHT_RESIDUAL, owners, vectors[owners] * void[owners, None])


def lost_share(root: InverseRoot, q: Floats, directions: Floats) -> Floats:
    """A vector v in which no residual varies shows that its cluster alone determines the direction Q'v."""
    if not len(root.void_owners):
        return np.zeros(len(directions))
    determined = (root.voids.mT @ q[root.void_owners])[root.voids.any(axis=1)]
    determined /= np.linalg.norm(determined, axis=1, keepdims=True)
    return ((determined @ directions.T) ** 2).sum(axis=0)


def _series(k: Floats, norm: float) -> Floats:
    """(I - K)^(-1/2) = I + K/2 (I + 3K/4 (I + 5K/6 (...))), to the last digit for a K of this norm."""
    terms, one = int(np.log(2.0**-53) / np.log(max(norm, 2.0**-52))), np.eye(k.shape[1])
    found = one + k * (1 - 0.5 / terms)
    for i in range(terms - 1, 0, -1):
        found = one + k @ found * (1 - 0.5 / i)
    return found


def _rows_with(products: Floats) -> Floats:
    """Rows that have these cross-products."""
    size = np.sqrt(np.diagonal(products))
    divisor = np.where(size > 0, size, 1.0)
    values, vectors = np.linalg.eigh(products / divisor / divisor[:, None])
    return (vectors * np.sqrt(np.maximum(values, 0.0))).T * size


def _from_root(rows: Floats) -> _Stack:
    """From rows of [U, e]."""
    return _Stack(lambda columns: rows[:, :, :-1] @ columns.matrix, rows[:, :, -1:])


def _total(a: Floats | None, b: Floats | None) -> Floats | None:
    return b if a is None else a if b is None else a + b
