"""Puts the Python functions and the macros into a database's catalog."""

import warnings
from typing import Any, NamedTuple

import duckdb

from duckclust.errors import DuckclustError
from duckclust.spec.function import Function
from duckclust.sqltext import identifier, literal
from duckclust.transport import jobs, macros, python_host, settings, udfs

_ENTRIES = f"""
    SELECT DISTINCT lower(function_name) AS name, function_type IN ('table', 'table_macro'), database_name,
           coalesce(contains(macro_definition, '{macros.PREFIX}'), false)
    FROM duckdb_functions()
    WHERE function_type <> 'pragma' AND (contains(name, 'duckclust_') OR list_contains({{names}}, name))"""
_DATABASE = """
    SELECT database_name, type = 'duckdb' AND path IS NULL AND NOT readonly
    FROM duckdb_databases() WHERE database_name = current_database()"""


class _Entry(NamedTuple):
    """A function in the catalog. DuckDB keeps table functions apart from the rest, so the two never clash."""

    name: str
    is_table: bool
    database: str
    own: bool


def install(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], persist: bool) -> None:
    try:
        entries = _entries(con, functions)
        declared = list(udfs.declare(functions))
        python_host.install(con, declared, _names(entries), lambda asked: _names(_entries(asked, functions)))
        if statements := _macro_statements(con, functions, entries, persist):
            con.execute(";\n".join(statements)).fetchall()
    except duckdb.TransactionException as error:
        if "conflict" not in str(error):
            raise
        raise DuckclustError(
            "register clashed with a call on another connection, since one of the two is in a transaction. "
            "End that transaction, and call register again."
        ) from error


def use_cluster(con: duckdb.DuckDBPyConnection, client: Any) -> None:
    jobs.CLIENTS[client.id] = client
    con.execute(f"SET VARIABLE {settings.DASK_CLIENT} = {literal(client.id)}").fetchall()


def _entries(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...]) -> list[_Entry]:
    query = _ENTRIES.format(names=literal([function.name for function in functions]))
    return [_Entry(*row) for row in con.execute(query).fetchall()]


def _names(entries: list[_Entry]) -> set[str]:
    return {entry.name for entry in entries}


def _macro_statements(
    con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], entries: list[_Entry], persist: bool
) -> list[str]:
    [(database, in_memory)] = con.execute(_DATABASE).fetchall()
    # Temporary macros are invisible to cursors, and ordinary ones would be written into a file.
    place = database if persist or in_memory else "temp"
    taken, statements = {(entry.name, entry.is_table) for entry in entries if not entry.own}, []
    for function in functions:
        name, is_table = function.name, not function.scalar
        while (name, is_table) in taken:
            if _Entry(name, is_table, "temp", True) in entries:  # From an earlier call. It hides the user's.
                statements.append(f"DROP MACRO {'TABLE' if is_table else ''} temp.main.{identifier(name)}")
            name = f"duckclust_{name}"
        if name != function.name:
            message = f"This database has its own {function.name}, so duckclust's is called {name}."
            warnings.warn(message, stacklevel=4)
        if persist or _Entry(name, is_table, place, True) not in entries:
            statements.append(macros.creation(function, name, place))
    return statements
