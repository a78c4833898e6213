"""Collects the vectors that DuckDB sends into shards of equal size."""

import threading
from concurrent.futures import Future

import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.data.parts import LocalParts
from duckclust.core.data.spill import Budget, Kept, SpillFile
from duckclust.core.kernels import threads
from duckclust.design import arrow, text_numbers
from duckclust.design.design import Shard
from duckclust.design.terms import encoded
from duckclust.spec.function import Named
from duckclust.sqltext import fold

_SHARD_ROWS = 1 << 16
_MANY_KEYS, _KEYED_SHARD_ROWS = 16, 1 << 19  # Each shard does some work for each key, so many need larger shards.
_SHARD_BYTES = 1 << 26


class Intake:
    def __init__(self, named: Named, budget: Budget, keys: list[str], only_named: bool = False) -> None:
        """Columns that are not `named` are kept if they could be features by default. `keys` hold groups or codes."""
        self.named, self.spool, self.keys, self.only_named = named, SpillFile(budget), keys, only_named
        self.shard_rows = _SHARD_ROWS
        self.types: dict[str, pa.DataType] = {}
        self.received: list[str] = []
        self.n = 0
        self._waiting: list[pa.StructArray] = []
        self._packed: list[Future[Kept[Shard]]] = []
        self._lock = threading.Lock()  # The branches of a UNION ALL may send at once.

    def add(self, rows: pa.StructArray) -> int:
        """Take a vector, and return the number of its first row."""
        with self._lock:
            if not self.n:
                self._start(rows)
            start, room = self.n, self.shard_rows - self.n % self.shard_rows
            self.n += len(rows)
            self._waiting.append(rows if len(rows) <= room else rows[:room])
            if len(rows) >= room:
                self._hand_over()
                self._waiting = [rows[room:]] if len(rows) > room else []
            return start

    def finish(self) -> LocalParts[Shard]:
        last = [self._pack(self._waiting, len(self._packed))] if self._waiting else []
        kept = [future.result() for future in self._packed] + last
        self._waiting, self._packed = [], []
        return LocalParts(kept, self.spool.budget)

    def _start(self, rows: pa.StructArray) -> None:
        self.received = [field.name for field in rows.type]
        for field, column in zip(rows.type, rows.flatten(), strict=True):
            column = arrow.plain(column)
            if fold(field.name) in self.named or (not self.only_named and _may_be_numbers(column)):
                self.types[field.name] = column.type
            if fold(field.name) in map(fold, self.keys) and _has_many_values(column):
                self.shard_rows = _KEYED_SHARD_ROWS
        width = sum(getattr(kind, "list_size", 64 if arrow.is_vector(kind) else 1) for kind in self.types.values())
        self.shard_rows = min(self.shard_rows, max(_SHARD_BYTES // (8 * width + 1) >> 11, 1) << 11)

    def _hand_over(self) -> None:
        """Another thread packs the shard while DuckDB scans on. Only one waits, to bound memory."""
        if self._packed:
            self._packed[-1].result()
        self._packed.append(threads.background(self._pack, self._waiting, len(self._packed)))

    def _pack(self, vectors: list[pa.StructArray], number: int) -> Kept[Shard]:
        rows = pa.concat_arrays(vectors) if len(vectors) > 1 else vectors[0]
        columns = {name: self._prepare(name, rows.field(name)) for name in self.types}
        finite = frozenset(name for name, column in columns.items() if arrow.all_finite(column))
        return self.spool.keep(Shard(columns, len(rows), number * self.shard_rows, finite))

    def _prepare(self, name: str, column: pa.Array) -> pa.Array:
        """Text is hashed once here, not in every pass."""
        column = arrow.plain(column)
        return encoded(column) if arrow.is_text(column.type) and fold(name) in self.named else column


def _may_be_numbers(first: pa.Array) -> bool:
    return arrow.is_number(first.type) or (arrow.is_text(first.type) and not text_numbers.is_plainly_words(first))


def _has_many_values(first: pa.Array) -> bool:
    return not pa.types.is_nested(first.type) and len(pc.unique(first)) > _MANY_KEYS
