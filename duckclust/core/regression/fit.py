"""A fit, apart from its variance: what any estimator hands to `variance` and `tidy`.

An estimator solves sum(w x u) = 0 for some residual u, and its covariance is bread @ meat @ bread (Huber, 1967;
White, 1980). Arrays over terms start with the intercept.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.lazy import lazy
from duckclust.core.regression.absorb.factors import Factor
from duckclust.core.stats.ldl import Ldl
from duckclust.core.stats.linear import Linear


@dataclass(frozen=True)
class Bread:
    """The inverse of X'WX, as a root: `basis.T @ basis`, over the working columns [1, (x - origin) / unit].

    Work is done on the orthonormal regressors that the basis gives, and mapped to the user's terms last.
    A bundle's has a leading axis of groups, and a row of zeros in the basis for each term that a group drops.
    """

    basis: Floats  # (rank, terms)
    origin: Floats
    unit: Floats
    outcome_unit: Any  # Residuals are in this unit, so that their squares cannot overflow.

    @classmethod
    def of(cls, factors: Ldl, origin: Floats, unit: Floats, outcome_unit: Any) -> "Bread":
        """Columns of the factors past those of `origin` are ignored."""
        terms = slice(origin.shape[-1] + 1)
        kept = factors.kept[..., terms]
        basis = factors.l_inverse[..., terms, terms] / np.sqrt(np.where(kept, factors.d[..., terms], np.inf))[..., None]
        return cls(basis[kept] if kept.ndim == 1 else basis, origin, unit, outcome_unit)

    @lazy
    def orthonormal(self) -> Linear:
        """From a row to its q, where sum(w q q') is the identity."""
        return self.combination(self.basis)

    def combination(self, rows: Floats) -> Linear:
        """The map from a block to these combinations of its working columns."""
        return Linear(self.origin, rows[..., 1:] / self.unit[..., None, :], rows[..., 0].copy())

    def to_terms(self, coefficients: Floats) -> Floats:
        """Columns of coefficients on the working columns, as coefficients on the user's."""
        terms = coefficients * np.asarray(self.outcome_unit)[..., None, None]
        terms[..., 1:, :] /= self.unit[..., None]
        terms[..., :1, :] -= self.origin[..., None, :] @ terms[..., 1:, :]
        return terms


@dataclass(frozen=True)
class Absorbed:
    """Fixed effects that were swept out of the rows before the fit."""

    parameters: int = 0  # How many are free. `Fit.df_residual` is already less by these.
    nested: int = 0  # Those that CR1's factor does not count, since they are nested in the clusters (as in fixest).
    leverage: Callable[[Block], Floats] | None = None  # What they add to each row's, for errors that are not clustered.
    # By the clusters' tag: scales the regressors, so that CR2 gives back the variance that the effects take.
    stretch: Mapping[str, Callable[[Block], Block]] = field(default_factory=dict)
    short: tuple[Factor, ...] = ()  # Those with levels of so few rows that they bias HC2.


NOTHING_ABSORBED = Absorbed()


@dataclass(frozen=True)
class Fit:
    rows: Rows  # With the weights of the bread.
    coef: Floats  # Zero for a term that is not kept.
    kept: Flags
    aliased: Flags  # The terms whose estimates also carry the effect of a column that was dropped for repeating them.
    predictor: Linear
    bread: Bread
    residual: Callable[[Block], Floats]  # u, in the bread's outcome unit.
    sigma: float  # The classical deviation of u at a weight of 1, in the outcome's own unit.
    df_residual: int
    absorbed: Absorbed = field(default=NOTHING_ABSORBED, kw_only=True)

    @property
    def n(self) -> int:
        return self.rows.n

    @property
    def heaviest(self) -> float:
        return float(self.rows.extent.heaviest)

    @property
    def rank(self) -> int:
        return len(self.bread.basis)

    def influence(self, block: Block) -> Floats:
        """What each row adds to the error of each coefficient: (terms, rows)."""
        return self._lever(block) * (block.w * self.residual(block))

    def lever(self, contrasts: Floats) -> Linear:
        """From a row to its influence on each of these combinations of the coefficients, for each unit of w u."""
        bread = self.bread
        return bread.combination(contrasts @ bread.to_terms(bread.basis.T @ bread.basis))

    @lazy
    def _lever(self) -> Linear:
        return self.lever(np.eye(len(self.coef)))
