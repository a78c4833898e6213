"""Result columns: their types, and how a function's values become Arrow arrays.

Values are strict. A result has exactly its declared columns, and says that a value is missing with None, with NaN
in a double, with a masked item in a count, or with -1 in a code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.design.arrow import from_flags, from_numpy, from_texts
from duckclust.design.keys import Key
from duckclust.errors import listing

Values: TypeAlias = Mapping[str, Any]  # By column name: an array, or one value for all rows.
Keys: TypeAlias = Mapping[str, Key]  # By tag.


_LEAST = {4: -(2**31), 8: -(2**63)}  # By size: the integer that stands for NULL.


class ResultError(Exception):
    """A function's result does not match its declaration. This is never the user's mistake."""


class Coded(NamedTuple):
    """The values of a text column whose many rows share a few texts."""

    texts: Sequence[str | None] | np.ndarray
    codes: Ints


@dataclass(frozen=True)
class Type:
    sql: str
    dtype: type
    blank: Any
    to_arrow: Callable[[np.ndarray], pa.Array]
    key: str = ""  # For codes of the column that this parameter names, which come back in that column's type.


@dataclass(frozen=True)
class Column:
    name: str  # "{name}" in it stands for the call's `name`, and "{name_}" for it as an optional prefix.
    type: Type
    doc: str
    numbered: bool = False  # The list's items become columns name1, name2, ..., one for each component.
    of_group: Callable[[Any], Any] | None = None  # If the engine fills it in: its value, from the group.
    shown: Callable[[Any], bool] = lambda args: True
    unscored: Any = None  # Its value for a row whose group has no stored model, where rows with gaps are scored.


def _doubles(values: np.ndarray) -> pa.Array:
    return from_numpy(values, np.isfinite(values))


def _counts(values: np.ndarray) -> pa.Array:
    return from_numpy(values, values != _LEAST[values.itemsize])


def _known(codes: np.ndarray) -> np.ndarray:
    if codes.min(initial=0) < -1:
        raise ResultError(f"{codes.min()} is not a code.")
    return codes >= 0


def _ordinals(codes: np.ndarray) -> pa.Array:
    return from_numpy(codes + 1, _known(codes))


def _few_texts(texts: np.ndarray) -> pa.Array:
    """For many rows that share a few texts, or have none."""
    known = np.not_equal(texts, None)  # type: ignore[call-overload]
    given, codes = texts[known].tolist(), np.zeros(len(texts), np.int32)
    places = {text: i for i, text in enumerate(dict.fromkeys(given))}
    codes[known] = np.fromiter(map(places.__getitem__, given), np.int32, len(given))
    return from_texts(places).take(from_numpy(codes, known))


def row_lists(matrix: np.ndarray) -> pa.Array:
    """A list for each row, or NULL where all its items are missing."""
    matrix = matrix if matrix.ndim == 2 else matrix[:, None]  # No group was fitted, so no length is known.
    items = _doubles(matrix.ravel())
    offsets = from_numpy(np.arange(0, matrix.size + 1, matrix.shape[1]))
    missing = from_flags(np.isnan(matrix).all(axis=1)) if items.null_count else None
    return pa.LargeListArray.from_arrays(offsets, items, mask=missing)


def _ragged(matrix: np.ndarray) -> pa.Array:
    """The same without the missing items, for lists that differ in length."""
    known = ~np.isnan(matrix)
    if matrix.ndim == 1 or known.all():
        return row_lists(matrix)
    sizes = known.sum(axis=1)
    offsets = from_numpy(np.append(0, np.cumsum(sizes)))
    return pa.LargeListArray.from_arrays(offsets, _doubles(matrix[known]), mask=from_flags(sizes == 0))


def _by_column(matrix: np.ndarray) -> pa.Array:
    columns = list(map(_doubles, matrix.T if matrix.ndim == 2 else matrix[None]))
    return pa.StructArray.from_arrays(columns, list(map(str, range(len(columns)))))


def _lists_of(convert: Callable[[list[Any]], pa.Array]) -> Callable[[np.ndarray], pa.Array]:
    def to_arrow(lists: np.ndarray) -> pa.Array:
        offsets = from_numpy(np.cumsum([0, *(len(own or ()) for own in lists)]))
        items = convert([item for own in lists for item in own or ()])
        return pa.LargeListArray.from_arrays(offsets, items, mask=from_flags([own is None for own in lists]))

    return to_arrow


DOUBLE = Type("DOUBLE", np.float64, np.nan, _doubles)
RAGGED = Type("DOUBLE[]", np.float64, np.nan, _ragged)
DOUBLES = Type("DOUBLE[]", np.float64, np.nan, row_lists)  # From a matrix, one list a row.
MATRIX = Type("DOUBLE", np.float64, np.nan, _by_column)  # For `Replaced`, whose columns are fetched one by one.
INTEGER = Type("INTEGER", np.int32, _LEAST[4], _counts)
BIGINT = Type("BIGINT", np.int64, _LEAST[8], _counts)
ORDINAL = Type("INTEGER", np.int32, -1, _ordinals)  # Clusters and steps count from 0 in the core, and from 1 in SQL.
BOOLEAN = Type("BOOLEAN", np.int8, -1, lambda flags: from_numpy(flags, _known(flags)).cast(pa.bool_()))
TEXT = Type("VARCHAR", object, None, from_texts)
FEW_TEXTS = Type("VARCHAR", object, None, _few_texts)
TEXT_LIST = Type("VARCHAR[]", object, None, _lists_of(from_texts))  # One list for all the rows of a group.
DOUBLE_LIST = Type("DOUBLE[]", object, None, _lists_of(lambda items: _doubles(np.array(items, np.float64))))


def coded(*levels: str) -> Type:
    """Codes that stand for fixed words."""
    return Type("VARCHAR", np.int8, -1, lambda codes: from_texts(levels).take(from_numpy(codes, _known(codes))))


def carried(param: str) -> Type:
    """If the call names no such column, the codes are positions in the source."""
    return Type("BIGINT", np.int64, -1, _ordinals, key=param)


def check(columns: Sequence[Column], values: Values, rows: int | None = None) -> int:
    """The number of rows in a function's values, once they are seen to have just these columns."""
    declared = {column.name for column in columns}
    if values.keys() != declared:
        missing, undeclared = listing(declared - values.keys()), listing(values.keys() - declared)
        raise ResultError(f"a result lacks {missing or 'nothing'}, and has {undeclared or 'nothing'} undeclared.")
    lengths = {len(own) for own in values.values() if isinstance(own, np.ndarray)} | ({rows} if rows else set())
    if len(lengths) > 1:
        raise ResultError(f"a result's columns have {listing(sorted(lengths))} rows.")
    return lengths.pop() if lengths else 1


