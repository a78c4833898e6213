"""Finds where a table starts among the first rows of a text file or a sheet, and what its columns are called."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from duckclust.design import number_grammar as grammar
from duckclust.errors import DuckclustError
from duckclust.files.look import trimmed
from duckclust.sqltext import fold, identifier, literal

HEAD_ROWS = 200
_RUN = 3  # After this many rows of data, no header can come.
_VALUE = re.compile(f"{grammar.number('.')}|{grammar.number(',')}|{grammar.DATE}")
_MARKER = re.compile(grammar.MISSING)

Row = list[str]


@dataclass(frozen=True)
class Header:
    place: int  # Of the table's first row, which is the header if there is one.
    rows: tuple[tuple[str, ...], ...]  # The header and any row of units below it, without padding.
    names: tuple[str, ...]
    nameless: frozenset[str]
    matches: int  # How many of the wanted names it has.

    @property
    def condition(self) -> str:
        """SQL that is true for other rows than these. Files that were joined repeat their header further down."""
        tests = []
        for row in self.rows:
            filled = [(name, literal(cell)) for name, cell in zip(self.names, row, strict=False) if cell][:3]
            is_same = " AND ".join(f"{trimmed(name)} = {cell}" for name, cell in filled)
            may_be = f"contains({identifier(filled[0][0])}, {filled[0][1]})"  # Far quicker than trimming each row.
            tests.append(f"CASE WHEN {may_be} THEN ({is_same}) IS NOT TRUE ELSE true END")
        return " AND ".join(tests)


def find(head: list[Row], is_wanted: Callable[[str], bool]) -> Header | None:
    """The row that has most of the wanted names, or else the fullest row of words above the data."""
    rows = [[cell.strip(grammar.PADDING) for cell in row] for row in head]
    filled = [place for place, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    numeric = _numeric_columns([rows[place] for place in filled[len(filled) // 2 :]])
    wanted = set(filter(is_wanted, set(itertools.chain(*rows))))
    matches = {place: len(wanted.intersection(rows[place])) for place in filled}
    data = [place for place in filled if _is_data(rows[place], numeric)]
    above = data[_RUN - 1] if len(data) >= _RUN else len(rows)
    candidates = [place for place in filled if matches[place] or (place < above and place not in data)]

    def merit(place: int) -> tuple[int, int, bool]:
        followed = place + 1 < len(rows) and any(rows[place + 1])  # A title usually has a blank line below it.
        return matches[place], _width(rows[place]), followed

    best = max(candidates, key=merit, default=None)
    widest = max((_width(rows[place]) for place in data), default=0)
    if best is None or (not matches[best] and 2 * _width(rows[best]) <= widest):
        return _header(data[0], [], max(len(rows[place]) for place in data), 0, is_wanted)
    if all(_is_value(cell) for cell in rows[best] if cell):  # As `0,1` is. A row of data may well be the same.
        return replace(_header(best + 1, [rows[best]], len(rows[best]), matches[best], is_wanted), rows=())
    below = next((rows[place] for place in filled if place > best), [])
    units = [below] if _is_units(below, numeric) else []
    return _header(best, [rows[best], *units], len(rows[best]), matches[best], is_wanted)


def _header(place: int, rows: list[Row], width: int, matches: int, is_wanted: Callable[[str], bool]) -> Header:
    """Columns without a name, or with a repeated one, are called as DuckDB calls them."""
    names: dict[bytes, str] = {}
    nameless = set()
    for i, cell in enumerate(rows[0] if rows else [""] * width):
        if fold(cell) in names and is_wanted(cell):
            raise DuckclustError(f"two columns are called {cell!r}. Rename one.")
        stem = cell or f"column{i:0{len(str(width - 1))}}"
        choices = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        name = next(choice for choice in choices if fold(choice) not in names)
        names[fold(name)] = name
        if not cell:
            nameless.add(name)
    return Header(place, tuple(map(tuple, rows)), tuple(names.values()), frozenset(nameless), matches)


def _width(row: Row) -> int:
    """Its filled cells. An empty first one counts, since pandas and R leave the index without a name."""
    return 1 + sum(map(bool, row[1:]))


def _numeric_columns(body: list[Row]) -> list[int]:
    """Those with mostly numbers or dates."""
    columns = (
        [cell for cell in column if not _MARKER.match(cell)] for column in itertools.zip_longest(*body, fillvalue="")
    )
    return [i for i, cells in enumerate(columns) if 2 * sum(map(_is_value, cells)) > len(cells)]


def _is_data(row: Row, numeric: list[int]) -> bool:
    cells = [row[i] for i in numeric if i < len(row) and not _MARKER.match(row[i])]
    return bool(cells) and all(map(_is_value, cells)) and 2 * len(cells) >= len(numeric)


def _is_units(row: Row, numeric: list[int]) -> bool:
    """Words over several columns of numbers, and nothing over the others."""
    words = [i for i, cell in enumerate(row) if not _MARKER.match(cell)]
    return len(words) > 1 and all(i in numeric and not re.search(r"\d", row[i]) for i in words)


def _is_value(cell: str) -> bool:
    return bool(_VALUE.match(cell))
