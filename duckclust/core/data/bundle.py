"""Many small groups side by side, so that one array operation serves them all.

Each group's padding follows from its own size. So once its rows are in an order of their own values, a plain sum along
the last axis depends on neither the order of the source nor the other groups. Exact sums need no such order.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, ranges
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import LANES, fused, item
from duckclust.core.lazy import lazy
from duckclust.core.stats.linear import Linear

T = TypeVar("T")

FEWEST_BUNDLED = 16  # With fewer small groups, each is fitted on its own.
MOST_ROWS = 2048  # In a group.
MOST_COLUMNS = 100  # Indicators are written out.
MEMBER = "member"  # The tag that holds the place of a scored row's group in its bundle.


def room(n: Ints) -> Ints:
    """The padded sizes: whole vectors, and four sizes for each doubling. Groups share a bundle if they share one."""
    step = np.maximum(1 << np.frexp(n)[1] >> 3, LANES)
    return -(-n // step) * step


@dataclass(frozen=True)
class Bundle:
    """Arrays run over the groups first, and over their rows last. Padding repeats a group's last row with no weight."""

    x: Floats  # (groups, columns, rows)
    y: Floats  # (groups, 1, rows), or with no column if there is no outcome.
    w: Floats
    n: Ints
    tags: dict[str, np.ndarray]

    @classmethod
    def of(cls, block: Block, rows: Ints, n: Ints, ordered: bool) -> "Bundle":
        """From those `rows` of a block that are of one group after another."""
        if ordered:
            block = block.take(rows)
            keys = np.vstack([np.repeat(np.arange(len(n)), n), _outcome(block), block.x, block.w, *block.tags.values()])
            rows = ascending(np.fmin(keys.T, np.inf, order="C"))  # A gap sorts last.
        places = np.arange(room(n[:1])[0])
        rows = rows.take((np.cumsum(n) - n)[:, None] + np.minimum(places, n[:, None] - 1))
        own = block.take(rows.ravel())
        x, y = (values.reshape(len(values), *rows.shape).swapaxes(0, 1) for values in (own.x, _outcome(own)))
        tags = {role: tag.reshape(rows.shape) for role, tag in own.tags.items()}
        w = own.w.reshape(rows.shape) * (places < n[:, None])
        return cls(np.ascontiguousarray(x) if ordered else x, np.ascontiguousarray(y), w, n, tags)

    @property
    def is_row(self) -> Flags:
        return self.w > 0

    @lazy
    def members(self) -> Ints:
        """The place of each row's group, flat."""
        return np.repeat(np.arange(len(self.n)), self.w.shape[1])

    @lazy
    def extent(self) -> Extent:
        return Extent(*_ends(self.x), _ends(self.w)[1])

    @lazy
    def outcome_extent(self) -> Extent:
        return Extent(*_ends(self.y), self.extent.heaviest)

    def take(self, members: Ints) -> "Bundle":
        tags = {role: tag[members] for role, tag in self.tags.items()}
        return Bundle(self.x[members], self.y[members], self.w[members], self.n[members], tags)

    def ascending(self, x: Floats) -> tuple[Floats, Floats]:
        """Each of these columns in its own order, and its weights. Gaps and padding come last, as infinity."""
        x = np.fmin(x, np.inf, order="C")
        np.copyto(x, np.inf, where=~self.is_row[:, None])
        if (
            not x.size or (self.w == self.is_row).all()
        ):  # Sorting values is several times quicker than finding their order.
            x.sort()
            return x, (x < np.inf).astype(np.float64)
        order = np.argsort(x)
        starts = np.arange(0, x.size, x.shape[-1])  # A flat `take` is several times quicker than one along an axis.
        w = self.w.take(order + starts[: len(x), None, None])
        x = x.take(order + starts.reshape(*x.shape[:2], 1))
        return x, w * (x < np.inf)


def joined(fits: Sequence[T]) -> T:
    """One dataclass with the arrays and maps of them all, along a leading axis. The rest is the first one's."""
    first: Any = fits[0]
    fields = {
        name: [getattr(fit, name) for fit in fits]
        for name, own in vars(first).items()
        if isinstance(own, np.ndarray | Linear)
    }
    both = {name: joined(own) if isinstance(own[0], Linear) else np.concatenate(own) for name, own in fields.items()}
    whole: T = dataclasses.replace(first, **both)
    return whole


def each_own(maps: Linear, block: Block) -> Floats:
    """A linear map with a leading axis of groups, of rows that each have a `MEMBER`. A row for each output."""
    center, weights, offset = map(np.ascontiguousarray, (maps.center, maps.weights, maps.offset))
    return _map_each(center, weights, offset, block.padded_x, block.tags[MEMBER])


def _outcome(block: Block) -> Floats:
    return block.dense[:0, : block.n] if block.padded_y is None else block.y[None]


def _ends(values: Floats) -> tuple[Floats, Floats]:
    """The least and greatest along the last axis, without gaps, or NaN. NumPy is slow to reduce a short axis."""
    if values.ndim == 3 and not values.flags.c_contiguous:
        low, high = _ends(np.ascontiguousarray(values.swapaxes(0, 1)))
        return np.ascontiguousarray(low.T), np.ascontiguousarray(high.T)
    low, high = ranges(values.reshape(-1, values.shape[-1])).reshape(2, *values.shape[:-1])
    return low, high


@kernel
def _map_each(center: Floats, weights: Floats, offset: Floats, x: Floats, members: Ints) -> Floats:
    out = np.empty((offset.shape[1], len(members)))
    for i in range(len(members)):
        look_ahead(center, members, i)
        look_ahead(weights, members, i)
        g = members[i]
        for o in range(len(out)):
            total = item(offset, (g, o))
            for c in range(len(x)):
                total = fused(item(x, (c, i)) - item(center, (g, c)), item(weights, (g, o, c)), total)
            out[o, i] = total
    return out
