"""Adds the functions to a DuckDB connection."""

from typing import Any

import duckdb


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the functions registered."""
    return register(duckdb.connect(*args, **kwargs))


def register(
    con: duckdb.DuckDBPyConnection, *, persist: bool = False, dask_client: Any = None
) -> duckdb.DuckDBPyConnection:
    """Add the functions to a connection and return it. It is safe to call again.

    A database file is left unchanged, so its macros are temporary and each cursor needs its own
    call. With `persist` they are stored in the file instead, where every cursor sees them.
    `dask_client` is the cluster that `engine := 'dask'` uses on this connection.
    """
    from duckclust.bridge import catalog  # These import numba, which `import duckclust` must not pay for.
    from duckclust.functions import FUNCTIONS

    catalog.install(con, FUNCTIONS, persist)
    if dask_client is not None:
        catalog.use_cluster(con, dask_client)
    return con
