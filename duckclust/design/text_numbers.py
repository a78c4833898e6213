"""Decides from a whole text column whether it holds numbers, and reads them if their spelling leaves no doubt.

One more row can turn an answer into a refusal. It makes numbers of a category only if it is itself proof, as `2.5` is.
"""

import functools
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.arrays import Floats
from duckclust.design import arrow
from duckclust.design import number_grammar as grammar
from duckclust.design.cures import IN_A_TABLE, Cures
from duckclust.design.forms import Texts
from duckclust.errors import DuckclustError
from duckclust.sqltext import literal

_ENOUGH = 100  # Distinct words that make a category, whatever else the column holds.
_KEPT = 1_000  # Distinct values of each kind. The first in sort order are kept, so the parts' order cannot matter.
_FEW_MEASURES = 12  # Up to this many values such as `2 years` are levels.

_NUMBER = f"{grammar.number('.')}|{grammar.number(',')}"
_MEASURE = rf"^\p{{Sc}}?[+-]?\d[\d.,{grammar.SPACERS}]*(\s[\pL\p{{Sc}}]+|[\p{{Ll}}\p{{Lo}}\p{{Sc}}KM]+)[./\pL]*$"
_NOT_A_UNIT = rf"[eE][+-]?\d+|[\d.,()+\x{{2212}}{grammar.PADDING}{grammar.SPACERS}-]+"
_STYLES = {
    "digits": r"^\d+$",
    "short": r"^\D*(\d{0,18}\D+)*\d{0,18}$",  # Longer runs of digits are identifiers.
    "outline": r"^\d+(\.[1-9]\d*)?$",  # As grades and sections are numbered.
    "unpadded": r"^([^.]*|.*[^0])$",  # No fraction ends in 0.
    "no hundreds": r"^(.{0,2}|.{4,}|.*\D.*)$",
    "pointless": r"^[^.]*$",
    "commaless": r"^[^,]*$",
    ".": grammar.number("."),
    ",": grammar.number(","),
}


