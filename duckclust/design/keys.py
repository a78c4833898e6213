"""Columns whose values name things: groups, labels, ids and levels. They compare as SQL values do."""

import functools
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.arrays import Flags, Ints
from duckclust.core.lazy import lazy
from duckclust.design import arrow
from duckclust.errors import DuckclustError
from duckclust.sqltext import identifier, literal

Collation = Literal["nocase", "noaccent", "nfc"]

_COLLATING_SQL = {"nocase": "LOWER", "noaccent": "STRIP_ACCENTS", "nfc": "NFC_NORMALIZE"}
_SPARSEST = 16  # Integers that are spread more thinly are hashed.
_NANOSECONDS = re.compile(r"\.\d{6}(\d+)")


class Domain(msgspec.Struct, frozen=True, omit_defaults=True):
    """How values that are written as text compare. A date is the timestamp of its midnight."""

    values: Literal["text", "number", "boolean", "time", "timestamp", "timestamptz"]
    collation: tuple[Collation, ...] = ()

    @classmethod
    def of(cls, kind: pa.DataType, collation: tuple[Collation, ...] = ()) -> "Domain":
        if pa.types.is_boolean(kind):
            return cls("boolean")
        if pa.types.is_time(kind):
            return cls("time")
        if arrow.is_moment(kind):
            return cls("timestamptz" if getattr(kind, "tz", None) else "timestamp")
        return cls("number") if arrow.is_number(kind) else cls("text", collation)

    def meet(self, other: "Domain") -> "Domain | None":
        """The domain in which the two compare, if any. As in SQL, text takes the type of the other side."""
        if self.values == other.values:
            return Domain(self.values, tuple(dict.fromkeys(self.collation + other.collation)))
        return other if self.values == "text" else self if other.values == "text" else None

    def value(self, text: str) -> Hashable | None:
        """Equal for texts that SQL holds equal. None if the text is no value of this domain."""
        try:
            if self.values == "number":
                return number if (number := Decimal(text)).is_finite() else None
            if self.values.startswith("time"):
                return self._moment(text)
        except (InvalidOperation, ValueError):
            return None
        if self.values == "boolean":
            return {"true": True, "false": False}.get(text.lower())
        return self._collated(text)

    def index(self, known: Sequence[str]) -> Callable[[Sequence[str | None]], Ints]:
        """A function that says where each text's value is among the known ones, or -1."""
        values = {text: self.value(text) for text in known}
        by_value = {values[text]: i for i, text in enumerate(known)} | {None: -1}
        by_text = {text: by_value[value] for text, value in values.items()}  # So that few texts need parsing.
        return functools.partial(self._places, by_text | {None: -1}, by_value)

    def places(self, texts: Sequence[str | None], known: Sequence[str]) -> Ints:
        return self.index(known)(texts)

    def _places(self, by_text: dict[Any, int], by_value: dict[Hashable, int], texts: Sequence[Any]) -> Ints:
        found = [by_text[text] if text in by_text else by_value.get(self.value(text), -1) for text in texts]
        return np.array(found, np.int64)

    def column_sql(self, column: str) -> str:
        if self.values == "number":
            return identifier(column)
        sql = f"CAST({identifier(column)} AS {'TEXT' if self.values == 'boolean' else self.values.upper()})"
        for name in self.collation:
            sql = f"{_COLLATING_SQL[name]}({sql})"
        return sql

    def value_sql(self, text: str) -> str:
        """A literal to compare with `column_sql`. The text comes from a file, so it is parsed or quoted."""
        if self.values == "number":
            return str(Decimal(text))
        if not self.values.startswith("time"):
            return literal(self._collated(text))
        moment, finer = self._moment(text)
        if finer:
            raise DuckclustError(
                f"the model has the key {text!r}, but SQL's {self.values.upper()} stops at microseconds. "
                "Cast the column to that type before the fit."
            )
        return f"CAST({literal(str(moment))} AS {self.values.upper()})"

    def _moment(self, text: str) -> tuple[datetime | time, str]:
        """To the microsecond, and the digits after that."""
        moment = time.fromisoformat(text) if self.values == "time" else datetime.fromisoformat(text)
        if bool(moment.tzinfo) != (self.values == "timestamptz"):
            raise ValueError(f"{text!r} is no {self.values}")
        finer = _NANOSECONDS.search(text)
        return moment, finer[1].rstrip("0") if finer else ""

    def _collated(self, text: str) -> str:
        if "nocase" in self.collation:
            text = text.lower()
        if "noaccent" in self.collation:
            text = "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.category(c).startswith("M"))
        return unicodedata.normalize("NFC", text) if {"noaccent", "nfc"} & set(self.collation) else text


