"""The ways in which an output can fit many groups at once."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from duckclust.core.arrays import Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import FEWEST_BUNDLED, Bundle
from duckclust.core.stats.grouped import Moments
from duckclust.design.design import Design
from duckclust.spec.columns import Values
from duckclust.spec.group import Members

# What `run` does for a group, for all those of a bundle. Each result comes with the places in the bundle that it is
# for: those of a table's rows, those of an `EachOwn`, or those that share a `NotEstimable`.
BundleFit: TypeAlias = Callable[[Members, Bundle], Iterable[tuple[Ints, Any]]]

_MOST_POOLED = 1 << 20  # Groups times columns.


class EachOwn(NamedTuple):
    """The scorer of many groups: `score(fit, block)`, where a row's `MEMBER` is its place on the fit's leading axis."""

    fit: Any
    score: Callable[[Any, Block], Values]


class AnyOrder(NamedTuple):
    """A `BundleFit` whose sums are all exact, so that a group's rows need no sorting."""

    fit: BundleFit


class Pooled(NamedTuple):
    """One scorer for all the groups, from their moments. Rows then need not be parted by group at all."""

    scorer: Callable[[Moments], EachOwn]

    @staticmethod
    def takes(design: Design) -> bool:
        return not design.categories and FEWEST_BUNDLED <= design.groups.size <= _MOST_POOLED // design.width


Together: TypeAlias = BundleFit | AnyOrder | Pooled | None  # How many groups are fitted at once, if they can be.
