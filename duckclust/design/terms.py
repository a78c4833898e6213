"""The terms of a design. Each is described once: it reads its columns, is stored as it stands, and writes its SQL.

The fields of these classes are part of the stored format (docs/models.md), which a test pins.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Literal, Protocol, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.lazy import lazy
from duckclust.design import arrow, text_numbers
from duckclust.design.formula import MOST_POWER
from duckclust.design.keys import Domain
from duckclust.sqltext import identifier

Read: TypeAlias = tuple[np.ndarray, Flags | None]  # The values, and which are usable (None for all).

_LARGEST = float(np.finfo(np.float64).max)


class Columns(Protocol):
    """Some rows of a source."""

    @property
    def columns(self) -> Mapping[str, pa.Array]: ...

    @property
    def finite(self) -> frozenset[str]:
        """The float columns that are known to have no NULL, NaN or infinity."""


class Checker(Protocol):
    """Holds the terms of a stored model against another source, and returns them as that source must be read."""

    def numeric(self, term: "Numeric") -> "Numeric": ...

    def vector(self, term: "Vector") -> "Vector": ...

    def categorical(self, term: "Categorical") -> "Categorical": ...


class Base(msgspec.Struct, frozen=True, dict=True, omit_defaults=True, tag_field="type"):
    @property
    def label(self) -> str:
        """The term as a user writes it."""
        return self.columns[0]

    @property
    def columns(self) -> list[str]:
        """Those of the source that it reads."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        return 1

    @property
    def names(self) -> list[str]:
        """Those of its columns in the design matrix."""
        return [self.label]

    @property
    def factors(self) -> "tuple[Base, ...]":
        return (self,)

    @property
    def coded(self) -> "Categorical | None":
        """Itself, if it is kept as codes and not as dense columns."""
        return None

    def read(self, rows: Columns) -> Read:
        raise NotImplementedError

    def dense(self, values: np.ndarray) -> np.ndarray:
        """What `read` gave, as the term's columns."""
        return values[None]

    def checked(self, checker: Checker) -> "Term":
        raise NotImplementedError

    def sql(self) -> list[str]:
        """Each of its columns, in DuckDB's SQL."""
        raise NotImplementedError

    def usable_sql(self) -> list[str]:
        """Conditions that all hold just where `read` finds a row usable."""
        return [f"ABS({value}) < 1e308" for value in self.sql()]  # False for NaN and infinity in every dialect.


class Numeric(Base, frozen=True, tag="number"):
    """A number, a boolean, or a date or timestamp in days since 1970."""

    column: str
    holds: Literal["number", "boolean", "date", "timestamp", "timestamptz"] = "number"
    decimal_mark: Literal[".", ","] | None = None  # If the numbers are text.

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def read(self, rows: Columns) -> Read:
        array = rows.columns[self.column]
        if self.column in rows.finite:
            return arrow.raw(array), None
        if self.decimal_mark:
            coded = arrow.encoded(array)
            values = arrow.spread_over(coded, text_numbers.read(coded.dictionary, self.decimal_mark), np.nan)
        else:
            values = arrow.numbers(array)
        return values, np.isfinite(values) if values.dtype.kind == "f" else None

    def checked(self, checker: Checker) -> "Numeric":
        return checker.numeric(self)

    def sql(self) -> list[str]:
        column = identifier(self.column)
        if self.decimal_mark:  # Another table may hold them as numbers. Only text keeps both zeros.
            is_text = f"CAST(COALESCE(NULLIF({column}, {column}), '00') AS TEXT) = '00'"
            parsed = text_numbers.sql(f"CAST({column} AS TEXT)", self.decimal_mark)
            return [f"CASE WHEN {is_text} THEN {parsed} ELSE CAST({column} AS DOUBLE) END"]
        if self.holds.startswith("timestamp"):
            kind = self.holds.upper()
            epoch = f"CAST('1970-01-01 00:00:00{'+00:00' if self.holds == 'timestamptz' else ''}' AS {kind})"
            return [f"(CAST(DATE_DIFF('microsecond', {epoch}, CAST({column} AS {kind})) AS DOUBLE) / 8.64e10)"]
        whole = {"boolean": f"CAST({column} AS INT)", "date": f"DATE_DIFF('day', DATE '1970-01-01', {column})"}
        return [f"CAST({whole.get(self.holds, column)} AS DOUBLE)"]


class Transformed(Base, frozen=True, tag="transformed"):
    """A number's log, its power, or the power of its log. The log of zero or less is missing."""

    of: Numeric
    log: bool = False
    power: Annotated[int, msgspec.Meta(ge=1, le=MOST_POWER)] = 1

    @property
    def label(self) -> str:
        base = f"ln({self.of.column})" if self.log else self.of.column
        return base if self.power == 1 else f"{base}^{self.power}"

    @property
    def columns(self) -> list[str]:
        return self.of.columns

    def read(self, rows: Columns) -> Read:
        values, usable = self.of.read(rows)
        values = values.astype(np.float64)
        if self.log:
            values = np.log(values)
            usable = np.isfinite(values)
        return _product([values] * self.power), usable

    def checked(self, checker: Checker) -> "Transformed":
        return Transformed(self.of.checked(checker), self.log, self.power)

    def sql(self) -> list[str]:
        [value] = self.of.sql()
        value = f"LN(CASE WHEN {value} > 0 THEN {value} END)" if self.log else value
        return [value if self.power == 1 else f"POWER({value}, {self.power})"]


