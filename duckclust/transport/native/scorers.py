"""Prepares one thread's compiled scorer, and reads for it the terms that its memos do not know yet."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Floats
from duckclust.core.kernels.simd import padded
from duckclust.core.stacked import StackedFits
from duckclust.design.terms import Numeric, Term
from duckclust.engine.passing import Passing
from duckclust.spec import columns
from duckclust.transport.native import api, converter, memo, passing
from duckclust.transport.native.memory import records

_KINDS = {columns.DOUBLE: passing.DOUBLE, columns.ORDINAL: passing.ORDINAL, columns.DOUBLES: passing.LIST}
_MOST_ENTRIES = 1 << (memo.SLOT_BITS - 1)
_MOST_DECIMALS = 18  # The divisor is a machine word.
_MOST_WORDS = 1 << 19  # Of a memo's keys, and of its values.


class Compiled:
    def __init__(self, engine: Passing, stacked: StackedFits, ticket: int, vector: int, sent: pa.StructType) -> None:
        """`vector` is a struct of the type `sent`."""
        self.engine, self._vector, self._sent = engine, vector, sent
        self._memory: list[Any] = []
        self._x = np.zeros((stacked.shape.dense + stacked.shape.categories + 1) * padded(api.VECTOR_SIZE))
        self._rows = _rows_of(engine.design.terms)
        inputs = [self._input(term, rows) for term, rows in zip(engine.design.terms, self._rows, strict=True)]
        self._through_python = [j for j, own in enumerate(inputs) if own.memo]
        if engine.matcher.columns:
            inputs.append(
                passing.Input(
                    stacked.shape.dense + stacked.shape.categories, 1, memo=self._memo(engine.matcher.columns, 1)
                )
            )
        outputs = [_KINDS.get(column.type, passing.BLANK) for column in engine.call.output.columns]
        self.scorer = passing.Scorer(
            ticket,
            inputs=self._address(records(inputs)),
            n_inputs=len(inputs),
            outputs=self._address(np.array(outputs, np.int64)),
            n_outputs=len(outputs),
            x=self._address(self._x),
            table=self._address(stacked.table),
            fits=len(stacked.table),
            length=stacked.table.shape[1],
            unseen=self._address(stacked.unseen),
            last=self._address(np.full(len(stacked.table), -1)),
            **stacked.shape._asdict(),
        )

    def give(self, rows: pa.StructArray) -> None:
        """Fill in what the memos stand for."""
        shard, n = self.engine.ingest.shard([rows]), len(rows)
        x = self._x[: len(self._x) // padded(api.VECTOR_SIZE) * padded(n)].reshape(-1, padded(n))[:, :n]
        terms, spans = self.engine.terms(shard), self.engine.design.spans
        with np.errstate(all="ignore"):
            for j in self._through_python:
                values, usable = terms[j].read(shard)
                x[self._rows[j]] = values + spans[j].start if terms[j].coded else terms[j].dense(values)
                _blank(x[self._rows[j]], usable)
        x[-1] = self.engine.members(shard) if self.engine.matcher.columns else 0
        _blank(x[-1:], x[-1] >= 0)
        self.scorer.given = True

    def _input(self, term: Term, rows: slice) -> passing.Input:
        field, width = self._sent.get_field_index(term.columns[0]), rows.stop - rows.start
        kind, scale = self._stored_as(field), getattr(self._sent[field].type, "scale", 0)
        if isinstance(term, Numeric) and kind in passing.READ_AS_NUMBERS and scale <= _MOST_DECIMALS:
            return passing.Input(rows.start, width, kind, field, 10**scale)
        return passing.Input(rows.start, width, memo=self._memo(term.columns, width))

    def _memo(self, names: list[str], width: int) -> int:
        """One with no parts, for a column whose values are not plain bytes, never knows a row."""
        fields = [self._sent.get_field_index(name) for name in names]
        kinds = [self._stored_as(field) for field in fields]
        parts = [
            memo.Part(field, api.SIZES.get(kind, 0), kind == api.VARCHAR)
            for field, kind in zip(fields, kinds, strict=True)
        ]
        known = all(part.size for part in parts)
        room = min(_MOST_ENTRIES, _MOST_WORDS // width) if known else 0
        made = memo.Memo(
            parts=self._address(records(parts)),
            n_parts=len(parts) if known else 0,
            slots=self._address(np.zeros(1 << memo.SLOT_BITS, np.int32)),
            keys=self._address(np.empty(_MOST_WORDS, np.int64)),
            keys_end=1,
            keys_room=_MOST_WORDS,
            values=self._address(np.empty(room * width)),
            room=room,
        )
        return self._address(made)

    def _stored_as(self, field: int) -> int:
        return converter.stored_type(api.struct_vector_get_child(self._vector, field))

    def _address(self, memory: Any) -> int:
        """It is kept for as long as the scorer."""
        self._memory.append(memory)
        return memory.ctypes.data if isinstance(memory, np.ndarray) else ctypes.addressof(memory)


def _rows_of(terms: list[Term]) -> list[slice]:
    """Each term's rows of `x`: the dense columns first, and then one for each category."""
    dense, coded, found = 0, sum(term.width for term in terms if not term.coded), []
    for term in terms:
        found.append(slice(coded, coded + 1) if term.coded else slice(dense, dense + term.width))
        dense, coded = (dense, coded + 1) if term.coded else (dense + term.width, coded)
    return found


def _blank(values: Floats, usable: np.ndarray | None) -> None:
    if usable is not None:
        values[:, ~usable] = np.nan
