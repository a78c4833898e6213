"""The exact sums over pairs of rows for HC2's degrees of freedom, when most columns are levels.

Every level moves all of q, so sum(t^2 q q') costs the square of the terms for each row. But q is a fixed matrix times
the row's indicators and a few dense columns, and their cross-products are sums by code.
"""

import functools
from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels.distinct import ascending
from duckclust.core.regression.variance.hat import Hat
from duckclust.core.regression.variance.satterthwaite import SLIGHT_RESIDUAL, between
from duckclust.core.stats.gram import gram
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.quadratic import is_mostly_levels, levels_apart

_LEFT = "left"  # The tag that holds the variance of each row's residual.


def suits(hat: Hat) -> bool:
    return hat.q.layout is not None and is_mostly_levels(hat.q.layout, hat.rank)


def pairs(hat: Hat, directions: Floats, remaining: Callable[[Block], Floats]) -> Floats:
    """What `between` gives for each contrast, whose squared influences must sum to 1."""
    assert hat.q.layout
    span, dense, rest = levels_apart(hat.q.times(np.eye(hat.rank)), hat.q.layout)
    turn = np.hstack([rest, span])  # From the new columns to q.
    width = turn.shape[1]  # The new dense columns come last, and the places of the old ones stay empty.
    layout = Layout(width, np.arange(rest.shape[1], width), hat.q.layout.categories)
    rows = hat.rows.view(functools.partial(_recoded, dense=dense, layout=layout, remaining=remaining), width).kept()
    core = _core(hat, turn)
    x, w, left = _listed(rows)
    u = np.hstack([x, w[:, None] * x]) if hat.weighted else x
    found = []
    for lever in directions @ turn:
        t = w * (x @ lever) / np.sqrt(left)
        found.append(between(core, _summed(rows, lever, hat.weighted)[None], (t[:, None] * u)[None]))
    return np.concatenate(found)


def _recoded(block: Block, dense: Linear, layout: Layout, remaining: Callable[[Block], Floats]) -> Block:
    return Block(dense.padded(block), block.padded_w, block.n, {_LEFT: remaining(block)}, None, block.codes, layout)


def _core(hat: Hat, turn: Floats) -> Floats:
    """C, over the new columns."""
    products = turn.T @ turn
    if not hat.weighted:
        return products
    return np.block([[-turn.T @ hat.heavy_moment @ turn, products], [products, np.zeros(products.shape)]])


def _listed(rows: Rows) -> tuple[Floats, Floats, Floats]:
    """The columns, weights and residual variances of the rows that would swamp a sum, in an order of their own."""

    def is_slight(block: Block) -> Flags:
        return (block.tags[_LEFT] > 0) & (block.tags[_LEFT] < SLIGHT_RESIDUAL)

    table = np.empty((0, rows.d + 2))
    if slight := rows.where(is_slight):
        table = np.vstack(slight.map(lambda block: np.column_stack([block.x.T, block.w, block.tags[_LEFT]])))
        table = table[ascending(np.ascontiguousarray(table))]
    return table[:, :-2], table[:, -2], table[:, -1]


def _summed(rows: Rows, lever: Floats, weighted: bool) -> Floats:
    """sum(t^2 u u') over the other rows."""
    reach = np.maximum(-rows.extent.low, rows.extent.high)
    extent, influence = Extent(-reach, reach, 2 / SLIGHT_RESIDUAL), Linear(0 * lever, lever[None], np.zeros(1))

    def moment(power: int) -> Floats:
        def weigh(block: Block) -> Block:
            left = np.where(block.tags[_LEFT] < SLIGHT_RESIDUAL, np.inf, block.tags[_LEFT])
            return block.replace(w=(block.w * influence(block)[0]) ** 2 / left * block.w**power)

        products = gram(rows.view(weigh, extent=extent))
        return products.high[1:, 1:] * np.outer(products.unit, products.unit)

    if not weighted:
        return moment(0)
    plain, once, twice = map(moment, range(3))
    return np.block([[plain, once], [once, twice]])
