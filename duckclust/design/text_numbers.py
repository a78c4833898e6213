"""Decides whether a text column holds numbers, and reads them if their spelling leaves no doubt."""

import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.arrays import Floats
from duckclust.design import arrow
from duckclust.errors import DuckclustError

MISSING = r"(?i)^(|na|n/a|n\.a\.|#n/a|nan|null|none|\.{1,3}|-{1,2}|\?|[+-]?inf(inity)?)$"

_BLANK_LEVELS = {"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
_SPACERS = " '\u2019\u00a0\u202f"  # Thousands separators that cannot be decimal marks.
_CHOOSE = "read_csv(..., decimal_separator := ',') or read_csv(..., thousands := ',')"
_ENOUGH = 100  # Distinct words or numbers past which more of them say nothing new.


def _number(mark: str, groupers: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{groupers}]\d{{3}})+|" if groupers else ""
    return rf"[+-]?(({grouped}\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"


_STYLES = {
    "digits": r"\d+",
    "plain": _number(".", ""),
    ".": _number(".", "," + _SPACERS),
    ",": _number(",", "." + _SPACERS),
}
_NUMBER_LIKE = (
    rf"^[(\-\x{{2212}}]?\p{{Sc}}?\s?({_STYLES['.']}|{_STYLES[',']}|\d+(,\d\d)+,\d{{3}}[.\d]*)\s?[\p{{Sc}}%)]?$"
)


@dataclass(frozen=True)
class Spelling:
    """What a column's distinct values look like. Parts of a column combine with `|`."""

    words: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    misfits: dict[str, str] = field(default_factory=dict)  # For each style, a number that breaks it.
    markers: bool = False  # Whether it has `NA` or the like.
    codes: bool = False  # Whether it has digits with a leading zero.

    def __or__(self, other: "Spelling") -> "Spelling":
        words, numbers = _some(self.words | other.words), _some(self.numbers | other.numbers)
        return Spelling(
            words, numbers, other.misfits | self.misfits, self.markers or other.markers, self.codes or other.codes
        )

    @property
    def is_category(self) -> bool:
        """Digits alone are labels. Numbers with a few stray words are not: `decimal_mark` refuses them."""
        decimals = "digits" in self.misfits
        if not self.numbers or (self.codes and not decimals):
            return True
        if self.words:
            return len(self.words) >= min(len(self.numbers) + decimals, _ENOUGH)
        return not (decimals or self.markers)

    def decimal_mark(self, column: str, choose: str = _CHOOSE) -> str:
        """`choose` tells the user how to settle an ambiguous spelling."""
        cure = f"Convert the column first, as with TRY_CAST({_identifier(column)} AS DOUBLE)"
        if self.words:
            kind = "mixes numbers with text" if self.numbers else "must hold numbers, but has text"
            other = "; to use it as categories, cast it to an ENUM" if self.numbers else ""
            raise DuckclustError(f"column {column!r} {kind} such as {min(self.words)!r}. {cure}{other}.")
        marks = [mark for mark in ".," if mark not in self.misfits]
        if "plain" not in self.misfits:
            return "."
        if len(marks) == 1:
            return marks[0]
        if marks:
            raise DuckclustError(
                f"column {column!r} is text, and {self.misfits['plain']!r} could have a decimal comma or a thousands "
                f"separator. Say which, with {choose}."
            )
        examples = " and ".join(repr(value) for value in sorted({self.misfits["."], self.misfits[","]}))
        raise DuckclustError(
            f"column {column!r} is text, with numbers in a mixed or decorated spelling, such as {examples}. "
            f"{cure}, after replace() has removed any symbols."
        )


def survey(texts: pa.Array) -> Spelling:
    """The first values usually show that a column is words, which spares a look at the rest."""
    head = _look(pc.unique(texts.slice(0, 1024)))
    return head if len(texts) <= 1024 or len(head.words) >= _ENOUGH else _look(pc.unique(texts))


def is_plainly_words(some: pa.Array) -> bool:
    """Whether these values make the column a category whatever the others are."""
    return len(_look(pc.unique(some[: 4 * _ENOUGH])).words) >= _ENOUGH


def missing_levels(levels: list[str]) -> list[str]:
    """The levels of a text file's category that stand for a missing value. Beside `EU` and `APAC`, `NA` is a place."""
    blanks = [level for level in levels if level.strip() in _BLANK_LEVELS]
    others = [level for level in levels if level not in blanks]
    if others and all(re.fullmatch("[A-Z]{2,5}", level) for level in others):
        return [level for level in blanks if level != "NA"]
    return blanks


def refuse_near_twins(column: str, levels: list[str], cure: str = "") -> None:
    """In a typed file, levels that differ only in case, padding or Unicode form are one level misspelt."""
    first: dict[str, str] = {}
    for level in sorted(levels):
        twin = first.setdefault(unicodedata.normalize("NFKC", level).casefold().strip(" .\t\r\n\0"), level)
        if twin != level:
            shown = ascii if unicodedata.normalize("NFC", twin) == unicodedata.normalize("NFC", level) else repr
            raise DuckclustError(
                f"column {column!r} has both {shown(twin)} and {shown(level)}. Spell them alike{cure}."
            )


def read(texts: pa.Array, mark: str) -> Floats:
    """The numbers of a column that `decimal_mark` accepted."""
    texts = pc.utf8_trim_whitespace(texts)
    known = arrow.filled(pc.match_substring_regex(texts, MISSING).cast(pa.uint8()), 1) == 0
    digits = pc.replace_substring_regex(
        texts.take(arrow.from_numpy(np.flatnonzero(known))), rf"^\+|[^\d{mark}eE+-]", ""
    )
    out = np.full(len(texts), np.nan)
    out[known] = arrow.raw(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    return out


def _look(values: pa.Array) -> Spelling:
    values = pc.utf8_trim_whitespace(values.drop_null())
    numbers, rest = _partition(values, _NUMBER_LIKE)
    markers, words = _partition(rest, MISSING)
    misfits = {style: _partition(numbers, f"^({pattern})$")[1] for style, pattern in _STYLES.items() if len(numbers)}
    return Spelling(
        frozenset(pc.unique(words)[:_ENOUGH].to_pylist()),
        frozenset(pc.unique(numbers)[:_ENOUGH].to_pylist()),
        {style: found[0].as_py() for style, found in misfits.items() if len(found)},
        markers=len(markers) > 0,
        codes=len(_partition(numbers, r"^0\d+$")[0]) > 0,
    )


def _partition(values: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array]:
    if not len(values):
        return values, values
    matches = pc.match_substring_regex(values, pattern)
    return values.filter(matches), values.filter(pc.invert(matches))


def _some(values: frozenset[str]) -> frozenset[str]:
    return frozenset(sorted(values)[:_ENOUGH])


def _identifier(column: str) -> str:
    return column if column.isidentifier() else "the column"
