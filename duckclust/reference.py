"""The reference, written from the declarations: python -m duckclust.reference > docs/reference.md."""

import inspect
import re
import typing
from collections.abc import Iterable
from typing import Any

import duckdb

import duckclust
from duckclust import sqltext
from duckclust.functions import FUNCTIONS
from duckclust.spec import GROUP_NOTE, Function, Output
from duckclust.spec.columns import Column
from duckclust.spec.params import Param

SETUP = """CREATE TABLE wages AS SELECT *, ln(wage) AS log_wage FROM sample_wages();
CREATE TABLE segments AS FROM kmeans('wages', 3, ['education', 'experience']);"""
TABLES = f"The examples use two synthetic tables:\n\n```sql\n{SETUP}\n```"


def page() -> str:
    sections = typing.get_args(typing.get_type_hints(Function)["section"])
    ordered = sorted(FUNCTIONS, key=lambda function: sections.index(function.section))
    index = _table(
        ["", "Function", "What it does"], ([f.section, f"[`{f.name}`](#{f.name})", f.summary] for f in ordered)
    )
    intro = (
        "This page gives each function's parameters and results, with an example that is run to make the page. "
        "Parameters are listed in their order, and any can be passed by name, as in `seed := 1`. "
        "[Rules](rules.md) explains sources, features, terms, weights and groups."
    )
    with duckclust.connect() as con:
        con.execute(f"SET enable_progress_bar_print = false; {SETUP}").fetchall()
        entries = [f"{_with_links(entry(function))}\n\n{result(con, function.example)}" for function in ordered]
    return "\n\n".join(["# Reference", intro, index, TABLES, *entries]) + "\n"


def entry(function: Function) -> str:
    params = _table(["Parameter", "Default", "Meaning", "Allowed"], map(_param, function.all_params))
    results = [_output(function, name, output) for name, output in function.outputs.items()]
    parts = [f"## {function.name}", function.summary, inspect.cleandoc(function.details), params, *results]
    return "\n\n".join([*parts, f"```sql\n{inspect.cleandoc(function.example)};\n```"])


def _with_links(text: str) -> str:
    """A declaration names a page by its path, which is what `duckclust help` should print."""
    return re.sub(r"docs/([\w-]+\.md)", r"[\g<0>](\1)", text)


def _param(param: Param) -> list[str]:
    default = "required" if param.required else "" if param.default is None else f"`{_as_typed(param.default)}`"
    return [f"`{param.name}`", default, param.doc, param.constraint.allowed]


def _as_typed(value: Any) -> str:
    """A list of one can be passed as its item."""
    return sqltext.default(value[0] if isinstance(value, list | tuple) and len(value) == 1 else value)


def _output(function: Function, name: str, output: Output) -> str:
    title = f"**`output := '{name}'`.**" if len(function.outputs) > 1 else "**Result.**"
    if output.replaces:
        return f"{title} The source's rows, with the features as DOUBLE."
    rows = "The source's rows, with these columns added." if output.adds_to_rows else ""
    takes_per = any(param.name == "per" for param in function.params)
    columns = [column for column in output.columns if takes_per or column is not GROUP_NOTE]
    return f"{' '.join(filter(None, [title, rows, output.doc]))}\n\n{_columns(function, columns)}"


def _columns(function: Function, columns: Iterable[Column]) -> str:
    default = next((param.default for param in function.params if param.name == "name"), None) or "ld"

    def row(column: Column) -> list[str]:
        name = column.name.format(name=default, name_="")
        kind = f"as `{column.type.key}`" if column.type.key else column.type.sql
        return (
            [f"`{name}1`, `{name}2`, ...", "DOUBLE", column.doc] if column.numbered else [f"`{name}`", kind, column.doc]
        )

    return _table(["Column", "Type", "Meaning"], map(row, columns))


def result(con: duckdb.DuckDBPyConnection, query: str) -> str:
    found = con.execute(query)
    return _table([d[0] for d in found.description], (map(_cell, row) for row in found.fetchall()))


def _cell(value: Any) -> str:
    """Four digits, which every machine agrees on."""
    text = "NULL" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub(r"\d+\.\d{4,}(e[+-]\d+)?", lambda number: f"{float(f'{float(number[0]):.4g}'):g}", text)


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    print(page(), end="")
