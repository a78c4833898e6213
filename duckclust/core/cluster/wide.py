"""The searches for neighbours among wide rows, where a k-d tree would rule out too little.

The `Screen` bounds every pair, and the few that it leaves in doubt are measured. That takes O(d n^2) time, and linear
memory. A search that can update both rows of a pair goes by tiles, and sees each pair once. The others go by strips.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import kdtree, threads
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.kdtree import Tree
from duckclust.core.kernels.screen import Screen, lower_bounds, near_pairs, upper
from duckclust.core.kernels.shorts import PANEL
from duckclust.core.kernels.simd import LANES, load, splat, total

LEAST_COLUMNS = 24
ALWAYS_UP_TO = 1 << 35  # Pairs times columns. Below this, a tree could save little more than it costs to build.
_STRIP_CELLS, _STRIP_ROWS = 1 << 22, (12, 48)
_TILE = 9 * PANEL  # Rows on a side.
_PROBES, _PROBED_NEIGHBOR = 16, 8
_PAIR_COST = 40  # In columns: what reading a product costs, beside making it.
_TREE_COST = 80  # Of a pair's column in the tree, against one in a product.


class Wide(NamedTuple):
    x: Floats
    screen: Screen


def index(x: Floats, metric: Metric) -> Tree | Wide:
    """What distinct rows are searched in. The rows alone decide it, since the two round differently."""
    n, d = x.shape
    if metric.l1 or metric.coded or d < LEAST_COLUMNS:
        return kdtree.build(x, metric)
    if n * n * d > ALWAYS_UP_TO:
        tree = kdtree.build(x)
        if _share_searched(tree, x) * _TREE_COST * d < d + _PAIR_COST:
            return tree
    return Wide(x, Screen.of(x))


def instead_of_tree(x: Floats, metric: Metric) -> Wide | None:
    """For a search that would build a tree of its own."""
    found = index(x, metric) if x.shape[1] >= LEAST_COLUMNS else None
    return found if isinstance(found, Wide) else None


def _share_searched(tree: Tree, x: Floats) -> float:
    """Of the leaves, on average, for a few rows' nearest neighbours."""
    low, high = (tree.boxes[tree.leaves // LANES, side, :, tree.leaves % LANES] for side in range(2))
    shares = []
    for row in x[len(x) // (2 * _PROBES) :: len(x) // _PROBES + 1]:
        to_boxes = np.square(np.clip(row, low, high) - row).sum(axis=1)
        nearest = tree.leaves[np.argsort(to_boxes, kind="stable")[: 4 * _PROBED_NEIGHBOR]]
        others = np.concatenate([tree.order[tree.start[leaf] : tree.stop[leaf]] for leaf in nearest])
        rdists = np.sort(np.square(x[others] - row).sum(axis=1))
        shares.append(np.mean(to_boxes <= rdists[min(_PROBED_NEIGHBOR, len(rdists) - 1)]))
    return float(np.mean(shares))


def each_tile(search: Callable[..., None], wide: Wide, bounds: Floats, *args: Any) -> None:
    """Run the kernel `search(wide, later, earlier, lowers, *args)` on the `near_pairs` of each tile.

    Tiles that run together share no row, so the kernel may write to both rows of a pair, and may lower their `bounds`.
    """
    n, room = len(wide.x), len(bounds)
    sides = -(-n // _TILE)

    def task(tile: tuple[int, int]) -> None:
        top, left = tile[0] * _TILE, tile[1] * _TILE
        rows = np.arange(top, min(top + _TILE, n))
        search(wide, *near_pairs(wide.screen, rows, left, min(left + _TILE, room), bounds), *args)

    for turn in range(sides):  # As in a round-robin tournament.
        threads.run(task, [(a, (turn - a) % sides) for a in range(sides) if a >= (turn - a) % sides])


def each_strip(search: Callable[..., None], wide: Wide, rows: Ints, *args: Any) -> None:
    """Run the kernel `search(wide, rows, lowers, *args)` on a few rows at a time, with their `lower_bounds`."""

    def task(first: int, last: int) -> None:
        own = rows[first:last]
        search(wide, own, lower_bounds(wide.screen, own, wide.screen), *args)

    threads.ranges(task, len(rows), int(np.clip(_STRIP_CELLS // len(wide.screen.low), *_STRIP_ROWS)))


@inline
def measure(wide: Wide, i: int, j: int, lower: float, exactly: bool) -> float:
    """The rdist, or else a bound above it. A first scan with bounds leaves few rows for a second to measure."""
    return rdist(wide.x, i, j) if exactly else upper(wide.screen, i, wide.screen, j, lower)


@inline
def rdist(x: Floats, i: int, j: int) -> float:
    squares, rest = splat(0.0), 0.0
    whole = x.shape[1] - x.shape[1] % LANES
    for c in range(0, whole, LANES):
        step = load(x, (i, c)) - load(x, (j, c))
        squares += step * step
    for c in range(whole, x.shape[1]):
        rest += (x[i, c] - x[j, c]) ** 2
    return float(total(squares) + rest)
