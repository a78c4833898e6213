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
from duckclust.core.regression import ols
from duckclust.core.stats import moments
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
        self.rows, self.sign, self.fit = rows, sign, ols.fit(rows, wanted)
        self.outcome = moments.spread(rows.outcome)
        self.means = np.r_[1.0, moments.spread(rows).mean]


def decompose(rows: Rows, sides: dict[int, Rows], wanted: Flags) -> Decomposition:
    """The first of `sides` minus the second. Terms that the data do not identify are NaN."""
    (code_a, rows_a), (_, rows_b) = sides.items()

    def with_indicator(block: Block) -> Block:
        return block.replace(np.vstack([block.tags[SPLIT] == code_a, block.x]))

    pooled = ols.fit(rows.view(with_indicator, rows.d + 1), np.r_[True, wanted])
    if pooled.aliased[1]:
        raise NotEstimable(
            "the regressors tell the two groups apart exactly, so the gap cannot be split. Leave one out."
        )
    a, b = _Side(rows_a, wanted, 1.0), _Side(rows_b, wanted, -1.0)
    reference, apart = np.delete(pooled.coef, 1), a.means - b.means
    explained = (apart * reference)[1:]
    unexplained = a.means * (a.fit.coef - reference) - b.means * (b.fit.coef - reference)
    gap = a.outcome.mean[0] - b.outcome.mean[0]
    estimate = np.r_[gap, explained.sum(), explained, pooled.coef[1], unexplained]

    def std_error(side: _Side) -> Floats:
        def influences(block: Block) -> Block:
            on_reference = np.delete(pooled.influence(with_indicator(block)), 1, axis=0)
            return Block.of(_influences(block, side, on_reference, reference, apart).T)

        n, spread = side.rows.n, moments.spread(side.rows.view(influences, len(estimate)))
        return np.hypot(spread.sd, spread.mean) * np.sqrt(n * n / (n - 1))

    in_pool = np.delete(pooled.kept, 1)
    unknown = ~in_pool | _unidentified(a) | _unidentified(b)
    blank = np.where(np.r_[False, False, ~in_pool[1:], False, unknown], np.nan, 0.0)
    return Decomposition(estimate + blank, np.hypot(std_error(a), std_error(b)) + blank)


def _unidentified(side: _Side) -> Flags:
    """A column of zeros is harmless: its missing coefficient would be multiplied by a mean of zero."""
    extent = side.rows.extent
    return side.fit.aliased | (~side.fit.kept & np.r_[False, (extent.low != 0) | (extent.high != 0)])


def _influences(block: Block, side: _Side, on_reference: Floats, reference: Floats, apart: Floats) -> Floats:
    """What each row adds to the error of each figure of the decomposition, by the product rule."""
    share = side.sign * block.w / side.outcome.weight
    on_gap = (block.y - side.outcome.mean[0]) * share
    on_means = (block.x - side.means[1:, None]) * share
    through_reference = apart[:, None] * on_reference
    explained = on_means * reference[1:, None] + through_reference[1:]
    unexplained = (side.sign * side.means)[:, None] * side.fit.influence(block) - through_reference
    unexplained[1:] += on_means * (side.fit.coef - reference)[1:, None]
    total = explained.sum(axis=0)
    return np.vstack([on_gap, total, explained, on_gap - total, unexplained])
