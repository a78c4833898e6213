"""How several factors cross: the combinations of their levels that occur, in one order whatever that of the rows.

The first factor is the largest. The levels of the others are numbered on from one factor to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import join, split
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import item
from duckclust.core.kernels.unionfind import flatten, union
from duckclust.core.regression.absorb.factors import Factor, gather_places


@dataclass(frozen=True)
class Cells:
    factors: Sequence[Factor]
    starts: Ints  # For each level of the first factor, where its cells begin; then their number.
    others: np.ndarray  # (cells, other factors): their levels, ascending within a level of the first.
    weight: Floats
    offsets: Ints  # The number of each other factor's first level; then the number of them all.

    @classmethod
    def of(cls, rows: Rows, factors: Sequence[Factor]) -> "Cells":
        places, order = gather_places(rows, factors), np.arange(rows.n, dtype=np.int32)
        for factor, own in zip(factors[::-1], places[::-1], strict=True):
            order = _sorted_by(order, own, np.cumsum(factor.n) - factor.n)
        w, anchors = np.concatenate(rows.map(lambda block: block.w)), exact.grid(rows.extent.heaviest, rows.n)
        offsets = np.cumsum([0, *map(len, factors[1:])])
        return cls(factors, *_merge(order, places, w, factors[0].n, offsets, anchors), offsets)

    @property
    def size(self) -> int:
        """The levels of the other factors."""
        return int(self.offsets[-1])

    def by_factor(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.offsets[1:-1])

    def places(self, factor: int) -> Ints:
        """Each cell's place in one factor."""
        if factor == 0:
            return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return self.others[:, factor - 1] - self.offsets[factor - 1]

    def find(self, block: Block) -> Ints:
        """The cell of each of the fit's own rows."""
        first, *others = (factor.places(block) for factor in self.factors)
        return _search(self.starts, self.others, first, np.array(others) + self.offsets[:-1, None])

    def connected_sets(self, a: int, b: int) -> list[Ints]:
        """Of the graph in which rows link levels of two factors: for the levels of each, the least one of its set."""
        size = len(self.factors[a])
        parent = np.arange(size + len(self.factors[b]))
        _link(parent, self.places(a), self.places(b), size)
        flatten(parent)
        return np.split(parent, [size])


@kernel
def _sorted_by(order: np.ndarray, places: np.ndarray, starts: Ints) -> np.ndarray:
    """One pass of a stable counting sort."""
    out = np.empty_like(order)
    for i in order:
        place = np.uint32(places[np.uint32(i)])  # Unsigned indices skip the test for a negative one.
        out[np.uint64(starts[place])] = i
        starts[place] += 1
    return out


@kernel
def _merge(
    order: np.ndarray, places: np.ndarray, w: Floats, n: Ints, offsets: Ints, anchors: Floats
) -> tuple[Ints, np.ndarray, Floats]:
    """Makes a cell of each run of equal rows. Their order is arbitrary, so their weights are summed exactly."""
    starts, weight = np.zeros(len(n) + 1, np.int64), np.empty(len(order))
    others = np.empty((len(order), len(places) - 1), np.int32)
    coarse, fine = anchors[0], anchors[1]
    cell = stop = high = low = 0
    for level in range(len(n)):
        start, stop = stop, stop + n[level]
        for at in range(start, stop):
            look_ahead(w, order, at)
            for f in range(1, len(places)):
                look_ahead(places[f], order, at)
            row = np.int64(item(order, at))
            limbs = split(item(w, row), 1.0, coarse, fine)
            high, low = high + limbs[0], low + limbs[1]
            if at + 1 == stop or _differ(places, row, np.int64(item(order, at + 1))):
                for f in range(1, len(places)):
                    others[np.uint64(cell), f - 1] = item(offsets, f - 1) + item(places, (f, row))
                weight[np.uint64(cell)] = join(high, low, coarse, fine)[0]
                cell, high, low = cell + 1, 0, 0
        starts[level + 1] = cell
    return starts, others[:cell], weight[:cell]


@inline
def _differ(places: np.ndarray, a: np.int64, b: np.int64) -> bool:
    differ = False
    for f in range(1, len(places)):
        differ |= item(places, (f, a)) != item(places, (f, b))
    return differ


@kernel
def _search(starts: Ints, others: np.ndarray, first: Ints, wanted: Ints) -> Ints:
    found = np.empty(len(first), np.int64)
    for i in range(len(first)):
        low, high = starts[first[i]], starts[first[i] + 1] - 1
        while low < high:
            middle, f = (low + high) // 2, 0
            while f < len(wanted) - 1 and others[middle, f] == wanted[f, i]:
                f += 1
            low, high = (middle + 1, high) if others[middle, f] < wanted[f, i] else (low, middle)
        found[i] = low
    return found


@kernel
def _link(parent: Ints, a: Ints, b: Ints, offset: int) -> None:
    for i in range(len(a)):
        union(parent, a[i], offset + b[i])
