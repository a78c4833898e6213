"""The macros that users call. Each hands its arguments to the planner while the query is bound."""

import warnings
from collections.abc import Collection
from typing import NamedTuple

from duckclust.spec.function import Function
from duckclust.sqltext import default, identifier, literal

PREFIX = "__duckclust_"  # Of every name that is duckclust's own.


class Entry(NamedTuple):
    """A function in the catalog. DuckDB keeps table functions apart from the rest, so the two never clash."""

    name: str
    is_table: bool
    database: str
    own: bool


def entries(functions: Collection[Function]) -> str:
    """The query for the entries that are duckclust's, or that have one of its names."""
    names = literal([function.name for function in functions])
    return f"""
        SELECT DISTINCT lower(function_name) AS name, function_type IN ('table', 'table_macro') AS is_table,
               database_name AS database, coalesce(contains(macro_definition, '{PREFIX}'), false) AS own
        FROM duckdb_functions()
        WHERE function_type <> 'pragma' AND (contains(name, 'duckclust_') OR list_contains({names}, name))"""


def query(functions: Collection[Function]) -> str:
    """For a client that is not Python's: the query whose one value is the `statements` for its connection."""
    return f"SELECT {PREFIX}macros(list(entry)) FROM ({entries(functions)}) AS entry"


def statements(functions: Collection[Function], known: list[Entry], database: str, renew: bool = False) -> list[str]:
    """Those that give the database each macro that it lacks, under a name that is not the user's."""
    taken, found = {(entry.name, entry.is_table) for entry in known if not entry.own}, []
    for function in functions:
        name, is_table = function.name, not function.scalar
        while (name, is_table) in taken:
            if Entry(name, is_table, "temp", True) in known:  # From an earlier call. It hides the user's.
                found.append(f"DROP MACRO {'TABLE' if is_table else ''} temp.main.{identifier(name)}")
            name = f"duckclust_{name}"
        if name != function.name:
            message = f"This database has its own {function.name}, so duckclust's is called {name}."
            warnings.warn(message, stacklevel=4)
        if renew or Entry(name, is_table, database, True) not in known:
            found.append(_creation(function, name, database))
    return found


def _creation(function: Function, name: str, database: str) -> str:
    """Macros stored in files depend on the names and arguments of `plan` and `scalar`."""
    params = ", ".join(f"{identifier(p.name)} := {default(p.default)}" for p in function.all_params)
    packed = ", ".join(f"{identifier(p.name)} := {identifier(p.name)}" for p in function.all_params)
    given = f"{literal(function.name)}, struct_pack({packed})"
    body = f"{PREFIX}scalar({given})" if function.scalar else f"TABLE FROM query({PREFIX}plan({given}))"
    path = f"{identifier(database)}.main.{identifier(name)}"
    comment = f"{function.summary} Example: {function.example}"
    return f"""
        CREATE OR REPLACE {"TEMP" if database == "temp" else ""} MACRO {path}({params}) AS {body};
        COMMENT ON MACRO {"" if function.scalar else "TABLE"} {path} IS {literal(comment)}"""
