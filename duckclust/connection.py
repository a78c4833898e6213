"""Adds the functions to a DuckDB connection."""

import warnings
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    from duckclust.bridge.declaration import Function


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the functions registered."""
    return register(duckdb.connect(*args, **kwargs))


def register(con: duckdb.DuckDBPyConnection, *, persist: bool = False) -> duckdb.DuckDBPyConnection:
    """Add the functions to a connection and return it. It is safe to call again.

    A database file is left unchanged, so its macros are temporary and each cursor needs its own
    call. With `persist` they are stored in the file instead, where every cursor sees them.
    """
    from duckclust.bridge import sql, udfs  # These import numba, which `import duckclust` must not pay for.
    from duckclust.functions import FUNCTIONS

    in_memory, read_only = con.execute(
        "SELECT path IS NULL, readonly FROM duckdb_databases() WHERE database_name = current_database()"
    ).fetchall()[0]
    existing = con.execute(
        """SELECT lower(function_name), function_type = 'table_macro' AND NOT contains(macro_definition, $own)
           FROM duckdb_functions() WHERE starts_with(function_name, $own) OR function_type = 'table_macro'""".replace(
            "$own", sql.literal(sql.PREFIX)
        )
    ).fetchall()
    known, foreign = {name for name, _ in existing}, {name for name, is_foreign in existing if is_foreign}
    for udf in udfs.declare(FUNCTIONS):
        if udf.name not in known:
            options: Any = {"type": "arrow" if udf.arrow else "native", "null_handling": "special"}
            con.create_function(
                udf.name, udf.function, None, con.sqltype(udf.returns), side_effects=udf.volatile, **options
            )
    temporary = not (persist or (in_memory and not read_only))
    statements = []
    for function in FUNCTIONS:
        name = sql.identifier(_free_name(function, foreign))
        statements += [
            f"CREATE OR REPLACE {'TEMP ' * temporary}MACRO {name}{sql.macro(function)}",
            f"COMMENT ON MACRO TABLE {name} IS {sql.literal(f'{function.summary} Example: {function.example}')}",
        ]
    con.execute(";\n".join(statements)).fetchall()
    return con


def _free_name(function: "Function", taken: set[str]) -> str:
    if function.name not in taken:
        return function.name
    name = f"duckclust_{function.name}"
    warnings.warn(f"This database has its own macro {function.name}, so duckclust's is called {name}.", stacklevel=3)
    return name
