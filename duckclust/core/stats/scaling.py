"""Puts features on a common scale, so that a metric is a plain sum over columns."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.bundle import MEMBER, Bundle
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels import sphere
from duckclust.core.kernels.distance import EUCLIDEAN, Metric
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import LANES, absolute, greater, if_less, item, load, splat, sqrt, store
from duckclust.core.stats import moments
from duckclust.core.stats.grouped import Moments
from duckclust.core.stats.quantiles import quantiles, quantiles_within
from duckclust.errors import DuckclustError

SCALES = ("zscore", "minmax", "robust", "none")

_WIDEST, _NARROWEST = 1e100, 1e-100  # Sums of squares of such ranges are still ordinary doubles.


@dataclass(frozen=True)
class Scaling:
    """(x - shift) / divisor. A divisor of zero marks a constant column, which becomes zero."""

    shift: Floats
    divisor: Floats
    metric: Metric = EUCLIDEAN

    def __call__(self, block: Block) -> Block:
        return block.replace(self.embed(self.standardize(block.padded_x)))

    def with_codes(self, block: Block) -> Block:
        """The same, but categories stay codes if the metric is a plain sum. `levels.nearest` measures such rows."""
        layout = block.layout and self.layout_of(block.layout)
        if not layout:
            return self(block)
        dense = shift_and_divide(block.dense, self.shift[layout.dense], self.divisor[layout.dense])
        return dataclasses.replace(block, dense=dense, layout=layout, memo={})

    def layout_of(self, layout: Layout) -> Layout | None:
        """That of scaled rows that keep their codes, if they can."""
        if not layout.categories or self.metric.name == "cosine":
            return None
        divisor = self.divisor.flat[layout.categories[0].start]
        alike = not any(
            self.shift[..., span].any() or (self.divisor[..., span] != divisor).any() for span in layout.categories
        )
        return dataclasses.replace(layout, level=1 / divisor) if alike and divisor else None

    def standardize(self, padded_x: Floats) -> Floats:
        return shift_and_divide(padded_x, self.shift, self.divisor)

    def each_own(self, block: Block) -> Floats:
        """The standardised columns, if it has a leading axis of groups and the rows each have a `MEMBER`."""
        return _scale_each(block.padded_x, block.tags[MEMBER], self.shift, self.divisor)

    def embed(self, z: Floats) -> Floats:
        """Standardised columns as points whose rdists give the metric. `z` is padded."""
        return sphere.points(*z) if self.metric.arc else _directions(z) if self.metric.name == "cosine" else z

    def matrix(self, x: Floats) -> Floats:
        """Scale rows that are stored row by row."""
        return np.ascontiguousarray(self(Block.of(x)).x.T)

    def rows(self, rows: Rows, codes: bool = False) -> Rows:
        if self.metric.width(rows.d) != rows.d:
            return rows.view(self, self.metric.width(rows.d))
        low, high = self.matrix(np.array([rows.extent.low, rows.extent.high]))
        return rows.view(self.with_codes if codes else self, extent=Extent(low, high, rows.extent.heaviest))

    def undo(self, x: Floats) -> Floats:
        """Back to the original units. A direction comes back as the point of length 1 in it."""
        z = sphere.places(x) if self.metric.arc else x[:, :-1] * np.sqrt(2) if self.metric.name == "cosine" else x
        return z * self.divisor + self.shift


def fit(rows: Rows, scale: str, indicator: Flags, metric: Metric = EUCLIDEAN, columns: int = 1) -> Scaling:
    """Indicators are weighted so that a mismatch adds 1 to the metric's sum. Gower's distance (1971) ignores `scale`:
    it is the mean over the source's `columns` of differences as shares of the range."""
    if metric.arc:
        return Scaling(np.zeros(rows.d), np.ones(rows.d), metric)
    gower = metric.name == "gower"
    shift, divisor, dense = np.zeros(rows.d), np.ones(rows.d), np.flatnonzero(~indicator)
    if len(dense):
        numbers = rows.dense(dense) if indicator.any() else rows
        spread, cut = functools.partial(moments.spread, numbers), functools.partial(quantiles, numbers)
        shift[dense], divisor[dense] = _location_and_size("minmax" if gower else scale, numbers.extent, spread, cut)
    shift, divisor = _settled(shift, divisor, rows.extent, scale, indicator, metric)
    return Scaling(shift, divisor * columns if gower else divisor, metric)


