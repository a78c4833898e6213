"""Hosts the functions of `udfs` with `create_function`, the Python client's own way.

It serves DuckDB 1.5, and a database that was opened before `import duckclust`.
"""

from collections.abc import Callable
from typing import Any

import duckdb

from duckclust.errors import DuckclustError
from duckclust.transport import planner, settings, udfs
from duckclust.transport.udfs import Udf

HOST = planner.Host(settings=settings.EXPRESSIONS, needs_windows=True)


def install(
    con: duckdb.DuckDBPyConnection,
    known: set[str],
    known_to: Callable[[duckdb.DuckDBPyConnection], set[str]],
) -> None:
    """Register those that are not `known`. `known_to` asks a connection for its functions again."""
    missing = [udf for udf in udfs.listed(HOST) if udf.name not in known]
    try:
        _create(con, missing)
    except duckdb.NotImplementedException:
        # After a rollback the connection still counts these names as taken, and cannot be made to forget them.
        with con.cursor() as cursor:
            known = known_to(cursor)
            _create(cursor, [udf for udf in missing if udf.name not in known])
        if missing[0].name not in known_to(con):
            raise DuckclustError("after a rollback, register must be called outside a transaction.") from None


def _create(con: duckdb.DuckDBPyConnection, missing: list[Udf]) -> None:
    for udf in missing:
        options: Any = {"type": "arrow" if udf.arrow else "native", "null_handling": "special"}
        returns = con.sqltype(udf.returns)
        con.create_function(udf.name, udf.function, None, returns, side_effects=udf.volatile, **options)
