"""Exact quantile planes of any number of rows, from a few passes (Portnoy and Koenker, 1997).

A sample's plane tells which side most rows are on. Those act on the fit only through their sums, so just a band of
rows near the plane is held. A last pass checks every other row's side, which proves the minimum.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, pad
from duckclust.core.data.rows import Extent
from duckclust.core.data.sample import Sampler
from duckclust.core.lazy import lazy
from duckclust.core.regression.ols import Ols
from duckclust.core.regression.quantile.band import Band, gather, require_room
from duckclust.core.regression.quantile.basis import invert
from duckclust.core.regression.quantile.program import ON_PLANE, Columns, Plane, Program
from duckclust.core.regression.quantile.simplex import ILL_POSED, solve
from duckclust.core.stats.moments import Spread
from duckclust.errors import NotEstimable

FEW_ROWS = 20_000  # Up to here, a sample saves nothing.

_MARGIN = 3.0  # The band's reach each way, in standard errors of the sample's plane.
_WIDEST = 0.4  # A band with this share of the rows on each side saves nothing either.
_MOST_MENDS = 8


class Vertex(NamedTuple):
    quantile: float
    plane: Plane
    has_ties: bool  # Whether more rows may be on it than define it.
    pilot: Plane  # The sample's.


class _Sample(NamedTuple):
    program: Program
    uncertainty: Floats

    def share(self, variance: float, terms: int) -> float:
        """Of the weight, on each side of a plane whose rows' scores have this variance."""
        w = self.program.w
        error = terms / max(w.sum() ** 2 / (w * w).sum(), len(w) / 4)  # On Kish's effective size.
        return float(_MARGIN * np.sqrt(variance * error) + 4 * error)

    def limits(self, quantile: float, pilot: Plane, share: float) -> tuple[float, float]:
        heights = self.program.heights(pilot) / self.uncertainty
        order = np.argsort(heights)
        passed = np.cumsum(self.program.w[order])
        ends = np.searchsorted(passed, passed[-1] * np.array([quantile - share, quantile + share]))
        low, high = np.concatenate([[-np.inf], heights[order][1:], [np.inf]])[ends]
        return min(low, 0.0), max(high, 0.0)


class Planes:
    """Fits the terms that a least squares fit kept, at any quantile. That fit must have an intercept."""

    def __init__(self, fit: Ols) -> None:
        self.rows, self.weight = fit.rows, fit.weight
        self.columns = Columns.of(fit)
        self._root = np.eye(fit.rank)
        invert(np.ascontiguousarray(fit.bread.basis[:, fit.kept].T) * np.sqrt(fit.weight), self._root)

    @property
    def mean(self) -> Floats:
        """That of each working column."""
        return self._root[0] / self._root[0, 0]

    def at(self, quantile: float, near: Vertex | None = None) -> Vertex:
        """The vertex of a quantile that is `near` only saves time."""
        pilot = near.pilot if near else Plane.flat(self.columns.terms)
        if sample := self._sample:
            pilot = solve(sample.program, quantile, pilot, self._root).plane
            for center, share in self._bands(sample, quantile, pilot, near):
                band = Band(self.columns, center, *sample.limits(quantile, pilot, share))
                if found := self._in_band(quantile, band, share):
                    return Vertex(quantile, *found, pilot)
        plane, beyond = solve(self._whole, quantile, pilot, self._root)
        if beyond:
            raise NotEstimable(ILL_POSED)
        apart = int(np.count_nonzero(np.abs(self._whole.heights(plane)) > ON_PLANE))
        return Vertex(quantile, plane, self.rows.n - apart > self.columns.terms, plane)

    def _bands(self, sample: _Sample, quantile: float, pilot: Plane, near: Vertex | None) -> list[tuple[Plane, float]]:
        """The middles and the shares of the bands to try, in turn."""
        share, terms = sample.share(quantile * (1 - quantile), self.columns.terms), self.columns.terms
        require_room(min(2 * share, 1) * self.rows.n, self.columns.width)
        bands = [(pilot, own) for own in share * 2.0 ** np.arange(32) if own < _WIDEST]
        if bands and near and not near.has_ties:  # The sample errs in much the same way at both quantiles.
            corrected = pilot._replace(coef=pilot.coef + near.plane.coef - near.pilot.coef)
            bands.insert(0, (corrected, min(sample.share(abs(quantile - near.quantile), terms), share)))
        return bands

    def _in_band(self, quantile: float, band: Band, share: float) -> tuple[Plane, bool] | None:
        """The plane and whether it has ties, unless the band is too narrow."""
        plane = band.pilot
        for _ in range(_MOST_MENDS):
            program, (above, below) = gather(self.rows, self.columns, band)
            outside = np.array([quantile * above, (quantile - 1) * below])
            pull = np.array([outside.sum(axis=0), np.abs(outside).sum(axis=0)])
            plane, beyond = solve(program, quantile, plane, self._root, pull)
            strays, on_plane = self.rows.reduce(band.check, beyond or plane)
            if not strays and not beyond:
                return plane, on_plane > self.columns.terms
            if not 0 < strays < share * self.rows.n:
                break
            band = dataclasses.replace(band, later=(*band.later, beyond or plane))
        return None

    @lazy
    def _whole(self) -> Program:
        return gather(self.rows, self.columns)[0]

    @lazy
    def _sample(self) -> _Sample | None:
        """It favours rows of high leverage, so that it has every rare level. None if all rows might as well be held."""
        rows, columns = self.rows, self.columns
        size = int((rows.n**2 * columns.terms) ** (1 / 3)) + 20 * columns.terms
        if rows.n <= max(FEW_ROWS, 4 * size):
            return None
        typical = columns.terms / self.weight  # The mean square of `uncertainty`.

        def tabled(block: Block) -> Block:
            return block.replace(columns.table(block, pad(1 + columns.uncertainty(block) ** 2 / typical)))

        origin, unit = np.zeros(columns.width + 1), np.ones(columns.width + 1)
        numbers = slice(1 + len(columns.dense))
        origin[numbers] = columns.outcome_origin, *columns.bread.origin[columns.dense]
        unit[numbers] = columns.bread.outcome_unit, *columns.bread.unit[columns.dense]
        table = rows.view(tabled, len(unit), Extent(origin - unit, origin + unit, rows.extent.heaviest))
        found = Sampler(table, Spread(self.weight, origin, unit, 0 * unit), 0).draw(size, lambda block: block.x[-1])
        if found.complete:
            return None
        program = columns.program(found.x[:, :-1], found.w / found.w.max())
        return _Sample(program, np.sqrt((found.x[:, -1] - 1) * typical))