def fit_each(found: Moments, scale: str, indicator: Flags, bundle: Bundle | None = None) -> Scaling:
    """With a leading axis of groups, and NaN for a column that one lacks. A robust scale needs their `bundle`."""

    def cut(shares: Floats) -> Floats:
        assert bundle
        return quantiles_within(bundle, bundle.x, shares)

    extent = found.extent if bundle is None else bundle.extent
    shift, divisor = _location_and_size(scale, extent, lambda: found.spread, cut)
    shift, divisor = _settled(shift, divisor, extent, scale, indicator, EUCLIDEAN)
    return Scaling(np.where(np.isnan(extent.low), np.nan, shift), divisor)


def require_measurable(scaled: Extent) -> None:
    """For rows that were scaled as other rows were, and so may lie anywhere."""
    farthest = np.maximum(-scaled.low, scaled.high).max()
    if not farthest <= _WIDEST:
        raise DuckclustError(f"a feature reaches {farthest:.3g} in the model's scaling, and the limit is {_WIDEST:g}.")


def _location_and_size(
    scale: str, extent: Extent, spread: Callable[[], moments.Spread], cut: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """`cut` gives quantiles. Only what the scale needs is asked for."""
    if scale == "zscore":
        found = spread()
        return found.mean, found.sd
    if scale == "minmax":
        return extent.low, extent.high - extent.low
    if scale == "robust":
        lower, median, upper = cut(np.array([0.25, 0.5, 0.75]))
        return median, np.where(upper > lower, upper - lower, 1.0)  # As scikit-learn does for rare flags.
    return np.zeros(extent.low.shape), np.ones(extent.low.shape)


def _settled(
    shift: Floats, divisor: Floats, extent: Extent, scale: str, indicator: Flags, metric: Metric
) -> tuple[Floats, Floats]:
    """With the rules for constants and indicators, if distances can then be taken."""
    constant = extent.constant
    span = np.where(constant, 0.0, extent.high - extent.low)
    if scale != "none" or metric.name != "cosine":  # An angle is taken from zero, even with a constant.
        shift, divisor = np.where(constant, extent.low, shift), np.where(constant, 0.0, divisor)
    if indicator.any():
        shift[..., indicator], divisor[..., indicator] = 0.0, 2.0 if metric.l1 else np.sqrt(2.0)
    widest = np.fmax.reduce(span / np.where(divisor > 0, divisor, 1.0), axis=-1, keepdims=True)
    for size in widest[(widest > _WIDEST) | ((widest > 0) & (widest < _NARROWEST))]:
        raise DuckclustError(
            f"the widest feature spans {size:.3g} after scaling, and distances need a span between "
            f"{_NARROWEST:g} and {_WIDEST:g}. Use scale := 'zscore'."
        )
    return shift, divisor


@kernel
def shift_and_divide(x: Floats, shift: Floats, divisor: Floats) -> Floats:
    out = np.empty((x.shape[0], x.shape[1]))
    for c in range(len(x)):
        center, size = splat(shift[c]), splat(divisor[c])
        for i in range(0, x.shape[1], LANES):
            values = load(x, (c, i))
            store(out, (c, i), (values - center) / size if divisor[c] else values - values)  # NaN stays NaN.
    return out


@kernel
def _scale_each(x: Floats, members: Ints, shift: Floats, divisor: Floats) -> Floats:
    out = np.empty((len(x), len(members)))
    for i in range(len(members)):
        look_ahead(shift, members, i)
        look_ahead(divisor, members, i)
        for c in range(len(x)):
            value, size = item(x, (c, i)), item(divisor, (members[i], c))
            out[c, i] = (value - item(shift, (members[i], c))) / size if size else value - value
    return out


@kernel
def _directions(x: Floats) -> Floats:
    """Rows of length sqrt(1/2). A row of zeros points along one more axis, at right angles to the rest."""
    d, zero, one = len(x), splat(0.0), splat(1.0)
    out = np.empty((d + 1, x.shape[1]))
    for i in range(0, x.shape[1], LANES):
        largest = squares = zero
        for c in range(d):
            largest = greater(absolute(load(x, (c, i))), largest)
        store(out, (d, i), if_less(zero, largest, zero, one))
        for c in range(d):  # Squares could overflow without this.
            store(out, (c, i), load(x, (c, i)) / if_less(zero, largest, largest, one))
        for c in range(d + 1):
            squares += load(out, (c, i)) * load(out, (c, i))
        length = sqrt(squares + squares)
        for c in range(d + 1):
            store(out, (c, i), load(out, (c, i)) / length)
    return out
