"""Many small groups side by side, so that one array operation serves them all.

Each group's rows are in an order of their own values, and its padding follows from its own size. So a plain sum along
the last axis depends on neither the order of the source nor the other groups.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.simd import LANES
from duckclust.core.lazy import lazy
from duckclust.core.stats.linear import Linear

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
    def of(cls, block: Block, n: Ints) -> "Bundle":
        """From a block that holds the rows of one group after another."""
        x, y = block.x, block.x[:0] if block.padded_y is None else block.y[None]
        keys = np.vstack([np.repeat(np.arange(len(n)), n), y, x, block.w, *block.tags.values()])
        order = ascending(np.fmin(keys.T, np.inf, order="C"))  # A gap sorts last.
        places = np.arange(room(n[:1])[0])
        rows = order[(np.cumsum(n) - n)[:, None] + np.minimum(places, n[:, None] - 1)]
        x, y = (np.ascontiguousarray(own.take(rows, axis=1).swapaxes(0, 1)) for own in (x, y))
        tags = {role: tag.take(rows) for role, tag in block.tags.items()}
        return cls(x, y, block.w.take(rows) * (places < n[:, None]), n, tags)

    @property
    def is_row(self) -> Flags:
        return self.w > 0

    @lazy
    def extent(self) -> Extent:
        return Extent(*_ends(self.x), _ends(self.w)[1])

    @lazy
    def outcome_extent(self) -> Extent:
        return Extent(*_ends(self.y), self.extent.heaviest)

    def take(self, members: Ints) -> "Bundle":
        tags = {role: tag[members] for role, tag in self.tags.items()}
        return Bundle(self.x[members], self.y[members], self.w[members], self.n[members], tags)


def each_own(maps: Linear, block: Block) -> Floats:
    """A linear map with a leading axis of groups, of rows that each have a `MEMBER`. A row for each output."""
    members = block.tags[MEMBER]
    centred = block.x.T - maps.center[members]
    found: Floats = np.vecdot(maps.weights[members], np.ascontiguousarray(centred)[:, None]) + maps.offset[members]
    return found.T


def _ends(values: Floats) -> tuple[Floats, Floats]:
    """The least and greatest along the last axis, without gaps. NumPy is slow to reduce a short axis that is last."""
    turned = np.ascontiguousarray(np.moveaxis(values, -1, 0))
    return np.fmin.reduce(turned), np.fmax.reduce(turned)
