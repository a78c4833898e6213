"""Dates written as text. Whether the day or the month comes first is settled by the whole column."""

from duckclust.design import number_grammar as grammar
from duckclust.errors import DuckclustError
from duckclust.files.look import Look, trimmed
from duckclust.files.request import Request
from duckclust.sqltext import literal

# Every separator has become a space. Two-digit years come first, since %Y would read `20` as the year 20.
_DAY_FIRST, _MONTH_FIRST = ["%d %m %y", "%d %m %Y"], ["%m %d %y", "%m %d %Y"]
_EITHER = ["%Y %m %d", "%d %b %y", "%d %b %Y", "%d %B %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_LAST_SHORT_YEAR = 2045  # `%y` reads up to 68 as this century, but a birth in `65` was in the last.


def read(look: Look, source: str, name: str, request: Request) -> str:
    """SQL for the column as dates."""
    text = _known(name)
    present = f"(SELECT DISTINCT {text} AS v FROM {source} WHERE {text} IS NOT NULL)"
    [(timed, dotted)] = look.rows(f"SELECT bool_or(contains(v, ':')), bool_and(v LIKE '%.%.%') FROM {present}")
    orders = [True, False] if request.day_first is None and not dotted else [request.day_first is not False]
    readings = [_parsed("v", day_first, timed) for day_first in orders]
    failures = ", ".join(f"min(v) FILTER ({reading} IS NULL)" for reading in readings)
    too_late = f"year({readings[0]}) > {_LAST_SHORT_YEAR} OR year({readings[-1]}) > {_LAST_SHORT_YEAR}"
    doubts = f"min(v) FILTER ({readings[0]} <> {readings[-1]}), min(v) FILTER (({too_late}) AND NOT v ~ '.*\\d{{4}}.*')"
    [(*failed, differing, short)] = look.rows(f"SELECT {failures}, {doubts} FROM {present}")
    fitting = [day_first for day_first, failure in zip(orders, failed, strict=True) if failure is None]
    if not fitting:
        shown = " and ".join(map(repr, sorted(set(failed))))
        raise DuckclustError(f"column {name!r} has dates, but no one spelling reads them all: see {shown}.")
    if len(fitting) > 1 and differing:
        cure = request.cures.order_dates(name)
        raise DuckclustError(f"in column {name!r}, {differing!r} could have the day or the month first: {cure}.")
    if short:
        raise DuckclustError(f"in column {name!r}, {short!r} could be in either century. Write years in four digits.")
    return _parsed(text, fitting[0], timed)


def _known(name: str) -> str:
    """A column's text, without padding and with NULL for `NA` and the like."""
    text = trimmed(name)
    return f"CASE WHEN NOT regexp_matches({text}, {literal(grammar.MISSING)}) THEN {text} END"


def _parsed(text: str, day_first: bool, timed: bool) -> str:
    days = (_DAY_FIRST if day_first else _MONTH_FIRST) + _EITHER
    formats = [day + time for time in (_TIMES if timed else [""]) for day in days]
    spaced = f"trim(regexp_replace({text}, '[-/., ]+', ' ', 'g'))"
    iso = f"CASE WHEN regexp_matches({text}, '^\\d{{4}}-') THEN TRY_CAST({text} AS TIMESTAMP) END"
    return f"coalesce({iso}, try_strptime({spaced}, {literal(formats)}))::{'TIMESTAMP' if timed else 'DATE'}"
