"""Classes that are regressions with normal errors (Quandt, 1972; DeSarbo and Cron, 1988).

The working columns are the regressors made orthonormal, the first being 1, and last the residual of the pooled
equation in units of its deviation. A class's parameters are its coefficients on those, and the log of its sigma.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.mixture.draws import draws, normals
from duckclust.core.mixture.em import LOG_ROOT_TAU, Densities
from duckclust.core.mixture.table import Batch, quantiles

_RIDGE = 1e-11  # Holds a coefficient still where the class has no row to move it, and biases none.
_ROUNDING = 1e-15  # Of a sum of squares.
_TIGHT = 0.2  # Of the pooled sigma.
_NEAR_FLOOR = 3
_GRID_SHARE = 0.15
_ROWS_A_TERM = 5  # A class with fewer can pick rows that happen to lie on a line.


@dataclass(frozen=True)
class Lines:
    pooled: Floats  # The pooled equation's coefficients on the working columns.
    least_sigma: float

    diagonal = False

    @property
    def terms(self) -> int:
        return len(self.pooled)

    def parameters(self, k: int) -> int:
        return k * (self.terms + 1)

    def least_rows(self, k: int) -> int:
        return k * (self.terms + 1)

    def sigma(self, own: Floats) -> Floats:
        return np.maximum(np.exp(own[..., -1]), self.least_sigma)

    def at_floor(self, own: Floats) -> Flags:
        return self.sigma(own) <= self.least_sigma * (1 + 1e-6)

    def densities(self, own: Floats) -> Densities:
        return densities(own[..., :-1], self.sigma(own))

    def centers(self, own: Floats) -> Floats:
        centers = np.zeros(own.shape)
        centers[..., -1] = own[..., 0]
        return centers

    def m_step(self, own: Floats, moments: Floats) -> Floats:
        """Weighted least squares for each class, of the outcome less its intercept."""
        weight, coef = moments[..., 0, 0] + 1e-100, own[..., :-1, None].copy()
        gram, along, squares = moments[..., :-1, :-1], moments[..., :-1, -1:], moments[..., -1, -1]
        coef[..., 0, 0] = 0.0
        coef += np.linalg.solve(gram + _RIDGE * weight[..., None, None] * np.eye(self.terms), along - gram @ coef)
        rss = np.maximum(squares + (coef * (gram @ coef - 2 * along)).sum(axis=(-2, -1)), _ROUNDING * squares)
        coef[..., 0, 0] += own[..., 0]
        log_sigma = 0.5 * np.log(np.maximum(rss / weight, self.least_sigma**2))
        return np.concatenate([coef[..., 0], log_sigma[..., None]], axis=-1)

    def starts(self, sample: Batch, k: int, count: int, seed: int) -> tuple[Floats, Floats]:
        """Around the pooled equation. The first differ in level alone, the next in spread, and the rest at random."""
        own = normals(seed, count, k, self.terms + 1)
        reach = 0.3 + draws(seed + 1, count, 1, 1)
        own[..., :1] *= reach
        own[..., 1:-1] *= reach[::-1] / np.sqrt(max(self.terms - 1, 1))
        own[..., -1] = 0.4 * own[..., -1] - 0.5
        steps = np.linspace(-1, 1, k)
        own[:2, :, :-1] *= 0.1
        own[0, :, 0], own[0, :, -1] = steps, -0.5
        own[1:2, :, -1] = 0.7 * steps
        odds = np.exp(0.7 * normals(seed + 2, count, k))
        odds[:2] = 1.0
        return odds / odds.sum(axis=1, keepdims=True), own

    def split(self, own: Floats, seed: int) -> Floats:
        step = normals(seed, *own.shape)
        step[:, :-1] *= self.sigma(own)[:, None] / np.sqrt(self.terms)
        step[:, -1] *= 0.4
        return np.stack([own + step, own - step], axis=1)

    def newcomers(self, sample: Batch, count: int, seed: int) -> Floats:
        """Tight lines, spread over the outcome's range: flat ones, as at a pay scale, and ones parallel to the rest."""
        own, w = np.zeros((count, self.terms + 1)), sample.row_w[: sample.n]
        own[::2, 1:-1], own[:, -1] = -self.pooled[1:], np.log(_TIGHT)
        for lines in (own[::2], own[1::2]):
            heights = (sample.x[-1] - lines[0, :-1] @ sample.x[:-1])[: sample.n]
            lines[:, 0] = quantiles(heights, w, (np.arange(len(lines)) + draws(seed, len(lines))) / len(lines))
        return own

    def is_thin(self, rows: Floats) -> Flags:
        return rows < _ROWS_A_TERM * (self.terms + 1)

    def on_heap(self, own: Floats, rows: Floats) -> Flags:
        """Those near the floor that are flat, as at a minimum wage, or small, as is a line through the grid that
        rounded wages and whole years make."""
        near = _NEAR_FLOOR * self.least_sigma
        flat = np.linalg.norm(own[..., 1:-1] + self.pooled[1:], axis=-1) < near
        return (self.sigma(own) < near) & (flat | (rows < _GRID_SHARE * rows.sum(axis=-1, keepdims=True)))


def densities(coef: Floats, sigma: Floats) -> Densities:
    """For columns that are the terms and then the outcome."""
    maps = np.concatenate([-coef, np.ones((*sigma.shape, 1))], axis=-1) / sigma[..., None]
    return Densities(maps[..., None, :], np.array([[1, maps.shape[-1]]]), -np.log(sigma) - LOG_ROOT_TAU)
