"""What clustered errors must know of the effects.

Effects that are nested in the clusters need no correction (Pustejovsky and Tipton, 2018). The others take variance
from each cluster's residuals, and CR2 must give it back. Those with few levels rejoin the regressors as columns, which
is exact. For the rest, a cluster that holds a share s of a level's weight is taken to lose s of its mean's variance.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.regression import ols
from duckclust.core.regression.absorb.cells import Cells
from duckclust.core.regression.absorb.factors import Factor
from duckclust.core.regression.absorb.hat import rank_bound
from duckclust.core.regression.absorb.projection import check_size, project
from duckclust.core.regression.absorb.schur import Schur
from duckclust.core.regression.fit import Bread, Fit
from duckclust.core.stats import moments
from duckclust.core.stats.ldl import COLLINEAR

MOST_RESTORED = 200  # Levels that become columns again.
MOST_WORK = 1e9  # Or fewer, so that the rows times their square stay below this.

_WHOLE = 1e-12  # A cell that leaves this share of a level's weight to others has all of it.


def count_nested(rows: Rows, factors: Sequence[Factor], schur: Schur | None, clusters: Sequence[str]) -> int:
    """The free effects of the factors that are nested in some clusters, less one for the constant."""
    nested = [f for f, factor in enumerate(factors) if any(factor.is_nested(rows, tag) for tag in clusters)]
    if not nested:
        return 0
    return (rank_bound(schur.cells, nested) if schur else len(factors[0])) - 1


def for_cr2(fit: Fit, factors: Sequence[Factor], clusters: Sequence[str]) -> Mapping[str, object]:
    """The fields of a fit that change, so that CR2 allows for its effects."""
    rows = fit.rows
    crossing = {tag: [own for own in factors if not own.is_nested(rows, tag)] for tag in clusters}
    restored = _smallest([own for own in factors if any(own in found for found in crossing.values())], rows.n)
    if restored:
        fit = _with_columns(fit, restored, [own for own in factors if own not in restored])
    shares = {tag: [own for own in found if own not in restored] for tag, found in crossing.items()}
    stretch = {tag: _stretcher(fit.rows, own, tag) for tag, own in shares.items() if own}
    room = 1 + max(map(len, shares.values())) / 2  # Each stretch adds at most half of a column's reach.
    extent = fit.rows.extent
    reach = room * extent.reach
    return {
        "rows": dataclasses.replace(fit.rows, known_extent=Extent(-reach, reach, extent.heaviest)),
        "bread": fit.bread,
        "residual": fit.residual,
        "absorbed": dataclasses.replace(fit.absorbed, stretch=stretch),
    }


def _smallest(factors: Sequence[Factor], n: int) -> list[Factor]:
    ascending = factors[::-1]
    levels = np.cumsum([len(own) for own in ascending])
    return [
        own for own, total in zip(ascending, levels, strict=True) if total <= min(MOST_RESTORED, (MOST_WORK / n) ** 0.5)
    ]


@dataclass(frozen=True)
class _LeadingBread(Bread):
    """Only its first columns are terms."""

    terms: int

    def to_terms(self, coefficients: Floats) -> Floats:
        return super().to_terms(coefficients)[: self.terms]


def _with_columns(fit: Fit, restored: Sequence[Factor], others: Sequence[Factor]) -> Fit:
    """The new columns are orthogonal to the old ones and to the outcome, so no estimate or residual changes."""
    width = sum(map(len, restored))

    def indicators(block: Block) -> Block:
        return block.replace(np.vstack([own.places(block) == np.arange(len(own))[:, None] for own in restored]))

    within = project(fit.rows.view(indicators, width), others)[0].within if others else Block.replace

    def widened(block: Block) -> Block:
        return block.replace(np.vstack([block.dense, within(indicators(block)).dense]))

    rows = fit.rows.view(widened, fit.rows.d + width).kept()
    wanted = np.append(fit.kept[1:], rows.extent.reach[-width:] > COLLINEAR)
    found = ols.fit(rows, wanted, intercept=False)
    own = found.bread
    bread = _LeadingBread(own.basis, own.origin, own.unit, own.outcome_unit, len(fit.kept))
    return dataclasses.replace(fit, rows=found.rows, bread=bread, residual=found.residual)


def _stretcher(rows: Rows, factors: Sequence[Factor], tag: str) -> Callable[[Block], Block]:
    """Multiplies the regressors' mean in each cell of a level and a cluster by (1 - s)^(-1/2)."""
    clusters = Factor.of(rows, tag)
    crossed = [Cells.of(rows, [factor, clusters]) for factor in factors]
    return functools.partial(_stretched, additions=[(cells, _additions(rows, cells)) for cells in crossed])


def _additions(rows: Rows, cells: Cells) -> Floats:
    size = len(cells.weight)
    check_size(size, rows.d)
    placed = rows.view(lambda block: block.replace(cell=cells.find(block)), extent=rows.extent)
    left = 1 - cells.weight / np.add.reduceat(cells.weight, cells.starts[:-1])[cells.places(0)]
    gain = np.where(left > _WHOLE, left, 1.0) ** -0.5 - 1
    return np.nan_to_num(moments.by_class(placed, "cell", size).mean) * gain[:, None]


def _stretched(block: Block, additions: Sequence[tuple[Cells, Floats]]) -> Block:
    return block.replace(block.x + sum(own.take(cells.find(block), axis=0).T for cells, own in additions))
