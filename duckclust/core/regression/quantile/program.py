"""The linear program of a quantile regression: distinct rows, on working columns between -1 and 1.

Wage tables put many rows on one plane, where a simplex method would stall or cycle. So each outcome gets an infinitely
small jitter, drawn from its row's values. It only decides the side of a row that is on the plane.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, pad, padded_weights
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.rng import mix, uniform
from duckclust.core.kernels.simd import LANES, absolute, bits, fma, item, load, splat, store
from duckclust.core.lazy import lazy
from duckclust.core.regression.fit import Bread, Fit
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.quadratic import Quadratic

INFINITESIMAL = 2.0**-800  # Times its jittered residual, this stands for the residual of a row on the plane.
ON_PLANE = 2.0**-700  # No such residual is greater.


class Plane(NamedTuple):
    """Coefficients on the working columns. Each array ends with a zero, for the levels that are not fitted."""

    coef: Floats
    jitter: Floats  # The coefficients of the jitter.
    rounding: Floats  # How far rounding, here or in the data, may have moved each of `coef`.

    @classmethod
    def flat(cls, terms: int) -> "Plane":
        return cls(*np.zeros((3, terms + 1)))


class Program(NamedTuple):
    x: Floats  # (columns, padded rows): the constant and the dense columns.
    places: Ints  # The coefficient of each of those.
    levels: Ints  # (categories, rows): the coefficient of each row's level.
    y: Floats
    jitter: Floats
    w: Floats

    def residuals(self, plane: Plane) -> tuple[Floats, Floats, Floats]:
        """The residuals, zero where within rounding of it; those of the jitter; and that rounding."""
        fitted = np.empty((3, len(self.y)))
        for own, coef, sizes in zip(fitted, plane, (False, False, True), strict=True):
            combine(self.x, self.places, self.levels, coef, sizes, own)
        residual = self.y - fitted[0]
        residual[np.abs(residual) <= fitted[2]] = 0.0
        return residual, self.jitter - fitted[1], fitted[2]

    def heights(self, plane: Plane) -> Floats:
        """The residuals with their jitter, so that each row has a side."""
        residual, jittered, _ = self.residuals(plane)
        return np.where(residual == 0, INFINITESIMAL * jittered, residual)[: self.levels.shape[1]]


@dataclass(frozen=True)
class Columns:
    """How a block's rows become those of a program. It works on the columns of `bread` that are `kept`."""

    bread: Bread
    kept: Flags
    outcome_origin: float
    dense: Ints  # The design's columns that a block stores as numbers.
    width: int  # That of `table`.
    leverage: Quadratic  # At a weight of 1.

    @classmethod
    def of(cls, fit: Fit) -> "Columns":
        layout = fit.rows.layout
        dense, categories = (layout.dense, len(layout.categories)) if layout else (np.arange(fit.rows.d), 0)
        leverage = Quadratic.of(fit.bread.orthonormal, None, layout)
        return cls(fit.bread, fit.kept, fit.rows.outcome.extent.origin[0], dense, 1 + len(dense) + categories, leverage)

    @property
    def terms(self) -> int:
        return len(self.bread.basis)

    @lazy
    def place(self) -> Ints:
        """The coefficient of each column of the design."""
        return np.where(self.kept, np.cumsum(self.kept) - 1, self.terms)[1:]

    def outcome(self, y: Floats) -> Floats:
        return (y - self.outcome_origin) / self.bread.outcome_unit

    def table(self, block: Block, *others: Floats) -> Floats:
        """(columns, padded rows): the outcome, the dense columns, the categories' codes and any others."""
        assert block.padded_y is not None
        codes = [] if block.codes is None else [pad(block.codes)]
        return np.concatenate([block.padded_y[None], block.dense, *codes, *(own[None] for own in others)])

    def program(self, table: Floats, w: Floats) -> Program:
        """From the rows of tables, as (rows, columns)."""
        used = np.flatnonzero(self.kept[1 + self.dense])
        own, values = self.dense[used], pad(table.T)
        x = np.ones((len(used) + 1, values.shape[1]))
        x[1:] = (values[1 + used] - self.bread.origin[own, None]) / self.bread.unit[own, None]
        place, y = self.place, self.outcome(values[0])
        levels = place[values[1 + len(self.dense) :, : len(w)].astype(np.int64)]
        return Program(x, np.append(0, place[own]), levels, y, _jitter(values), padded_weights(w, len(w)))

    def spread(self, coef: Floats) -> Floats:
        """A plane's coefficients over all the working columns."""
        return np.append(coef[0], coef[self.place])

    def fitted(self, coef: Floats) -> Linear:
        return self.bread.combination(self.spread(coef)[None])

    def uncertainty(self, block: Block) -> Floats:
        """The root of x' (X'WX)^-1 x, to which the error of a row's fitted value is proportional."""
        return block.remembered(self, lambda block: np.sqrt(self.leverage(block)))

    def residuals(self, block: Block, plane: Plane) -> Floats:
        return self.outcome(block.y) - self.fitted(plane.coef)(block)[0]

    def heights(self, block: Block, plane: Plane) -> Floats:
        """`Program.heights` for a block. Few rows are near enough to the plane to need a program."""
        residual = self.residuals(block, plane)
        near = np.flatnonzero(np.abs(residual) <= 2 * plane.rounding.sum())
        if len(near):
            rows = block.take(near)
            residual[near] = self.program(self.table(rows).T[: rows.n], rows.w).heights(plane)
        return residual


@kernel
def combine(x: Floats, places: Ints, levels: Ints, coef: Floats, sizes: bool, out: Floats) -> None:
    """Each row times `coef`; with `sizes`, its absolute values."""
    for i in range(0, len(out), LANES):
        found = splat(0.0)
        for c in range(len(x)):
            values = load(x, (c, i))
            found = fma(absolute(values) if sizes else values, splat(item(coef, item(places, c))), found)
        store(out, i, found)
    for c in range(len(levels)):
        for i in range(levels.shape[1]):
            out[i] += item(coef, item(levels, (c, i)))


@kernel
def _jitter(table: Floats) -> Floats:
    keys, out = np.zeros(table.shape[1], np.int64), np.empty(table.shape[1])
    for c in range(len(table)):
        for i in range(len(out)):
            keys[i] = mix(keys[i], bits(item(table, (c, i)) + 0.0))  # Adding zero turns -0.0 into 0.0.
    for i in range(len(out)):
        out[i] = uniform(keys[i], 0)
    return out
