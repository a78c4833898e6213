"""Weighted least squares, from one pass over the rows.

Weights are survey weights: degrees of freedom count rows, so the weights' scale changes nothing.
"""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.regression.fit import NOTHING_ABSORBED, Absorbed, Bread, Fit
from duckclust.core.stats.gram import Gram, gram
from duckclust.core.stats.ldl import COLLINEAR, Ldl, ldl
from duckclust.core.stats.linear import Linear
from duckclust.errors import NotEstimable, count

_EXACT_FIT = 1e-28  # A residual sum of squares below this share of the outcome's is rounding.


@dataclass(frozen=True)
class Ols(Fit):
    intercept: bool
    weight: float
    rss: float  # The residual sum of squares, in the bread's outcome unit.
    ess: float  # The explained one: about the mean with an intercept, else about zero.

    @property
    def r_squared(self) -> float:
        return self.ess / (self.ess + self.rss) if self.ess + self.rss > 0 else np.nan

    @property
    def adj_r_squared(self) -> float:
        """Theil's: 1 - (1 - R^2) (n - 1) / (n - p), with n for n - 1 where there is no intercept."""
        df_total = self.rows.n - 1 if self.intercept else self.rows.n
        return 1 - (1 - self.r_squared) * df_total / (self.df_residual or np.nan)

    @property
    def rmse(self) -> float:
        """The residual standard error, with weights scaled to a mean of one."""
        return self.sigma * float(np.sqrt(self.rows.n / self.weight))


def fit(rows: Rows, wanted: Flags, intercept: bool = True, absorbed: Absorbed = NOTHING_ABSORBED) -> Ols:
    """The regression of the rows' outcome on the `wanted` columns."""
    outcome, constant = rows.outcome.extent, rows.extent.constant & intercept
    if not intercept:  # With no constant to absorb it, the origin has to stay at zero.
        rows, outcome = rows.view(Block.replace, extent=_through_zero(rows.extent)), _through_zero(outcome)
    products = gram(rows, outcome)
    factors = ldl(products, np.concatenate([[intercept], wanted & ~constant, [False]]))
    kept = factors.kept[:-1]
    if not kept.any():
        raise NotEstimable(f"every regressor is zero in these {count(rows.n, 'row')}, and there is no intercept.")
    bread = Bread.of(factors, products.origin[:-1], products.unit[:-1], float(products.unit[-1]))
    df_residual = max(rows.n - len(bread.basis) - absorbed.parameters, 0)
    exact = df_residual == 0 or factors.d[-1] <= _EXACT_FIT * products.high[-1, -1] or outcome.constant[0]
    rss = 0.0 if exact else float(factors.d[-1])
    working = -factors.l_inverse[-1, :-1]
    coef = bread.to_terms(working[:, None])[:, 0] + 0.0
    coef[0] += products.origin[-1]
    fitted = bread.combination(working[None])
    return Ols(
        rows=rows,
        coef=coef,
        kept=kept,
        aliased=_aliased(factors, products, wanted & ~kept[1:], constant),
        predictor=Linear(bread.origin, coef[None, 1:], products.origin[-1:] + working[0] * bread.outcome_unit),
        bread=bread,
        residual=functools.partial(_residual, fitted=fitted, origin=products.origin[-1], unit=bread.outcome_unit),
        sigma=float(np.sqrt(rss / (df_residual or np.nan))) * bread.outcome_unit,
        df_residual=df_residual,
        absorbed=absorbed,
        intercept=intercept,
        weight=float(products.high[0, 0]),
        rss=rss,
        ess=0.0 if outcome.constant[0] else float((factors.l[-1] ** 2 * factors.d)[1:-1][kept[1:]].sum()),
    )


def _through_zero(extent: Extent) -> Extent:
    return Extent(np.minimum(extent.low, 0), np.maximum(extent.high, 0), extent.heaviest)


def _residual(block: Block, fitted: Linear, origin: float, unit: float) -> Floats:
    residual = block.y - origin
    residual /= unit
    residual -= fitted(block)[0]
    return residual


def _aliased(factors: Ldl, products: Gram, dropped: Flags, constant: Flags) -> Flags:
    kept, origin, unit = factors.kept[:-1], products.origin[:-1], products.unit[:-1]
    found = np.zeros(len(kept), np.bool_)
    for j in np.flatnonzero(dropped):
        relation = factors.l_inverse[j + 1, :-1]  # This combination of the working columns is zero.
        if constant[j] and origin[j]:
            found[0] = True
            continue
        offsets = relation[1:] * origin / unit
        found[1:] |= (np.abs(relation[1:]) > COLLINEAR) & kept[1:]
        found[0] |= abs(relation[0] - offsets.sum()) > COLLINEAR * max(1, np.abs(offsets).max() * 1e-6)
    return found
