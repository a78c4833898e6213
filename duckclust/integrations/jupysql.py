"""A connection for JupySQL, which runs each `%%sql` cell on a new cursor."""

import contextlib
from typing import Any

import duckdb

from duckclust import connection


class Connection:
    """A DuckDB connection whose cursors have the functions too, even on a file, and show the same progress bar."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = connection.register(con)

    def cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = connection.register(self._con.cursor())
        connection.copy_progress_bar(self._con, cursor)
        # This lets a cell read the notebook's DataFrames. JupySQL asks for it too, but not of DuckDB 2.0.
        with contextlib.suppress(duckdb.InvalidInputException):  # The configuration is locked.
            cursor.execute("SET python_scan_all_frames = true").fetchall()
        return cursor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._con, name)


def connect(*args: Any, **kwargs: Any) -> Connection:
    """Takes the arguments of `duckdb.connect`. Hand the result to JupySQL with `%sql con`."""
    return Connection(connection.connect(*args, **kwargs))
