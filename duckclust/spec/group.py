"""What a function is given: the rows of one fit, and what their columns mean."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec
import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import NO_LEVEL, Block
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.parts import Parts
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels.distance import METRICS
from duckclust.core.lazy import lazy
from duckclust.core.stats import scaling
from duckclust.core.stats.linear import Linear
from duckclust.design import contrasts, places
from duckclust.design.design import Design
from duckclust.design.summary import Summaries, factors
from duckclust.errors import DuckclustError, NotEstimable, count
from duckclust.models.base import Model
from duckclust.models.linear import LinearModel

M = TypeVar("M", bound=Model)

_LARGEST = 1e300
_SMALLEST = 1e-275  # For the greatest value of a column. Below it, the exact sums of squares lack digits.
_STEEPEST = 1e305


@dataclass(frozen=True)
class Group:
    design: Design
    code: int
    n: int
    n_skipped: int
    parts: Parts[Block] | None
    gaps: str = ""  # Which columns have missing values, for when no row is left.
    missing: Flags | None = None  # If the design keeps gaps: the terms that have any, in any group.
    n_set_aside: int = 0  # The skipped rows that were usable, but that the function left out.
    source_rows: int = 0  # In all groups or none.
    summaries: Summaries | None = None  # If the call stores models: what the rows of every group are like.
    start: Model | None = None  # The stored model that the fit starts from.

    @property
    def name(self) -> str:
        """Its values of `per`."""
        return ", ".join(self.design.groups.texts(self.code))

    @lazy
    def rows(self) -> Rows:
        rows = _within_limits(self._all_rows(), self.design.names)
        if self.design.outcome:
            _require_outcome(self.design, rows.extent, rows.outcome.extent)
        return rows

    @lazy
    def outcome(self) -> Rows:
        """The outcome as the only feature, whatever gaps the terms have."""
        assert self.design.outcome
        return _within_limits(self._all_rows().outcome, self.design.outcome.names)

    @property
    def rows_with_gaps(self) -> Rows:
        """For a design that keeps gaps: all rows, with NaN and `NO_LEVEL`. They have no `extent`."""
        return self._all_rows()

    @lazy
    def unseen(self) -> Flags:
        """The columns of levels that none of this group's rows has."""
        if self.design.keeps_gaps:
            return np.zeros(self.design.width, np.bool_)
        return _unseen(self.design, self.rows.extent)

    def keeping(self, rows: Rows | None, gaps: str) -> "Group":
        """With just these of its rows. `gaps` ends the message for when there is none."""
        if rows is self.rows:
            return self
        parts, n = (rows.parts, rows.n) if rows else (None, 0)
        lost = self.n - n
        return replace(self, n=n, n_skipped=self.n_skipped + lost, parts=parts, gaps=gaps, n_set_aside=lost)

    def contrasts(self, intercept: bool = True) -> contrasts.Contrasts:
        return contrasts.treatment(self.design, self.unseen, intercept)

    def scaling(self, scale: str | None, metric: str = "euclidean") -> scaling.Scaling:
        """Left out, `scale` is that of the metric: an angle is taken between the values as they are."""
        columns = sum(1 if term.coded else term.width for term in self.design.terms)
        if METRICS[metric].arc:
            places.require(self.design, self.rows.extent, scale)
        scale = scale or ("none" if metric == "cosine" else "zscore")
        return scaling.fit(self.rows, scale, self.design.indicator, METRICS[metric], columns)

    def by_feature(self) -> Iterator[tuple[slice, Rows | None]]:
        """For a design that keeps gaps: runs of its columns, each with just the rows that have them, if any."""
        if self.missing is None or not self.missing.any():
            yield slice(0, self.design.width), self.rows
            return
        for term, span in zip(self.design.terms, self.design.spans, strict=True):
            alone = self._all_rows().view(functools.partial(_columns, span=span), term.width)
            present = alone.where(lambda block: ~np.isnan(block.x[0])) if term.width else None  # It may have no level.
            yield span, present and _within_limits(present, term.names)

    def store(self, kind: type[M], cluster_sizes: Ints | None = None, /, **fields: Any) -> M:
        return self.with_training(kind.fitted(self.design, self.code, self.unseen, **fields), cluster_sizes)

    def with_training(self, model: M, cluster_sizes: Ints | None = None) -> M:
        """The model with its record of these rows, for `drift`."""
        if not self.summaries:
            return model
        clusters = () if cluster_sizes is None else tuple(cluster_sizes.tolist())
        [training] = self.summaries.of(np.array([self.code]), factors(model.features), clusters)
        return msgspec.structs.replace(model, training=training)

    def _all_rows(self) -> Rows:
        if self.parts is None:
            raise NotEstimable(f"0 of {count(self.n_skipped, 'row')} can be used{self.gaps}.")
        return Rows(self.parts, self.n, self.design.width)


