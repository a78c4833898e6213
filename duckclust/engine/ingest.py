"""Collects the batches that a host sends into shards of about equal size."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.data.parts import LocalParts, Parts
from duckclust.core.data.spill import Budget, Kept, SpillFile
from duckclust.core.kernels import threads
from duckclust.design import arrow, infer, text_numbers
from duckclust.design.formula import Columns, Formula
from duckclust.design.keys import Collation
from duckclust.design.reading import Shard
from duckclust.errors import DuckclustError

SHARD_ROWS = 1 << 16
_MANY_KEYS = 16
_KEYED_GROWTH = 8  # Each shard does some work for each key, so many keys need larger shards.
_SHARD_BYTES = 1 << 26
_FEWEST_ROWS = 1 << 11


class Traits(NamedTuple):
    """What the host knows of the columns, and Arrow's types do not say."""

    collations: tuple[tuple[str, tuple[Collation, ...]], ...] = ()  # Of the columns that it was asked about.
    suspected: tuple[Collation, ...] = ()  # That of some column, which may be any of them.
    unsigned: frozenset[str] = frozenset()  # Integers of 128 bits, or lists of them.
    zoned: frozenset[str] = frozenset()  # Times of day, which arrive without their offsets.


class Ingest:
    def __init__(self, formula_for: Callable[[list[str]], Formula], budget: Budget, senders: int = 1) -> None:
        """`formula_for` says what is asked of a source with these columns. The others are let go as they arrive."""
        self.formula_for, self.spill_file, self.senders = formula_for, SpillFile(budget), senders
        self.formula = Formula()
        self.shard_rows = SHARD_ROWS
        self.types: dict[str, pa.DataType] = {}
        self.received: list[str] = []
        self.traits = Traits()
        self.n = 0
        self.bounds = [0]  # The positions at which the shards start and end.
        self._texts: list[str] = []
        self._waiting: list[pa.StructArray] = []
        self._packed: list[Future[Kept[Shard]]] = []
        self._packing: Future[Kept[Shard]] | None = None
        self._lock = threading.Lock()  # Several threads may send at once.

    def start(self, rows: pa.StructArray, traits: Traits) -> None:
        """Settle which columns to keep, from the first batch. Later calls change nothing."""
        with self._lock:
            if not self.received:
                self.traits = traits
                self._start(rows)

    def add(self, rows: pa.StructArray) -> int:
        """Take a batch of all the columns or just the kept ones, and return the position of its first row."""
        rows = self.used(rows)
        is_shard = self.types and self.shard_rows // 2 < len(rows) <= self.shard_rows
        packed: Future[Kept[Shard]] = Future()
        with self._lock:
            start = self.n
            if is_shard:
                self._hand_over()
                self._packed.append(packed)
                self.bounds.append(start + len(rows))
            elif self.types:
                self._queue(rows)
            self.n = start + len(rows)
        if is_shard:  # By its sender, while its rows are in that processor's cache.
            packed.set_result(self._pack([rows], start))
        return start

    @property
    def kept(self) -> list[str]:
        """The columns, with the features first. A block needs no copy of doubles that lie in memory in this order."""
        features = [factor.column for product in self.formula.features for factor in product]
        return [name for name in dict.fromkeys([*features, *self.types]) if name in self.types]

    def used(self, rows: pa.StructArray) -> pa.StructArray:
        """Just the kept columns. It is a copy, since any one column of a batch keeps the memory of all."""
        if len(self.types) in (0, rows.type.num_fields):
            return rows
        return pa.concat_arrays(
            [pa.StructArray.from_arrays([rows.field(name) for name in self.types], list(self.types))]
        )

    def shard(self, batches: list[pa.StructArray], start: int = 0) -> Shard:
        columns = {name: self._prepare(name, arrow.joined([own.field(name) for own in batches])) for name in self.types}
        finite = frozenset(name for name, column in columns.items() if arrow.all_finite(column))
        return Shard(columns, sum(map(len, batches)), start, finite)

    def finish(self) -> LocalParts[Shard]:
        last = [self._pack(self._waiting, self._close_shard())] if self._waiting else []
        kept = [future.result() for future in self._packed] + last
        self._waiting, self._packed, self._packing = [], [], None
        return LocalParts(kept, self.spill_file.budget)

    def source(self, shards: Parts[Shard], types: dict[str, pa.DataType]) -> infer.Source:
        spelled, suspected = Columns(self.received).spelled, self.traits.suspected
        collations = {spelled(name): own for name, own in self.traits.collations}
        if suspected and len(self._texts) == 1:
            collations.setdefault(self._texts[0], suspected)
        return infer.Source(shards, types, collations, suspected)

    def _plain(self, name: str, column: pa.Array) -> pa.Array:
        return arrow.unsigned(column) if name in self.traits.unsigned else arrow.plain(column)

    def _start(self, rows: pa.StructArray) -> None:
        received = rows.type.names
        self._texts = [field.name for field in rows.type if arrow.is_text(field.type)] if self.traits.suspected else []
        self.formula = formula = self.formula_for(received)
        for name in sorted(self.traits.zoned.intersection(formula.named)):
            raise DuckclustError(f"column {name!r} has type TIMETZ. Convert it to TIME or to text in a CTE.")
        candidates, size = set(formula.candidates or ()), 0
        for name in received:
            if name in formula.named or (name in candidates and _may_be_numbers(rows.field(name))):
                column = self._plain(name, rows.field(name))
                self.types[name] = column.type
                size += 8 if pa.types.is_primitive(column.type) else max(column.nbytes // len(rows), 8)
        keys = [name for name in (*formula.groups, *formula.keys.values()) if name in self.types]
        if any(_has_many_values(arrow.plain(rows.field(name))) for name in keys):
            self.shard_rows = SHARD_ROWS * _KEYED_GROWTH
        room = min(_SHARD_BYTES, self.spill_file.budget.free / (2 + max(self.senders, 2)))  # Each fills a shard.
        self.shard_rows = min(self.shard_rows, max(int(room / (size + 1)) // _FEWEST_ROWS, 1) * _FEWEST_ROWS)
        self.received = received

    def _queue(self, rows: pa.StructArray) -> None:
        room = self.shard_rows - (self.n - self.bounds[-1])
        while len(rows) >= room:
            self._waiting.append(rows[:room])
            self._hand_over()
            rows, room = rows[room:], self.shard_rows
        if len(rows):
            self._waiting.append(rows)

    def _hand_over(self) -> None:
        """Another thread packs the shard while the host scans on. Only one waits, to bound memory."""
        if not self._waiting:
            return
        if self._packing:
            self._packing.result()
        self._packing = threads.background(self._pack, self._waiting, self._close_shard())
        self._packed.append(self._packing)
        self._waiting = []

    def _close_shard(self) -> int:
        """That of the waiting rows. Returns its start."""
        self.bounds.append(self.bounds[-1] + sum(map(len, self._waiting)))
        return self.bounds[-2]

    def _pack(self, batches: list[pa.StructArray], start: int) -> Kept[Shard]:
        return self.spill_file.keep(self.shard(batches, start))

    def _prepare(self, name: str, column: pa.Array) -> pa.Array:
        """Text is hashed once here, not in every pass."""
        column = self._plain(name, column)
        return arrow.encoded(column) if arrow.is_text(column.type) and name in self.formula.named else column


def _may_be_numbers(first: pa.Array) -> bool:
    if pa.types.is_nested(first.type):
        return False
    first = arrow.plain(first)
    return arrow.is_number(first.type) or (arrow.is_text(first.type) and not text_numbers.is_plainly_words(first))


def _has_many_values(first: pa.Array) -> bool:
    return not pa.types.is_nested(first.type) and len(pc.unique(first)) > _MANY_KEYS
