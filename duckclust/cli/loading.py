"""Loads a command's file into the table `source`, with the columns that it uses in their true types."""

import csv
import io
import shlex
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import duckdb
import pyarrow as pa

from duckclust.design.formula import Product
from duckclust.errors import DuckclustError, listing
from duckclust.files import reading
from duckclust.files.look import Look, exactly
from duckclust.files.request import Cures, Need, Others, Request, resolve, same
from duckclust.sqltext import identifier, literal
from duckclust.study import terms

_DATABASES = (".duckdb", ".db", ".ddb")
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


class Flags(Cures):
    """Each doubt about a file is settled by a flag."""

    def as_numbers(self, column: str) -> str:
        return "pass --decimal ."

    def as_missing(self, column: str, word: str) -> str:
        listed = '"' + word.replace('"', '""') + '"' if "," in word else word
        return f"pass --missing {shlex.quote(listed)}"

    def as_category(self, column: str) -> str:
        return f"pass --categories {shlex.quote(column)}"

    def as_dates(self, column: str) -> str:
        return "name the values that are no dates with --missing"

    def choose_mark(self, column: str) -> str:
        return "say which is the decimal mark, with --decimal , or --decimal ."

    def respell(self, column: str) -> str:
        return "spell them alike in the file"

    def order_dates(self, column: str) -> str:
        return "say which, with --dates dmy or --dates mdy"

    def keep_levels(self, column: str) -> str:
        return self.as_category(column)

    def drop_totals(self) -> str:
        return "Remove such rows from the file"

    def name_text_encoding(self) -> str:
        return "Name its encoding, as with --encoding cp949, cp1252 or utf-16"

    def name_label_encoding(self) -> str:
        return "Name its encoding, as with --encoding cp949, cp1252 or utf-8"

    def choose_sheet(self) -> str:
        return "--sheet reads one of them"


class Spelling:
    """The names in flags, as the table `source` spells them."""

    def __init__(self, con: duckdb.DuckDBPyConnection, path: Path | None) -> None:
        self.known, self.place = con.table("source").columns, path.name if path else "the sample"

    def column(self, name: str) -> str:
        return resolve(name, self.known, self.place)

    def columns(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.column, names)))

    def optional(self, name: str | None) -> str | None:
        return self.column(name) if name else None

    def terms(self, texts: list[str]) -> list[Product]:
        bare = [name.strip() for name in self.known]  # A header may be padded.
        parsed = terms.parse(texts, self.known + bare)
        return [tuple(factor._replace(column=self.column(factor.column)) for factor in term) for term in parsed]


def items(text: str | None) -> list[str]:
    """A flag's list. An item that has a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text or ""], skipinitialspace=True), []) if item.strip()]


def values_by_column(flags: list[str], columns: list[str]) -> dict[str | None, list[str]]:
    """The values of a repeated flag that is `A,B` for every column, which is None, or `COL=A,B` for one."""
    found: dict[str | None, list[str]] = {}
    for given in flags:
        column, _, values = given.partition("=")
        for_one = bool(values) and "," not in column
        name = resolve(column, columns, "the study") if for_one else None
        found.setdefault(name, []).extend(items(values if for_one else given))
    return found


def title(path: Path | None) -> str:
    """What a report calls its data. It does not give away the folder."""
    return path.name if path else "the synthetic sample, sample_wages()"


def request_for(args: Namespace, named: dict[str, Need]) -> Request:
    as_text = args.out and args.out.suffix.lower() == ".csv"
    return Request(
        lambda column: next((need for name, need in named.items() if same(name, column)), Need.NONE),
        tuple(named),
        others=Others.VERBATIM if as_text else Others.TYPED if args.out else Others.UNREAD,
        cures=Flags(),
        settle=True,
        missing=values_by_column(args.missing, list(named)),
        decimal=args.decimal,
        day_first=args.dates == "dmy" if args.dates else None,
        sheet=args.table,
        encoding=args.encoding,
    )


def load(con: duckdb.DuckDBPyConnection, path: Path | None, request: Request) -> list[str]:
    """Without a file, the synthetic sample. Returns the statements that it ran."""
    statements = []

    def run(statement: str) -> None:
        statements.append(statement)
        con.execute(statement).fetchall()

    with tempfile.TemporaryDirectory() as folder:
        if path is None:
            look = Look(con, "the sample")
            relation = reading.typed_relation(look, look.typed("sample_wages()"), request)
        elif not path.is_file():
            raise DuckclustError(f"there is no file {str(path)!r}.")
        elif reading.suffix(path.name) in _DATABASES:
            run(f"ATTACH {literal(str(path))} AS input (TYPE duckdb, READ_ONLY)")
            look = Look(con, path.name)
            relation = reading.typed_relation(look, look.typed(_table(con, path, request.sheet)), request)
        else:
            is_text = reading.suffix(path.name) not in (".parquet", *reading.DECODED)
            readable = _as_utf8(path, request.encoding, Path(folder)) if request.encoding and is_text else path
            relation = reading.relation(Look(con, path.name, exactly(str(readable.absolute()))), request)
        run(f"CREATE TABLE source AS FROM {relation}")
    return statements


def _as_utf8(path: Path, encoding: str, folder: Path) -> Path:
    """DuckDB knows few encodings."""
    copy = folder / f"rows{reading.suffix(path.name)}"
    compression = _COMPRESSIONS.get(path.suffix.lower())
    try:
        with pa.input_stream(path, compression) as raw, copy.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(io.TextIOWrapper(raw, encoding), out)
    except LookupError:
        raise DuckclustError(f"{encoding!r} is not a known encoding.") from None
    except OSError as error:
        raise DuckclustError(f"{path.name} cannot be converted to UTF-8: {error}.") from None
    except UnicodeError:
        raise DuckclustError(f"{path.name} is not {encoding} text. {Flags().name_text_encoding()}.") from None
    return copy


def _table(con: duckdb.DuckDBPyConnection, path: Path, wanted: str | None) -> str:
    found = con.execute("SELECT schema, name FROM (SHOW ALL TABLES) WHERE database = 'input'").fetchall()
    tables = {name if schema == "main" else f"{schema}.{name}": (schema, name) for schema, name in found}
    if not wanted and len(tables) != 1:
        raise DuckclustError(f"{path.name} has {listing(tables) or 'no tables'}. Choose one with --table.")
    chosen = resolve(wanted, list(tables), path.name, "table") if wanted else next(iter(tables))
    return ".".join(map(identifier, ("input", *tables[chosen])))
