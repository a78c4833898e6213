"""Parses the command line, and turns any mistake into one line and a non-zero exit."""

import argparse
import gc
import io
import os
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import NoReturn

import duckdb

from duckclust.cli import paygap_flags
from duckclust.errors import DuckclustError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def program() -> int:
    """`main`, as a process of its own.

    Importing and compiling make millions of objects that stay alive, and searching them for garbage took an eighth
    of a study's time. A study is short and frees its arrays by their counts, so it can do without.
    """
    if sys.argv[1:2] == ["study"]:
        gc.disable()
    status = main()
    gc.freeze()  # Python searches once more at exit.
    return status


def main(argv: list[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # What goes to a file or a pipe must not depend on the locale.
    try:
        from duckclust.cli import commands  # After parsing, so that --help does not wait for numba.

        status = getattr(commands, f"{args.command}_command")(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (KeyboardInterrupt, DuckclustError, duckdb.Error, OSError, UnicodeError, RuntimeError) as error:
        stopped = isinstance(error, KeyboardInterrupt) or re.search("KeyboardInterrupt|Query interrupted", str(error))
        print(f"duckclust: {'interrupted.' if stopped else _one_line(error)}", file=sys.stderr)
        return 130 if stopped else 1
    return 0


def parse(words: list[str]) -> argparse.Namespace:
    if words[:1] == ["shell"]:  # The rest is for DuckDB's shell to parse.
        return argparse.Namespace(command="shell", arguments=words[1:])
    return _parser().parse_args(_with_codes_attached(words))


def _with_codes_attached(words: list[str]) -> list[str]:
    """argparse would take the codes in `--missing -9,-8` for a flag."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] in (["--missing"], ["--keep"]) and re.match(r"-\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _one_line(error: BaseException) -> str:
    """Without the wrapping that DuckDB puts around our own errors, and without its quotation of the query."""
    message = re.split(r"\n\s*(?:LINE \d+:|At:\n|Possible fixes|The search space)", str(error))[0]
    return " ".join(re.sub(r"^Invalid Input Error: (Python exception .*?DuckclustError: )?", "", message).split())


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="duckclust", description="Clustering and regression in DuckDB.")
    parser.add_argument("--version", action="version", version=f"duckclust {metadata.version('duckclust')}")
    commands = parser.add_subparsers(dest="command", required=True)
    _add_study(commands.add_parser("study", help="segment workers and compare their returns"))
    paygap = commands.add_parser("paygap", help="report the pay gaps between the sexes or other groups")
    paygap_flags.add_to(paygap)
    _add_reading(paygap)
    sql, run = commands.add_parser("sql", help="run a query"), commands.add_parser("run", help="run a file of SQL")
    sql.add_argument("query")
    run.add_argument("file", type=Path)
    for command in (sql, run):
        command.add_argument("database", nargs="?", help="a DuckDB file (default: in memory)")
        command.add_argument("-d", "--database", "--db", dest="named_database", metavar="FILE", help="the same")
        command.add_argument("--read-only", action="store_true", help="open the database read-only")
        command.add_argument("-f", "--format", choices=["table", "csv", "json"], default="table")
    commands.add_parser("shell", help="start the DuckDB shell with the functions: shell [DATABASE] [ARGS]")
    extension = commands.add_parser("extension", help="build the extension file and init.sql, for other clients")
    extension.add_argument("folder", nargs="?", type=Path, default=Path(), help="where (default: here)")
    commands.add_parser("help", help="describe the SQL functions").add_argument("name", nargs="?")
    return parser


def _add_study(study: argparse.ArgumentParser) -> None:
    add = study.add_argument
    add("--wage", default="wage", metavar="COL", help="the wage column (default: wage)")
    add("--features", metavar="A,B,C", help="the columns to segment on")
    add("--regressors", metavar="A,B^2,A:C", help="the terms of the wage equation (default: the features)")
    add("--absorb", metavar="A,B", help="give each level of these columns a fixed effect")
    add("--unit", metavar="COL", help="the person or household, if one has several rows")
    add("--weights", metavar="COL", help="survey weights")
    add("--k", type=_k, default=3, help="the number of clusters, or auto (default: 3)")
    add("--gap", metavar="COL", help="decompose the wage gap between this column's two values (Oaxaca-Blinder)")
    scale = study.add_mutually_exclusive_group().add_argument
    scale("--levels", action="store_true", help="regress the wage itself, not its log")
    scale("--logged", action="store_true", help="the wage column is a log already")
    add("--seed", type=int, default=0, help="the seed for random choices (default: 0)")
    add("--show-sql", action="store_true", help="print the queries too")
    add("--html", type=Path, metavar="FILE", help="write a report as one HTML page")
    add("--json", type=Path, metavar="FILE", help="write the verdicts and every table as JSON")
    add("--out", type=Path, metavar="FILE", help="write the labelled rows as .parquet, .csv or .xlsx")
    add("--keep", action="append", default=[], metavar="[COL=]A,B", help="real values that look like missing codes")
    _add_reading(study)


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file",
        nargs="?",
        type=Path,
        help="CSV, Parquet, JSON, DuckDB, Excel, Stata, SPSS or SAS (default: a synthetic sample)",
    )
    add("--encoding", help="the file's encoding, such as cp949 (default: utf-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the file's decimal mark, if it is ambiguous")
    add("--dates", choices=["dmy", "mdy"], help="whether 01/02/2024 has the day or the month first")
    add("--missing", action="append", default=[], metavar="[COL=]A,B", help="codes and words for a missing value")
    add("--categories", metavar="A,B", help="the columns that are categories, though they are numbers")
    add("--table", "--sheet", metavar="NAME", help="the table of a database, or the sheet of a workbook")


def _k(text: str) -> int | None:
    if text != "auto" and not (text.isdecimal() and int(text) >= 2):
        raise argparse.ArgumentTypeError(f"must be auto or a whole number from 2, but is {text!r}")
    return None if text == "auto" else int(text)
