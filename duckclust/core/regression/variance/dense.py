"""The same variances for a fit of few rows, where the passes of a streaming one would cost more than the arithmetic.

The rows are put in an order of their own values, so that plain matrix products cannot depend on the source's.
"""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, concatenate
from duckclust.core.data.bundle import Bundle
from duckclust.core.kernels.distinct import ascending, collapse
from duckclust.core.lazy import lazy
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.ols import Solution
from duckclust.core.regression.variance import shocks
from duckclust.core.regression.variance.by_cluster import InverseRoot, lost_share
from duckclust.core.regression.variance.by_row import least_left, less_own_pair, over
from duckclust.core.regression.variance.exposure import Exposure
from duckclust.core.regression.variance.hat import NO_RESIDUAL, core_of
from duckclust.core.regression.variance.satterthwaite import SLIGHT_RESIDUAL, Moments, Robust, between

MOST_ROWS = 2048
MOST_CLUSTERED_ROWS = 64  # All clusters then share one eigendecomposition, whose work is cubic.


def suits(fit: Fit, tags: tuple[str, ...]) -> bool:
    most = MOST_CLUSTERED_ROWS if tags else MOST_ROWS
    return fit.rows.n <= most and len(tags) < 2 and not (fit.absorbed.leverage or fit.absorbed.stretch)


