"""What each command does."""

import importlib
import re
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import duckdb

import duckclust
from duckclust import reference
from duckclust.cli import clients, loading, precompile
from duckclust.cli.study_design import load_source
from duckclust.errors import DuckclustError, suggest
from duckclust.files import writing
from duckclust.functions import FUNCTIONS
from duckclust.study import analysis, export, text

_MOST_SHOWN = 200


def study_command(args: Namespace) -> None:
    writing.check_targets([path for path in (args.html, args.json, args.out) if path], args.file)
    write_rows = args.out and writing.writer_for(args.out)
    report = args.html and importlib.import_module("duckclust.study.report")
    with precompile.meanwhile(), _connect() as con:
        design, statements = load_source(con, args)
        study = analysis.run(con, design, loading.title(args.file))
        with ExitStack() as outputs:  # All the files appear, or none does.
            if report:
                outputs.enter_context(writing.replacing(args.html)).write_text(report.render(study), encoding="utf-8")
            if args.json:
                outputs.enter_context(writing.replacing(args.json)).write_bytes(export.render(study))
            if write_rows:
                write_rows(analysis.labelled_rows(study), outputs.enter_context(writing.replacing(args.out)))
    if args.show_sql:
        print(*(f"{statement};" for statement in statements), *study.sql, sep="\n\n", end="\n\n\n")
    print(text.render(study))


def paygap_command(args: Namespace) -> None:
    from duckclust.cli import paygap  # Here, so that the other commands do not wait for its imports.

    with _connect() as con:
        paygap.run(con, args)


def sql_command(args: Namespace) -> None:
    _execute(args.query, args)


def run_command(args: Namespace) -> None:
    _execute(args.file.read_text(encoding="utf-8-sig"), args)


def shell_command(args: Namespace) -> int:
    return clients.run_shell(args.arguments)


def extension_command(args: Namespace) -> None:
    clients.build_extension(args.folder)


def help_command(args: Namespace) -> None:
    functions = {function.name: function for function in FUNCTIONS}
    if args.name is None:
        width = max(map(len, functions))
        print(*(f"{name:<{width}} {function.summary}" for name, function in functions.items()), sep="\n")
    elif args.name.lower() in functions:
        print(reference.entry(functions[args.name.lower()]), reference.TABLES, sep="\n\n")
    else:
        raise DuckclustError(f"there is no function {args.name!r}.{suggest(args.name, functions)}")


def _connect(database: str = ":memory:", read_only: bool = False) -> duckdb.DuckDBPyConnection:
    con = duckclust.connect(database, read_only=read_only)
    con.execute("SET enable_progress_bar_print = false").fetchall()  # DuckDB draws its own bar among the results.
    return con


def _execute(script: str, args: Namespace) -> None:
    with _connect(args.named_database or args.database or ":memory:", read_only=args.read_only) as con:
        for statement, asks in _statements(script):
            rows = con.sql(statement)
            if rows is not None and (asks or rows.columns not in (["Count"], ["Success"])):
                _show(rows, args.format)


def _statements(script: str) -> Iterator[tuple[str, bool]]:
    """Each statement, and whether it is a query. `extract_statements` would take a PIVOT apart."""
    text, done, first = f"{script}\n;".encode(), 0, None
    for place, kind in duckdb.tokenize(text.decode()):
        if text[place : place + 1] == b";":
            if first is not None:
                yield text[first:place].decode(), bool(re.match(rb"(?i)select|from|with|\(", text[first:place]))
            done, first = place + 1, None
        elif first is None and kind != duckdb.token_type.comment:
            first = place
    if done < len(text):  # An open quotation or comment, for DuckDB to report.
        yield text[done:].decode(), True


def _show(rows: duckdb.DuckDBPyRelation, form: str) -> None:
    if form == "table":
        rows.show(max_rows=_MOST_SHOWN, max_width=shutil.get_terminal_size((10_000, 0)).columns)
        return
    with tempfile.TemporaryDirectory() as folder:  # A query that fails then prints nothing.
        path = Path(folder) / "rows"
        (writing.write_csv if form == "csv" else writing.write_json)(rows, path)
        with path.open(encoding="utf-8", newline="") as written:
            shutil.copyfileobj(written, sys.stdout)
