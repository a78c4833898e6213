"""Holds a source against the terms and groups of a stored model. A value keeps the meaning that it had in the fit."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa

from duckclust.design import arrow, infer
from duckclust.design.formula import Columns
from duckclust.design.keys import Domain
from duckclust.design.terms import Categorical, Numeric, Vector

_FAMILIES = {"boolean": "number", "date": "timestamp"}  # Those that can stand for each other.
_PLURALS = {
    "text": "text",
    "number": "numbers",
    "boolean": "booleans",
    "time": "times of day",
    "timestamp": "dates, or timestamps with no time zone",
    "timestamptz": "timestamps with a time zone",
}


class Conformer:
    def __init__(self, source: infer.Source) -> None:
        self.source, self.spelled = source, Columns(source.types).spelled

    def numeric(self, term: Numeric) -> Numeric:
        column = self.spelled(term.column)
        kind, family = self.source.types[column], _FAMILIES.get(term.holds, term.holds)
        if arrow.is_text(kind) and term.decimal_mark:
            infer.spelling(self.source, column).require_mark(column, term.decimal_mark)
            return msgspec.structs.replace(term, column=column)
        if arrow.is_text(kind) and family != "number":
            raise self._mismatch(column, family)
        found = infer.numeric(self.source, column)
        if _FAMILIES.get(found.holds, found.holds) != family and not pa.types.is_null(kind):
            raise self._mismatch(column, family)
        return found

    def vector(self, term: Vector) -> Vector:
        return infer.vector(self.source, self.spelled(term.column), term.length)

    def categorical(self, term: Categorical) -> Categorical:
        column = self.spelled(term.column)
        return Categorical(column, term.levels, self.domain(column, term.domain, term.levels))

    def domain(self, column: str, stored: Domain, known: Sequence[str]) -> Domain:
        """The domain in which the column compares with the model's values, which must stay apart in it."""
        arrow.require_key(column, self.source.types[column])
        shared = stored.meet(self.source.domain(column))
        if shared and shared.collation != stored.collation and not _keeps_apart(shared, known):
            shared = stored  # The fit told these spellings apart.
        if not shared or not _keeps_apart(shared, known):
            raise self._mismatch(column, stored.values)
        return shared

    def _mismatch(self, column: str, family: str) -> Exception:
        return arrow.wrong_type(column, self.source.types[column], f"{_PLURALS[family]}, as it did for the model")


def _keeps_apart(domain: Domain, texts: Sequence[str]) -> bool:
    values = [value for value in map(domain.value, set(texts)) if value is not None]
    return 0 < len(values) == len(set(values))
