"""One pass over a whole table of text: what kinds of row it has, and what shapes of value each column has."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from duckclust.design import number_grammar as grammar
from duckclust.files.look import Cells, Look
from duckclust.files.request import Request
from duckclust.sqltext import identifier, literal


class Kind(enum.IntEnum):
    DATA = 0
    BLANK = 1
    NOTE = 2
    LONE = 3  # Only the first cell is filled.
    TOTAL = 4  # By its label alone, like MEAN.
    MEAN = 5


class Shape(enum.IntFlag):
    WHOLE = enum.auto()
    DECIMAL = enum.auto()
    NOT_FINITE = enum.auto()
    MARKER = enum.auto()
    TRUE_FALSE = enum.auto()
    YES_NO = enum.auto()
    DAY = enum.auto()
    MOMENT = enum.auto()
    ZONED_MOMENT = enum.auto()
    TIME = enum.auto()
    OTHER_DATE = enum.auto()
    DECIMAL_COMMA = enum.auto()  # And the comma cannot separate thousands.
    WORDS = enum.auto()
    OTHER = enum.auto()
    # What else is true of a DECIMAL.
    SURE_POINT = enum.auto()  # Its point cannot separate thousands.
    ZERO_FIRST = enum.auto()  # `1.05`, which is no grade.
    ZERO_LAST = enum.auto()  # `1.10`, which may be one.


NUMBERS = Shape.WHOLE | Shape.NOT_FINITE | Shape.DECIMAL | Shape.SURE_POINT | Shape.ZERO_FIRST | Shape.ZERO_LAST

_DAY, _TIME = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_TOTAL = (
    r"(\pL+ )?(sub-?)?totals?( [^\x1f]*)?|sum|summe|gesamt(summe)?|totaal|totale|итого|합계|총계|소계|계|合計|合计|总计"
)
_MEAN = "average|avg|mean|mittelwert|durchschnitt|moyenne|평균|平均"
_NOTE = r"(?i)^(# |```|\*+ |(sources?|notes?) ?:)"
_CELL = r"(^|\x1f) *(?i:{})[ :]*($|\x1f)"
_BLANK = r"^[\s\pZ\x1f=_-]*$"
_WHOLE = r"-?(0|[1-9]\d{0,17})"
_DECIMAL = r"-?((0|[1-9]\d{0,17})?\.\d{1,24}([eE][+-]?\d{1,3})?|\d[eE][+-]\d{1,3})"
_TIDY_WORDS = "[A-Za-z가-힣]([ -/:-~가-힣]*[!-/:-~가-힣])?"  # Without digits, padding or loose accents.


@dataclass(frozen=True)
class Tally:
    """Of the rows of one kind."""

    rows: int
    shapes: dict[str, Shape]
    halves: set[str]  # The columns of plain numbers whose greatest is about half of their sum.


def take(look: Look, cells: Cells, request: Request) -> dict[Kind, Tally]:
    first = next(iter(cells.types))
    names = [name for name in cells.types if name == first or name in cells.nameless or request.reads(name)]
    values = by_value(cells, (request.without_codes(name, identifier(name)) for name in names))
    shaped = f"SELECT *, {_shape('text')} AS shape FROM {values}"
    number = f"CASE WHEN shape & {Shape.WHOLE | Shape.DECIMAL:d} > 0 THEN TRY_CAST(text AS DOUBLE) END"
    is_half = f"abs(2 * max({number}) / sum({number}) - 1) < 0.01"
    query = f"SELECT kind, place::INT, count(*), bit_or(shape), {is_half} FROM ({shaped}) GROUP BY kind, place"
    tallies: dict[Kind, Tally] = {}
    for code, place, count, shapes, halved in look.rows(query):
        tally = tallies.setdefault(Kind(code), Tally(count, {}, set()))
        tally.shapes[names[place]] = Shape(shapes)
        if halved:
            tally.halves.add(names[place])
    return tallies


def by_value(cells: Cells, texts: Iterable[str]) -> str:
    """A row for each value: its `text`, its column's `place` and its row's `kind`.

    DuckDB then compiles a pattern once, and not for each column of a wide file.
    """
    columns = ", ".join(f'{text} AS "{place}"' for place, text in enumerate(texts))
    rows = f"(SELECT {kind(cells)} AS kind, {columns} FROM {cells.sql})"
    return f"{rows} UNPIVOT INCLUDE NULLS (text FOR place IN (* EXCLUDE (kind)))"


def kind(cells: Cells) -> str:
    """SQL for a row's `Kind`. In a table of one column, a blank row is a missing value."""
    columns = list(map(identifier, cells.types))
    if len(columns) == 1:
        return f"{Kind.DATA:d}"
    row = f"concat_ws(chr(31), {', '.join(columns)})"
    patterns = {Kind.BLANK: _BLANK, Kind.TOTAL: _CELL.format(_TOTAL), Kind.MEAN: _CELL.format(_MEAN)}
    is_plain = f"{columns[-1]} IS NOT NULL AND NOT regexp_matches({row}, {literal('|'.join(patterns.values()))})"
    return _first_of(
        (is_plain, Kind.DATA),  # Nearly every row stops here.
        *((f"regexp_matches({row}, {literal(pattern)})", code) for code, pattern in patterns.items()),
        (f"regexp_matches({row}, {literal(_NOTE)})", Kind.NOTE),
        (f"{row} = {columns[0]}", Kind.LONE),
        otherwise=Kind.DATA,
    )


