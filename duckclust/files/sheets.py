"""Excel workbooks. A sheet has the same titles, blank rows and `NA`s as a text file, so its cells are read as text."""

import contextlib
import datetime
import functools
import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from duckclust.design import arrow
from duckclust.errors import DuckclustError, listing
from duckclust.extras import require
from duckclust.files import blobs, headers
from duckclust.files.look import Cells, Look, select
from duckclust.files.request import Request, resolve


def cells(look: Look, request: Request) -> Cells:
    """The first sheet that has the named columns, unless the user chose one."""
    with blobs.as_damage(look.title, "an Excel workbook"):
        heads = look.remember("heads", lambda: _heads(blobs.content(look)))
    sheets = [resolve(request.sheet, list(heads), look.title, "sheet")] if request.sheet else list(heads)
    found = {sheet: header for sheet in sheets if (header := headers.find(heads[sheet], request.names))}
    if not found:
        raise DuckclustError(f"{look.title} is empty.")
    sheet = max(found, key=lambda sheet: (found[sheet].matches, len(found[sheet].names) > 1))
    header = found[sheet]
    if len(found) > 1 and request.named and not header.matches:
        problem = f"no sheet of {look.title} has a column {request.named[0]!r}"
        raise DuckclustError(f"{problem}. Its sheets are {listing(found)}; {request.cures.choose_sheet()}.")
    rows = blobs.rows(look, sheet=sheet, start=header.place, width=len(header.names))
    named = select({name: f"cells[{i}]" for i, name in enumerate(header.names, 1)}, rows)
    sql = f"(FROM {named} WHERE {header.condition or 'true'})"
    with blobs.as_damage(look.title, "an Excel workbook"):
        look.remember(("sound", rows), lambda: len(texts(blobs.content(look), sheet, header.place, len(header.names))))
    return Cells(sql, dict.fromkeys(header.names, "VARCHAR"), loose=True, nameless=header.nameless)


@functools.lru_cache(1)  # A sheet is slow to parse, and is read once for its types and again for its rows.
def texts(content: bytes, sheet: str, start: int, width: int) -> list[pa.Array]:
    with _workbook(content) as book:
        rows = [row + [""] * (width - len(row)) for row in itertools.islice(_rows(book[sheet]), start, None)]
    return [arrow.from_texts(row[i] or None for row in rows) for i in range(width)]


def _heads(content: bytes) -> dict[str, list[headers.Row]]:
    heads = {}
    with _workbook(content) as book:
        for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
            rows = list(itertools.islice(_rows(sheet), headers.HEAD_ROWS))
            width = max((i for row in rows for i, cell in enumerate(row, 1) if cell), default=0)
            heads[sheet.title] = [(row + [""] * width)[:width] for row in rows]
    return heads


def _workbook(content: bytes) -> contextlib.closing[Any]:
    """With the values that formulas had when it was saved."""
    openpyxl = require("openpyxl", "files")
    return contextlib.closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True))


def _rows(sheet: Any) -> Iterator[headers.Row]:
    sheet.reset_dimensions()  # Some programs state a sheet's size wrongly, and its last rows would be lost.
    return (list(map(_text, row)) for row in sheet.iter_rows(values_only=True))


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value)
