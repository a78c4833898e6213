"""The regressors and the outcome, each regressed on the factors' indicators.

Only numbers for each level are held. The rows stream, and their sums by level are exact.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, fill_padding
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import item
from duckclust.core.lazy import lazy
from duckclust.core.regression.absorb.cells import Cells
from duckclust.core.regression.absorb.factors import Factor
from duckclust.core.regression.absorb.schur import Schur
from duckclust.core.stats import moments
from duckclust.errors import DuckclustError, NotEstimable

MOST_EFFECTS = 200_000_000  # Levels times columns. Each takes about 40 bytes while it is summed.

_LIGHTEST = 1e-12  # A level's weight, as a share of the heaviest row's, below which its sums would lack digits.
_CACHED = 1 << 16  # A table of fewer effects stays in the cache.
_PLACE = "place"


@dataclass(frozen=True)
class Projection:
    """Of the working columns ([x, y] - center) / unit, which lie between -1 and 1."""

    center: Floats
    unit: Floats  # Infinite for a constant column.
    sd: Floats  # In working units.
    factors: Sequence[Factor]  # The largest first.
    effects: Sequence[Floats] = ()  # For each of the first factors: (levels, columns).
    weights: Sequence[Floats] = ()  # Of each factor's levels.

    def residuals(self, block: Block) -> Floats:
        """The working columns less their effects, with padding."""
        assert block.padded_y is not None
        columns = _working(block.padded_x, block.padded_y, self.center, 1 / self.unit)
        for factor, effects in zip(self.factors, self.effects, strict=False):
            _subtract(columns, factor.places(block), effects)
        return fill_padding(columns, block.n)

    def within(self, block: Block) -> Block:
        """The same rows with the effects taken out, in their own units."""
        columns = self.residuals(block)
        columns *= self.finite_unit[:, None]
        return block.replace(columns[:-1], y=columns[-1])

    @lazy
    def finite_unit(self) -> Floats:
        return np.where(np.isfinite(self.unit), self.unit, 1.0)


def project(rows: Rows, factors: Sequence[Factor]) -> tuple[Projection, Schur | None]:
    """One pass gives the largest factor's means. The others' effects are fitted to what those leave."""
    check_size(sum(map(len, factors)), rows.d + 1)
    centered = _centered(rows, factors)
    largest = _by_level(rows, centered, factors[0])
    swept = dataclasses.replace(centered, effects=[largest.offset], weights=[largest.weight])
    if len(factors) == 1:
        return swept, None
    schur = Schur(Cells.of(rows, factors))
    others = [_by_level(rows, swept, factor) for factor in factors[1:]]
    sums = np.vstack([own.offset * own.weight[:, None] for own in others])
    effects = schur.solve(sums, centered.sd**2 * largest.weight.sum())
    return dataclasses.replace(
        centered,
        effects=[largest.offset - schur.means(effects), *schur.cells.by_factor(np.ascontiguousarray(effects))],
        weights=[own.weight for own in (largest, *others)],
    ), schur


def check_size(levels: int, columns: int) -> None:
    if levels * columns > MOST_EFFECTS:
        raise DuckclustError(
            f"absorb needs sums of {columns:,} columns in {levels:,} levels, and the limit of their product is "
            f"{MOST_EFFECTS:,}. Use fewer terms, or absorb the categories among them."
        )


def _centered(rows: Rows, factors: Sequence[Factor]) -> Projection:
    x, y, extent = moments.spread(rows), moments.spread(rows.outcome), rows.extent.beside(rows.outcome.extent)
    unit = np.where(extent.constant, np.inf, exact.power_above(extent.high - extent.low))
    return Projection(np.append(x.mean, y.mean), unit, np.append(x.sd, y.sd) / unit, factors)


def _by_level(rows: Rows, projection: Projection, factor: Factor) -> moments.Classes:
    def residuals(block: Block) -> Block:
        return block.replace(projection.residuals(block), place=factor.places(block))

    bound, heaviest = np.full(rows.d + 1, 2.0), rows.extent.heaviest
    found = moments.by_class(rows.view(residuals, rows.d + 1, Extent(-bound, bound, heaviest)), _PLACE, len(factor))
    if found.weight.min() < _LIGHTEST * heaviest:
        raise NotEstimable(f"the weights of an absorbed level sum to under {_LIGHTEST:g} of the greatest weight.")
    return found


@kernel
def _working(x: Floats, y: Floats, center: Floats, shrink: Floats) -> Floats:
    out = np.empty((len(x) + 1, len(y)))
    for c in range(len(out)):
        column, middle, factor = x[c] if c < len(x) else y, center[c], shrink[c]
        for i in range(len(y)):
            out[c, i] = (column[i] - middle) * factor
    return out


@kernel
def _subtract(columns: Floats, places: Ints, effects: Floats) -> None:
    for i in range(len(places)):
        if effects.size > _CACHED:
            look_ahead(effects, places, i)
        for c in range(len(columns)):
            columns[c, i] -= item(effects, (places[i], c))
