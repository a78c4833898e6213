"""Removes the bias of HC2 under fixed effects with few rows a level (Stock and Watson, 2008).

A residual takes in the errors of its level's other rows, so its square is drawn towards their mean, however many levels
there are. Let p be a row's share of its level's weight, and r its residual over the deviation under equal errors. Then

    r^2 + k (r^2 - m),    with k = sum(p^2) / (1 - 2 p),

is unbiased for the row's variance, where m is the level's mean of r^2, weighted by p^2 (1 + k). With T equal rows, k is
1 / (T - 2). It is held to at most 1, so a row with nearly half of the weight stays a little biased.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.regression.absorb.factors import Factor
from duckclust.core.regression.variance.by_row import Remaining, over
from duckclust.core.regression.variance.hat import Hat
from duckclust.core.regression.variance.powers import Powers
from duckclust.core.regression.variance.satterthwaite import Allowance
from duckclust.core.stats import moments


def allowance(hat: Hat, directions: Floats) -> Allowance | None:
    """The correction can be negative, even past the variance, and then the error stays that of HC2."""
    remaining = Remaining.of(hat)
    rows = hat.rows.view(lambda block: block.replace(y=over(block.y**2, remaining(block), 1))).once()
    greatest = rows.reduce(lambda block: block.y.max(), merge=max)
    if not greatest > 0:
        return None
    rows = rows.view(lambda block: block.replace(y=block.y / greatest))
    corrections, powers = [_correction(rows, own) for own in hat.fit.absorbed.short], Powers.of(hat, directions)

    def sums(block: Block) -> Ints:
        added = np.sum([correction(block) for correction in corrections], axis=0)
        return np.array([powers.second(block, block.y), powers.second(block, added)])

    plain, added = powers.value(rows.reduce(sums))
    excess = np.maximum(added, 0.0) / np.where(plain > 0, plain, np.inf)
    return Allowance(np.sqrt(1 + excess), np.zeros(len(excess), np.bool_))


@dataclass(frozen=True)
class _Pull:
    """k for each row."""

    levels: Factor
    total: Floats  # By level: sum(w),
    heavy: Floats  # and sum(w^2) / sum(w).

    def __call__(self, block: Block) -> Floats:
        places = self.levels.places(block)
        heavy = self.heavy.take(places)
        return heavy / np.maximum(self.total.take(places) - 2 * block.w, heavy)


def _correction(rows: Rows, levels: Factor) -> Callable[[Block], Floats]:
    """From rows with r^2 for their outcome. It and the weights are at most 1."""

    def means(values: Callable[[Block], Block], heaviest: float) -> moments.Classes:
        placed = rows.view(lambda block: block.replace(place=levels.places(block)))
        return moments.by_class(placed.view(values, 1, Extent(np.zeros(1), np.ones(1), heaviest)), "place", len(levels))

    weights = means(lambda block: block.replace(block.w[None]), 1.0)
    pull = _Pull(levels, weights.weight, weights.mean[:, 0])
    mean = means(lambda block: block.replace(block.y[None], block.w**2 * (1 + pull(block))), 2.0).mean[:, 0]
    mean = np.nan_to_num(mean)  # A level so light that its squared weights vanish.
    return lambda block: pull(block) * (block.y - mean.take(levels.places(block)))
