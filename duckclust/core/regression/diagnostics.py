"""Each row's leverage, its residual when it is left out of the fit, and an interval for a new row like it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import MEMBER, Bundle, each_own
from duckclust.core.regression.ols import Ols, Solution, rmse
from duckclust.core.regression.variance.dense import Dense
from duckclust.core.regression.variance.hat import NO_RESIDUAL, Hat
from duckclust.core.stats.linear import Linear


@dataclass(frozen=True)
class Diagnostics:
    unit_leverage: Callable[[Block], Floats]  # At the greatest weight.
    heaviest: Any
    fitted_variance: Callable[[Block], Floats]  # When errors have variance 1, whatever their weight.
    critical_error: Any  # The t quantile times the errors' deviation.

    @classmethod
    def of(cls, fit: Ols, level: float) -> "Diagnostics":
        hat, critical = Hat(fit), _critical(fit.df_residual, level)
        return cls(hat.q.form(), hat.heaviest, hat.q.form(hat.heavy_moment), critical * fit.rmse)

    def leverage(self, block: Block, weights: Floats) -> Floats:
        return np.minimum(self.unit_leverage(block) * (weights / self.heaviest), 1.0)

    def margin(self, block: Block) -> Floats:
        """Half the width of the prediction interval, for normal errors of equal variance."""
        return self.critical_error * np.sqrt(1 + self.fitted_variance(block))


@dataclass(frozen=True)
class EachDiagnosed:
    """The fits of many groups, with a leading axis."""

    predictor: Linear
    q: Linear
    heavy_q: Linear  # Q'W^2 Q q.
    heaviest: Floats
    critical_error: Floats

    @classmethod
    def of(cls, found: Solution, bundle: Bundle, level: float) -> "EachDiagnosed":
        bread, basis = found.bread, found.bread.basis * np.sqrt(found.heaviest)[:, None, None]
        weighted = Dense.of_each(found, bundle, np.eye(basis.shape[1]), weighted=True).a
        q, heavy_q = bread.combination(basis), bread.combination(weighted @ weighted.mT @ basis)
        error = rmse(found.sigma, found.n, found.weight)
        return cls(found.predictor, q, heavy_q, found.heaviest, _critical(found.df_residual, level) * error)

    def of_rows(self, block: Block) -> Diagnostics:
        """For just these rows, which each have a `MEMBER`."""
        own, q = block.tags[MEMBER], each_own(self.q, block)
        leverage, variance = (functools.reduce(np.add, q * other) for other in (q, each_own(self.heavy_q, block)))
        return Diagnostics(lambda _: leverage, self.heaviest[own], lambda _: variance, self.critical_error[own])


def _critical(df: Any, level: float) -> Any:
    """The t quantile. Many groups share a few degrees of freedom."""
    distinct, places = np.unique(df, return_inverse=True)
    return -special.stdtrit(np.where(distinct > 0, distinct, np.nan), (1 - level) / 2)[places]


def left_out(residual: Floats, leverage: Floats) -> Floats:
    """e / (1 - h). The other rows cannot predict one of leverage 1."""
    return residual / np.where(1 - leverage < NO_RESIDUAL, np.nan, 1 - leverage)
