"""Writes results so that no file is left half written, and text stays text in a spreadsheet."""

import codecs
import contextlib
import itertools
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from duckclust.errors import DuckclustError
from duckclust.extras import require
from duckclust.sqltext import identifier, literal

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"[+-]?[\d.,]+"
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*")|-?(?:NaN|Infinity)')  # In JSON.
_SHEET_ROWS, _CELL_LENGTH, _CELL_DIGITS = 1_048_575, 32_767, 15


class Sheet(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]
    formats: Sequence[str] = ()  # Of each column's numbers.
    widths: Sequence[int] = ()  # In characters.


def check_targets(targets: list[Path], source: Path | None) -> None:
    """Before any work is done."""
    for i, target in enumerate(targets):
        if source and source.exists() and target.exists() and target.samefile(source):
            raise DuckclustError(f"{target} is the input file. Choose another name for the output.")
        if target.is_dir() or not target.absolute().parent.is_dir():
            raise DuckclustError(f"{target} cannot be written: it is a folder, or its folder does not exist.")
        if target.resolve() in [other.resolve() for other in targets[:i]]:
            raise DuckclustError(f"{target} is named for two outputs.")


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write, which takes the target's place only if all goes well."""
    target = target.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".duckclust") as folder:
        draft = Path(folder) / f"draft{target.suffix}"
        yield draft
        if target.exists():  # A private file stays private.
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)


def writer_for(target: Path) -> Callable[[duckdb.DuckDBPyRelation, Path], None]:
    writers = {".parquet": write_parquet, ".csv": write_marked_csv, ".xlsx": write_excel}
    if target.suffix.lower() not in writers:
        raise DuckclustError(f"{target.name} must end in .parquet, .csv or .xlsx.")
    if target.suffix.lower() == ".xlsx":
        require("openpyxl", "files")
    return writers[target.suffix.lower()]


def write_parquet(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    rows.write_parquet(str(path))


def write_json(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """JSON has no NaN or infinity, so they become null, at any depth."""
    lax = path.with_suffix(".lax")
    rows.query("shown", f"COPY shown TO {literal(str(lax))} (FORMAT json, ARRAY true)")
    with lax.open("rb") as lines, path.open("wb") as strict:
        for line in lines:
            may_have_one = b"NaN" in line or b"Infinity" in line
            strict.write(_TEXT_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", line) if may_have_one else line)


def write_csv(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    items = []
    for i, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True)):
        value, text = f"#{i + 1}", f"#{i + 1}::VARCHAR"
        if kind.id in ("varchar", "enum"):
            risky = f"regexp_matches({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
            value = f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"
        heading = f"'{name}" if re.search(_FORMULA, name) else name
        items.append(f"{value} AS {identifier(heading)}")
    rows.project(", ".join(items)).write_csv(str(path), header=True)


def write_marked_csv(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    plain = path.with_suffix(".plain")
    write_csv(rows, plain)
    with plain.open("rb") as text, path.open("wb") as marked:
        marked.write(codecs.BOM_UTF8)
        shutil.copyfileobj(text, marked)


def write_excel(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    if len(rows) > _SHEET_ROWS:
        raise DuckclustError(f"a sheet holds {_SHEET_ROWS:,} rows, and there are {len(rows):,}. Write Parquet or CSV.")

    def values() -> Iterator[Sequence[Any]]:
        for batch in rows.to_arrow_reader(10_000):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    write_sheets({"rows": Sheet(rows.columns, values())}, path)


def write_sheets(sheets: Mapping[str, Sheet], path: Path) -> None:
    book = require("openpyxl", "files").Workbook(write_only=True)
    try:
        for name, sheet in sheets.items():
            _fill(book.create_sheet(name), sheet)
    finally:
        book.save(path)  # This also removes openpyxl's own temporary files.


def _fill(page: Any, sheet: Sheet) -> None:
    openpyxl = require("openpyxl", "files")

    def cell(value: Any, form: str | None = None) -> Any:
        if _fits_a_cell(value):
            if form is None or value is None:
                return value
            made = openpyxl.cell.WriteOnlyCell(page, value)
            made.number_format = form
            return made
        if len(text := str(value)) > _CELL_LENGTH or openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(text):
            raise DuckclustError(f"a sheet cannot hold the text that starts {text[:30]!r}. Write another kind of file.")
        made = openpyxl.cell.WriteOnlyCell(page, text)
        made.data_type = "s"  # Or `=1+1` would be stored as a formula.
        return made

    for j, width in enumerate(sheet.widths, 1):
        page.column_dimensions[openpyxl.utils.get_column_letter(j)].width = width
    page.append(list(map(cell, sheet.header)))
    for row in sheet.rows:
        page.append(list(map(cell, row, sheet.formats or itertools.repeat(None))))


def _fits_a_cell(value: Any) -> bool:
    """Long ids, NaN and times with a zone would be damaged, so they are written as text."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _CELL_DIGITS
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or (isinstance(value, date | time) and not getattr(value, "tzinfo", None))
