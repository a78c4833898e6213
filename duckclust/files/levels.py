"""The levels of a category in a file: which of them are missing values, and which are one level misspelt."""

import re
import unicodedata
from collections.abc import Collection

from duckclust.errors import DuckclustError
from duckclust.files.look import trimmed
from duckclust.files.request import Cures
from duckclust.sqltext import identifier, literal

_BLANKS = {"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"}
_TIDY = "[!-~]([ -~]*[!-~])?"  # ASCII without padding. Matching it is several times quicker than trimming.
_PLACE = re.compile(r"[A-Z]{2,5}|(?i:asia.*|europe.*|africa|oceania|(latin|south) america|middle east)")


def tidy(name: str, levels: Collection[str]) -> str:
    """SQL for the column without padding, in one Unicode form, and with NULL for a missing value."""
    column, blanks = identifier(name), ", ".join(map(literal, sorted(_blanks(levels))))
    text = f"if(regexp_full_match({column}, {literal(_TIDY)}), {column}, nfc_normalize({trimmed(name)}))"
    return f"CASE WHEN {text} NOT IN ({blanks}) THEN {text} END"


def refuse_near_twins(name: str, levels: Collection[str], cures: Cures) -> None:
    """Levels that differ only in case, width or a full stop were typed for one."""
    first: dict[str, str] = {}
    for level in sorted({unicodedata.normalize("NFC", level) for level in levels} - _blanks(levels)):
        twin = first.setdefault(unicodedata.normalize("NFKC", level).casefold().strip(" .\0"), level)
        if twin != level:
            raise DuckclustError(
                f"column {name!r} has both {twin!r} and {level!r}. Spell them alike, or {cures.keep_levels(name)} "
                "to keep both."
            )


def as_enum(value: str, levels: Collection[str]) -> str:
    return f"CAST({value} AS ENUM({', '.join(map(literal, levels))}))"


def _blanks(levels: Collection[str]) -> set[str]:
    """Beside `EU` or `Asia`, `NA` is a place."""
    return _BLANKS - {"NA"} if any(map(_PLACE.fullmatch, set(levels) - _BLANKS)) else _BLANKS
