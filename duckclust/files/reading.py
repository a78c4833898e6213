"""The one reader of files. It looks at a file, and returns SQL that reads it with explicit options and types."""

import functools
import operator
import re
from dataclasses import replace
from pathlib import PurePath

from duckclust.errors import DuckclustError
from duckclust.files import census, delimited, labelled, partitions, sheets, totals
from duckclust.files.census import Shape
from duckclust.files.columns import Columns
from duckclust.files.look import Cells, Look, select
from duckclust.files.request import Need, Request
from duckclust.sqltext import identifier, is_quantity, literal

TEXT = (".csv", ".tsv", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
SHEETS = (".xlsx", ".xlsm")
DECODED = (*SHEETS, *labelled.FORMATS)
_UNREAD = (".xls", ".ods", ".zip", ".numbers", ".rds", ".rdata")


def suffix(path: str) -> str:
    """The one that names the format, before any for compression."""
    return PurePath("x" + re.sub(r"\.(gz|zst)$", "", path.lower())).suffix


def opening(pattern: str) -> str | None:
    """For a format that has types of its own, the call that reads it, without its closing parenthesis."""
    if suffix(pattern) in JSON:
        return f"read_json({literal(pattern)}, sample_size := -1"
    return f"read_parquet({literal(pattern)}" if suffix(pattern) == ".parquet" else None


def relation(look: Look, request: Request) -> str:
    form = suffix(look.pattern)
    if form in _UNREAD:
        raise DuckclustError(f"{look.title} cannot be read. Save it as CSV or .xlsx.")
    if call := opening(look.pattern):
        return typed_relation(look, look.typed(partitions.read(look, call)), request)
    if form in labelled.FORMATS:
        return typed_relation(look, labelled.cells(look, form, request), request)
    return _loose_relation(look, (sheets if form in SHEETS else delimited).cells(look, request), request)


def typed_relation(look: Look, cells: Cells, request: Request) -> str:
    """A table whose columns have types. The engine can judge their text as it does in any table."""
    if not request.settle:
        return cells.sql
    mixed = [name for name, kind in cells.types.items() if kind == "JSON" and request.need(name) > Need.NONE]
    values = {name: f"({identifier(name)} ->> '$')" if name in mixed else identifier(name) for name in cells.types}
    cells = _narrowed(replace(cells, types=cells.types | dict.fromkeys(mixed, "VARCHAR")), values, "", request)
    sql = _typed(Columns(look, cells, {}, request), request)
    _refuse_a_total(look, sql, request)
    return sql


def _loose_relation(look: Look, cells: Cells, request: Request) -> str:
    tallies = census.take(look, cells, request)
    uses_rows = any(request.need(name) > Need.NONE for name in cells.types)
    kept = totals.kinds_to_keep(look, cells, tallies, request) if uses_rows else set(tallies)
    shapes = {
        name: functools.reduce(operator.or_, (tallies[kind].shapes[name] for kind in kept), Shape(0))
        for name in next((tally.shapes for tally in tallies.values()), {})
    }
    values = {name: identifier(name) for name in cells.types if name not in cells.nameless or shapes.get(name)}
    dropped = ", ".join(f"{kind:d}" for kind in sorted(set(tallies) - kept))
    cells = _narrowed(cells, values, f"{census.kind(cells)} NOT IN ({dropped})" if dropped else "", request)
    columns = Columns(look, cells, shapes, request)
    sql = _typed(columns, request)
    if columns.respelled or len(kept) > 1 or any(tallies[kind].halves for kind in kept):
        _refuse_a_total(look, sql, request)
    return sql


def _narrowed(cells: Cells, values: dict[str, str], condition: str, request: Request) -> Cells:
    """With only these columns and rows, and without the user's missing codes."""
    values = {name: request.without_codes(name, value) for name, value in values.items()}
    if not condition and list(values.values()) == list(map(identifier, cells.types)):
        return cells
    return replace(cells, sql=select(values, cells.sql, condition), types={name: cells.types[name] for name in values})


def _typed(columns: Columns, request: Request) -> str:
    """A missing code can hide behind a spelling, as in `$999,998`."""
    names = list(columns.cells.types)
    sql = select({name: columns.value(name) for name in names}, columns.cells.sql)
    if not (request.missing and columns.respelled):
        return sql
    return select({name: request.without_codes(name, identifier(name)) for name in names}, sql)


def _refuse_a_total(look: Look, sql: str, request: Request) -> None:
    types = look.typed(sql).types
    sure = [name for name in types if request.need(name) not in (Need.NONE, Need.MAYBE)]
    if numbers := [name for name in sure if is_quantity(types[name])]:
        totals.refuse_a_total(look, sql, numbers, request)
