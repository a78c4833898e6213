"""Rows with one column for each category, so that the cost of a pair does not grow with the levels."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.kmeans.narrow import has_many_levels
from duckclust.core.cluster.wide import LEAST_COLUMNS
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.rows import Points, Rows
from duckclust.core.kernels.distance import Metric
from duckclust.core.stats.scaling import Scaling

_SPACING = -2.0  # Wider than any mismatch, and negative so that codes sort as their indicators would.


@dataclass(frozen=True)
class Compact:
    """The columns keep their order, with each category's codes in place of its indicators."""

    layout: Layout  # Of the scaled rows.

    @classmethod
    def of(cls, layout: Layout, n: int, scaling: Scaling) -> "Compact | None":
        """None if it would not pay, or if the metric is no plain sum. The tree needs at least one number."""
        suits = has_many_levels(layout, n) and 0 < len(layout.dense) < LEAST_COLUMNS
        scaled = scaling.layout_of(layout) if suits else None
        return cls(scaled) if scaled else None

    @property
    def _order(self) -> Ints:
        """For each compact column, its place among the dense columns and then the categories."""
        return np.argsort([*self.layout.dense, *(span.start for span in self.layout.categories)])

    @property
    def _is_coded(self) -> np.ndarray:
        return self._order >= len(self.layout.dense)

    def metric(self, metric: Metric) -> Metric:
        mismatch = 2 * (self.layout.level if metric.l1 else self.layout.level**2)
        return dataclasses.replace(metric, coded=tuple(np.flatnonzero(self._is_coded).tolist()), mismatch=mismatch)

    def points(self, rows: Rows) -> Points:
        """From rows that keep their codes."""
        order = self._order

        def compact(block: Block) -> Block:
            assert block.codes is not None
            return block.replace(np.vstack([block.dense[:, : block.n], _SPACING * block.codes])[order])

        return rows.view(compact, len(order)).points()

    def with_shares(self, x: Floats, labels: Ints, means: Floats) -> Floats:
        """The clusters' means of the compact rows x, with the share of each level in place of the mean code."""
        k, width, kept = len(means), self.layout.width, labels >= 0
        cells = labels[kept, None] * width + (x[:, self._is_coded][kept] / _SPACING).astype(np.int64)
        counts = np.bincount(cells.ravel(), minlength=k * width).reshape(k, width)
        whole = counts / np.bincount(labels[kept], minlength=k)[:, None]
        whole[:, self.layout.dense] = means[:, ~self._is_coded]
        return whole
