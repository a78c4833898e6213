"""Exact quantile planes of any number of rows, from a few passes (Portnoy and Koenker, 1997).

A sample's plane tells which side most rows are on. Those act on the fit only through their sums, so just a band of
rows near the plane is held. A last pass checks every other row's side, which proves the minimum.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, pad
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.data.sample import Sample, Sampler
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import distinct
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, load, splat, total_bits
from duckclust.core.regression.ols import Ols
from duckclust.core.regression.quantile.basis import invert
from duckclust.core.regression.quantile.program import Columns, Plane, Program
from duckclust.core.regression.quantile.simplex import solve
from duckclust.core.stats.moments import Spread
from duckclust.errors import DuckclustError, NotEstimable

MOST_HELD = 50_000_000  # Numbers, in the rows of one program.
FEW_ROWS = 20_000  # Up to here, a sample saves nothing.

_MARGIN = 3.0  # The band's reach each way, in standard errors of the sample's plane.


class _Held(NamedTuple):
    """Rows of a table, the limbs of their weights, and those of sum(w x) above and below them."""

    table: Floats
    w: Ints
    outside: Ints


@dataclass(frozen=True)
class _Band:
    """The rows near a pilot plane, and those that later planes have put on its other side."""

    columns: Columns
    pilot: Plane
    low: float
    high: float
    later: tuple[Plane, ...] = ()

    def sides(self, block: Block) -> tuple[Flags, Flags]:
        """The rows above the band, and those below it."""
        heights = self.columns.heights(block, self.pilot) / self.columns.uncertainty(block)
        above, below = heights > self.high, heights < self.low
        for plane in self.later:
            heights = self.columns.heights(block, plane)
            above &= heights > 0
            below &= heights < 0
        return above, below

    def strays(self, block: Block, plane: Plane) -> int:
        """How many rows outside the band are on another side of this plane."""
        (above, below), heights = self.sides(block), self.columns.heights(block, plane)
        return int(np.count_nonzero(above & (heights <= 0) | below & (heights >= 0)))


class Planes:
    """Fits the terms that a least squares fit kept, at any quantile. That fit must have an intercept."""

    def __init__(self, fit: Ols) -> None:
        self.rows, self.weight = fit.rows, fit.weight
        self.columns = Columns.of(fit)
        self._grid = exact.grid(fit.rows.extent.heaviest, fit.rows.n)
        self._root = np.eye(fit.rank)
        invert(np.ascontiguousarray(fit.bread.basis[:, fit.kept].T) * np.sqrt(fit.weight), self._root)

    @property
    def mean(self) -> Floats:
        """That of each working column."""
        return self._root[0] / self._root[0, 0]

    def at(self, quantile: float, start: Plane | None = None) -> Plane:
        """A `start` near the answer only saves time."""
        start = start or Plane.flat(self.columns.terms)
        if self._sample is not None:
            start = solve(self._sampled[0], quantile, start, self._root).plane
            share = self._share(quantile)
            while share < 0.4:
                if found := self._in_band(quantile, start, share):
                    return found
                share *= 2
        plane, beyond = solve(self._whole, quantile, start, self._root)
        if beyond:
            raise NotEstimable("the regressors are too nearly collinear for an exact fit.")
        return plane

    def _in_band(self, quantile: float, pilot: Plane, share: float) -> Plane | None:
        """The answer, unless a band with this share of the weight on each side of the pilot is too narrow."""
        band, plane = _Band(self.columns, pilot, *self._limits(quantile, pilot, share)), pilot
        for _ in range(8):
            program, (above, below) = self._gather(band)
            outside = np.array([quantile * above, (quantile - 1) * below])
            pull = np.array([outside.sum(axis=0), np.abs(outside).sum(axis=0)])
            plane, beyond = solve(program, quantile, plane, self._root, pull)
            strays = self.rows.reduce(band.strays, beyond or plane)
            if not strays and not beyond:
                return plane
            if not 0 < strays < share * self.rows.n:
                break
            band = replace(band, later=(*band.later, beyond or plane))
        return None

    @functools.cached_property
    def _whole(self) -> Program:
        return self._gather(None)[0]

    def _gather(self, band: _Band | None) -> tuple[Program, Floats]:
        """The band's rows, and sum(w x) above and below it."""
        held = _merged(self.rows.reduce(_hold, self.columns, band, self._grid, merge=_join))
        unit = exact.power_above(self.rows.extent.heaviest)
        w, outside = (exact.value(limbs, self._grid) / unit for limbs in held[1:])
        return self.columns.program(held.table, w), outside

    @functools.cached_property
    def _sample(self) -> Sample | None:
        """It favours rows of high leverage, so that it has every rare level. None if all rows might as well be held."""
        rows, columns, width = self.rows, self.columns, self.columns.width + 1
        size = int((rows.n**2 * columns.terms) ** (1 / 3)) + 20 * columns.terms
        if rows.n <= max(FEW_ROWS, 4 * size):
            return None
        scale = self.weight / columns.terms

        def tabled(block: Block) -> Block:
            reach = 1 + scale * columns.uncertainty(block) ** 2
            return block.replace(columns.table(block, pad(reach)))

        origin, unit = np.zeros(width), np.ones(width)
        origin[0], origin[1 : 1 + len(columns.dense)] = columns.outcome_origin, columns.bread.origin[columns.dense]
        unit[0], unit[1 : 1 + len(columns.dense)] = columns.bread.outcome_unit, columns.bread.unit[columns.dense]
        table = rows.view(tabled, width, Extent(origin - unit, origin + unit, rows.extent.heaviest))
        with np.errstate(over="ignore"):
            sample = Sampler(table, Spread(self.weight, origin, unit, 0 * unit), 0).draw(size, lambda b: b.x[-1])
        return None if sample.complete else sample

    @functools.cached_property
    def _sampled(self) -> tuple[Program, Floats]:
        """The sample's program, and its rows' `uncertainty`."""
        assert self._sample is not None
        table, w = self._sample.x, self._sample.w
        leverage = (table[:, -1] - 1) * self.columns.terms / self.weight
        return self.columns.program(table[:, :-1], w / w.max()), np.sqrt(leverage)

    def _share(self, quantile: float) -> float:
        w = self._sampled[0].w
        error = self.columns.terms / max(w.sum() ** 2 / (w * w).sum(), len(w) / 4)  # On Kish's effective size.
        return float(_MARGIN * np.sqrt(quantile * (1 - quantile) * error) + 4 * error)

    def _limits(self, quantile: float, pilot: Plane, share: float) -> tuple[float, float]:
        program, scale = self._sampled
        heights = program.heights(pilot) / scale
        order = np.argsort(heights)
        passed = np.cumsum(program.w[order])
        ends = np.searchsorted(passed, passed[-1] * np.array([quantile - share, quantile + share]))
        low, high = np.concatenate([[-np.inf], heights[order][1:], [np.inf]])[ends]
        return min(low, 0.0), max(high, 0.0)


