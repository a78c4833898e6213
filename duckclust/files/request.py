"""What a caller wants from a file, and how its user can settle a doubt."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from duckclust.design import cures
from duckclust.errors import DuckclustError, listing, suggest
from duckclust.sqltext import fold, literal


class Need(enum.IntEnum):
    """How a call uses a column. From `ANY` on, the user has named it."""

    NONE = enum.auto()
    IF_NUMERIC = enum.auto()  # Features are left out.
    MAYBE = enum.auto()  # A stored model may name it.
    ANY = enum.auto()
    NUMBER = enum.auto()
    CATEGORY = enum.auto()


class Others(enum.Enum):
    """What becomes of the columns that a call does not use."""

    UNREAD = enum.auto()  # The result does not show them, so their types do not matter.
    TYPED = enum.auto()  # They get a type if it loses nothing.
    VERBATIM = enum.auto()  # They go to a text file again.


class Cures(cures.Cures):
    """For a file that is a source in SQL."""

    def choose_mark(self, column: str) -> str:
        return (
            "say which in a CTE, with read_csv(..., decimal_separator := ',', thousands := '.') "
            "or read_csv(..., decimal_separator := '.', thousands := ',')"
        )

    def order_dates(self, column: str) -> str:
        return self.as_dates(column)

    def keep_levels(self, column: str) -> str:
        return "read the file with read_csv in a CTE"

    def drop_totals(self) -> str:
        return "Remove it, or read the file in a CTE, where WHERE can leave it out"

    def name_text_encoding(self) -> str:
        return "Save it as UTF-8, or read it in a CTE with read_csv(..., encoding := 'latin-1') or 'utf-16'"

    def name_label_encoding(self) -> str:
        return "Save it as Unicode, or pass the DataFrame that pyreadstat reads with encoding='cp949' or the like"

    def choose_sheet(self) -> str:
        return "read_xlsx(..., sheet := ...) in a CTE reads one of them"


@dataclass(frozen=True)
class Request:
    need: Callable[[str], Need]  # Of a column, by its name.
    named: tuple[str, ...] = ()  # The columns and terms that the user wrote.
    others: Others = Others.TYPED
    cures: Cures = field(default_factory=Cures)
    settle: bool = False  # Whether a used column must leave with its last type. If not, the engine judges its text.
    for_a_model: bool = False  # Whether the result is a model that will score other rows.
    missing: Mapping[str | None, list[str]] = field(default_factory=dict)  # Codes by column; None is every used one.
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    encoding: str | None = None  # Of a Stata, SPSS or SAS file.

    def names(self, column: str) -> bool:
        return bool(column) and self.need(column) >= Need.ANY

    def reads(self, column: str) -> bool:
        return self.others is not Others.UNREAD or self.need(column) > Need.NONE

    def without_codes(self, column: str, value: str) -> str:
        """`value`, or NULL where it is one of this column's missing codes. `99` also stands for `99.0`."""
        given = [code for name, codes in self.missing.items() if name is None or same(name, column) for code in codes]
        if not given or self.need(column) is Need.NONE:
            return value
        codes, text = literal([code.strip().lower() for code in given]), f"lower(trim({value}::VARCHAR))"
        is_number = f"list_contains(TRY_CAST({codes} AS DOUBLE[]), TRY_CAST({text} AS DOUBLE))"
        return f"CASE WHEN list_contains({codes}, {text}) OR {is_number} THEN NULL ELSE {value} END"


def same(name: str, other: str) -> bool:
    return fold(name.strip()) == fold(other.strip())


def resolve(name: str, known: list[str], place: str, noun: str = "column") -> str:
    """A name as the file spells it, which may differ in case or padding."""
    for spelled in known:
        if same(spelled, name):
            return spelled
    raise DuckclustError(f"{place} has no {noun} {name!r}.{suggest(name, known) or f' It has {listing(known)}.'}")
