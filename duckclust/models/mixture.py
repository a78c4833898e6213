"""Stored mixtures."""

from typing import Any

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.lazy import lazy
from duckclust.core.mixture.scoring import Regimes
from duckclust.core.stats.linear import Linear
from duckclust.design.terms import Numeric, Transformed
from duckclust.models.base import array, kind, need
from duckclust.models.expressions import Expressions, chain, double
from duckclust.models.linear import Predictor, linear_sql


@kind("regress_mixture")
class RegressMixture(Predictor, frozen=True):
    """Its linear map gives each class's mean."""

    sigma: list[float]
    odds_weights: list[list[float]]
    odds_offset: list[float]
    outcome: Numeric | Transformed
    unit: str | None

    @staticmethod
    def regime_fields(fit: Regimes) -> dict[str, Any]:
        odds = {"odds_weights": fit.odds.weights.tolist(), "odds_offset": fit.odds.offset.tolist()}
        return {**Predictor.fields(fit.means), "sigma": fit.sigma.tolist(), **odds}

    @property
    def shape(self) -> Any:
        """BIC may give each group its own k."""
        return self.outcome, self.unit

    @lazy
    def regimes(self) -> Regimes:
        k, d = self.fit.weights.shape
        weights, offset = array("odds_weights", self.odds_weights, k, d), array("odds_offset", self.odds_offset, k)
        return Regimes(self.fit, array("sigma", self.sigma, k), Linear(self.fit.center, weights, offset))

    def check(self, d: int) -> None:
        need((self.regimes.sigma > 0).all(), "'sigma' must be above 0")

    def predict(self, block: Block) -> Floats:
        return self.regimes.expected(block)

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        means = [linear_sql(self.fit, x, c) for c in range(self.size)]
        terms = [f"{share} * {mean}" for share, mean in zip(self._priors_sql(x), means, strict=True)]
        return {f"{name}_fitted" if name else "fitted": chain(terms, "+")}

    def _priors_sql(self, x: Expressions) -> list[str]:
        """Each is 1 over the sum of all classes' odds against it, bounded so that no engine overflows."""
        odds = self.regimes.odds
        if not odds.weights.any():
            shares = np.exp(odds.offset - odds.offset.max())
            return [double(share) for share in shares / shares.sum()]
        priors = []
        for c in range(self.size):
            against = Linear(odds.center, odds.weights - odds.weights[c], odds.offset - odds.offset[c])
            others = [linear_sql(against, x, other) for other in range(self.size) if other != c]
            priors.append(f"1 / {chain(['1', *(f'EXP(LEAST(GREATEST({own}, -200), 200))' for own in others)], '+')}")
        return priors
