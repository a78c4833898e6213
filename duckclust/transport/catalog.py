"""Puts the Python functions and the macros into a database's catalog."""

import os
import threading
import warnings
from typing import Any, NamedTuple

import duckdb

from duckclust import sqltext
from duckclust.engine import dask
from duckclust.errors import DuckclustError
from duckclust.spec.function import Function, Scalar
from duckclust.transport import planner, udfs

_lock = threading.Lock()  # Cursors of one database would race to create the same entries.

_ENTRIES = f"""
    SELECT DISTINCT lower(function_name) AS name, function_type IN ('table', 'table_macro'), database_name,
           coalesce(contains(macro_definition, '{planner.PREFIX}'), false)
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


def _replace_lock() -> None:
    """A forked child would wait for ever on a lock that another thread held."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)


def install(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], persist: bool) -> None:
    try:
        with _lock:
            entries = _entries(con, functions)
            _install_udfs(con, functions, {entry.name for entry in entries})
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
    dask.CLIENTS[client.id] = client
    con.execute(f"SET VARIABLE {planner.DASK_CLIENT} = {sqltext.literal(client.id)}").fetchall()


def _entries(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...]) -> list[_Entry]:
    query = _ENTRIES.format(names=sqltext.literal([function.name for function in functions]))
    return [_Entry(*row) for row in con.execute(query).fetchall()]


def _install_udfs(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], known: set[str]) -> None:
    missing = [udf for udf in udfs.declare(functions) if udf.name not in known]
    try:
        _create(con, missing)
    except duckdb.NotImplementedException:
        # After a rollback the connection still counts these names as taken, and cannot be made to forget them.
        with con.cursor() as cursor:
            known = {entry.name for entry in _entries(cursor, functions)}
            _create(cursor, [udf for udf in missing if udf.name not in known])
        if missing[0].name not in {entry.name for entry in _entries(con, functions)}:
            raise DuckclustError("after a rollback, register must be called outside a transaction.") from None


def _create(con: duckdb.DuckDBPyConnection, missing: list[udfs.Udf]) -> None:
    for udf in missing:
        options: Any = {"type": "arrow" if udf.arrow else "native", "null_handling": "special"}
        returns = con.sqltype(udf.returns)
        con.create_function(udf.name, udf.function, None, returns, side_effects=udf.volatile, **options)


def _macro_statements(
    con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], entries: list[_Entry], persist: bool
) -> list[str]:
    [(database, in_memory)] = con.execute(_DATABASE).fetchall()
    # Temporary macros are invisible to cursors, and ordinary ones would be written into a file.
    place = database if persist or in_memory else "temp"
    taken, statements = {(entry.name, entry.is_table) for entry in entries if not entry.own}, []
    for function in functions:
        name, is_table = function.name, not isinstance(function, Scalar)
        while (name, is_table) in taken:
            if _Entry(name, is_table, "temp", True) in entries:  # From an earlier call. It hides the user's.
                statements.append(f"DROP MACRO {'TABLE' * is_table} temp.main.{sqltext.identifier(name)}")
            name = f"duckclust_{name}"
        if name != function.name:
            message = f"This database has its own {function.name}, so duckclust's is called {name}."
            warnings.warn(message, stacklevel=4)
        if persist or _Entry(name, is_table, place, True) not in entries:
            statements.append(planner.creation(function, name, place))
    return statements