@dataclass(frozen=True)
class Spelling:
    """What a column's distinct values look like. Parts of a column combine with `|`."""

    words: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    dates: frozenset[str] = frozenset()
    measures: frozenset[str] = frozenset()  # Numbers with a unit that is no currency: `12 years`, `35k`.
    markers: frozenset[str] = frozenset()  # `NA` and the like, but not the empty text.
    codes: frozenset[str] = frozenset()  # Digits with a leading zero.
    units: frozenset[str] = frozenset()  # The numbers' currencies, `%`, and the empty text for neither.
    misfits: dict[str, str] = field(default_factory=dict)  # For each style, the least number that breaks it.

    def __or__(self, other: "Spelling") -> "Spelling":
        both = [*self.misfits.items(), *other.misfits.items()]
        kinds = {name: values | getattr(other, name) for name, values in vars(self).items() if name != "misfits"}
        least = {name: frozenset(sorted(values)[:_KEPT]) for name, values in kinds.items()}
        return Spelling(**least, misfits=dict(sorted(both, reverse=True)))

    @property
    def is_category(self) -> bool:
        """Digits alone are labels. Numbers or dates with a few stray words are not: `decimal_mark` refuses them."""
        labels = len(self.words) + (len(self.measures) if len(self.measures) <= _FEW_MEASURES else 0)
        if len(self.words) >= _ENOUGH:
            return True
        if labels < max(len(self.dates), len(self.measures)):
            return False
        if not self.numbers or (self.codes and self.are_digits):
            return True
        if labels:
            return labels >= len(self.numbers) + (0 if self.are_digits else 1)
        return self.are_digits and not self.markers

    @property
    def are_digits(self) -> bool:
        """Whether no number has a sign, a mark or a unit."""
        return "digits" not in self.misfits

    @property
    def strays(self) -> frozenset[str]:
        """The values that are neither numbers nor missing."""
        return self.words | self.measures | self.dates

    @property
    def values(self) -> frozenset[str]:
        """All of them, or the first thousand of each kind."""
        return self.numbers | self.markers | self.strays

    @property
    def currencies(self) -> frozenset[str]:
        return self.units - {"", "%"}

    @property
    def marks(self) -> list[str]:
        """The decimal marks with which every number can be read."""
        return [mark for mark in ".," if mark not in self.misfits]

    @property
    def doubtful_separator(self) -> str:
        """The point or comma of numbers that both marks can read, to different values."""
        if len(self.marks) < 2:
            return ""
        return "," if "commaless" in self.misfits else "." if "pointless" in self.misfits else ""

    @property
    def hints_at_point_thousands(self) -> bool:
        """Money has no third decimal, and no format of decimals writes both `900` and `1.100`."""
        mixed = "unpadded" in self.misfits and "no hundreds" in self.misfits
        return self.doubtful_separator == "." and (mixed or not self.currencies <= set("$£"))

    @property
    def twins(self) -> tuple[str, ...]:
        """Two grades such as `1.1` and `1.10`, which would merge as numbers."""
        padded = [] if "outline" in self.misfits else [n for n in self.numbers if "." in n and n.endswith("0")]
        return min(((n.rstrip("0"), n) for n in padded if n.rstrip("0") in self.numbers), default=())

    def require_quantities(self, column: str, cures: Cures = IN_A_TABLE) -> None:
        """For a feature, which could be a category: refuses numbers that may as well be codes."""
        if self.strays:
            return
        if self.twins:
            doubt = f"has both {self.twins[0]!r} and {self.twins[1]!r}, which are one number"
        elif self.are_digits and self.markers:
            doubt = f"is text with digits and {min(self.markers)!r}, so it may hold codes or quantities"
        else:
            return
        raise DuckclustError(
            f"column {column!r} {doubt}. For numbers, {cures.as_numbers(column)}; "
            f"for a category, {cures.as_category(column)}."
        )

    def decimal_mark(self, column: str, cures: Cures = IN_A_TABLE) -> str:
        self.require_numbers(column, cures)
        separator = self.doubtful_separator
        if not separator:
            return self.marks[0]
        if separator == "." and not (self.currencies or self.hints_at_point_thousands):
            return "."
        if self.currencies and (separator == "," or self.currencies.isdisjoint("$£")):  # `$12.345` may be a rate.
            return "." if separator == "," else ","
        raise self.ambiguity(column, cures)

    def ambiguity(self, column: str, cures: Cures) -> DuckclustError:
        name, style = ("comma", "commaless") if self.doubtful_separator == "," else ("point", "pointless")
        return DuckclustError(
            f"in column {column!r}, {self.misfits[style]!r} could have a decimal {name} or a thousands separator: "
            f"{cures.choose_mark(column)}."
        )

    def require_mark(self, column: str, mark: str, cures: Cures = IN_A_TABLE) -> None:
        """Refuses texts that `read` would lose, given a mark that was settled on other rows."""
        self.require_numbers(column, cures)
        if mark in self.misfits:
            raise DuckclustError(
                f"column {column!r} is read with the decimal mark {mark!r}, but has {self.misfits[mark]!r}: "
                f"{cures.respell(column)}."
            )

    def require_numbers(self, column: str, cures: Cures) -> None:
        """Refuses a column that no decimal mark can read."""
        otherwise = f"for a category, {cures.as_category(column)}"
        if len(self.dates) > len(self.words | self.measures | self.numbers):
            problem = f"has dates as text, such as {min(self.dates)!r}. For dates, {cures.as_dates(column)}"
            raise DuckclustError(f"column {column!r} {problem}; {otherwise}.")
        if len(self.measures) > len(self.numbers):
            problem = f"has numbers with a unit, such as {min(self.measures)!r}. For numbers, remove the unit"
            raise DuckclustError(f"column {column!r} {problem}; {otherwise}.")
        if self.strays:
            word = min(self.strays)
            if not self.numbers:
                raise DuckclustError(f"column {column!r} must hold numbers, but has text such as {word!r}.")
            problem = f"mixes numbers with text such as {word!r}. If that is a missing value"
            raise DuckclustError(f"column {column!r} {problem}, {cures.as_missing(column, word)}; {otherwise}.")
        units = sorted(self.units if "%" in self.units else self.units - {""})
        if len(units) > 1:
            shown = " and ".join(repr(unit) if unit else "none" for unit in units[:2])
            raise DuckclustError(f"column {column!r} mixes units: {shown}. Convert its values to one.")
        if not self.marks:
            raise DuckclustError(
                f"column {column!r} mixes decimal marks, as in {self.misfits[',']!r} and {self.misfits['.']!r}: "
                f"{cures.respell(column)}."
            )


