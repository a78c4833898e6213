"""Sorts the rows into groups of blocks, after counting and checking them."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.parts import Parts
from duckclust.core.data.rows import Rows, add_each
from duckclust.core.kernels.distance import METRICS
from duckclust.core.stats import scaling
from duckclust.design import arrow
from duckclust.design.design import Layout, Reading, Shard
from duckclust.design.terms import Levels
from duckclust.errors import DuckclustError, NotEstimable, count

_WEIGHT_RANGE = 1e-60, 1e60  # So that their squares, times squared data, are ordinary doubles.
_LARGEST = 1e300


@dataclass(frozen=True)
class Census:
    total: Ints  # Rows in each group.
    fitted: Ints
    missing: Ints  # For each field of the layout.
    levels: Ints  # For each column of the matrix: the fitted rows that have that level.


@dataclass(frozen=True)
class Group:
    """What a function is given: the rows of one fit, and what their columns mean."""

    layout: Layout
    code: int
    n: int
    n_skipped: int
    parts: Parts[Block] | None
    gaps: str = ""  # Which columns have missing values, for when no row is left.

    @functools.cached_property
    def rows(self) -> Rows:
        if self.parts is None:
            raise NotEstimable(f"0 of {count(self.n_skipped, 'row')} can be used{self.gaps}.")
        rows = Rows(self.parts, self.n, self.layout.width)
        for j in np.flatnonzero(np.maximum(-rows.extent.low, rows.extent.high) > _LARGEST):
            name = [name for f in self.layout.matrix for name in f.names][j]
            raise DuckclustError(f"column {name!r} has values beyond {_LARGEST:g}, the limit. Rescale it.")
        return rows

    @functools.cached_property
    def unseen(self) -> Flags:
        """The indicators of levels that none of this group's rows has."""
        return self.layout.indicator & (self.rows.extent.high[: len(self.layout.indicator)] == 0)

    def without_references(self, keep_first: bool = False) -> Flags:
        """All features but the first level present of each category, which the others are compared with."""
        wanted = np.ones(len(self.layout.indicator), np.bool_)
        for _, span in self.layout.categories[keep_first:]:
            wanted[span.start + np.argmin(self.unseen[span])] = False
        return wanted

    def scaling(self, scale: str, metric: str = "euclidean") -> scaling.Scaling:
        columns = sum(1 if isinstance(f, Levels) else len(f.names) for f in self.layout.features)
        return scaling.fit(self.rows, scale, self.layout.indicator, METRICS[metric], columns)


def gather(shards: Parts[Shard], layout: Layout, positions: bool) -> tuple[Layout, list[Group]]:
    """The groups in order, and the layout less the levels that only skipped rows have."""
    census = Census(*shards.reduce(functools.partial(_census, layout=layout), add_each))
    gaps = _gaps(layout, census)
    if census.fitted.any():
        layout = _without_unused_levels(layout, census)
    blocks = shards.split(functools.partial(_blocks, layout=layout, positions=positions))
    counts = zip(census.fitted.tolist(), (census.total - census.fitted).tolist(), strict=True)
    return layout, [Group(layout, code, *n, blocks.get(code), gaps) for code, n in enumerate(counts)]


def _census(shard: Shard, layout: Layout) -> tuple[Ints, ...]:
    reading = Reading(shard, layout)
    if layout.weights:
        _check_weights(layout.weights.column, reading.values(layout.weights))
    chosen = slice(None) if reading.fitted is None else reading.fitted
    total = np.array([shard.n])
    fitted = total if reading.fitted is None else np.array([np.count_nonzero(reading.fitted)])
    if layout.group:
        codes = reading.values(layout.group)
        total = np.bincount(codes + 1, minlength=layout.groups + 1)[1:]
        fitted = total if reading.fitted is None else np.bincount(codes[chosen], minlength=layout.groups)
    levels = np.zeros(layout.width, np.int64)
    for category, span in layout.categories:
        levels[span] = np.bincount(reading.values(category)[chosen], minlength=len(category.values))
    usable = map(reading.usable, layout.fields)
    return total, fitted, np.array([0 if u is None else shard.n - np.count_nonzero(u) for u in usable]), levels


def _check_weights(column: str, weights: np.ndarray) -> None:
    least, most = _WEIGHT_RANGE
    odd = weights[((weights < least) & (weights != 0)) | (weights > most)]
    for value in np.sort(odd[np.isfinite(odd)])[:1]:
        problem = "a negative weight" if value < 0 else f"a weight outside {least:g} to {most:g}"
        raise DuckclustError(f"weights column {column!r} has {problem}: {value:g}.")


def _gaps(layout: Layout, census: Census) -> str:
    if layout.group:
        return ": each has a missing value" + (" or a zero weight" if layout.weights else "")
    missing = {f.column: n for f, n in zip(layout.fields, census.missing.tolist(), strict=True) if n}
    return ": " + (", ".join(f"{name!r} is missing in {n:,}" for name, n in missing.items()) or "every weight is zero")


def _without_unused_levels(layout: Layout, census: Census) -> Layout:
    features = [
        Levels(f.column, f.values.take(arrow.from_numpy(np.flatnonzero(census.levels[span]))))
        if isinstance(f, Levels)
        else f
        for f, span in zip(layout.features, layout.spans, strict=False)
    ]
    return dataclasses.replace(layout, features=features) if layout.categories else layout


def _blocks(shard: Shard, layout: Layout, positions: bool) -> Iterator[tuple[int, Block]]:
    reading = Reading(shard, layout)
    return ((group, reading.block(piece, positions)) for group, piece in reading.pieces(reading.fitted))
