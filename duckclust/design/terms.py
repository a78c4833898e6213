"""How one source column is read: as numbers, as a vector of them, or as codes for its values."""

import functools
import re
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.design import arrow, text_numbers
from duckclust.errors import DuckclustError


@dataclass(frozen=True)
class Number:
    column: str
    mark: str = ""  # The decimal mark, if the numbers are text.
    boolean: bool = False

    @property
    def names(self) -> list[str]:
        return [self.column]

    def read(self, array: pa.Array) -> tuple[np.ndarray, Flags | None]:
        """The values, and which are usable (None for all)."""
        if self.mark:
            coded = encoded(array)
            values = np.append(text_numbers.read(coded.dictionary, self.mark), np.nan)[arrow.filled(coded.indices, -1)]
        else:
            values = arrow.numbers(array)
        return values, np.isfinite(values) if values.dtype.kind == "f" else None

    def write(self, values: np.ndarray, out: Floats) -> None:
        out[0] = values


@dataclass(frozen=True)
class Vector:
    column: str
    length: int

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{i + 1}]" for i in range(self.length)]

    def read(self, array: pa.Array) -> tuple[np.ndarray, Flags | None]:
        values = arrow.numbers(arrow.plain(array.flatten())).reshape(-1, self.length)
        if array.null_count:
            values, known = np.full((len(array), self.length), np.nan), values
            values[arrow.flags(array.is_valid())] = known
        return values, np.isfinite(values).all(axis=1)

    def write(self, values: np.ndarray, out: Floats) -> None:
        out[:] = values.T


@dataclass(frozen=True)
class Levels:
    """A category, a group or a key. Codes follow the order of `values`; other values are missing."""

    column: str
    values: pa.Array

    @functools.cached_property
    def texts(self) -> pa.Array:
        return self.values.cast(pa.string())

    @functools.cached_property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.texts.to_pylist()]

    def read(self, array: pa.Array) -> tuple[Ints, Flags | None]:
        coded = encoded(array)
        places = pc.index_in(comparable(coded.dictionary).cast(self.values.type), value_set=self.values)
        table = np.append(arrow.filled(places, -1), -1).astype(np.int64)
        codes = table.take(arrow.filled(coded.indices, -1))
        return codes, codes >= 0 if places.null_count or coded.null_count else None

    def write(self, values: np.ndarray, out: Floats) -> None:
        """One indicator for each level."""
        out[:] = 0.0
        out[values, np.arange(len(values))] = 1.0


Field: TypeAlias = Number | Vector | Levels


def encoded(array: pa.Array) -> pa.DictionaryArray:
    return array if pa.types.is_dictionary(array.type) else pc.dictionary_encode(array)


def comparable(values: pa.Array) -> pa.Array:
    """Floats as SQL groups them: -0 is 0. NaN and infinity are missing."""
    if not pa.types.is_floating(values.type):
        return values
    numbers = arrow.filled(values, np.nan)
    return arrow.from_numpy(numbers + 0.0, np.isfinite(numbers)).cast(values.type)


def wrong_type(column: str, kind: pa.DataType, needed: str) -> DuckclustError:
    shown = (
        "ENUM"
        if pa.types.is_dictionary(kind)
        else "text"
        if arrow.is_text(kind)
        else re.split(r"[^a-z_]", str(kind))[0]
    )
    return DuckclustError(f"column {column!r} has type {shown}, but must hold {needed}. Convert it in a CTE.")
