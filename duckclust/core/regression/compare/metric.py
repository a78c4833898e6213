"""The size of the misfit against its variance: the Wald statistic, and the same with that variance shrunk.

A robust variance from few units for each equality is nearly singular. So it is shrunk towards the classical one,
which in the units of a `Hypothesis` is a multiple of the identity.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.regression.compare.hypothesis import Hypothesis

_SINGULAR = 1e-8  # A deviation below this share of the classical one, or of the greatest, is rounding.
_UNITS_PER_EQUALITY = 8  # At this many, the two variances count alike. It bears on the power, and little on the size.


@dataclass(frozen=True)
class Independent:
    """For groups that share no units. The work is linear in their number."""

    hypothesis: Hypothesis
    variances: Floats  # Of each group's estimates.

    @property
    def spread(self) -> float:
        """The trace of the misfit's variance."""
        return float((self.hypothesis.projections * self.variances).sum())

    def wald(self) -> float:
        """The misfit of the best common coefficients, by generalised least squares."""
        return self._statistic(self._whitening(self.variances))

    def shrunk(self, units: float) -> float:
        return self._statistic(self.whitening(units))

    def whitening(self, units: float) -> Floats:
        """That of each group's shrunk variance."""
        own, floor = _shrinkage(self.hypothesis.df, units, self.spread)
        return self._whitening(own * self.variances + floor * np.eye(self.variances.shape[1]))

    def _whitening(self, variances: Floats) -> Floats:
        """For each matrix V, a W with W V W' = I. It is symmetric, so that padding stays apart."""
        values, vectors = np.linalg.eigh(variances + np.eye(variances.shape[1]) * ~self.hypothesis.present[:, None])
        return vectors / np.sqrt(np.maximum(values, _SINGULAR**2))[:, None] @ vectors.mT

    def _statistic(self, whitening: Floats) -> float:
        return float((self.hypothesis.turned(whitening).misfit ** 2).sum())


@dataclass(frozen=True)
class Correlated:
    """For groups that may share clusters: the singular values and vectors of what each adds to the misfit."""

    df: int
    vectors: Floats  # A row for each cluster.
    lengths: Floats
    inside: Floats  # The misfit along each direction.
    outside: float  # Its squared length in all others.

    @classmethod
    def of(cls, hypothesis: Hypothesis, influences: list[Floats]) -> "Correlated":
        """From each group's influences, with a column for each of its clusters."""
        vectors, lengths, turn = np.linalg.svd(hypothesis.by_cluster(influences), full_matrices=False)
        misfit = hypothesis.misfit[hypothesis.present]
        inside = turn @ misfit
        return cls(hypothesis.df, vectors, lengths, inside, float(((misfit - inside @ turn) ** 2).sum()))

    @property
    def clusters(self) -> int:
        return len(self.vectors)

    @property
    def spread(self) -> float:
        return float(self.lengths @ self.lengths)

    def wald(self) -> float:
        """NaN if the clusters are too few."""
        if self.df >= self.clusters or self.lengths[self.df - 1] <= _SINGULAR * max(self.lengths[0], 1.0):
            return np.nan
        return float(((self.inside / np.maximum(self.lengths, _SINGULAR))[: self.df] ** 2).sum())

    def shrunk(self, units: float) -> float:
        floor = _shrinkage(self.df, units, self.spread)[1]
        return float(self.inside**2 @ self.precisions(units) + self.outside / floor)

    def precisions(self, units: float) -> Floats:
        """The inverse of the shrunk variance along each direction."""
        own, floor = _shrinkage(self.df, units, self.spread)
        return 1 / (own * self.lengths**2 + floor)


def _shrinkage(df: int, units: float, spread: float) -> tuple[float, float]:
    """The weights of the robust variance and of the identity. They keep the trace."""
    own = units / (units + _UNITS_PER_EQUALITY * df)
    return own, max((1 - own) * spread / df, _SINGULAR**2)
