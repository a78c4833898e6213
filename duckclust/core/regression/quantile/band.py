"""One pass that holds the rows near a plane, and sums the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import distinct
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, load, splat, total_bits
from duckclust.core.regression.quantile.program import ON_PLANE, Columns, Plane, Program
from duckclust.errors import DuckclustError

MOST_HELD = 50_000_000  # Numbers, in the rows of one program.

_LOOSE = 4_000_000


@dataclass(frozen=True)
class Band:
    """The rows near a pilot plane, and those that later planes have put on its other side."""

    columns: Columns
    pilot: Plane
    low: float  # In units of each row's `uncertainty`.
    high: float
    later: tuple[Plane, ...] = ()

    def sides(self, block: Block) -> tuple[Flags, Flags]:
        """The rows above the band, and those below it."""
        return block.remembered(self, self._sides)

    def check(self, block: Block, plane: Plane) -> Ints:
        """How many rows outside the band are on another side of this plane, and how many rows are on it."""
        (above, below), heights = self.sides(block), self.columns.heights(block, plane)
        strays = above & (heights <= 0) | below & (heights >= 0)
        return np.array([np.count_nonzero(strays), np.count_nonzero(np.abs(heights) < ON_PLANE)])

    def _sides(self, block: Block) -> tuple[Flags, Flags]:
        heights = self.columns.heights(block, self.pilot) / self.columns.uncertainty(block)
        above, below = heights > self.high, heights < self.low
        for plane in self.later:
            heights = self.columns.heights(block, plane)
            above &= heights > 0
            below &= heights < 0
        return above, below


class _Held(NamedTuple):
    """Rows of a table, the limbs of their weights, and those of sum(w x) above and below them."""

    table: Floats
    w: Ints
    outside: Ints


def gather(rows: Rows, columns: Columns, band: Band | None = None) -> tuple[Program, Floats]:
    """The band's rows or all of them, and sum(w x) above and below the band."""
    grid, unit = exact.grid(rows.extent.heaviest, rows.n), exact.power_above(rows.extent.heaviest)
    held = _merged(rows.reduce(_hold, columns, band, grid, merge=_join))
    w, outside = (exact.value(limbs, grid) / unit for limbs in held[1:])
    return columns.program(held.table, w), outside


def require_room(rows: float, width: int) -> None:
    if rows * width > MOST_HELD:
        raise DuckclustError(
            f"the fit would hold over {MOST_HELD // width:,} distinct rows in memory, which is the limit for "
            f"{width} columns. Use fewer terms, or a sample of the rows."
        )


def _hold(block: Block, columns: Columns, band: Band | None, grid: Floats) -> list[_Held]:
    outside, near = np.zeros((2, columns.terms + 1, 2), np.int64), np.arange(block.n)
    if band is not None:
        sides = band.sides(block)
        outside, near = _sums(block, columns, sides, grid), np.flatnonzero(~(sides[0] | sides[1]))
    rows = block if band is None else block.take(near if len(near) else np.zeros(1, np.int64))
    w = np.zeros((len(near), 2), np.int64)
    exact.tally(w, np.arange(len(near)), rows.w, np.ones(rows.n), grid)
    return [_Held(columns.table(rows).T[: len(near)], w, outside)]


def _join(a: list[_Held], b: list[_Held]) -> list[_Held]:
    """Duplicates are merged each time the pieces double, so that they cannot fill the memory."""
    sizes = [piece.table.size for piece in a + b]
    return [_merged(a + b)] if sum(sizes) > min(2 * max(sizes) + _LOOSE, MOST_HELD + _LOOSE) else a + b


def _merged(pieces: list[_Held]) -> _Held:
    """As distinct rows in ascending order."""
    table, place = distinct(np.ascontiguousarray(np.concatenate([piece.table for piece in pieces])))
    require_room(*table.shape)
    w, limbs = np.zeros((len(table), 2), np.int64), np.concatenate([piece.w for piece in pieces])
    for limb in range(2):
        np.add.at(w[:, limb], place, limbs[:, limb])
    return _Held(table, w, np.sum([piece.outside for piece in pieces], axis=0))


def _sums(block: Block, columns: Columns, sides: tuple[Flags, Flags], grid: Floats) -> Ints:
    """The limbs of sum(w x) on each side, by coefficient."""
    sums, dense, place = np.zeros((2, columns.terms + 1, 2), np.int64), columns.dense, columns.place
    w = np.zeros(len(block.padded_w))
    for own, side in zip(sums, sides, strict=True):
        np.multiply(block.w, side, out=w[: block.n])
        found = _dense_sums(block.dense, w, columns.bread.origin[dense], 1 / columns.bread.unit[dense], grid)
        own[np.append(0, place[dense])] = found
        for codes in () if block.codes is None else block.codes:
            exact.tally(own, place[codes], w, np.ones(block.n), grid)
    return sums


@kernel
def _dense_sums(x: Floats, w: Floats, origin: Floats, shrink: Floats, grid: Floats) -> Ints:
    sums = np.empty((len(x) + 1, 2), np.int64)
    coarse, fine = splat(grid[0]), splat(grid[1])
    for c in range(-1, len(x)):
        high = low = splat(0.0)
        for i in range(0, len(w), LANES):
            values = splat(1.0) if c < 0 else (load(x, (c, i)) - splat(origin[c])) * splat(shrink[c])
            high, low = add_products(high, low, load(w, i), values, coarse, fine)
        sums[c + 1, 0] = total_bits(high) - len(w) * bits(grid[0])
        sums[c + 1, 1] = total_bits(low) - len(w) * bits(grid[1])
    return sums