class Sheet:
    """n rows of results, missing until they are written. A column that stays so costs nothing for each row."""

    def __init__(self, columns: Sequence[Column], n: int) -> None:
        self.types, self.n = {column.name: column.type for column in columns}, n
        self._arrays: dict[str, np.ndarray] = {}
        self._coded: dict[str, Coded] = {}

    def write(self, rows: Any, values: Values) -> None:
        whole = isinstance(rows, slice) and rows == slice(0, self.n)
        for name, own in values.items():
            if own is None:
                continue
            kind = self.types[name]
            if isinstance(own, Coded) and whole:
                self._coded[name] = own
                continue
            if isinstance(own, list):
                self._array(name, ())[rows].fill(own)
                continue
            given = np.array(own.texts, object)[own.codes] if isinstance(own, Coded) else _converted(own, kind)
            if whole and given.ndim:
                self._arrays[name] = given
            else:
                self._array(name, given.shape[1:])[rows] = given if given.ndim else given.item()

    def to_arrow(self, keys: Keys) -> pa.StructArray:
        return pa.StructArray.from_arrays([self._column(name, keys) for name in self.types], list(self.types))

    def _array(self, name: str, item_shape: tuple[int, ...]) -> np.ndarray:
        if name not in self._arrays:
            self._arrays[name] = np.full((self.n, *item_shape), self.types[name].blank, self.types[name].dtype)
        return self._arrays[name]

    def _column(self, name: str, keys: Keys) -> pa.Array:
        if coded := self._coded.get(name):
            return from_texts(coded.texts).take(from_numpy(coded.codes))
        kind = self.types[name]
        values = self._arrays.get(name, np.empty(0, kind.dtype))
        array = keys[kind.key].take(values) if kind.key in keys else kind.to_arrow(values)
        return array if name in self._arrays else pa.nulls(self.n, array.type)


def _converted(values: Any, kind: Type) -> np.ndarray:
    """A double is refused as an integer."""
    given: np.ndarray = np.asarray(values, object if kind.dtype is object else None).astype(
        kind.dtype, casting="same_kind", copy=False
    )
    return np.where(values.mask, kind.blank, given) if hasattr(values, "mask") else given
