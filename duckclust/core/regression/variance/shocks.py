"""Keeps CR2's test at its size when the rows of a dominant cluster share a shock.

CR2 and its degrees of freedom are made for independent errors, which average out in a large cluster. A shock does not,
and the fit follows it, so that the residuals hide it. In the model of `exposure`, with y_g = Q_g' t_g, the shocks add

    to the estimate              direction . sum(s_h v_h)
    to g's influence in CR2      y_g . (c v_g - sum(s_h v_h))

Two patterns are tried: the constant, which is the random-effects model of Imbens and Kolesár (2016), and the contrast's
own regressor, for slopes that differ by cluster. For normal errors each gives the test's size. Where that is too great,
the error loses its bias under the model, and the degrees of freedom fall as far as the level then needs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats
from duckclust.core.kernels import threads
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.variance.exposure import Exposure, Leading
from duckclust.core.regression.variance.satterthwaite import Allowance, Robust
from duckclust.core.stats import moments

_LEVEL = 0.05
_MOST_SIZES = 0.075, 0.07  # By pattern. The first has more room, since it takes shocks to the level for its own.
_AMPLE_CLUSTERS = 20  # With so many effective clusters behind the shocks, the size is under those.
_STEPS = 4
_SINES = np.sin((np.arange(24) + 0.5) * np.pi / 48) ** 2  # The nodes of Craig's integral.
_ROUNDING = 1e-9


def patterns(fit: Fit, directions: Floats) -> tuple[Floats, ...]:
    """The contrasts' regressors and, if the regressors span most of it, the constant."""
    if fit.kept[0]:
        return directions, np.eye(1, fit.rank)
    bread, spread = fit.bread, moments.spread(fit.rows)
    constant = bread.basis @ np.append(1.0, (spread.mean - bread.origin) / bread.unit) * spread.weight**0.5
    share = constant @ constant
    return (directions, constant[None] / share**0.5) if share > 0.5 else (directions,)


def allowed_for(
    found: Robust, exposures: Sequence[Exposure], directions: Floats, core: Floats | None, n: int
) -> Robust:
    """`core` is the hat's C, or None with equal weights."""
    df, widening, needed = found.df.copy(), np.ones(len(directions)), np.zeros(len(directions))
    critical = -special.stdtrit(df, _LEVEL / 2)
    for exposure, most in zip(exposures, _MOST_SIZES, strict=False):
        for j, ratio in _ratios(exposure, directions, core, n):
            if not found.moments.alone[j] and ratio.tail(critical[j]) > most:
                widening[j] = max(widening[j], ratio.shortfall)
                needed[j] = max(needed[j], ratio.critical(critical[j]))
    short = needed > critical * widening
    df[short] = np.maximum(special.stdtridf(_LEVEL / 2, -needed[short] / widening[short]), 1.0)
    return found._replace(df=df, allowance=Allowance(widening, needed > 0))


@dataclass(frozen=True)
class _Ratio:
    """The t statistic: a normal estimate, over the root of some squared normal influences plus a constant."""

    root: Floats  # Of the covariance of the estimate and then the influences.
    rest: float

    @property
    def shortfall(self) -> float:
        """The estimate's deviation over the error that CR2 gives it."""
        variances = (self.root**2).sum(axis=1)
        return float(np.sqrt(variances[0] / (variances[1:].sum() + self.rest)))

    def tail(self, critical: float) -> float:
        """P(|t| > critical) is that of a quadratic form with one positive eigenvalue.

        Craig's (1991) formula, P(|normal| > x) = mean(exp(-x^2 / (2 sin^2))), makes it a mean of generating functions.
        """
        estimate, influences = self.root[0], critical * self.root[1:]
        values = np.linalg.eigvalsh(np.outer(estimate, estimate) - influences.T @ influences)
        if not values[-1] > 0:
            return 0.0
        scales = values[-1] * _SINES
        logs = np.log1p(np.maximum(-values[:-1, None], 0.0) / scales).sum(axis=0) + critical**2 * self.rest / scales
        return float(np.exp(-logs / 2).mean())

    def critical(self, least: float) -> float:
        """The value whose tail is the level, up to that for one degree of freedom."""
        from scipy.optimize import brentq  # It takes long to import, and is rarely needed.

        most = max(-special.stdtrit(1, _LEVEL / 2) * self.shortfall, least)
        if self.tail(most) >= _LEVEL:
            return most
        return float(brentq(lambda value: self.tail(value) - _LEVEL, least, most))


def _ratios(exposure: Exposure, directions: Floats, core: Floats | None, n: int) -> Iterator[tuple[int, _Ratio]]:
    """For the contrasts that few clusters push. Variances are in units of the residuals'."""
    if not exposure.residual_squares > 0:
        return
    own, pushes, fourth = exposure.totals
    shapes = np.broadcast_to(exposure.patterns, directions.shape)
    for j in np.flatnonzero((pushes**2 < _AMPLE_CLUSTERS * fourth) & (pushes > _ROUNDING**2 * own)).tolist():
        threads.checkpoint()
        leading = exposure.leading(j)
        variance = _shock_variance(leading, shapes[j], exposure.residual_squares / n)
        covariance = _of_noise(leading, directions[j], core) + variance * _of_shocks(leading, shapes[j])
        covariance[0, 0] = own[j] + variance * pushes[j]
        rest = covariance[0, 0] - leading.own.sum() - variance * (leading.push @ leading.push)
        values, vectors = np.linalg.eigh(covariance)
        yield j, _Ratio(vectors * np.sqrt(np.maximum(values, 0.0)), max(rest, 0.0))


def _of_noise(leading: Leading, direction: Floats, core: Floats | None) -> Floats:
    """The covariance that independent errors give, but for the estimate's own variance."""
    z, rank, found = leading.z, len(direction), np.zeros((len(leading.z) + 1,) * 2)
    found[1:, 1:] = np.diag(leading.tt) - (z if core is None else z @ core) @ z.T
    if core is not None:  # The estimate is then correlated with the residuals: t' (I - H) a.
        found[0, 1:] = found[1:, 0] = (z[:, rank:] + z[:, :rank] @ core[:rank, :rank]) @ direction
    return found


def _of_shocks(leading: Leading, pattern: Floats) -> Floats:
    y = leading.z[:, : len(pattern)]
    loadings = np.vstack([leading.push, np.diag(y @ pattern) - y @ leading.s.T])
    return loadings @ loadings.T


def _shock_variance(leading: Leading, pattern: Floats, unit: float) -> float:
    """By the moments of the clusters' scores, each weighted by its precision, plus one standard error.

    A shock too slight to be seen in the small clusters can still swamp the noise of a large one.
    """
    size, taken = leading.s @ pattern, leading.s @ leading.s.T
    by_shocks = ((np.diag(size) - taken) ** 2).sum(axis=1)
    shows = size - np.diagonal(taken) > _ROUNDING * size.max()  # A cluster with its own dummy shows nothing.
    if not shows.any():
        return 0.0
    by_shocks, by_noise = by_shocks[shows], leading.noise[shows] * (1 - np.diagonal(taken)[shows] / size[shows])
    excess, variance = leading.score[shows] ** 2 / unit - by_noise, by_noise.sum() / by_shocks.sum()
    for _ in range(_STEPS):
        weights = by_shocks / (by_noise + variance * by_shocks) ** 2
        variance = max(weights @ excess / (weights @ by_shocks), 0.0)
    return float(variance + np.sqrt(2 / (weights @ by_shocks)))
