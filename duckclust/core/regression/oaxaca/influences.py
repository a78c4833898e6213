"""The length of each figure's influences over the rows, with none of them stored."""

from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, absolute, fma, greater, item, load, splat, store
from duckclust.core.regression.variance.columns import Table, four_rows
from duckclust.core.stats.linear import Linear, codes_of

_FACTORS = "factors"  # The tag that holds them, as (rows with padding, maps).
_LOOSE = 2.0**-10  # With influences so far below their bound, the sum of their squares would lack digits.
_STRETCH = 1024  # Rows that stay in the cache while each vector of figures passes over them.


def lengths(rows: Rows, maps: list[Linear], factors: Callable[[Block], list[Floats]]) -> Floats:
    """A row's influences are the sum of the maps, each times a factor of that row's. The maps share their centre."""

    def with_factors(block: Block) -> Block:
        table = np.zeros((len(maps), len(block.padded_w)))
        np.stack(factors(block), out=table[:, : block.n])
        return block.replace(**{_FACTORS: table.T})

    extent, layout, rows = rows.extent, rows.layout, rows.view(with_factors).once()
    greatest = rows.reduce(lambda block: np.abs(block.tags[_FACTORS].T).max(axis=1), merge=np.maximum)
    reach = np.array([np.add(*Table.of(own, layout).reach(extent, layout))[: len(own.offset)] for own in maps])
    bound = greatest @ reach
    found, largest = _lengths(rows, maps, layout, bound)
    loose = (largest < _LOOSE * bound) | (largest > 1.2 * bound)  # A bound whose terms cancel is only rounding.
    if loose.any():
        some = [Linear(own.center, own.weights[loose], own.offset[loose]) for own in maps]
        found[loose] = _lengths(rows, some, layout, largest[loose])[0]
    return found


def _lengths(rows: Rows, maps: list[Linear], layout: Layout | None, bound: Floats) -> tuple[Floats, Floats]:
    """From a bound on each figure's influences. They come with the largest of those."""
    tables, figures = [Table.of(own, layout) for own in maps], len(bound)
    table = tables[0]._replace(weights=np.hstack([own.weights for own in tables]))
    unit, anchors = np.ones(tables[0].weights.shape[1]), exact.grid(1.5, rows.n)
    unit[:figures] = exact.power_above(bound)

    def measure(block: Block) -> tuple[Ints, Floats]:
        factors, centred = np.ascontiguousarray(block.tags[_FACTORS].T), block.dense - table.center[:, None]
        limbs, largest = _measure(table, centred, codes_of(block), factors, 1 / unit, anchors)
        return limbs.view(np.int64).T - len(block.padded_w) * anchors.view(np.int64), largest

    limbs, largest = rows.reduce(measure, merge=lambda a, b: (a[0] + b[0], np.maximum(a[1], b[1])))
    squares = exact.value(np.ascontiguousarray(limbs), anchors)
    return (np.sqrt(squares) * unit)[:figures], (largest * unit)[:figures]


@kernel
def _measure(
    table: Table, x: Floats, codes: np.ndarray, factors: Floats, shrink: Floats, anchors: Floats
) -> tuple[Floats, Floats]:
    """The running limbs of each figure's squared influences, and its greatest influence."""
    figures, coarse, fine = len(shrink), splat(anchors[0]), splat(anchors[1])
    limbs, largest = np.zeros((2, figures)), np.zeros(figures)
    for start in range(0, x.shape[1], _STRETCH):
        for j in range(0, figures, LANES):
            high, low, most = load(limbs, (0, j)), load(limbs, (1, j)), load(largest, j)
            for i in range(start, min(start + _STRETCH, x.shape[1]), 4):
                first = second = third = fourth = splat(0.0)
                for k in range(len(factors)):
                    mapped = four_rows(table, x, i, codes, i, k * figures + j)
                    first = fma(mapped[0], splat(item(factors, (k, i))), first)
                    second = fma(mapped[1], splat(item(factors, (k, i + 1))), second)
                    third = fma(mapped[2], splat(item(factors, (k, i + 2))), third)
                    fourth = fma(mapped[3], splat(item(factors, (k, i + 3))), fourth)
                for influence in (first, second, third, fourth):
                    own = influence * load(shrink, j)
                    most = greater(most, absolute(own))
                    high, low = add_products(high, low, own, own, coarse, fine)
            store(limbs, (0, j), high)
            store(limbs, (1, j), low)
            store(largest, j, most)
    return limbs, largest
