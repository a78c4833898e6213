"""The same variances for a fit of few rows, where the passes of a streaming one would cost more than the arithmetic.

The rows are put in an order of their own values, so that plain matrix products cannot depend on the source's.
"""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, concatenate
from duckclust.core.kernels.distinct import ascending
from duckclust.core.lazy import lazy
from duckclust.core.regression.fit import Fit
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
    """Arrays have a column for each row, and are scaled as a `Hat`'s are."""

    def __init__(self, fit: Fit, directions: Floats, tags: tuple[str, ...]) -> None:
        block, heaviest = concatenate(fit.rows.map(Block.replace)), fit.rows.extent.heaviest
        table = np.empty((block.n, fit.rank + 3))
        table[:, 0], table[:, 1], table[:, 3:] = fit.residual(block), block.w, fit.bread.orthonormal(block).T
        table[:, 2] = block.tags[tags[0]] if tags else 0
        ordered = table[ascending(table)].T
        self.residual_unit = float(np.abs(ordered[0]).max()) or 1.0
        self.e, self.w, self.codes = ordered[0] / self.residual_unit, ordered[1] / heaviest, ordered[2]
        self.q, self.directions = ordered[3:] * heaviest**0.5, directions
        self.a = directions @ self.q * self.w

    @lazy
    def members(self) -> Floats:
        """(rows, clusters)."""
        return (self.codes[:, None] == sorted(set(self.codes.tolist()))).astype(np.float64)

    def textbook(self, power: int) -> Robust:
        left = 1 - self.w * (self.q * self.q).sum(axis=0)
        left[left < least_left(power)] = 0.0
        influences, own = self.a * over(self.e, left, power / 2), self.a * self.a
        moments = _by_row(own, left, (own * own).sum(axis=1))
        return Robust(influences @ influences.T, moments.df, moments)

    @property
    def adjusted_residuals(self) -> Floats:
        """Each over its deviation under equal errors."""
        return over(self.e, self._remaining, 0.5)

    @lazy
    def _remaining(self) -> Floats:
        u, uc, _ = self._factors
        left = 1 - (u * uc).sum(axis=0)
        left[left < NO_RESIDUAL] = 0.0
        return left

    def bell_mccaffrey(self) -> Robust:
        (u, uc, core), left = self._factors, self._remaining
        t, own = over(self.a, left, 0.5), self.a * self.a
        if len(left) <= max(len(t) * len(u), MOST_CLUSTERED_ROWS):  # Whichever array is the smaller.
            k, t_squared = uc.T @ u, t * t
            np.fill_diagonal(k, left)
            squares = (t_squared @ (k * k) * t_squared).sum(axis=1)
        else:
            z, apart = t[:, None] * u, left < SLIGHT_RESIDUAL
            listed = z[:, :, apart].mT
            z[:, :, apart] = 0.0
            squares = own * own @ less_own_pair(left) + between(core, z @ z.mT, listed)
        influences, moments = t * self.e, _by_row(own, left, squares)
        return Robust(influences @ influences.T, moments.df, moments)

    def cr0(self) -> Robust:
        influences, own = self.a * self.e @ self.members, self.a * self.a @ self.members
        moments = Moments(own.sum(axis=1), (own * own).sum(axis=1), np.zeros(len(own)))
        return Robust(influences @ influences.T, moments.df, moments)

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
        if self.w.min() == 1:
            return self.q, self.q, None
        weighted = self.q * self.w
        u, core = np.concatenate([self.q, weighted]), core_of(weighted @ weighted.T)
        return u, core @ u, core


def _by_row(own: Floats, left: Floats, squares: Floats) -> Moments:
    total, lost = own.sum(axis=1), own @ (left == 0)
    return Moments(total - lost, squares, lost / total)