class Dense:
    """Arrays have a column for each row, and are scaled as a `Hat`'s are.

    For a bundle they have a leading axis of groups, and padding is zero. `cr2` takes no bundle.
    """

    def __init__(self, e: Floats, w: Floats, q: Floats, directions: Floats, weighted: bool, codes: Floats) -> None:
        largest = np.abs(e).max(axis=-1)
        self.residual_unit = largest + (largest == 0)
        self.e, self.w, self.q = e / self.residual_unit[..., None], w, q
        self.directions, self.weighted, self.codes = directions, weighted, codes
        self.a = directions @ q * w[..., None, :]

    @classmethod
    def of(cls, fit: Fit, directions: Floats, tags: tuple[str, ...] = ()) -> "Dense":
        block, heaviest = concatenate(fit.rows.map(Block.replace)), fit.heaviest
        table = np.empty((block.n, fit.rank + 3))
        table[:, 0], table[:, 1], table[:, 3:] = fit.residual(block), block.w, fit.bread.orthonormal(block).T
        table[:, 2] = block.tags[tags[0]] if tags else 0
        ordered = table[ascending(table)].T
        w = ordered[1] / heaviest
        return cls(ordered[0], w, ordered[3:] * heaviest**0.5, directions, w.min() < 1, ordered[2])

    @classmethod
    def of_each(
        cls, found: Solution, bundle: Bundle, directions: Floats, weighted: bool, tags: tuple[str, ...] = ()
    ) -> "Dense":
        bread, is_row, heaviest = found.bread, bundle.is_row[:, None], found.heaviest[:, None]
        columns: Floats = np.concatenate([is_row, bundle.x, bundle.y], axis=1)
        columns[:, 1:] -= found.products.origin[:, :, None]
        columns[:, 1:] *= is_row / found.products.unit[:, :, None]
        e = columns[:, -1] - (found.working[:, None] @ columns[:, :-1])[:, 0]
        q = bread.basis * np.sqrt(heaviest)[:, None] @ columns[:, :-1]
        return cls(e, bundle.w / heaviest, q, directions, weighted, bundle.tags[tags[0]] if tags else e[:0])

    @lazy
    def members(self) -> Floats:
        """(rows, clusters)."""
        return (self.codes[:, None] == sorted(set(self.codes.tolist()))).astype(np.float64)

    @property
    def clusters(self) -> Ints:
        """How many there are."""
        return (self._leaders == np.arange(self.codes.size)).reshape(self.codes.shape).sum(axis=-1)

    @lazy
    def _leaders(self) -> Ints:
        """For each row, the flat place of its cluster's first."""
        groups = np.arange(self.codes.size) // self.codes.shape[-1]
        first, clusters = collapse(np.stack([groups, self.codes.ravel()], axis=1, dtype=np.float64))
        return first[clusters]

    def _by_cluster(self, values: Floats) -> Floats:
        """Each cluster's sums in the place of its first row, and zeros elsewhere."""
        sums = np.empty(values.shape)
        for j in range(values.shape[-2]):
            own = np.bincount(self._leaders, values[..., j, :].ravel(), self.codes.size)
            sums[..., j, :] = own.reshape(self.codes.shape)
        return sums

    def textbook(self, power: int) -> Robust:
        left = 1 - self.w * (self.q * self.q).sum(axis=-2)
        left[left < least_left(power)] = 0.0
        influences, own = self.a * over(self.e, left, power / 2)[..., None, :], self.a * self.a
        moments = _by_row(own, left, np.vecdot(own, own))
        return Robust(influences @ influences.mT, moments.df, moments)

    @property
    def adjusted_residuals(self) -> Floats:
        """Each over its deviation under equal errors."""
        return over(self.e, self._remaining, 0.5)

    @lazy
    def _remaining(self) -> Floats:
        u, uc, _ = self._factors
        left = 1 - (u * uc).sum(axis=-2)
        left[left < NO_RESIDUAL] = 0.0
        return left

    def bell_mccaffrey(self) -> Robust:
        left, (u, _, _) = self._remaining, self._factors
        t, own = over(self.a, left[..., None, :], 0.5), self.a * self.a
        by_pairs = left.shape[-1] <= t.shape[-2] * u.shape[-2]  # Whichever array is the smaller.
        squares = self._squares_by_pairs(t) if by_pairs else self._squares_by_sums(t, own)
        influences, moments = t * self.e[..., None, :], _by_row(own, left, squares)
        return Robust(influences @ influences.mT, moments.df, moments)

    def _squares_by_pairs(self, t: Floats) -> Floats:
        (u, uc, _), each = self._factors, np.arange(t.shape[-1])
        k, t_squared = uc.mT @ u, t * t
        k[..., each, each] = self._remaining
        k *= k
        return np.vecdot(t_squared @ k, t_squared)

    def _squares_by_sums(self, t: Floats, own: Floats) -> Floats:
        (u, _, core), left = self._factors, self._remaining
        apart = (left < SLIGHT_RESIDUAL) & (left > 0)
        z = np.where(apart[..., None, :], 0.0, t)[..., None, :] * u[..., None, :, :]
        summed = z @ z.mT
        pairs = between(None if core is None else core[..., None, :, :], summed, np.zeros((*t.shape[:-1], 0, 0)))
        for group in map(tuple, np.argwhere(apart.any(axis=-1))):  # Few have such rows, and each has its own number.
            listed = t[group][:, apart[group], None] * u[group].T[apart[group]]
            pairs[group] = between(None if core is None else core[group], summed[group], listed)
        return np.vecdot(own * own, less_own_pair(left)[..., None, :]) + pairs

    def cr0(self) -> Robust:
        influences, own = self._by_cluster(self.a * self.e[..., None, :]), self._by_cluster(self.a * self.a)
        moments = Moments(own.sum(axis=-1), np.vecdot(own, own), np.zeros(own.shape[:-1]))
        return Robust(influences @ influences.mT, moments.df, moments)

    def cr2(self, patterns: tuple[Floats, ...]) -> Robust:
        u, uc, core = self._factors
        k = uc.T @ u
        root = InverseRoot.by_eigenvectors(np.where(self.codes == self.codes[:, None], k, 0.0)[None])
        t = self.a @ root.matrix[0]
        influences, spread = t * self.e @ self.members, t[:, :, None] * self.members
        pairs = spread.mT @ (spread - k @ spread)
        lost = lost_share(root, self.q.T[None], self.directions)
        moments = Moments(np.einsum("jgg->j", pairs), np.einsum("jgh,jgh->j", pairs, pairs), lost)
        stacks = [self.members.T[:, :, None] * own.T for own in (u, self.a, t, self.e[None])]
        exposures = [Exposure.of(pattern, *stacks) for pattern in patterns]
        found = Robust(influences @ influences.T, moments.df, moments)
        return shocks.allowed_for(found, exposures, self.directions, core, len(self.e))

    @lazy
    def _factors(self) -> tuple[Floats, Floats, Floats | None]:
        """U, U C and C."""
        if not self.weighted:
            return self.q, self.q.copy(), None  # BLAS multiplies small matrices faster if it cannot see the symmetry.
        weighted = self.q * self.w[..., None, :]
        u, core = np.concatenate([self.q, weighted], axis=-2), core_of(weighted @ weighted.mT)
        return u, core @ u, core


def _by_row(own: Floats, left: Floats, squares: Floats) -> Moments:
    total, lost = np.vecdot(own, np.ones(left.shape[-1])), np.vecdot(own, 1.0 * (left == 0)[..., None, :])
    return Moments(total - lost, squares, lost / total)
