"""Scores rows against fitted centres."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.distance import nearest
from duckclust.core.scaling import Scaling


@dataclass(frozen=True)
class Centers:
    scaling: Scaling
    centers: Floats  # Scaled, and in the clusters' order.

    def assign(self, columns: Floats) -> tuple[Ints, Floats]:
        """For unscaled rows: the nearest centre (the first, on a tie) and the distance to it."""
        metric = self.scaling.metric
        gaps, labels, _ = nearest(self.scaling.columns(columns), self.centers, metric.l1)
        return labels.astype(np.int64), metric.distance(gaps)


def label(columns: Floats, centers: Floats) -> Ints:
    """The nearest centre of each scaled row, by Euclidean distance."""
    return nearest(columns, centers, False)[1].astype(np.int64)