@dataclass(frozen=True)
class Members:
    """Many groups, as arrays. One may come several times, once for each row of a result."""

    design: Design
    code: Ints
    n: Ints
    n_skipped: Ints
    unseen: Flags
    summaries: Summaries | None = None
    n_set_aside = 0

    def take(self, places: Ints) -> "Members":
        code, n, n_skipped = self.code[places], self.n[places], self.n_skipped[places]
        return Members(self.design, code, n, n_skipped, self.unseen[places], self.summaries)

    def store(self, kind: type[LinearModel], fits: Linear, **shared: Any) -> np.ndarray:
        """The JSON of each one's model."""
        assert self.summaries
        training = self.summaries.of(self.code, factors(self.design.terms))
        each = zip(map(Linear, fits.center, fits.weights, fits.offset), training, strict=True)
        fields = (kind.fields(fit) | shared | {"training": rows} for fit, rows in each)
        return np.array([own.json for own in kind.each_fitted(self.design, self.code, self.unseen, fields)], object)

    @classmethod
    def of(cls, design: Design, code: Ints, n_skipped: Ints, bundle: Bundle) -> "Members":
        _require_limits(bundle.extent, design.names)
        if design.outcome:
            _require_outcome(design, bundle.extent, bundle.outcome_extent)
        return cls(design, code, bundle.n, n_skipped, _unseen(design, bundle.extent) & (not design.keeps_gaps))

    @classmethod
    def pooled(cls, design: Design, n: Ints, n_skipped: Ints, extent: Extent) -> "Members":
        """All the groups of a design with no category."""
        _require_limits(extent, design.names)
        return cls(design, np.arange(len(n)), n, n_skipped, np.zeros(extent.low.shape, np.bool_))


def _unseen(design: Design, extent: Extent) -> Flags:
    return design.has_level & (extent.low == 0) & (extent.high == 0)


def _within_limits(rows: Rows, names: list[str]) -> Rows:
    _require_limits(rows.extent, names)
    return rows


def _require_limits(extent: Extent, names: list[str]) -> None:
    size = np.maximum(-extent.low, extent.high)
    for j in np.nonzero(size > _LARGEST)[-1]:
        raise DuckclustError(f"column {names[j]!r} has values beyond {_LARGEST:g}, the limit. Rescale it.")
    for j in np.nonzero((size < _SMALLEST) & (size > 0))[-1]:
        raise DuckclustError(f"column {names[j]!r} has only values below {_SMALLEST:g}, the limit. Rescale it.")


def _require_outcome(design: Design, columns: Extent, outcome: Extent) -> None:
    """A slope is about the outcome's range over its column's, and must be a double too."""
    assert design.outcome
    _require_limits(outcome, design.outcome.names)
    slope = (outcome.high - outcome.low) / (columns.high - columns.low)
    is_lost = ((slope > _STEEPEST) | (slope < 1 / _STEEPEST)) & ~columns.constant & ~outcome.constant
    for j in np.nonzero(is_lost)[-1]:
        raise DuckclustError(
            f"the ranges of {design.outcome.label!r} and {design.names[j]!r} differ by a factor "
            f"beyond {_STEEPEST:g}, the limit. Rescale one of them."
        )


def _columns(block: Block, span: slice) -> Block:
    """One term's columns, with no need to make the indicators of the others."""
    if block.codes is None or block.layout is None:
        return block.replace(block.dense[span])
    if span not in block.layout.categories:
        start = int(np.searchsorted(block.layout.dense, span.start))
        return block.replace(block.dense[start : start + span.stop - span.start])
    codes = block.codes[block.layout.categories.index(span)]
    return block.replace(np.where(codes == NO_LEVEL, np.nan, codes == np.arange(span.start, span.stop)[:, None]))
