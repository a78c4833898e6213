"""The one routine that turns a source's rows into blocks of a design matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import NO_LEVEL, Block, block_rows, fill_padding, pad, padded_weights
from duckclust.core.kernels.simd import padded
from duckclust.core.lazy import lazy
from duckclust.design import arrow
from duckclust.design.design import ROW, Design
from duckclust.design.terms import Numeric, Read, Term, all_of

Piece: TypeAlias = slice | Ints  # Some rows of a shard.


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


class Reading:
    """A shard as NumPy arrays. In a choice of rows, None stands for all."""

    def __init__(self, shard: Shard, design: Design) -> None:
        self.shard, self.design = shard, design
        self.terms = [term.read(shard) for term in design.terms]
        self.outcome = design.outcome.read(shard) if design.outcome else None
        self.weights = design.weights.read(shard) if design.weights else None
        self.numbers = {tag: term.read(shard) for tag, term in design.numbers.items()}
        self.groups = design.groups.read(shard.columns) if design.groups.keys else None

    @lazy
    def keys(self) -> dict[str, Ints]:
        """A column that has several tags is read once."""
        by_column = {key.column: key for key in self.design.keys.values()}
        codes = {column: key.read(self.shard.columns[column]) for column, key in by_column.items()}
        return {tag: codes[key.column] for tag, key in self.design.keys.items()}

    @lazy
    def nulls(self) -> list[Flags]:
        """For each category: the rows that have no value."""
        return [category.is_null(self.shard) for category, _ in self.design.categories]

    @lazy
    def required(self) -> dict[str, Flags | None]:
        """For each thing that a row must have, by its label: the rows that have it."""
        design = self.design
        read: list[tuple[Term | None, Read | None]] = [(design.outcome, self.outcome), (design.weights, self.weights)]
        read += [(design.numbers[tag], own) for tag, own in self.numbers.items() if tag not in design.optional]
        if not design.keeps_gaps:
            read[:0] = zip(design.terms, self.terms, strict=True)
        usable = {term.label: own[1] for term, own in read if term and own}
        for key in (key for tag, key in design.keys.items() if tag not in design.optional):
            usable[key.column] = all_of([usable.get(key.column), key.usable(self.shard.columns[key.column])])
        return usable

    @lazy
    def complete(self) -> Flags | None:
        return all_of([*self.required.values(), None if self.groups is None else self.groups >= 0])

    @lazy
    def fitted(self) -> Flags | None:
        """The rows that take part in a fit."""
        return all_of([self.complete, self.weights[0] > 0]) if self.weights else self.complete

    def pieces(self, chosen: Flags | None, batch_of: Ints | None = None) -> Iterator[tuple[int, Piece]]:
        """The chosen rows by group, or by their group's batch, a block's worth at a time."""
        n, size = self.shard.n, block_rows(self.design.width)
        if chosen is not None and not chosen.any():
            return
        codes = self.groups if self.groups is None or batch_of is None else batch_of.take(self.groups)
        if chosen is None and (codes is None or (n and codes.min() == codes.max())):
            code = 0 if codes is None else int(codes[0])
            yield from ((code, slice(i, min(i + size, n))) for i in range(0, n, size))
            return
        rows = np.arange(n) if chosen is None else np.flatnonzero(chosen)
        runs = [(0, rows)] if codes is None else by_code(rows, codes if chosen is None else codes.take(rows))
        for code, own in runs:
            yield from ((code, own[i : i + size]) for i in range(0, len(own), size))

    def block(self, piece: Piece) -> Block:
        """The terms, the outcome and the keys, which is all that scoring needs."""
        n = piece.stop - piece.start if isinstance(piece, slice) else len(piece)
        y = pad(_take(self.outcome[0], piece)) if self.outcome else None
        codes, layout = (self._codes(piece, n), self.design.layout) if self.design.categories else (None, None)
        tags = {tag: _take(own, piece) for tag, own in self.keys.items()}
        return Block(self._dense(piece, n), padded_weights(None, n), n, tags, y, codes, layout)

    def fit_block(self, piece: Piece, positions: bool) -> Block:
        """With the weights and the other tags too."""
        block = self.block(piece)
        block.tags.update({tag: _with_nan(read, piece) for tag, read in self.numbers.items()})
        if positions:
            rows = np.arange(piece.start, piece.stop) if isinstance(piece, slice) else piece
            block.tags[ROW] = self.shard.start + rows
        return block.replace(w=_take(self.weights[0], piece)) if self.weights else block

    def _dense(self, piece: Piece, n: int) -> Floats:
        if isinstance(piece, slice) and n == self.shard.n and (matrix := self._in_place()) is not None:
            return matrix
        x, start = np.empty((len(self.design.layout.dense), padded(n))), 0
        for term, (values, usable) in zip(self.design.terms, self.terms, strict=True):
            if not term.coded:
                own = x[start : start + term.width, :n]
                own[:] = term.dense(_take(values, piece))
                if self.design.keeps_gaps and usable is not None:
                    own[:, ~_take(usable, piece)] = np.nan
                start += term.width
        return fill_padding(x, n)

    def _in_place(self) -> Floats | None:
        """The shard's own memory, if that is laid out as the dense columns of a block."""
        terms = [term for term in self.design.terms if not term.coded]
        if not terms or not all(isinstance(term, Numeric) and term.column in self.shard.finite for term in terms):
            return None
        n = self.shard.n
        matrix = arrow.side_by_side([self.shard.columns[term.label] for term in terms], padded(n))
        return matrix if matrix is not None and (matrix[:, n:] == matrix[:, n - 1 : n]).all() else None

    def _codes(self, piece: Piece, n: int) -> np.ndarray:
        levels = [values for term, (values, _) in zip(self.design.terms, self.terms, strict=True) if term.coded]
        codes = np.empty((len(levels), n), np.int32)
        for out, own, (_, span) in zip(codes, levels, self.design.categories, strict=True):
            out[:] = _take(own, piece) + span.start
            if self.design.keeps_gaps:
                out[out < span.start] = NO_LEVEL
        return codes


def by_code(rows: Ints, codes: Ints) -> Iterator[tuple[int, Ints]]:
    """The rows of each code that occurs, in order."""
    if not len(rows):
        return
    first = int(codes.min())
    small = (codes - first).astype(np.min_scalar_type(codes.max() - first))  # NumPy sorts small integers by counting.
    ordered, sizes = rows.take(np.argsort(small, kind="stable")), np.bincount(small)
    stops = np.cumsum(sizes)
    for code in np.flatnonzero(sizes).tolist():
        yield first + code, ordered[stops[code] - sizes[code] : stops[code]]


def _take(values: np.ndarray, piece: Piece) -> np.ndarray:
    return values[piece] if isinstance(piece, slice) else values.take(piece, axis=0)


def _with_nan(read: Read, piece: Piece) -> Floats:
    values, usable = read
    own = _take(values, piece).astype(np.float64)
    return own if usable is None else np.where(_take(usable, piece), own, np.nan)
