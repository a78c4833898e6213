"""Loads a data file into the table `source`, with the columns that a study needs in their true types."""

import contextlib
import glob
import gzip
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

from duckclust.design import text_numbers
from duckclust.errors import DuckclustError, listing, suggest
from duckclust.extras import require
from duckclust.sqltext import fold, identifier, literal

_MOST_TITLE_ROWS = 30
_DECIMAL = "--decimal , or --decimal ."


@dataclass(frozen=True)
class Source:
    path: Path
    encoding: str | None = None
    table: str | None = None  # Of a database, or the sheet of a workbook.
    decimal: str | None = None


class Loader:
    def __init__(self, con: duckdb.DuckDBPyConnection, source: Source, needed: list[str]) -> None:
        self.con, self.source, self.needed = con, source, needed
        self.statements: list[str] = []
        self._doubtful: set[str] = set()  # Columns whose dots may be thousands separators.

    def load(self) -> list[str]:
        """Returns the needed columns' names as the file spells them."""
        path = self.source.path
        if not path.is_file():
            raise DuckclustError(f"there is no file {str(path)!r}.")
        with tempfile.TemporaryDirectory() as folder:
            self._run(f"CREATE TABLE source AS FROM {self._relation(path, Path(folder) / 'rows.csv')}")
        types = {name: kind for name, kind, *_ in self.con.execute("DESCRIBE source").fetchall()}
        found = [resolve(name, list(types), path.name) for name in self.needed]
        for name in dict.fromkeys(found):
            if types[name] == "VARCHAR":
                self._retype(name)
        return found

    def _run(self, statement: str) -> None:
        self.statements.append(statement)
        self.con.execute(statement).fetchall()

    def _relation(self, path: Path, scratch: Path) -> str:
        match Path(path.name.lower().removesuffix(".gz")).suffix:
            case ".parquet":
                return f"read_parquet({_exactly(path)})"
            case ".duckdb" | ".db" | ".ddb":
                return self._database(path)
            case ".dta":
                with _as_damage(path):
                    self.con.register("stata_file", require("pandas", "files").read_stata(path))
                return "stata_file"
            case ".xlsx" | ".xlsm":
                return self._text(self._sheet(path, scratch))
            case ".xls" | ".ods" | ".sav" | ".zip":
                raise DuckclustError(f"{path.name} cannot be read. Save it as CSV, Parquet, JSON, .xlsx or .dta.")
            case ".json" | ".jsonl" | ".ndjson":
                return f"read_json({_exactly(self._as_utf8(path, scratch))}, sample_size := -1)"
        return self._text(self._as_utf8(path, scratch))

    def _as_utf8(self, path: Path, scratch: Path) -> Path:
        """A copy with one kind of line ending, which DuckDB's reader needs."""
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with (
                opener(path, "rt", encoding=self.source.encoding or "utf-8-sig") as text,
                scratch.open("w", encoding="utf-8") as copy,
            ):
                shutil.copyfileobj(text, copy)
        except LookupError:
            raise DuckclustError(f"{self.source.encoding!r} is not a known encoding.") from None
        except EOFError:
            raise DuckclustError(f"{path.name} is cut short.") from None
        except UnicodeError:
            raise DuckclustError(
                f"{path.name} is not {self.source.encoding or 'UTF-8'} text. Name its encoding, as with "
                "--encoding cp949, cp1252 or utf-16."
            ) from None
        return scratch

    def _database(self, path: Path) -> str:
        self._run(f"ATTACH {literal(str(path))} AS input (TYPE duckdb, READ_ONLY)")
        found = self.con.execute("SELECT schema, name FROM (SHOW ALL TABLES) WHERE database = 'input'").fetchall()
        tables = {name if schema == "main" else f"{schema}.{name}": (schema, name) for schema, name in found}
        if not self.source.table and len(tables) != 1:
            raise DuckclustError(f"{path.name} has {listing(tables) or 'no tables'}. Choose one with --table.")
        chosen = (
            resolve(self.source.table, list(tables), path.name, "table") if self.source.table else next(iter(tables))
        )
        return ".".join(map(identifier, ("input", *tables[chosen])))

    def _sheet(self, path: Path, scratch: Path) -> Path:
        """As CSV, since sheets have the same titles, blank rows and `NA`s as text files."""
        _, pandas = require("openpyxl", "files"), require("pandas", "files")
        with _as_damage(path), pandas.ExcelFile(path, engine="openpyxl") as book:
            sheet = resolve(self.source.table or book.sheet_names[0], book.sheet_names, path.name, "sheet")
            cells = pandas.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
        cells.to_csv(scratch, header=False, index=False)
        return scratch

    def _text(self, path: Path) -> str:
        if not path.stat().st_size:
            raise DuckclustError(f"{self.source.path.name} is empty.")
        options = f"{_exactly(path)}, header := true, skip := {self._header_line(path)}, sample_size := -1"
        options += ", null_padding := true, parallel := false"  # Short lines are blank, or notes under the table.
        [(delimiter, columns)] = self.con.execute(f"SELECT Delimiter, Columns FROM sniff_csv({options})").fetchall()
        needed = [resolve(name, [c["name"] for c in columns], self.source.path.name) for name in self.needed]
        if delimiter == ";" or self.source.decimal == ",":
            self._doubtful = {c["name"] for c in columns if c["name"] in needed and c["type"] == "DOUBLE"}
        if self._doubtful:
            text = "VARCHAR"
            options += (
                f", types := {{{', '.join(f'{literal(name)}: {literal(text)}' for name in sorted(self._doubtful))}}}"
            )
        return f"read_csv({options}) WHERE trim(concat(*COLUMNS(*))) <> ''"

    def _header_line(self, path: Path) -> int:
        """The first line that names most of the needed columns. Lines above it are a title."""
        with path.open(encoding="utf-8") as text:
            lines = [text.readline().lower() for _ in range(_MOST_TITLE_ROWS)]
        named = [sum(name.lower().replace('"', '""') in line for name in self.needed) for line in lines]
        return named.index(max(named))

    def _retype(self, name: str) -> None:
        """Text that spells numbers becomes DOUBLE. In a category, `NA` becomes NULL and padding goes."""
        column = identifier(name)
        values = self.con.sql(f"SELECT DISTINCT trim({column}) FROM source WHERE {column} NOT NULL").to_arrow_table()[0]
        seen = text_numbers.survey(values.combine_chunks())
        if seen.is_category and name not in self._doubtful:
            levels = values.to_pylist()
            missing = text_numbers.missing_levels(levels)
            text_numbers.refuse_near_twins(name, list(set(levels) - set(missing)))
            blanks = f"list_contains({literal(missing)}::VARCHAR[], trim({column}))"
            kind, value = "VARCHAR", f"CASE WHEN NOT {blanks} THEN trim({column}) END"
        else:
            mark = self._decimal_mark(name, seen)
            digits = f"regexp_replace({column}, '[^0-9{mark}eE+-]', '', 'g')"
            kind, value = "DOUBLE", f"TRY_CAST(replace({digits}, ',', '.') AS DOUBLE)"
        self._run(f"ALTER TABLE source ALTER {column} TYPE {kind} USING {value}")

    def _decimal_mark(self, name: str, seen: text_numbers.Spelling) -> str:
        given = self.source.decimal
        if given and not seen.words and given not in seen.misfits:
            return given
        if name in self._doubtful and "," not in seen.misfits and "digits" in seen.misfits:
            raise DuckclustError(
                f"in column {name!r}, {seen.misfits['digits']!r} could have a decimal point or a thousands separator. "
                f"Say which, with {_DECIMAL}."
            )
        return seen.decimal_mark(name)


def resolve(name: str, known: list[str], place: str, noun: str = "column") -> str:
    """A name as the file spells it, which may differ in case or padding."""
    for spelled in known:
        if fold(spelled.strip()) == fold(name.strip()):
            return spelled
    raise DuckclustError(f"{place} has no {noun} {name!r}.{suggest(name, known) or f' It has {listing(known)}.'}")


@contextlib.contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    """These readers raise whatever a damaged file happens to trip."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DuckclustError:
        raise
    except Exception as error:
        raise DuckclustError(f"{path.name} cannot be read as a {path.suffix} file: {error!r}") from None


def _exactly(path: Path) -> str:
    """DuckDB reads a path as a pattern, so `wages[1].csv` would be `wages1.csv`."""
    return literal(glob.escape(str(path)))
