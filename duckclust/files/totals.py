"""Tells a table's rows from the totals and notes that people put among them."""

import math
from typing import NamedTuple

from duckclust.design import text_numbers
from duckclust.errors import DuckclustError
from duckclust.files import census
from duckclust.files.census import Kind, Shape, Tally
from duckclust.files.look import Cells, Look
from duckclust.files.request import Request
from duckclust.sqltext import identifier

_SUM_TOLERANCE = 1e-4  # A sheet shows its values rounded.
_MEAN_TOLERANCE = 0.02
_PROOF_BY_ONE_COLUMN = 9  # Values other than zero. Among fewer, as in 1, 2, 3, one is often the sum of the rest.
_PROOF_BY_ALL_COLUMNS = 4


class _Sums(NamedTuple):
    n: int
    total: float
    greatest: float


def kinds_to_keep(look: Look, cells: Cells, tallies: dict[Kind, Tally], request: Request) -> set[Kind]:
    """A label is no proof, since a firm may be called Total and a rating Average. The row's numbers must agree."""
    kept = set(tallies) - {Kind.BLANK, Kind.NOTE}
    if Kind.DATA not in tallies:
        return kept
    data, first = tallies[Kind.DATA], next(iter(cells.types))
    if Kind.LONE in kept and Shape.WORDS in tallies[Kind.LONE].shapes[first] and Shape.WORDS not in data.shapes[first]:
        kept.remove(Kind.LONE)
    if Kind.TOTAL in kept and _are_totals(look, cells, tallies, request):
        kept.remove(Kind.TOTAL)
    if Kind.MEAN in kept and tallies[Kind.MEAN].rows == 1 and _is_mean(look, cells):
        kept.remove(Kind.MEAN)
    return kept


def refuse_a_total(look: Look, source: str, numbers: list[str], request: Request) -> None:
    """A row without a label, whose values are the sums of the others'."""
    values = [f"nullif({identifier(name)}::DOUBLE, 0)" for name in numbers]
    [found] = look.rows(f"SELECT {', '.join(map(_summary, values))} FROM {source}")
    sums = {name: _Sums(*own) for name, own in zip(numbers, found, strict=True) if own[0]}
    halves = [name for name, own in sums.items() if _is_close(2 * own.greatest, own.total)]
    enough = _PROOF_BY_ALL_COLUMNS if len(halves) == len(numbers) > 1 else _PROOF_BY_ONE_COLUMN
    for name in halves:
        if sums[name].n >= enough:
            raise DuckclustError(
                f"one row's {name}, {sums[name].greatest:g}, is the sum of the others, so {look.title} seems to have "
                f"a row of totals. {request.cures.drop_totals()}."
            )


def _are_totals(look: Look, cells: Cells, tallies: dict[Kind, Tally], request: Request) -> bool:
    count = tallies[Kind.TOTAL].rows
    if 2 * count > tallies[Kind.DATA].rows:
        return False
    pairs = _beside_the_data(look, cells, Kind.TOTAL)
    larger = [(own, data) for own, data in pairs if own.greatest > data.greatest]
    # With subtotals and a grand total, each row is counted twice.
    adds_up = any(_is_close(own.total, times * data.total) for own, data in larger for times in (1, 2))
    if count <= len(look.paths) and (adds_up or not pairs):
        return True
    if adds_up or (count == 1 and any(own.total > max(2 * data.greatest, data.total / 2) for own, data in larger)):
        doubt = "rows of subtotals, each with a label" if adds_up else "a row labelled as a total that does not add up"
        raise DuckclustError(f"{look.title} has {doubt}. {request.cures.drop_totals()}.")
    return False


def _is_mean(look: Look, cells: Cells) -> bool:
    pairs = _beside_the_data(look, cells, Kind.MEAN)
    return bool(pairs) and all(
        math.isclose(own.total, data.total / data.n, rel_tol=_MEAN_TOLERANCE) for own, data in pairs
    )


def _beside_the_data(look: Look, cells: Cells, kind: Kind) -> list[tuple[_Sums, _Sums]]:
    """For each column in which rows of this kind have numbers, their sums and the data's."""
    values = census.by_value(cells, map(identifier, cells.types))
    numbers = f"SELECT *, {text_numbers.sql('text', '.')} AS point, {text_numbers.sql('text', ',')} AS comma"
    query = f"SELECT kind, place, {_summary('point')}, {_summary('comma')} FROM ({numbers} FROM {values}) GROUP BY 1, 2"
    found = {(code, place): [_Sums(*sums) for sums in by_mark] for code, place, *by_mark in look.rows(query)}
    chosen = []
    for place in map(str, range(len(cells.types))):
        both = list(zip(found[kind, place], found[Kind.DATA, place], strict=True))
        most = max(own.n + data.n for own, data in both)  # A mark that reads fewer values is the wrong one.
        chosen += [(own, data) for own, data in both if own.n + data.n == most and own.n and data.n]
    return chosen


def _summary(number: str) -> str:
    finite = f"FILTER (isfinite({number}))"
    return f"[count({number}) {finite}, fsum({number}) {finite}, max({number}) {finite}]"


def _is_close(value: float, expected: float) -> bool:
    return math.isclose(value, expected, rel_tol=_SUM_TOLERANCE)
