"""Gives each column of text its type, from all of its values."""

import contextlib
import re

from duckclust.design import number_grammar as grammar
from duckclust.design import text_numbers
from duckclust.design.text_numbers import Spelling
from duckclust.errors import DuckclustError
from duckclust.files import dates, levels, marks
from duckclust.files.census import NUMBERS, Shape
from duckclust.files.look import Cells, Look, trimmed
from duckclust.files.request import Need, Others, Request
from duckclust.sqltext import identifier, literal

_BATCH_CELLS = 2**19
_MOST_ENUM_LEVELS = 1_000
_FEW_NUMBERS = 20  # Fewer, such as `2.400` alone, may not show how a batch is spelled.
_CODE = re.compile(r"\d+([eE]\d+)?")  # As `10E1` is, more often than it is 100.
_NOT_FINITE = re.compile("(?i)nan|inf")
_TIDY = Shape.WORDS | Shape.YES_NO | Shape.TRUE_FALSE
_LOSSLESS = {
    "BIGINT": Shape.WHOLE,
    "DOUBLE": NUMBERS,
    "BOOLEAN": Shape.TRUE_FALSE,
    "DATE": Shape.DAY,
    "TIMESTAMP": Shape.DAY | Shape.MOMENT,
    "TIMESTAMPTZ": Shape.ZONED_MOMENT,
    "TIME": Shape.TIME,
}


