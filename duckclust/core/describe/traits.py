"""What sets a cluster apart, one feature at a time.

A trait's strength is the share of the cluster that has it, less the share of the other rows. That ranks numbers,
levels and gaps on one scale, which no outlier moves. For a number it is the Kolmogorov-Smirnov distance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.describe.binning import MISSING, Binned

_WEAKEST = 0.1
_FAINT = 0.25  # Beside the cluster's strongest trait.
_MID_RANGE = 0.7  # A range with two bounds tells a reader less than `high` or `low`, so its strength is discounted.
_MOST_LEVELS = 3
_DIGITS = 11


@dataclass(frozen=True)
class Trait:
    feature: int
    kind: Literal["side", "middle", "levels", "missing"]
    strength: float
    own: float  # For a number the cluster's mean, else a share.
    others: float
    levels: tuple[int, ...] = ()


def strongest(data: Binned, cluster: int, tables: list[Floats], most: int) -> list[Trait]:
    """`tables` hold the weights of all rows, as `rules.weigh` gives them for an empty rule."""
    by_feature = (max(_traits(data, cluster, *pair), key=_rank, default=None) for pair in enumerate(tables))
    ranked = sorted(filter(None, by_feature), key=_rank, reverse=True)[:most]
    return [trait for trait in ranked if _rank(trait) >= max(_WEAKEST, _FAINT * ranked[0].strength)]


def _rank(trait: Trait) -> float:
    return round(trait.strength, _DIGITS)


def _traits(data: Binned, cluster: int, feature: int, table: Floats) -> Iterator[Trait]:
    if not table.sum(axis=0).all():
        return
    others, own = (table / table.sum(axis=0)).T
    if table[1:].sum(axis=0).all():
        if data.is_number(feature):
            yield _number(feature, table, 1 - max(own[MISSING], others[MISSING]), data.means[feature, cluster])
        else:
            yield _levels(feature, own[1:], others[1:])
    yield Trait(feature, "missing", abs(own[MISSING] - others[MISSING]), own[MISSING], others[MISSING])


def _number(feature: int, table: Floats, coverage: float, means: Floats) -> Trait:
    """Among the rows that have it. A number that few have says little of the cluster."""
    others, own = (table[1:] / table[1:].sum(axis=0)).T
    running = np.concatenate([[0.0], np.cumsum(own - others)])
    side, middle = np.abs(running).max(), _MID_RANGE * (running - np.minimum.accumulate(running)).max()
    if round(middle - side, _DIGITS) > 0:
        return Trait(feature, "middle", coverage * middle, *means)
    return Trait(feature, "side", coverage * side, *means)


def _levels(feature: int, own: Floats, others: Floats) -> Trait:
    """The levels that the cluster has most in excess or, if that says more, those that it lacks."""
    excess = np.round(own - others, _DIGITS)
    common, rare = _leading(excess), _leading(-excess)
    levels = rare if -excess[rare].sum() > 2 * excess[common].sum() else common
    shares = own[levels].sum(), others[levels].sum()
    return Trait(feature, "levels", abs(shares[0] - shares[1]), *shares, tuple(levels))


def _leading(excess: Floats) -> list[int]:
    order = np.argsort(-excess, kind="stable")[:_MOST_LEVELS]
    return [level for level in order.tolist() if excess[level] > _FAINT * excess.max()]
