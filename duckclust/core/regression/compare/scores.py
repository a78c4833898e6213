"""Each unit's score under the null, and the p-value from flipping them.

A residual under the null is the group's own residual plus its part of the misfit. With the first as in HC2 or CR2,
and shrunk by the unit's leverage on the misfit, their sum has the variance of the unit's error.
"""

import dataclasses
import functools

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.regression.compare import flips, units
from duckclust.core.regression.compare.hypothesis import Hypothesis
from duckclust.core.regression.compare.metric import Correlated, Independent
from duckclust.core.regression.compare.side import Side
from duckclust.core.regression.variance import adjusted_residual, cluster_influences
from duckclust.core.stats.linear import Linear


def flip_rows(hypothesis: Hypothesis, effective: float) -> float:
    """For the slopes. The rows stream."""
    null, deviations = hypothesis.restricted()
    sides, directions = null.sides, [side.slopes.directions for side in null.sides]

    def over_q(matrices: Floats) -> list[Floats]:
        return [own.T @ matrix[: len(own), : len(own)] @ own for own, matrix in zip(directions, matrices, strict=True)]

    def diagonal(first: Floats, second: Floats) -> flips.Diagonal:
        anchors = exact.grid(1.5, sum(side.fit.rows.n for side in sides))
        limbs = sum(map(functools.partial(_diagonal, anchors), sides, scored, over_q(first), over_q(second)))
        return flips.Diagonal(*exact.value(np.asarray(limbs), anchors))

    scored = list(map(_scored, sides, null.misfit, over_q(null.projections), deviations))
    meats = [
        own @ units.meat(side.fit, side.layout, rows) @ own.T
        for side, own, rows in zip(sides, directions, scored, strict=True)
    ]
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


def _scored(side: Side, misfit: Floats, projection: Floats, deviation: float) -> Rows:
    """The rows, weighted by (w u)^2 for their residuals u under the null."""
    fit, directions = side.fit, side.slopes.directions
    residual, unit = adjusted_residual(fit), fit.bread.outcome_unit / (fit.sigma * deviation)
    leverage, shift = units.form(fit, side.layout, projection), _over_rows(side, misfit[None, : len(directions)])

    def weigh(block: Block) -> Block:
        own = residual(block) * unit * np.sqrt(np.maximum(1 - leverage(block), 0.0))
        return block.replace(w=(block.w * (own + shift(block)[0])) ** 2)

    rows = fit.rows.view(weigh)
    return rows.copied() if rows.parts.is_local and not rows.parts.on_disk else rows  # A copy shares the columns.


def _diagonal(anchors: Floats, side: Side, scored: Rows, first: Floats, second: Floats) -> Ints:
    forms = [units.form(side.fit, side.layout, matrix) for matrix in (first, second)]

    def limbs(block: Block) -> Ints:
        a, squared = (form(block) for form in forms)
        return np.array([exact.dot(a, other, anchors) for other in (a, a * a, squared)])

    return scored.reduce(limbs)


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
    q, tag, codes = _over_rows(side, np.eye(len(vectors))), side.tag, side.codes
    unit = side.fit.sigma / side.fit.bread.outcome_unit

    def residual(block: Block) -> Floats:
        return functools.reduce(np.add, q(block) * vectors[:, np.searchsorted(codes, block.tags[tag])]) * unit

    made_up = dataclasses.replace(side.fit, residual=residual)
    return cluster_influences(made_up, tag, side.slopes.contrasts, adjusted=False)[1]


def _over_rows(side: Side, combinations: Floats) -> Linear:
    """From a row to these combinations of its coordinates along the slopes' directions."""
    bread = side.fit.bread
    return bread.combination(combinations @ side.slopes.directions @ bread.basis)