class Vector(Base, frozen=True, tag="vector"):
    column: str
    length: Annotated[int, msgspec.Meta(ge=1)]

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return self.length

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{i + 1}]" for i in range(self.length)]

    def read(self, rows: Columns) -> Read:
        array = rows.columns[self.column]
        values = arrow.numbers(arrow.plain(array.flatten())).reshape(-1, self.length)
        if array.null_count:
            values, known = np.full((len(array), self.length), np.nan), values
            values[arrow.flags(array.is_valid())] = known
        return values, np.isfinite(values).all(axis=1)

    def dense(self, values: np.ndarray) -> np.ndarray:
        return values.T

    def checked(self, checker: Checker) -> "Vector":
        return checker.vector(self)

    def sql(self) -> list[str]:
        """The cast tells the translator that this is an array, whose first index differs by dialect."""
        return [f"CAST({identifier(self.column)} AS DOUBLE[])[{i + 1}]" for i in range(self.length)]


class Categorical(Base, frozen=True, tag="category"):
    """An indicator for each level. The first level is the reference."""

    column: str
    levels: tuple[str, ...]
    domain: Domain = Domain("text")

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels]

    @property
    def coded(self) -> "Categorical":
        return self

    def read(self, rows: Columns) -> Read:
        """Each row's level, or -1."""
        coded = arrow.encoded(rows.columns[self.column])
        places = self._index(arrow.texts(arrow.comparable(coded.dictionary)))
        codes = arrow.spread_over(coded, places, -1)
        return codes, codes >= 0 if coded.null_count or (places < 0).any() else None

    @lazy
    def _index(self) -> Callable[[list[str]], Ints]:
        return self.domain.index(self.levels)

    def is_null(self, rows: Columns) -> Flags:
        """The rows that have no value at all, as against one that is not among the levels."""
        coded = arrow.encoded(rows.columns[self.column])
        return arrow.spread_over(coded, arrow.flags(arrow.comparable(coded.dictionary).is_null()), True)

    def dense(self, values: np.ndarray) -> np.ndarray:
        return values == np.arange(self.width)[:, None]

    def checked(self, checker: Checker) -> "Categorical":
        return checker.categorical(self)

    def sql(self) -> list[str]:
        return [f"CASE WHEN {self.subject_sql} = {level} THEN 1 ELSE 0 END" for level in self.levels_sql]

    def usable_sql(self) -> list[str]:
        return [f"{self.subject_sql} IN ({', '.join(self.levels_sql)})"]

    @property
    def subject_sql(self) -> str:
        return self.domain.column_sql(self.column)

    @lazy
    def levels_sql(self) -> list[str]:
        return [self.domain.value_sql(level) for level in self.levels]


class Interaction(Base, frozen=True, tag="interaction"):
    """Every product of one column from each factor, the last changing fastest."""

    of: Annotated[tuple[Numeric | Transformed | Vector | Categorical, ...], msgspec.Meta(min_length=2)]

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.of)

    @property
    def columns(self) -> list[str]:
        return [column for factor in self.of for column in factor.columns]

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.of)

    @property
    def names(self) -> list[str]:
        return [":".join(names) for names in itertools.product(*(factor.names for factor in self.of))]

    @property
    def factors(self) -> tuple[Base, ...]:
        return self.of

    def read(self, rows: Columns) -> Read:
        """The factors' own values side by side. They are multiplied out a block at a time."""
        values, usable = zip(*(factor.read(rows) for factor in self.of), strict=True)
        records = np.empty(len(values[0]), [(str(i), own.dtype, own.shape[1:]) for i, own in enumerate(values)])
        for i, own in enumerate(values):
            records[str(i)] = own
        return records, all_of(list(usable))

    def dense(self, values: np.ndarray) -> np.ndarray:
        cells = np.ones((1, len(values)))
        for i, factor in enumerate(self.of):
            cells = _product([cells[:, None], factor.dense(values[str(i)])]).reshape(-1, len(values))
        return cells

    def checked(self, checker: Checker) -> "Interaction":
        return Interaction(tuple(factor.checked(checker) for factor in self.of))

    def sql(self) -> list[str]:
        return [f"({' * '.join(values)})" for values in itertools.product(*(factor.sql() for factor in self.of))]

    def usable_sql(self) -> list[str]:
        return [condition for factor in self.of for condition in factor.usable_sql()]


Term: TypeAlias = Numeric | Transformed | Vector | Categorical | Interaction


def all_of(conditions: list[Flags | None]) -> Flags | None:
    """None stands for all rows."""
    binding = [flags for flags in conditions if flags is not None and not flags.all()]
    return np.logical_and.reduce(binding) if binding else None


def _product(factors: list[np.ndarray]) -> Floats:
    """An overflow stays finite, so that it is refused as too large and not skipped as missing."""
    if len(factors) == 1:
        return factors[0]
    return np.clip(functools.reduce(np.multiply, factors), -_LARGEST, _LARGEST)
