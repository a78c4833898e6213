"""Result columns: their SQL types, and how the core's values become Arrow arrays.

The core marks a missing result with NaN, or with -1 in a whole number, a code or a flag.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.design.arrow import from_flags, from_numpy, from_texts
from duckclust.design.terms import Levels

Values: TypeAlias = Mapping[str, Any]  # By column name: an array, or one value for all rows.
Keys: TypeAlias = Mapping[str, Levels]  # By parameter.


@dataclass(frozen=True)
class Type:
    sql: str
    dtype: type
    blank: Any
    start: int = 0  # Clusters and steps count from 1 in SQL and from 0 in the core.
    levels: tuple[str, ...] = ()  # For codes that stand for fixed words.
    key: str = ""  # For codes of the column that this parameter names. SQL restores that column's type.

    @property
    def is_list(self) -> bool:
        return self.sql.endswith("[]")

    def to_arrow(self, values: np.ndarray) -> pa.Array:
        if self.dtype is object:
            return self._objects(values)
        if self.is_list:
            return _lists(values)
        if self.dtype is np.float64:
            return from_numpy(values, np.isfinite(values))
        known = values >= 0
        if self.levels:
            return from_texts(self.levels).take(from_numpy(values, known))
        array = from_numpy(values + self.start if self.start else values, known)
        return array.cast(pa.bool_()) if self.sql == "BOOLEAN" else array

    def _objects(self, values: np.ndarray) -> pa.Array:
        if not self.is_list:
            return from_texts(values)
        items = [item for one in values for item in one or ()]
        flat = from_texts(items) if self.sql == "VARCHAR[]" else DOUBLE.to_arrow(np.array(items, np.float64))
        offsets = from_numpy(np.cumsum([0, *(len(one or ()) for one in values)], dtype=np.int32))
        return pa.ListArray.from_arrays(offsets, flat, mask=from_flags([one is None for one in values]))


DOUBLE = Type("DOUBLE", np.float64, np.nan)
DOUBLES = Type("DOUBLE[]", np.float64, np.nan)  # From a matrix, one list a row.
INTEGER = Type("INTEGER", np.int32, -1)
BIGINT = Type("BIGINT", np.int64, -1)
ORDINAL = Type("INTEGER", np.int32, -1, start=1)
BOOLEAN = Type("BOOLEAN", np.int8, -1)
TEXT = Type("VARCHAR", object, None)
TEXT_LIST = Type("VARCHAR[]", object, None)  # One list for all the rows of a group.
DOUBLE_LIST = Type("DOUBLE[]", object, None)


def coded(*levels: str) -> Type:
    return Type("VARCHAR", np.int8, -1, levels=levels)


def carried(param: str) -> Type:
    return Type("BIGINT", np.int64, -1, key=param)


@dataclass(frozen=True)
class Column:
    name: str  # "{name}" in it stands for the call's `name`, and "{name_}" for it as an optional prefix.
    type: Type
    doc: str
    numbered: bool = False  # The list's items become columns name1, name2, ..., one for each component.


def blank_rows(columns: Sequence[Column], n: int, like: Values) -> dict[str, np.ndarray]:
    """n missing results, with lists as long as in `like`."""
    return {
        c.name: np.full((n, *(like[c.name].shape[1:] if c.name in like else ())), c.type.blank, c.type.dtype)
        for c in columns
    }


def stack(columns: Sequence[Column], pieces: Sequence[Values]) -> dict[str, np.ndarray]:
    """The groups' tables, one under another. A column that a piece lacks is missing there, or left out."""
    sizes = [max((len(v) for v in piece.values() if isinstance(v, np.ndarray)), default=1) for piece in pieces]
    given = {name for piece in pieces for name in piece}
    table, start = blank_rows([c for c in columns if c.name in given] or columns, sum(sizes), {}), 0
    for piece, size in zip(pieces, sizes, strict=True):
        for name, values in piece.items():
            if name in table and isinstance(values, list):
                table[name][start : start + size].fill(values)
            elif name in table and values is not None:
                table[name][start : start + size] = values
        start += size
    return table


def to_struct(columns: Sequence[Column], values: Values, keys: Keys) -> pa.StructArray:
    """A column that has no values is all NULL, at no cost for each row."""
    n, arrays = max(len(values[c.name]) for c in columns if c.name in values), []
    for c in columns:
        own: np.ndarray = np.asarray(values.get(c.name, ()), c.type.dtype)
        parts = _carried(own, keys.get(c.type.key)) if c.type.key else [c.type.to_arrow(own)]
        arrays += parts if c.name in values else [pa.nulls(n, part.type) for part in parts]
    return pa.StructArray.from_arrays(arrays, list(_fields(columns)))


def struct_type(columns: Sequence[Column]) -> str:
    return f"STRUCT({', '.join(f'{name} {kind}' for name, kind in _fields(columns).items())})"


def _fields(columns: Sequence[Column]) -> dict[str, str]:
    """A key takes two fields, side by side: DuckDB 1.5 misreads a slice of a nested struct."""
    fields: dict[str, str] = {}
    for i, c in enumerate(columns):
        fields |= {field_name(i): c.type.sql} | ({f"{field_name(i)}_text": "VARCHAR"} if c.type.key else {})
    return fields


def field_name(i: int) -> str:
    return f"f{i}"


def _carried(codes: Ints, key: Levels | None) -> list[pa.Array]:
    """The key's values as whole numbers where they are, which is quick to cast back, and else as text."""
    known = codes >= 0
    whole, text = pa.nulls(len(codes), pa.int64()), pa.nulls(len(codes), pa.string())
    if key is None:  # The call named no such column, so the codes are positions in the source.
        whole = from_numpy(codes + 1, known)
    elif pa.types.is_signed_integer(key.values.type):
        whole = key.values.cast(pa.int64()).take(from_numpy(codes, known))
    else:
        text = key.texts.take(from_numpy(codes, known))
    return [whole, text]


def _lists(matrix: np.ndarray) -> pa.Array:
    matrix = matrix if matrix.ndim == 2 else matrix[:, None]  # No group was fitted, so no length is known.
    flat = matrix.ravel()
    offsets = from_numpy(np.arange(0, flat.size + 1, matrix.shape[1], dtype=np.int32))
    missing = from_flags(np.isnan(matrix[:, 0]))
    return pa.ListArray.from_arrays(offsets, from_numpy(flat), mask=missing)