@dataclass(frozen=True)
class Key:
    """A column read as codes, which follow the order of its values."""

    column: str
    domain: Domain
    spellings: pa.Array  # Every distinct value that the column holds.
    codes: Ints | None = None  # The code of each, where a collation makes some of them one.

    @classmethod
    def of(cls, column: str, domain: Domain, distinct: pa.Array) -> "Key":
        if not domain.collation:
            return cls(column, domain, distinct)
        collated = np.array([domain.value(text) for text in distinct.to_pylist()], object)
        return cls(column, domain, distinct, np.unique(collated, return_inverse=True)[1])

    def __len__(self) -> int:
        return len(self.values)

    @lazy
    def values(self) -> pa.Array:
        """One for each code: the first of its spellings."""
        if self.codes is None:
            return self.spellings
        return self.spellings.take(arrow.from_numpy(np.unique(self.codes, return_index=True)[1]))

    @lazy
    def texts(self) -> list[str]:
        return arrow.texts(self.values)

    def texts_of(self, codes: Ints) -> np.ndarray:
        return np.array(arrow.texts(self.take(codes)), object)

    def find(self, text: str) -> int:
        """The code of the value that a user wrote, or -1."""
        return int(self.domain.places([text], self.texts)[0])

    def take(self, codes: Ints) -> pa.Array:
        """NULL for a code of -1."""
        return self.values.take(arrow.from_numpy(codes, codes >= 0))

    def read(self, array: pa.Array) -> Ints:
        """-1 for a missing value."""
        if self._by_integer is not None:
            least, table = self._by_integer
            codes = table.take(np.subtract(arrow.raw(array), least, dtype=np.int64), mode="clip")
            return np.where(arrow.flags(array.is_valid()), codes, -1) if array.null_count else codes
        coded = arrow.encoded(array)
        found = pc.index_in(arrow.comparable(coded.dictionary).cast(self.spellings.type), value_set=self.spellings)
        places = arrow.filled(found, -1)
        return arrow.spread_over(coded, places if self.codes is None else np.append(self.codes, -1)[places], -1)

    def usable(self, array: pa.Array) -> Flags | None:
        """The rows of its own column that have a code, or None for all."""
        may_be_infinite = pa.types.is_floating(array.type) or arrow.is_moment(array.type)
        return self.read(array) >= 0 if array.null_count or may_be_infinite else None

    @lazy
    def _by_integer(self) -> tuple[int, Ints] | None:
        """For integers that lie close together: the least, and the code of each from there on."""
        if not pa.types.is_signed_integer(self.spellings.type) or not len(self):
            return None
        values = arrow.raw(self.spellings).astype(np.int64)
        least, span = int(values.min()), int(values.max()) - int(values.min()) + 1
        if span > _SPARSEST * len(self):
            return None
        table = np.full(span, -1)
        table[values - least] = np.arange(len(self))
        return least, table


@dataclass(frozen=True)
class Grouping:
    """The groups of `per`: the combinations of its keys' values that occur, in order. With no keys there is one."""

    keys: list[Key] = field(default_factory=list)
    pairs: list[Ints] = field(default_factory=list)  # For each key after the first: its `pair`s that occur, ascending.

    @property
    def size(self) -> int:
        return len(self.pairs[-1]) if self.pairs else len(self.keys[0]) if self.keys else 1

    def pair(self, columns: Mapping[str, pa.Array], key: Key) -> Ints:
        """Each row's group and its value of one more key, as one number, or -1."""
        groups, codes = self.read(columns), key.read(columns[key.column])
        return np.where((groups >= 0) & (codes >= 0), groups * len(key) + codes, -1)

    def read(self, columns: Mapping[str, pa.Array]) -> Ints:
        """Each row's group, or -1 if it misses a key."""
        *earlier, last = self.keys
        if not earlier:
            return last.read(columns[last.column])
        pairs = Grouping(earlier, self.pairs[:-1]).pair(columns, last)
        return np.where(pairs >= 0, np.searchsorted(self.pairs[-1], pairs), -1)

    def key_codes(self, groups: Ints) -> list[Ints]:
        """For each key, its code in each of these groups."""
        later: list[Ints] = []
        for key, pairs in zip(self.keys[:0:-1], self.pairs[::-1], strict=True):
            groups, codes = np.divmod(pairs[groups], len(key))
            later.insert(0, codes)
        return [groups, *later] if self.keys else []

    def texts(self, group: int) -> list[str]:
        codes = self.key_codes(np.array([group]))
        return [key.texts[own[0]] for key, own in zip(self.keys, codes, strict=True)]
