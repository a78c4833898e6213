"""Each row's leverage, its residual when it is left out of the fit, and an interval for a new row like it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.regression.ols import Ols
from duckclust.core.regression.variance.hat import NO_RESIDUAL, Hat
from duckclust.core.stats.quadratic import Quadratic


@dataclass(frozen=True)
class Diagnostics:
    unit_leverage: Quadratic  # At the greatest weight.
    heaviest: float
    fitted_variance: Quadratic  # When errors have variance 1, whatever their weight.
    critical_error: float  # The t quantile times the errors' deviation.

    @classmethod
    def of(cls, fit: Ols, level: float) -> "Diagnostics":
        critical = -special.stdtrit(fit.df_residual or np.nan, (1 - level) / 2)
        hat = Hat(fit)
        return cls(hat.q.form(), hat.heaviest, hat.q.form(hat.heavy_moment), critical * fit.rmse)

    def leverage(self, block: Block, weights: Floats) -> Floats:
        return np.minimum(self.unit_leverage(block) * (weights / self.heaviest), 1.0)

    def margin(self, block: Block) -> Floats:
        """Half the width of the prediction interval, for normal errors of equal variance."""
        return self.critical_error * np.sqrt(1 + self.fitted_variance(block))


def left_out(residual: Floats, leverage: Floats) -> Floats:
    """e / (1 - h). The other rows cannot predict one of leverage 1."""
    return residual / np.where(1 - leverage < NO_RESIDUAL, np.nan, 1 - leverage)
