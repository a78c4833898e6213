"""The two-fold Oaxaca-Blinder decomposition of a gap in means.

The reference coefficients come from the pooled regression with a group indicator (Jann, 2008).
Standard errors are sums of squared influences, so they allow for sampling in the regressors' means
and for unequal variances, as a bootstrap does.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.regression.ols import Regression
from duckclust.core.stats import moments
from duckclust.core.stats.linear import Linear
from duckclust.errors import NotEstimable

SPLIT = "split"  # The tag that holds the two groups' codes.


@dataclass(frozen=True)
class Decomposition:
    """The gap, the explained total, its p terms, the unexplained total, its intercept and p terms."""

    estimate: Floats
    std_error: Floats


class _Side:
    """One of the two groups. Its sign is how it enters the gap."""

    def __init__(self, rows: Rows, wanted: Flags, sign: float) -> None:
        self.rows, self.sign = rows, sign
        self.fit, self.spread = Regression(rows, wanted, intercept=True), moments.spread(rows)
        self.means = np.r_[1.0, self.spread.mean[:-1]]


def decompose(rows: Rows, sides: dict[int, Rows], wanted: Flags) -> Decomposition:
    """The first of `sides` minus the second. Terms that the data do not identify are NaN."""
    (code_a, rows_a), (_, rows_b) = sides.items()

    def with_indicator(block: Block) -> Block:
        return block.replace(np.vstack([Block.of(block.tags[SPLIT][:, None] == code_a).padded_x, block.padded_x]))

    pooled = Regression(rows.view(with_indicator, rows.d + 1), np.r_[True, wanted], intercept=True)
    if pooled.entangled[1]:
        raise NotEstimable(
            "the regressors tell the two groups apart exactly, so the gap cannot be split. Leave one out."
        )
    a, b = _Side(rows_a, wanted, 1.0), _Side(rows_b, wanted, -1.0)
    reference, apart = np.delete(pooled.estimate, 1), a.means - b.means
    explained = (apart * reference)[1:]
    unexplained = a.means * (a.fit.estimate - reference) - b.means * (b.fit.estimate - reference)
    gap = a.spread.mean[-1] - b.spread.mean[-1]
    estimate = np.r_[gap, explained.sum(), explained, pooled.estimate[1], unexplained]
    pooled_maps = _influence_maps(pooled)

    def std_error(side: _Side) -> Floats:
        own_maps = _influence_maps(side.fit)

        def influences(block: Block) -> Block:
            on_reference = np.delete(_influence(with_indicator(block), *pooled_maps), 1, axis=0)
            found = _influences(block, side, _influence(block, *own_maps), on_reference, reference, apart)
            return Block.of(found[:, : block.n].T)

        n, spread = side.rows.n, moments.spread(side.rows.view(influences, len(estimate)))
        return np.hypot(spread.sd, spread.mean) * np.sqrt(n * n / (n - 1))

    in_pool = np.delete(pooled.kept, 1)
    unknown = ~in_pool | _unidentified(a) | _unidentified(b)
    blank = np.where(np.r_[False, False, ~in_pool[1:], False, unknown], np.nan, 0.0)
    return Decomposition(estimate + blank, np.hypot(std_error(a), std_error(b)) + blank)


def _unidentified(side: _Side) -> Flags:
    """A column of zeros is harmless: its missing coefficient would be multiplied by a mean of zero."""
    extent = side.rows.extent
    return side.fit.entangled | (~side.fit.kept & np.r_[False, ((extent.low != 0) | (extent.high != 0))[:-1]])


def _influence_maps(fit: Regression) -> tuple[Linear, Linear]:
    return fit.combination(fit.found.residual[-1:]), fit.combination(fit.to_terms(fit.basis.T @ fit.basis))


def _influence(block: Block, residual: Linear, lever: Linear) -> Floats:
    """What each row adds to the error of each coefficient."""
    return lever.padded(block) * (residual.padded(block) * block.padded_w)


def _influences(
    block: Block, side: _Side, on_own: Floats, on_reference: Floats, reference: Floats, apart: Floats
) -> Floats:
    """The same for each figure of the decomposition, by the product rule."""
    on_means = (block.padded_x - side.spread.mean[:, None]) * (side.sign * block.padded_w / side.spread.weight)
    on_gap, on_means = on_means[-1], on_means[:-1]
    through_reference = apart[:, None] * on_reference
    explained = on_means * reference[1:, None] + through_reference[1:]
    unexplained = (side.sign * side.means)[:, None] * on_own - through_reference
    unexplained[1:] += on_means * (side.fit.estimate - reference)[1:, None]
    total = explained.sum(axis=0)
    return np.vstack([on_gap, total, explained, on_gap - total, unexplained])