class Columns:
    """`shapes` has the columns that the census saw. For a file that has types of its own, that is none."""

    def __init__(self, look: Look, cells: Cells, shapes: dict[str, Shape], request: Request) -> None:
        self.look, self.cells, self.shapes, self.request = look, cells, shapes, request
        self.respelled: list[str] = []  # The columns of numbers that the census could not add up.

    def value(self, name: str) -> str:
        """SQL for the column in its type."""
        need = self.request.need(name)
        if need is Need.CATEGORY:
            return self._declared_category(name)
        if self.cells.types[name] != "VARCHAR":
            return identifier(name)
        if need is Need.NONE:
            return self._unused(name)
        kind = "BOOLEAN" if self._is_yes_or_no(name) else self._plain_type(name, Shape.MARKER)
        return f"TRY_CAST({identifier(name)} AS {kind})" if kind else self._used(name, need)

    def _unused(self, name: str) -> str:
        if self.request.others is not Others.TYPED:
            return identifier(name)
        if kind := self._plain_type(name, Shape(0)):
            return f"TRY_CAST({identifier(name)} AS {kind})"
        if self._is_within(name, Shape.OTHER_DATE):
            with contextlib.suppress(DuckclustError):
                return self._dates(name)
        return identifier(name)

    def _used(self, name: str, need: Need) -> str:
        if need < Need.ANY and self._is_within(name, _TIDY):
            return identifier(name)
        seen = self._spelling(name)
        if need is not Need.NUMBER and self._is_category(seen):
            return self._category(name, seen, need)
        try:
            if need is not Need.NUMBER and seen.dates and seen.dates == seen.strays and not seen.numbers:
                return self._dates(name)
            if need is not Need.NUMBER and seen.twins and not self.request.decimal:
                seen.require_quantities(name, self.request.cures)
            seen.require_numbers(name, self.request.cures)
        except DuckclustError:
            if self.request.settle:
                raise
            # It may be a key, or named as a category. If it is not, the engine refuses it for the same cause.
            return identifier(name) if need is Need.IF_NUMERIC else levels.tidy(name, seen.values)
        return self._numbers(name, seen, need)

    def _category(self, name: str, seen: Spelling, need: Need) -> str:
        if need is Need.IF_NUMERIC:
            return self._unused(name)
        if need is Need.ANY:
            levels.refuse_near_twins(name, seen.values, self.request.cures)
        if need is Need.MAYBE and seen.values == {"NA"}:  # A batch from one region, if the model knows it as one.
            return identifier(name)
        return identifier(name) if self._is_within(name, _TIDY) else levels.tidy(name, seen.values)

    def _numbers(self, name: str, seen: Spelling, need: Need) -> str:
        if self._is_for_the_engine(name, seen):
            return identifier(name)
        self.respelled.append(name)
        if self._are_integers(seen):
            return f"TRY_CAST({trimmed(name)} AS BIGINT)"
        if need < Need.ANY and all(map(_CODE.fullmatch, seen.numbers)):  # It may only be passing through.
            return identifier(name)
        return _as_numbers(identifier(name), seen, marks.choose(self.look, self.cells, name, seen, self.request))

    def _is_for_the_engine(self, name: str, seen: Spelling) -> bool:
        """Whether numbers stay text, so that a model stores their decimal comma, or reads them by the one it stored."""
        if self.request.need(name) is Need.MAYBE:
            return seen.doubtful_separator == "." and len(seen.numbers) < _FEW_NUMBERS and self.cells.delimiter != ";"
        return self.request.for_a_model and seen.marks == [","]

    def _is_category(self, seen: Spelling) -> bool:
        """As in the engine, but that a text file has no other way to write an integer than as digits."""
        only_digits = bool(seen.numbers) and seen.are_digits and not seen.strays and not seen.codes
        if only_digits and (self.cells.loose or seen.markers):
            return not self._are_integers(seen)
        return seen.is_category

    def _are_integers(self, seen: Spelling) -> bool:
        return seen.are_digits and "short" not in seen.misfits

    def _is_yes_or_no(self, name: str) -> bool:
        """A column of `F` alone is more likely a sex."""
        if not self._is_within(name, Shape.YES_NO | Shape.TRUE_FALSE | Shape.MARKER):
            return False
        return Shape.YES_NO in self.shapes[name] and {word.lower() for word in self._spelling(name).words} != {"f"}

    def _plain_type(self, name: str, allowed: Shape) -> str | None:
        """The type to which a plain cast takes every value, if one does and leaves no doubt."""
        if not self.shapes.get(name, Shape(0)) & ~allowed:
            return None
        kind = next((kind for kind, shapes in _LOSSLESS.items() if self._is_within(name, shapes | allowed)), None)
        return None if kind == "DOUBLE" and self._is_doubtful_decimal(name) else kind

    def _is_doubtful_decimal(self, name: str) -> bool:
        """Whether its points may separate thousands, or the parts of a grade."""
        shapes = self.shapes[name]
        if Shape.DECIMAL in shapes and Shape.SURE_POINT not in shapes:
            if self._is_for_the_engine(name, self._spelling(name)):
                return True
            try:
                return marks.choose(self.look, self.cells, name, self._spelling(name), self.request) != "."
            except DuckclustError:
                return True
        return Shape.ZERO_LAST in shapes and Shape.ZERO_FIRST not in shapes and bool(self._spelling(name).twins)

    def _is_within(self, name: str, shapes: Shape) -> bool:
        return bool(self.shapes.get(name)) and self.shapes[name] in shapes

    def _dates(self, name: str) -> str:
        return dates.read(self.look, self.cells.sql, name, self.request)

    def _declared_category(self, name: str) -> str:
        """Codes keep the order of their numbers, in which 9 comes before 10."""
        kind, column = self.cells.types[name], identifier(name)
        if kind.startswith("ENUM"):
            return column
        text = rf"regexp_replace({column}::VARCHAR, '\.0$', '')"
        if kind == "VARCHAR":
            text = levels.tidy(name, self._spelling(name).values)
        elif kind in ("DOUBLE", "FLOAT"):
            text = f"CASE WHEN isfinite({column}) THEN {text} END"
        distinct = f"SELECT DISTINCT {text} AS v FROM {self.cells.sql} WHERE {text} IS NOT NULL"
        in_order = f"{distinct} ORDER BY TRY_CAST(v AS DOUBLE), v LIMIT {_MOST_ENUM_LEVELS + 1}"
        found = [level for (level,) in self.look.rows(in_order)]
        return levels.as_enum(text, found) if 0 < len(found) <= _MOST_ENUM_LEVELS else text

    def _spelling(self, name: str) -> Spelling:
        """One pass serves every column that is likely to ask."""
        known: dict[str, Spelling] = self.look.remember(("spellings", self.cells.sql), dict)
        if name not in known:
            names = [own for own in self.cells.types if own == name or (own not in known and self._may_ask(own))]
            found = dict.fromkeys(names, Spelling())
            query = f"SELECT {', '.join(map(identifier, names))} FROM {self.cells.sql}"
            for batch in self.look.con.sql(query).to_arrow_reader(_BATCH_CELLS // len(names)):
                for own, texts in zip(names, batch.columns, strict=True):
                    found[own] |= text_numbers.inspect_all(texts)
            known |= found
        return known[name]

    def _may_ask(self, name: str) -> bool:
        shapes, need = self.shapes.get(name, Shape(0)), self.request.need(name)
        if self._is_within(name, NUMBERS | Shape.MARKER):
            maybe_grades = Shape.ZERO_LAST in shapes and Shape.ZERO_FIRST not in shapes
            is_typed = need > Need.NONE or self.request.others is Others.TYPED
            return is_typed and Shape.DECIMAL in shapes and (maybe_grades or Shape.SURE_POINT not in shapes)
        if self._is_within(name, _TIDY):
            return need >= Need.ANY and Shape.WORDS in shapes
        return need > Need.NONE and bool(shapes & (Shape.OTHER | Shape.DECIMAL_COMMA | Shape.WORDS))


def _as_numbers(column: str, seen: Spelling, mark: str) -> str:
    """Every value is a number or missing. Most need only a cast without their unit and separators, which is quick."""
    in_full, bare = text_numbers.sql(column, mark), column
    if any(map(_NOT_FINITE.search, seen.markers)):  # A cast would take them for numbers.
        return in_full
    spacers = set("".join(seen.numbers)) & set(grammar.SPACERS)  # One that is missed here only fails the cast.
    for sign in ["," if mark == "." else ".", *sorted(spacers), *sorted(seen.units - {""})]:
        bare = f"replace({bare}, {literal(sign)}, '')"
    pointed = bare if mark == "." else f"replace({bare}, {literal(mark)}, '.')"
    return f"coalesce(TRY_CAST({pointed} AS DOUBLE), {in_full})"
