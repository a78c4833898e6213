"""Weighted least squares, from one pass over the rows.

Weights are survey weights: degrees of freedom count rows, so the weights' scale changes nothing.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.lazy import lazy
from duckclust.core.regression.fit import NOTHING_ABSORBED, Absorbed, Bread, Fit
from duckclust.core.stats.gram import Gram, gram, grams
from duckclust.core.stats.ldl import COLLINEAR, ldl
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
        return float(r_squared(self.ess, self.rss))

    @property
    def adj_r_squared(self) -> float:
        return float(adjusted(self.r_squared, self.rows.n, self.df_residual, self.intercept))

    @property
    def rmse(self) -> float:
        return float(rmse(self.sigma, self.rows.n, self.weight))


def r_squared(ess: Any, rss: Any) -> Any:
    return ess / np.where(ess + rss > 0, ess + rss, np.nan)


def adjusted(r_squared: Any, n: Any, df_residual: Any, intercept: bool) -> Any:
    """Theil's: 1 - (1 - R^2) (n - 1) / (n - p), with n for n - 1 where there is no intercept."""
    return 1 - (1 - r_squared) * (n - 1 if intercept else n) / np.where(df_residual > 0, df_residual, np.nan)


def rmse(sigma: Any, n: Any, weight: Any) -> Any:
    """The residual standard error, with weights scaled to a mean of one."""
    return sigma * np.sqrt(n / weight)


class Solution:
    """What follows from the Gram matrix alone. For a bundle, everything has a leading axis of groups."""

    def __init__(
        self, products: Gram, extent: Extent, n: Any, wanted: Flags, intercept: bool, absorbed: int = 0
    ) -> None:
        """`extent` is that of the columns and the outcome. `absorbed` counts the parameters that were swept out."""
        self.products, self.n, self.heaviest, self.wanted = products, n, extent.heaviest, wanted
        self.constant, self.is_flat = extent.constant[..., :-1] & intercept, extent.constant[..., -1]
        columns = np.zeros(products.high.shape[:-1], np.bool_)
        columns[..., 0], columns[..., 1:-1] = intercept, wanted & ~self.constant
        self.factors = factors = ldl(products, columns)
        self.kept = factors.kept[..., :-1]
        self.bread = Bread.of(factors, products.origin[..., :-1], products.unit[..., :-1], products.unit.T[-1])
        self.df_residual = np.maximum(n - self.kept.sum(axis=-1) - absorbed, 0)
        self.working = -factors.l_inverse[..., -1, :-1]  # The coefficients on the working columns.

    @lazy
    def coef(self) -> Floats:
        coef = self.bread.to_terms(self.working[..., None])[..., 0] + 0.0
        coef[..., 0] += self.products.origin[..., -1]
        return coef

    @property
    def predictor(self) -> Linear:
        offset = self.products.origin[..., -1] + self.working[..., 0] * self.bread.outcome_unit
        return Linear(self.bread.origin, self.coef[..., None, 1:], np.asarray(offset)[..., None])

    @lazy
    def rss(self) -> Floats:
        left, total = self.factors.d[..., -1], self.products.high[..., -1, -1]
        return np.where((self.df_residual == 0) | (left <= _EXACT_FIT * total) | self.is_flat, 0.0, left)

    @property
    def weight(self) -> Floats:
        return self.products.high[..., 0, 0]

    @property
    def ess(self) -> Floats:
        parts = (self.factors.l[..., -1, :] ** 2 * self.factors.d)[..., 1:-1]  # Zero for a column that is not kept.
        return np.where(self.is_flat, 0.0, parts.sum(axis=-1))

    @lazy
    def sigma(self) -> Floats:
        """NaN where no residual is left."""
        return np.sqrt(self.rss / self.df_residual) * self.bread.outcome_unit

    @property
    def aliased(self) -> Flags:
        found, dropped = np.zeros(self.kept.shape, np.bool_), self.wanted & ~self.kept[..., 1:]
        if not dropped.any():
            return found
        relations = self.factors.l_inverse[..., 1:-1, :-1]  # A dropped column's combination of working ones is zero.
        is_offset = self.constant & (self.bread.origin != 0)
        offsets = relations[..., 1:] * (self.bread.origin / self.bread.unit)[..., None, :]
        least = COLLINEAR * np.maximum(1, np.abs(offsets).max(axis=-1) * 1e-6)
        found[..., 0] = (dropped & (is_offset | (np.abs(relations[..., 0] - offsets.sum(axis=-1)) > least))).any(-1)
        repeated = (np.abs(relations[..., 1:]) > COLLINEAR) & (dropped & ~is_offset)[..., None]
        found[..., 1:] = repeated.any(axis=-2) & self.kept[..., 1:]
        return found


def fit(rows: Rows, wanted: Flags, intercept: bool = True, absorbed: Absorbed = NOTHING_ABSORBED) -> Ols:
    """The regression of the rows' outcome on the `wanted` columns."""
    outcome = rows.outcome.extent
    if not intercept:  # With no constant to absorb it, the origin has to stay at zero.
        rows, outcome = rows.view(Block.replace, extent=_through_zero(rows.extent)), _through_zero(outcome)
    products = gram(rows, outcome)
    found = Solution(products, rows.extent.beside(outcome), rows.n, wanted, intercept, absorbed.parameters)
    if not found.kept.any():
        raise all_zero(rows.n)
    bread, df_residual = found.bread, int(found.df_residual)
    fitted = bread.combination(found.working[None])
    return Ols(
        rows=rows,
        coef=found.coef,
        kept=found.kept,
        aliased=found.aliased,
        predictor=found.predictor,
        bread=bread,
        residual=functools.partial(_residual, fitted=fitted, origin=products.origin[-1], unit=bread.outcome_unit),
        sigma=float(found.sigma) if df_residual else np.nan,
        df_residual=df_residual,
        absorbed=absorbed,
        intercept=intercept,
        weight=float(found.weight),
        rss=float(found.rss),
        ess=float(found.ess),
    )


def fit_each(bundle: Bundle, wanted: Flags, intercept: bool = True) -> Solution:
    """The same for each group of a bundle."""
    extent = bundle.extent.beside(bundle.outcome_extent)
    extent = extent if intercept else _through_zero(extent)
    return Solution(grams(bundle, extent), extent, bundle.n, wanted, intercept)


def all_zero(n: int) -> NotEstimable:
    return NotEstimable(f"every regressor is zero in these {count(n, 'row')}, and there is no intercept.")


def _through_zero(extent: Extent) -> Extent:
    return Extent(np.minimum(extent.low, 0), np.maximum(extent.high, 0), extent.heaviest)


def _residual(block: Block, fitted: Linear, origin: float, unit: float) -> Floats:
    residual = block.y - origin
    residual /= unit
    residual -= fitted(block)[0]
    return residual
