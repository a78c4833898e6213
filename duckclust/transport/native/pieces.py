"""Gathers each thread's vectors into pieces as large as the engine's shards, so that Python sees only those.

A row's number tells its piece and its place in it. The engine learns of a piece only when it is full, and then says at
which position its rows start.
"""

import ctypes
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.core.data.block import fill_padding
from duckclust.core.kernels.simd import padded
from duckclust.design import arrow
from duckclust.transport.jobs import Running
from duckclust.transport.native import api, converter
from duckclust.transport.native.copying import Column, Tray
from duckclust.transport.native.memory import ARRAY_BYTES, records

_SHORTEST_VECTOR = 256  # On average. With shorter ones, a piece that has converted columns ends early.


class Pieces:
    """Those of one job."""

    def __init__(self, running: Running, ticket: int) -> None:
        self.first_row, self.ticket = running.first_row, ticket
        self.capacity = max(running.job.ingest.shard_rows, api.VECTOR_SIZE)
        self.spans: dict[int, range] = {}  # The positions of each piece's rows.
        self.open: list[Stack | Lane] = []  # They may still have rows.
        self._numbers = itertools.count()

    def reserve(self) -> int:
        """The number of a new piece's first row."""
        return self.first_row + next(self._numbers) * self.capacity

    def hand_over(self, running: Running, first_row: int, rows: pa.StructArray) -> None:
        start = running.add(self.ticket, rows)
        self.spans[first_row] = range(start, start + len(rows))

    def finish(self, running: Running) -> None:
        """Every thread is through with its rows, though DuckDB may not have told it to stop."""
        for own in self.open:
            own.hand_over(running, self)
        self.open.clear()

    def piece(self, row: int) -> int:
        """The first row of the piece that has this one."""
        return row - (row - self.first_row) % self.capacity

    def positions(self, rows: Ints) -> Ints:
        first = self.piece(int(rows.min()))
        if rows.max() < first + self.capacity:
            return rows + (self.spans[first].start - first)
        places = (rows - self.first_row) % self.capacity
        firsts, which = np.unique(rows - places, return_inverse=True)
        return np.array([self.spans[own].start for own in firsts.tolist()])[which] + places


class Stack:
    """A piece made of batches that came through Python."""

    def __init__(self) -> None:
        self.first_row = self.n = 0
        self.batches: list[pa.StructArray] = []

    def add(self, running: Running, pieces: Pieces, rows: pa.StructArray) -> int:
        """Returns the number of the first row."""
        if not self.n or self.n + len(rows) > pieces.capacity:
            self.hand_over(running, pieces)
            self.first_row = pieces.reserve()
        self.batches.append(rows)
        self.n += len(rows)
        return self.first_row + self.n - len(rows)

    def hand_over(self, running: Running, pieces: Pieces) -> None:
        batches, self.batches, self.n = self.batches, [], 0
        if batches:
            pieces.hand_over(running, self.first_row, arrow.joined(batches))


class Lane:
    """One thread's `Tray`, and the memory behind it. Its columns are padded as a block's are, to serve as those."""

    def __init__(self, vector: int, sent: pa.StructType, used: list[str]) -> None:
        """`vector` is a struct of the type `sent`, and only the `used` fields are taken."""
        self.fields = [sent.field(name) for name in used]
        self.others = [field for field in self.fields if not _is_laid_out_alike(field.type)]
        self.columns = records([self._column(sent, field) for field in self.fields])
        vectors = [api.struct_vector_get_child(vector, column.field) for column in self.columns if not column.size]
        self._chunk = converter.Chunk.like(vectors) if vectors else None
        self.tray = Tray(columns=ctypes.addressof(self.columns), width=len(used), options=converter.options())
        self.tray.others = self._chunk.address if self._chunk else 0
        self._memory: Any = None
        self._nulls, self._batches = np.empty((0, 0), np.bool_), np.empty(0, np.uint8)

    def __del__(self) -> None:
        self._converted()

    def start(self, pieces: Pieces) -> None:
        tray, capacity = self.tray, pieces.capacity
        bounds = [0, *itertools.accumulate(padded(capacity) * column.size for column in self.columns)]
        self._memory = pa.allocate_buffer(bounds[-1])
        self._nulls = np.zeros((len(self.fields), capacity), np.bool_)
        for column, start, nulls in zip(self.columns, bounds[:-1], self._nulls, strict=True):
            column.values, column.nulls = self._memory.address + start, nulls.ctypes.data
        tray.room = capacity // _SHORTEST_VECTOR
        self._batches = np.empty(tray.room * ARRAY_BYTES, np.uint8)
        tray.batches = self._batches.ctypes.data
        tray.first_row, tray.capacity = pieces.reserve(), capacity

    def hand_over(self, running: Running, pieces: Pieces) -> None:
        """Leaves the tray with no capacity."""
        if self.tray.n:
            rows = self._rows()
            self.tray.n = self.tray.capacity = 0
            self._memory = None
            pieces.hand_over(running, self.tray.first_row, rows)

    def _column(self, sent: pa.StructType, field: pa.Field) -> Column:
        place = sent.get_field_index(field.name)
        if _is_laid_out_alike(field.type):
            return Column(place, size=field.type.byte_width)
        return Column(place, other=self.others.index(field))

    def _rows(self) -> pa.StructArray:
        converted = pa.concat_arrays(self._converted()) if self.others else None
        others = [converted.field(j) for j in range(len(self.others))] if converted else []
        arrays = [self._copied(j) if column.size else others[column.other] for j, column in enumerate(self.columns)]
        return pa.StructArray.from_arrays(arrays, fields=self.fields)

    def _copied(self, j: int) -> pa.Array:
        n, column, memory = self.tray.n, self.columns[j], self._memory
        start = column.values - memory.address
        fill_padding(np.frombuffer(memory, f"u{column.size}", padded(n), start), n)
        validity = arrow.validity(~self._nulls[j, :n]) if column.has_nulls else None
        column.has_nulls = False
        return pa.Array.from_buffers(self.fields[j].type, n, [validity, memory.slice(start, n * column.size)])

    def _converted(self) -> list[pa.Array]:
        """Takes the batches over from DuckDB, so that they are freed."""
        first = self._batches.ctypes.data
        addresses, self.tray.batches = range(first, self.tray.batches, ARRAY_BYTES), first
        return [pa.Array._import_from_c(address, pa.struct(self.others)) for address in addresses]


def _is_laid_out_alike(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or arrow.is_moment(kind))