def _hold(block: Block, columns: Columns, band: _Band | None, grid: Floats) -> list[_Held]:
    outside, near = np.zeros((2, columns.terms + 1, 2), np.int64), np.arange(block.n)
    if band is not None:
        sides = band.sides(block)
        outside, near = _sums(block, columns, sides, grid), np.flatnonzero(~(sides[0] | sides[1]))
    rows = block if band is None else block.take(near if len(near) else np.zeros(1, np.int64))
    w = np.zeros((len(near), 2), np.int64)
    exact.tally(w, np.arange(len(near)), rows.w, np.ones(rows.n), grid)
    return [_Held(columns.table(rows).T[: len(near)], w, outside)]


def _join(a: list[_Held], b: list[_Held]) -> list[_Held]:
    pieces = a + b
    return [_merged(pieces)] if sum(piece.table.size for piece in pieces) > 1.25 * MOST_HELD else pieces


def _merged(pieces: list[_Held]) -> _Held:
    """As distinct rows in ascending order."""
    table, place = distinct(np.ascontiguousarray(np.concatenate([piece.table for piece in pieces])))
    if table.size > MOST_HELD:
        raise DuckclustError(
            f"the fit must hold over {MOST_HELD // table.shape[1]:,} distinct rows in memory, which is the limit for "
            f"{table.shape[1]} columns. Use fewer columns, or a sample of the rows."
        )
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
