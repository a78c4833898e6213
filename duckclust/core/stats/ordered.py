"""One column in ascending order. For rows of equal weight, a sort is several times quicker than `quantiles`' passes."""

from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows

MOST_SORTED = 2_000_000  # Rows at a time.


def is_sortable(rows: Rows) -> bool:
    """Whether they are few enough, and have equal weights."""
    return rows.n <= MOST_SORTED and rows.reduce(lambda block: block.w.min(), merge=min) == rows.extent.heaviest


def ascending(rows: Rows, chosen: Callable[[Block], Flags] | None = None) -> Floats:
    values = np.concatenate(rows.map(lambda block: block.x[0].compress(chosen(block)) if chosen else block.x[0]))
    values.sort()
    return values
