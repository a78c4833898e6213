"""A quantile's plane in the user's units, and its loss."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.regression.quantile.planes import Planes, Vertex
from duckclust.core.regression.quantile.program import ON_PLANE
from duckclust.core.stats import moments
from duckclust.core.stats.linear import Linear


@dataclass(frozen=True)
class QuantileFit:
    planes: Planes
    vertex: Vertex

    @classmethod
    def of(cls, planes: Planes, quantile: float) -> "QuantileFit":
        return cls(planes, planes.at(quantile))

    @property
    def quantile(self) -> float:
        return self.vertex.quantile

    @property
    def coef(self) -> Floats:
        """The intercept, then every column of the design."""
        columns = self.planes.columns
        coef = columns.bread.to_terms(self._working[:, None])[:, 0] + 0.0
        coef[0] += columns.outcome_origin
        return coef

    @property
    def predictor(self) -> Linear:
        columns = self.planes.columns
        offset = columns.outcome_origin + self._working[:1] * columns.bread.outcome_unit
        return Linear(columns.bread.origin, self.coef[None, 1:], offset)

    @property
    def loss(self) -> float:
        """The weighted sum of each residual times the quantile, or times the quantile less 1 if it is negative."""
        columns, plane, quantile = self.planes.columns, self.vertex.plane, self.quantile

        def check(block: Block) -> Block:
            heights = columns.heights(block, plane)
            return block.replace(np.where(np.abs(heights) > ON_PLANE, heights * (quantile - (heights < 0)), 0.0)[None])

        found = moments.spread(self.planes.rows.view(check, 1))
        return float(found.mean[0]) * found.weight * columns.bread.outcome_unit

    @property
    def _working(self) -> Floats:
        """A coefficient that is only rounding is zero."""
        coef, _, rounding = self.vertex.plane
        return self.planes.columns.spread(np.where(np.abs(coef) > rounding, coef, 0.0))
