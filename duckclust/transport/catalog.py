"""Puts the Python functions and the macros into a database's catalog."""

from typing import Any

import duckdb

from duckclust.errors import DuckclustError
from duckclust.spec.function import Function
from duckclust.sqltext import literal
from duckclust.transport import jobs, macros, python_host, settings, udfs

_DATABASE = """
    SELECT database_name, type = 'duckdb' AND path IS NULL AND NOT readonly
    FROM duckdb_databases() WHERE database_name = current_database()"""


def install(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], persist: bool) -> None:
    try:
        entries = _entries(con, functions)
        udfs.declare(functions)
        python_host.install(con, _names(entries), lambda asked: _names(_entries(asked, functions)))
        if statements := macros.statements(functions, entries, _place(con, persist), persist):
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


def _entries(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...]) -> list[macros.Entry]:
    return [macros.Entry(*row) for row in con.execute(macros.entries(functions)).fetchall()]


def _names(entries: list[macros.Entry]) -> set[str]:
    return {entry.name for entry in entries}


def _place(con: duckdb.DuckDBPyConnection, persist: bool) -> str:
    """Temporary macros are invisible to cursors, and ordinary ones would be written into a file."""
    [(database, in_memory)] = con.execute(_DATABASE).fetchall()
    return database if persist or in_memory else "temp"