def _shape(text: str) -> str:
    """The commonest shapes come first, since each test costs as much as reading the value did."""

    def matches(pattern: str) -> str:
        return f"regexp_full_match({text}, {literal(pattern)})"

    details = {
        Shape.SURE_POINT: f"{text} NOT LIKE '%.___' OR {text} LIKE '0.%' OR strlen({text}) > 8",
        Shape.ZERO_FIRST: f"contains({text}, '.0')",
        Shape.ZERO_LAST: f"suffix({text}, '0')",
    }
    decimal = f"{Shape.DECIMAL:d}" + "".join(f" + if({test}, {shape:d}, 0)" for shape, test in details.items())
    reserved = _first_of(
        (matches("(?i)true|false"), Shape.TRUE_FALSE),
        (matches("(?i)yes|no|t|f"), Shape.YES_NO),
        (matches("(?i)nan|-?inf(inity)?"), Shape.NOT_FINITE),
        otherwise=Shape.MARKER,
    )
    is_time = f"TRY_CAST({text} AS TIMESTAMP) IS NOT NULL"
    return _first_of(
        (f"{text} IS NULL", 0),
        (f"{text} < 'A' AND {matches(_WHOLE)}", Shape.WHOLE),
        (f"{text} < 'A' AND {matches(_DECIMAL)}", decimal),
        (matches(f"{grammar.MISSING}|(?i:true|false|yes|no|t|f)"), reserved),
        (matches(_TIDY_WORDS), Shape.WORDS),
        (f"{matches(_DAY)} AND {is_time}", Shape.DAY),
        (f"{matches(f'{_DAY}[ T]{_TIME}')} AND {is_time}", Shape.MOMENT),
        (f"{matches(f'{_DAY}[ T]{_TIME}(Z|[+-][0-9:]+)')} AND {is_time}", Shape.ZONED_MOMENT),
        (f"{matches(_TIME)} AND {text} < '24'", Shape.TIME),
        (matches(grammar.DATE), Shape.OTHER_DATE),
        (matches(r"-?[\d.]+,(\d\d?|\d{4,})"), Shape.DECIMAL_COMMA),
        (matches(r"(?s).*\pL{4}.*|\D*\pL\D*"), Shape.WORDS | Shape.OTHER),
        (f"{matches('-?[0-9]{19}')} AND TRY_CAST({text} AS BIGINT)::VARCHAR = {text}", Shape.WHOLE),
        otherwise=Shape.OTHER,
    )


def _first_of(*branches: tuple[str, int | str], otherwise: int) -> str:
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in branches)} ELSE {otherwise:d} END"
