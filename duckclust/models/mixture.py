"""Stored mixtures."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.lazy import lazy
from duckclust.core.mixture.gaussian import Gaussians
from duckclust.core.mixture.scoring import Regimes
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.scaling import Scaling
from duckclust.design.terms import Numeric, Transformed
from duckclust.models.base import Model, Observed, array, kind, need
from duckclust.models.expressions import Expressions, chain, double, least_of, less
from duckclust.models.linear import Predictor, linear_sql


@kind("gaussian_mixture")
class GaussianMixture(Model, frozen=True):
    """Means and covariances are scaled, and leave out the columns whose divisor is 0."""

    shift: list[float]
    divisor: list[float]
    shares: list[float]
    means: list[list[float]]
    covariances: list[list[list[float]]]

    has_clusters = True

    @staticmethod
    def fields(fit: Gaussians) -> dict[str, Any]:
        scaling = {"shift": fit.scaling.shift.tolist(), "divisor": fit.scaling.divisor.tolist()}
        return scaling | {name: getattr(fit, name).tolist() for name in ("shares", "means", "covariances")}

    @property
    def size(self) -> int:
        return len(self.shares)

    @property
    def shape(self) -> Hashable:
        """BIC may give each group its own k."""
        return None

    @lazy
    def fit(self) -> Gaussians:
        k, width = self.size, self.design.width
        scaling = Scaling(array("shift", self.shift, width), array("divisor", self.divisor, width))
        d = int(np.count_nonzero(scaling.divisor))
        need(k == len(self.covariances) > 0 < d, "it needs a covariance for each share, and a column that varies")
        covariances = np.array([array("covariances", own, d, d) for own in self.covariances])
        return Gaussians(scaling, array("shares", self.shares, k), array("means", self.means, k, d), covariances)

    def check(self, d: int) -> None:
        need(min(self.fit.shares) > 0 <= min(self.divisor), "'shares' must be above 0, and no 'divisor' below it")
        need(np.isfinite(self.fit.roots).all(), "'covariances' must be positive definite")

    def label(self, block: Block) -> Ints:
        return self.fit.label(block)

    def assign_partly(self, block: Block, present: Flags) -> tuple[Ints, Floats]:
        return self.fit.assign_partly(block, present)

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        squares = [self._mahalanobis_sql(x, c) for c in range(self.size)]
        costs = [less(own, 2 * peak) for own, peak in zip(squares, self.fit.densities.constants, strict=True)]

        def of_likeliest(values: Iterable[object]) -> str:
            cases = (f"WHEN {cost} THEN {value}" for cost, value in zip(costs, values, strict=True))
            return f"CASE {least_of(costs)} {' '.join(cases)} END"

        label, distance = of_likeliest(range(1, self.size + 1)), f"SQRT({of_likeliest(squares)})"
        return {name or "cluster": label, f"{name or 'cluster'}_distance": distance}

    def _mahalanobis_sql(self, x: Expressions, c: int) -> str:
        """Squared."""
        fit, scaling = self.fit, self.fit.scaling
        weights = fit.spread_out(fit.roots[c] / scaling.divisor[scaling.divisor > 0])
        whitened = Linear(scaling.shift, weights, -fit.roots[c] @ fit.means[c])
        return chain([f"POWER({linear_sql(whitened, x, j)}, 2)" for j in range(len(weights))], "+")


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
    def shape(self) -> Hashable:
        """BIC may give each group its own k."""
        return self.observed

    @property
    def observed(self) -> Observed:
        return Observed(self.outcome, self.unit)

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