def inspect(texts: pa.Array) -> Spelling:
    """The first values usually show that a column is words, which spares a look at the rest."""
    if len(texts) <= _ENOUGH:
        return _inspect_few(frozenset(texts.to_pylist()))
    head = inspect_all(texts.slice(0, 1024))
    return head if len(texts) <= 1024 or len(head.words) >= _ENOUGH else inspect_all(texts)


@functools.lru_cache(64)
def _inspect_few(texts: frozenset[str | None]) -> Spelling:
    """Every shard of a category has the same levels."""
    return inspect_all(arrow.from_texts(texts))


def is_plainly_words(some: pa.Array) -> bool:
    """Whether these values make the column a category whatever the others are."""
    return len(inspect_all(some[: 4 * _ENOUGH]).words) >= _ENOUGH


def read(texts: pa.Array, mark: str) -> Floats:
    """NaN for a text that is no number with this decimal mark. `sql` takes the same steps."""
    given = Texts.of(texts)
    known = given.match(grammar.number(mark))
    numbers = given.where(known)
    digits = pc.utf8_trim(numbers.values, grammar.AFFIXES)
    for separator in set(grammar.separators(mark)).intersection("".join(numbers.distinct_forms().to_pylist())):
        digits = pc.replace_substring(digits, separator, "")
    sizes = arrow.raw(pc.replace_substring(digits, mark, ".").cast(pa.float64()))
    out = np.full(len(texts), np.nan)
    out[known] = np.where(numbers.match(grammar.NEGATIVE), -sizes, sizes)
    return out


def sql(expression: str, mark: str) -> str:
    """What `read` gives, with NULL for NaN, in SQL that sqlglot can translate. `expression` is text."""
    trimmed = f"TRIM({expression}, {literal(grammar.AFFIXES)})"
    digits = f"TRANSLATE({trimmed}, {literal(mark + grammar.separators(mark))}, '.')"
    sign = f"CASE WHEN REGEXP_MATCHES({expression}, {literal(grammar.NEGATIVE)}) THEN -1 ELSE 1 END"
    is_number = f"REGEXP_MATCHES({expression}, {literal(grammar.number(mark))})"
    return f"CASE WHEN {is_number} THEN {sign} * CAST({digits} AS DOUBLE) END"


def inspect_all(texts: pa.Array) -> Spelling:
    markers, rest = Texts.of(pc.utf8_trim(pc.unique(texts).drop_null(), grammar.PADDING)).partition(grammar.MISSING)
    if not rest.match("[0-9]").any():  # Compiling the patterns below takes longer than a small fit does.
        return Spelling(words=_least(rest.values), markers=_least(markers.values) - {""})
    numbers, rest = rest.partition(_NUMBER)
    dates, rest = rest.partition(grammar.DATE)
    measures, words = rest.partition(_MEASURE)
    misfits = {style: numbers.where(~numbers.match(pattern)).values for style, pattern in _STYLES.items()}
    return Spelling(
        words=_least(words.values),
        numbers=_least(numbers.values),
        dates=_least(dates.values),
        measures=_least(measures.values),
        markers=_least(markers.values) - {""},
        codes=_least(numbers.where(numbers.match(r"^0\d+$")).values),
        units=_least(pc.replace_substring_regex(numbers.distinct_forms(), _NOT_A_UNIT, "")),
        misfits={style: pc.min(found).as_py() for style, found in misfits.items() if len(found)},
    )


def _least(values: pa.Array) -> frozenset[str]:
    distinct = pc.unique(values)
    return frozenset(
        (distinct.take(pc.bottom_k_unstable(distinct, _KEPT)) if len(distinct) > _KEPT else distinct).to_pylist()
    )
