"""Which columns a call uses and how, and the one routine that turns them into blocks."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, block_rows, padded_weights
from duckclust.core.kernels.simd import padded
from duckclust.design import arrow
from duckclust.design.terms import Field, Levels, Number

ROW = "row"  # The tag that holds each row's position in the source.


@dataclass(frozen=True)
class Shard:
    """Consecutive rows of the used columns."""

    columns: dict[str, pa.Array]
    n: int
    start: int
    finite: frozenset[str] = frozenset()  # Float columns known to have no NULL, NaN or infinity.

    @property
    def nbytes(self) -> int:
        return sum(array.get_total_buffer_size() for array in self.columns.values())


@dataclass(frozen=True)
class Layout:
    features: list[Field]
    outcome: Number | None = None
    weights: Number | None = None
    group: Levels | None = None
    tags: dict[str, Number | Levels] = field(default_factory=dict)
    keys: dict[str, Levels] = field(default_factory=dict)  # The group and the coded tags, by parameter.

    @functools.cached_property
    def matrix(self) -> list[Field]:
        return [*self.features, self.outcome] if self.outcome else self.features

    @functools.cached_property
    def fields(self) -> list[Field]:
        return [*self.matrix, *self.tags.values(), *(f for f in (self.weights, self.group) if f)]

    @functools.cached_property
    def spans(self) -> list[slice]:
        """Where each field of the matrix lies in it."""
        ends = np.cumsum([0, *(len(f.names) for f in self.matrix)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @functools.cached_property
    def width(self) -> int:
        return self.spans[-1].stop if self.spans else 0

    @functools.cached_property
    def names(self) -> list[str]:
        return [name for f in self.features for name in f.names]

    @functools.cached_property
    def indicator(self) -> Flags:
        return np.array([isinstance(f, Levels) for f in self.features for _ in f.names], bool)

    @functools.cached_property
    def categories(self) -> list[tuple[Levels, slice]]:
        return [(f, span) for f, span in zip(self.matrix, self.spans, strict=True) if isinstance(f, Levels)]

    @property
    def groups(self) -> int:
        return len(self.group.values) if self.group else 1


class Reading:
    """A shard's columns as NumPy arrays."""

    def __init__(self, shard: Shard, layout: Layout) -> None:
        self.shard, self.layout = shard, layout
        self._read = {
            id(f): (arrow.raw(shard.columns[f.column]), None)
            if f.column in shard.finite and isinstance(f, Number)
            else f.read(shard.columns[f.column])
            for f in layout.fields
        }
        checks = [usable for _, usable in self._read.values() if usable is not None and not usable.all()]
        self.complete: Flags | None = np.logical_and.reduce(checks) if checks else None  # None stands for all rows.

    def values(self, source: Field) -> np.ndarray:
        return self._read[id(source)][0]

    def usable(self, source: Field) -> Flags | None:
        return self._read[id(source)][1]

    @functools.cached_property
    def fitted(self) -> Flags | None:
        """The rows that take part in a fit."""
        if not self.layout.weights or (weighty := self.values(self.layout.weights) > 0).all():
            return self.complete
        return weighty if self.complete is None else weighty & self.complete

    def pieces(self, chosen: Flags | None) -> Iterator[tuple[int, slice | Ints]]:
        """The chosen rows by group, a block's worth at a time."""
        size = block_rows(self.layout.width)
        if not self.layout.group and chosen is None:
            yield from ((0, slice(i, min(i + size, self.shard.n))) for i in range(0, self.shard.n, size))
            return
        rows = np.arange(self.shard.n) if chosen is None else np.flatnonzero(chosen)
        starts = np.array([0, len(rows)])
        if self.layout.group:
            rows, starts = _by_group(rows, self.values(self.layout.group), self.layout.groups)
        for group in np.flatnonzero(np.diff(starts)).tolist():
            own = rows[starts[group] : starts[group + 1]]
            yield from ((group, own[i : i + size]) for i in range(0, len(own), size))

    def columns(self, piece: slice | Ints) -> Floats:
        """The matrix for some rows, padded as in a block."""
        n = length(piece)
        x = np.empty((self.layout.width, padded(n)))
        for source, span in zip(self.layout.matrix, self.layout.spans, strict=True):
            source.write(self._take(source, piece), x[span, :n])
        x[:, n:] = x[:, n - 1 : n]
        return x

    def block(self, piece: slice | Ints, positions: bool) -> Block:
        tags = {
            role: self._take(source, piece).astype(np.int64 if isinstance(source, Levels) else np.float64)
            for role, source in self.layout.tags.items()
        }
        if positions:
            tags[ROW] = self.shard.start + (np.arange(piece.start, piece.stop) if isinstance(piece, slice) else piece)
        weights = self._take(self.layout.weights, piece) if self.layout.weights else None
        return Block(self.columns(piece), padded_weights(weights, length(piece)), length(piece), tags)

    def _take(self, source: Field, piece: slice | Ints) -> np.ndarray:
        values = self.values(source)
        return values[piece] if isinstance(piece, slice) else values.take(piece, axis=0)


def length(piece: slice | Ints) -> int:
    return piece.stop - piece.start if isinstance(piece, slice) else len(piece)


def _by_group(rows: Ints, codes: Ints, groups: int) -> tuple[Ints, Ints]:
    """The rows in order of group, and where each group starts."""
    own = codes.take(rows).astype(np.min_scalar_type(groups))  # NumPy sorts small integers by counting.
    return rows.take(np.argsort(own, kind="stable")), np.r_[0, np.cumsum(np.bincount(own, minlength=groups))]
