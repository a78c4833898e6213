"""Puts the Python functions and the macros into a database's catalog."""

import threading
import warnings
from typing import Any

import duckdb

from duckclust.bridge import remote, sql, udfs
from duckclust.bridge.declaration import Function, Scalar

_lock = threading.Lock()  # Cursors of one database would race to create the same entries.

_EXISTING = f"""
    SELECT lower(function_name), function_type, database_name,
           coalesce(contains(macro_definition, '{sql.PREFIX}'), true) AS own
    FROM duckdb_functions() WHERE starts_with(function_name, '{sql.PREFIX}') OR NOT internal"""
_DATABASE = """
    SELECT database_name, path IS NULL AND NOT readonly
    FROM duckdb_databases() WHERE database_name = current_database()"""


def install(con: duckdb.DuckDBPyConnection, functions: tuple[Function, ...], persist: bool) -> None:
    with _lock:
        existing = con.execute(_EXISTING).fetchall()
        known = {name for name, *_ in existing}
        for udf in udfs.declare(functions):
            if udf.name not in known:
                _create(con, udf)
        [(database, in_memory)] = con.execute(_DATABASE).fetchall()
        # Temporary macros are invisible to cursors, and ordinary ones would be written into a file.
        place = database if persist or in_memory else "temp"
        foreign = {(name, kind) for name, kind, _, own in existing if not own}
        present = {name for name, _, where, own in existing if own and where == place and not persist}
        names = {function: _free_name(function, foreign) for function in functions}
        if statements := [sql.creation(f, name, place) for f, name in names.items() if name not in present]:
            con.execute(";\n".join(statements)).fetchall()


def use_cluster(con: duckdb.DuckDBPyConnection, client: Any) -> None:
    remote.CLIENTS[client.id] = client
    con.execute(f"SET VARIABLE {sql.DASK_CLIENT} = {sql.literal(client.id)}").fetchall()


def _create(con: duckdb.DuckDBPyConnection, udf: udfs.Udf) -> None:
    options: Any = {"type": "arrow" if udf.arrow else "native", "null_handling": "special"}
    con.create_function(udf.name, udf.function, None, con.sqltype(udf.returns), side_effects=udf.volatile, **options)


def _free_name(function: Function, foreign: set[tuple[str, str]]) -> str:
    if (function.name, "macro" if isinstance(function, Scalar) else "table_macro") not in foreign:
        return function.name
    name = f"duckclust_{function.name}"
    warnings.warn(f"This database has its own macro {function.name}, so duckclust's is called {name}.", stacklevel=2)
    return name
