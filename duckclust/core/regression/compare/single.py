"""Tests that groups share one coefficient."""

import numpy as np
from scipy import special

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.kernels import threads
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.regression.compare import scores, tilt, units, wald
from duckclust.core.regression.compare.hypothesis import Hypothesis
from duckclust.core.regression.compare.metric import Correlated
from duckclust.core.regression.compare.side import Side
from duckclust.core.regression.compare.wald import Test
from duckclust.core.regression.variance.satterthwaite import FEWEST_UNITS

_STARTS = 16  # Estimates that are tried for the common value, since the likelihood can have several peaks.
_STEPS = 100


def each_term(sides: list[Side], used: Flags) -> list[Test]:
    """`used` says which groups take part in each term's test: (groups, terms)."""
    tested = np.flatnonzero(used.sum(axis=0) > 1)
    groups = np.flatnonzero(used[:, tested].any(axis=1))
    sides, tests = [sides[g] for g in groups], [Test()] * used.shape[1]
    if sides:
        run = _correlated if sides[0].tag and (sides[0].kind or _share_clusters(sides)) else _independent
        for j, test in zip(tested, run(sides, used[groups], tested), strict=True):
            tests[j] = test
    return tests


def _share_clusters(sides: list[Side]) -> bool:
    codes = np.concatenate([side.codes for side in sides])
    return len(np.unique(codes)) < len(codes)


def _independent(sides: list[Side], used: Flags, tested: Ints) -> list[Test]:
    table = np.array([(side.fit.coef, side.errors.std_error, side.errors.effective) for side in sides])
    coef, error, effective = table[:, :, tested].transpose(1, 2, 0)
    used, kind = used.T[tested], sides[0].kind
    if kind == "classical":
        effective = np.array([side.fit.df_residual for side in sides])
    error, effective = np.where(used, error, np.inf), np.where(used, effective, np.inf)
    precision = (error.min(axis=1, keepdims=True) / error) ** 2
    weight = precision / precision.sum(axis=1, keepdims=True)
    apart = coef - np.take_along_axis(coef, weight.argmax(axis=1)[:, None], axis=1)  # This keeps their digits.
    apart -= (weight * apart).sum(axis=1, keepdims=True)
    statistics, dfs = ((apart / error) ** 2).sum(axis=1).tolist(), (used.sum(axis=1) - 1).tolist()
    noises = ((1 - weight) ** 2 / effective).sum(axis=1)  # Johansen's A.
    if kind == "classical":
        return list(map(wald.classical, statistics, dfs, noises))
    if kind:
        return [
            wald.textbook(statistic, df, None, fewest < FEWEST_UNITS or not wald.is_slight(noise, df))
            for statistic, df, noise, fewest in zip(statistics, dfs, noises, effective.min(axis=1), strict=True)
        ]
    if not sides[0].tag:
        error = error * np.sqrt(_allowance(sides, tested, error, effective))
    ratios = [_likelihood_ratio(*(own[j, used[j]] for own in (apart, error, effective))) for j in range(len(tested))]
    shocked = np.any(np.array([side.errors.shocked[tested] for side in sides]).T & used, axis=1)
    return [
        Test(statistic, df, float(special.chdtrc(df, ratio)), shocked=bool(flag))
        for statistic, df, ratio, flag in zip(statistics, dfs, ratios, shocked, strict=True)
    ]


def _allowance(sides: list[Side], tested: Ints, error: Floats, df: Floats) -> Floats:
    """Arrays are (terms, groups), and infinite for a group that takes no part."""
    used, expected = np.isfinite(df), np.array([side.terms[1][tested] * side.weight_effect**0.5 for side in sides]).T
    ratios = np.divide(error, expected, out=np.zeros_like(error), where=used) ** 2
    ratio = np.average(ratios, axis=1, weights=np.where(used, df, 0.0), keepdims=True)
    return tilt.allowance(ratio, used.sum(axis=1, keepdims=True) - 1, tilt.SINGLE / df)


def _likelihood_ratio(apart: Floats, error: Floats, df: Floats) -> float:
    """For normal estimates whose variances have these degrees of freedom: the least sum of log(1 + t^2 / df).

    Each is divided by its mean under the null, which is Bartlett's correction. Welch's test is close to this, but
    rejects too often when groups are many and their degrees of freedom few.
    """
    starts = np.append(np.sort(apart)[:: 1 + len(apart) // _STARTS], 0.0)
    return _least_sum(apart, error * np.sqrt(df), 1 / (special.psi((df + 1) / 2) - special.psi(df / 2)), starts)


@kernel
def _least_sum(apart: Floats, scale: Floats, factor: Floats, starts: Floats) -> float:
    """By reweighted means from each start, which never raise the sum."""
    least = np.inf
    for common in starts:
        last = np.inf
        for _ in range(_STEPS):
            total, common = _reweigh(apart, scale, factor, common)
            if not total < last * (1 - 1e-14):
                break
            last = total
        least = min(least, last)
    return least


@inline
def _reweigh(apart: Floats, scale: Floats, factor: Floats, common: float) -> tuple[float, float]:
    total = weights = moved = 0.0
    for g in range(len(apart)):
        square = ((apart[g] - common) / scale[g]) ** 2
        weight = factor[g] / (1 + square) * (scale[0] / scale[g]) ** 2
        total += factor[g] * np.log1p(square)
        weights, moved = weights + weight, moved + weight * apart[g]
    return total, moved / weights


def _correlated(sides: list[Side], used: Flags, tested: Ints) -> list[Test]:
    shares, tests = [] if sides[0].kind else list(map(_shares, sides)), []
    for j in tested:
        threads.checkpoint()
        groups = np.flatnonzero(used[:, j])
        own = [sides[g] for g in groups]
        hypothesis, influences = Hypothesis.of_term(own, j), [s.influences[j, None] / s.terms[1][j] for s in own]
        metric, df = Correlated.of(hypothesis, influences), hypothesis.df
        if sides[0].kind:
            fewest = min(side.errors.effective[j] for side in own)
            tests.append(wald.textbook(metric.wald(), df, metric.clusters, fewest < FEWEST_UNITS * df**0.5))
        else:
            parts = [shares[g][:, j] for g in groups]
            effective = len(parts) / sum(float(part @ part) for part in parts)
            test = Test(metric.wald(), df, scores.flip_term(hypothesis, influences, parts, effective))
            misfit = wald.Misfit.of(hypothesis.misfit, [side.errors for side in own], j)
            tests.append(wald.allowing_for_shocks(test, np.fmin(test.statistic, metric.shrunk(effective)), misfit))
    return tests


def _shares(side: Side) -> Floats:
    """Each cluster's share in each coefficient's classical variance: (clusters, terms)."""
    assert side.tag
    lever = side.fit.bread.combination(side.terms[0] @ side.fit.bread.basis)

    def shares(block: Block) -> Floats:
        return block.w * lever(block) ** 2

    return units.cluster_sums(side.fit.rows, side.tag, side.codes, shares, len(side.shown))
