"""Each unit's score under the null, and the p-value from flipping them.

A residual under the null is the group's own residual plus its part of the misfit. With the first as in HC2 or CR2,
and shrunk by the unit's leverage on the misfit, their sum has the variance of the unit's error.
"""

import dataclasses
import functools

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.regression.compare import flips, tilt
from duckclust.core.regression.compare.by_row import Null
from duckclust.core.regression.compare.hypothesis import Hypothesis
from duckclust.core.regression.compare.metric import Correlated, Independent
from duckclust.core.regression.compare.side import Side
from duckclust.core.regression.variance import cluster_influences


def flip_rows(metric: Independent, effective: float) -> float:
    """For the slopes."""
    null, deviations = metric.hypothesis.restricted()
    directions = [side.slopes.directions for side in null.sides]

    def over_q(matrices: Floats) -> list[Floats]:
        return [own.T @ matrix[: len(own), : len(own)] @ own for own, matrix in zip(directions, matrices, strict=True)]

    def diagonal(first: Floats, second: Floats) -> flips.Diagonal:
        parts = zip(scores, over_q(first), over_q(second), strict=True)
        return flips.Diagonal(*np.sum([own.diagonal(*matrices) for own, *matrices in parts], axis=0))

    misfits = [misfit[: len(own)] @ own for misfit, own in zip(null.misfit, directions, strict=True)]
    parts = map(Null, misfits, over_q(null.projections), deviations / np.sqrt(_allowance(metric)))
    scores = [side.rows.scores(part) for side, part in zip(null.sides, parts, strict=True)]
    meats = [own @ found.meat @ own.T for own, found in zip(directions, scores, strict=True)]
    return flips.independent(Independent(null, null.padded(meats)), effective, diagonal)


def flip_clusters(hypothesis: Hypothesis, effective: float) -> float:
    """For the slopes."""
    null, deviations = hypothesis.restricted()
    scores = list(map(_by_cluster, null.sides, null.misfit, null.projections, deviations))
    return flips.correlated(Correlated.of(null, scores), effective)


def flip_term(hypothesis: Hypothesis, influences: list[Floats], shares: list[Floats], effective: float) -> float:
    """For one term, from each cluster's influence on it and its share in its classical variance."""
    null, deviations = hypothesis.restricted()
    scores = [
        own / deviation * np.sqrt(np.maximum(1 - projection * share, 0.0)) + share * misfit
        for own, share, deviation, projection, misfit in zip(
            influences, shares, deviations, null.projections, null.misfit, strict=True
        )
    ]
    return flips.correlated(Correlated.of(null, scores), effective)


def _allowance(metric: Independent) -> Floats:
    sides, shares = metric.hypothesis.sides, np.einsum("gii->g", metric.hypothesis.projections)
    effects, leverage = np.array([(side.weight_effect, side.leverage.squares / side.fit.rank) for side in sides]).T
    return tilt.allowance(metric.spread / float(shares @ effects), metric.hypothesis.df, tilt.JOINT * leverage)


def _by_cluster(side: Side, misfit: Floats, projection: Floats, deviation: float) -> Floats:
    """(I - HP)^(1/2) u + H misfit, where H is a cluster's sum(w q q'), and u its adjusted score.

    The root is taken at one eigenvalue of HP, a mean that leans to the greatest, so that no H is ever formed.
    """
    k = len(side.slopes.directions)
    own, projection = side.slopes.contrasts @ side.influences / deviation, projection[:k, :k]
    taken = _weighed(side, projection @ own)
    above, below = (projection @ taken * taken).sum(axis=0), (projection @ taken * own).sum(axis=0)
    eigenvalue = np.clip(np.divide(above, below, out=np.zeros_like(above), where=below > 0), 0.0, 1.0)
    return own - taken / (1 + np.sqrt(1 - eigenvalue)) + _weighed(side, np.broadcast_to(misfit[:k, None], own.shape))


def _weighed(side: Side, vectors: Floats) -> Floats:
    """Each cluster's H times its own column: its score, were its residuals q . column."""
    assert side.tag
    bread, tag, codes = side.fit.bread, side.tag, side.codes
    q, unit = bread.combination(side.slopes.directions @ bread.basis), side.fit.sigma / bread.outcome_unit

    def residual(block: Block) -> Floats:
        return functools.reduce(np.add, q(block) * vectors[:, np.searchsorted(codes, block.tags[tag])]) * unit

    made_up = dataclasses.replace(side.fit, residual=residual)
    return cluster_influences(made_up, tag, side.slopes.contrasts, adjusted=False)[1]
