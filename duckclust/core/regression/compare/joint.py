"""The test that groups share all the slopes that they can estimate."""

import numpy as np
from scipy import special

from duckclust.core.regression.compare import scores, wald
from duckclust.core.regression.compare.hypothesis import Hypothesis
from duckclust.core.regression.compare.metric import Correlated, Independent
from duckclust.core.regression.compare.side import Side
from duckclust.core.regression.compare.wald import Test

# The Wald test serves as the default while no unit has more leverage than this, and its bias is under this share
# of its deviation.
_MOST_LEVERAGE, _MOST_BIAS = 0.05, 0.1
_UNRELIABLE_BIAS = 0.3
_WALD_SHARE = 0.05  # Of the level, in a small sample.


def all_slopes(sides: list[Side]) -> Test:
    sides = [side for side in sides if side.has_errors and len(side.slopes.directions)]
    if len(sides) < 2 or not (hypothesis := Hypothesis.of_slopes(sides)).df:
        return Test()
    metric: Correlated | Independent
    if sides[0].tag:
        metric = Correlated.of(hypothesis, [side.slopes.contrasts @ side.influences for side in sides])
    else:
        metric = Independent(hypothesis, hypothesis.padded([side.slope_covariance for side in sides]))
    statistic, df, kind = metric.wald(), hypothesis.df, sides[0].kind
    if kind == "classical":
        return wald.classical(statistic, df, _classical_noise(hypothesis))
    noise, greatest = _robust_noise(sides)
    if kind:
        clusters = metric.clusters if isinstance(metric, Correlated) else None
        return wald.textbook(statistic, df, clusters, not wald.is_slight(noise, df, _UNRELIABLE_BIAS))
    if greatest < _MOST_LEVERAGE and wald.is_slight(noise, df, _MOST_BIAS) and not np.isnan(statistic):
        return Test(statistic, df, wald.johansen(statistic, df, noise))
    units = sum(side.fit.rank for side in sides) ** 2 / noise
    test = Test(statistic, df, _small_sample(hypothesis, metric, noise, units))
    if sides[0].tag and sides[0].se is None:
        return wald.allowing_for_shocks(test, np.fmin(statistic, metric.shrunk(units)), _along_misfit(hypothesis))
    return test


def _small_sample(hypothesis: Hypothesis, metric: Correlated | Independent, noise: float, units: float) -> float:
    """Flips cannot tell a great difference in a small group from noise that is as great, so their p has a floor.

    A cautious Wald test has none, and gets a small share of the level, by Bonferroni's inequality.
    """
    flipped = (
        scores.flip_clusters(hypothesis, units) if isinstance(metric, Correlated) else scores.flip_rows(metric, units)
    )
    statistic, p_value = metric.shrunk(units), float(np.minimum(flipped / (1 - _WALD_SHARE), 1.0))
    cautious = wald.johansen(statistic, hypothesis.df, noise)
    if not cautious / _WALD_SHARE < p_value:
        return p_value
    # The misfit may lie where a variance rests on very few units. Its t statistic then has their long tail.
    cautious = max(cautious, float(special.fdtrc(1, _along_misfit(hypothesis).mean_df, statistic)))
    return min(p_value, cautious / _WALD_SHARE)


def _along_misfit(hypothesis: Hypothesis) -> wald.Misfit:
    """No reference level can change these contrasts."""
    misfit = hypothesis.misfit
    parts = [own[present] for own, present in zip(misfit, hypothesis.present, strict=True)]
    errors = [
        side.variance((part @ side.slopes.contrasts)[None]) for side, part in zip(hypothesis.sides, parts, strict=True)
    ]
    return wald.Misfit.of(misfit, errors, 0)


def _classical_noise(hypothesis: Hypothesis) -> float:
    """Johansen's A, from two traces of each group's block of the projection."""
    blocks, df = hypothesis.projections, np.array([side.fit.df_residual for side in hypothesis.sides])
    return float((np.einsum("gii->g", blocks) ** 2 + (blocks**2).sum(axis=(1, 2))) @ (0.5 / df))


def _robust_noise(sides: list[Side]) -> tuple[float, float]:
    """The sum of the units' squared leverages, which bounds Johansen's A under equal errors, and the greatest."""
    if not sides[0].tag:
        return sum(side.leverage.squares for side in sides), max(side.leverage.greatest for side in sides)
    places = np.unique(np.concatenate([side.codes for side in sides]), return_inverse=True)[1]
    totals = np.bincount(places, np.concatenate([side.leverage.by_cluster for side in sides]))
    return float(totals @ totals), float(totals.max())
