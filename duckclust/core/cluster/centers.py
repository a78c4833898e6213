"""Scores rows against fitted centres."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.levels import nearest
from duckclust.core.data.block import Block
from duckclust.core.stats.scaling import Scaling


@dataclass(frozen=True)
class Centers:
    scaling: Scaling
    centers: Floats  # Scaled, and in the clusters' order.

    def assign(self, block: Block) -> tuple[Ints, Floats]:
        """For unscaled rows: the nearest centre (the first, on a tie) and the distance to it."""
        metric = self.scaling.metric
        rdists, labels, _ = nearest(self.scaling.with_codes(block), self.centers, metric.l1)[:, : block.n]
        if metric.arc:
            labels[rdists == np.inf], rdists[rdists == np.inf] = -1, np.nan  # Those that are no place.
        return labels.astype(np.int64), metric.distance(rdists)


def label(block: Block, centers: Floats) -> Ints:
    """The nearest centre of each scaled row, by Euclidean distance."""
    return nearest(block, centers)[1, : block.n].astype(np.int64)
