"""Fewer columns in which to search for the centres of wide rows. Lloyd's iterations then go on in all of them.

k means lie in k - 1 dimensions, and the first k principal axes keep most of what sets them apart (Drineas et al.,
2004). A level's indicator has a variance in proportion to its share, so of a category the common levels are kept.
"""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, Layout, fill_padding
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.data.sample import Sample
from duckclust.core.kernels import exact
from duckclust.core.stats import moments
from duckclust.core.stats.linear import Linear

_SPARE_AXES = 8
_LEAST_CELLS = 1 << 20  # A smaller table is searched as it is.
_LEAST_ROWS = 6_000  # The search sees all of so few, and then finds faint clusters that their axes miss.
_FEW_LEVELS = 24
_CONDITION = 1e-9  # An axis with a smaller share of the first one's variance may be rounding.


@dataclass(frozen=True)
class Narrow:
    """A narrow row z stands for the point `origin` + z `basis`. The basis is orthonormal."""

    rows: Rows
    origin: Floats
    basis: Floats

    def widen(self, centers: Floats) -> Floats:
        return self.origin + centers @ self.basis


def has_many_levels(layout: Layout, n: int) -> bool:
    return layout.width - len(layout.dense) > _FEW_LEVELS and n * layout.width >= _LEAST_CELLS


def axes_for(rows: Rows, k: int) -> int:
    """How many principal axes to search in, or 0 if that would not pay."""
    axes = k + _SPARE_AXES
    return axes if rows.d >= 2 * axes and rows.n * rows.d >= _LEAST_CELLS and rows.n > _LEAST_ROWS else 0


def principal(rows: Rows, sample: Sample, axes: int, spherical: bool) -> Narrow | None:
    """The sample's rows are in their canonical order, so BLAS gives the same axes every time.

    For directions the axes pass through zero, so that a centre keeps its length and its products with the rows.
    """
    share = sample.w / sample.w.sum()
    mean = np.zeros(rows.d) if spherical else share @ sample.x
    scaled = (sample.x - mean) * np.sqrt(share)[:, None]
    variances, vectors = np.linalg.eigh(scaled.T @ scaled)
    if not variances[-axes] > _CONDITION * variances[-1]:
        return None
    basis = np.ascontiguousarray(vectors[:, : -axes - 1 : -1].T)
    project = Linear(mean, basis, np.zeros(axes))
    return Narrow(rows.view(lambda block: block.replace(project.padded(block)), axes).kept(), mean, basis)


class Levels:
    """What scaled rows with codes have in their categories."""

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self.rows, self.layout = rows, layout
        anchors = exact.grid(rows.extent.heaviest, rows.n)
        weights = exact.value(rows.accumulate((rows.d, 2), functools.partial(_tally, anchors=anchors)), anchors)
        self.weight = float(weights[layout.categories[0]].sum())
        self.shares = weights / self.weight
        self.ranked = np.argsort(-self.shares, kind="stable")[: np.count_nonzero(weights)]

    @property
    def variances(self) -> Floats:
        """Of each feature. A category counts as one."""
        sd = moments.spread(self.rows.dense(self.layout.dense)).sd if len(self.layout.dense) else np.zeros(0)
        levels = [(self.shares[span] * (1 - self.shares[span])).sum() for span in self.layout.categories]
        return np.append(sd * sd, np.array(levels) * self.layout.level**2)

    def commonest(self, count: int) -> Narrow:
        """The dense columns, and the indicators of that many levels."""
        kept = np.sort(self.ranked[:count])
        columns, extent = np.append(self.layout.dense, kept), self.rows.extent
        narrow = Extent(extent.low[columns], extent.high[columns], extent.heaviest)
        rows = self.rows.view(functools.partial(_indicators, levels=kept), len(columns), narrow)
        basis = 1.0 * (columns[:, None] == np.arange(self.rows.d))
        return Narrow(rows.merged(), np.zeros(self.rows.d), basis)


def _tally(sums: Ints, block: Block, anchors: Floats) -> None:
    assert block.codes is not None
    for codes in block.codes:
        exact.tally(sums, codes.astype(np.int64), block.padded_w, np.ones(block.n), anchors)


def _indicators(block: Block, levels: Ints) -> Block:
    assert block.codes is not None and block.layout
    if not len(levels):
        return block.replace(block.dense)
    x = np.empty((len(block.dense) + len(levels), len(block.padded_w)))
    category = np.searchsorted([span.stop for span in block.layout.categories], levels, side="right")
    x[: len(block.dense)] = block.dense
    x[len(block.dense) :, : block.n] = (block.codes[category] == levels[:, None]) * block.layout.level
    return block.replace(fill_padding(x, block.n))
