"""Adds the functions to a DuckDB connection."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import duckdb

from duckclust.core import forks

_lock = threading.RLock()  # Cursors of one database would race to create the same entries.
_loading = threading.RLock()
forks.wait_for(_loading)  # A child must not inherit a module that is half imported.
forks.wait_for(_lock)


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the functions registered and, in a terminal or a notebook, their progress bar on."""
    con = register(duckdb.connect(*args, **kwargs))
    from duckclust.transport import progress

    if progress.is_watched():
        _turn_on_progress_bar(con)
    return con


def register(
    con: duckdb.DuckDBPyConnection, *, persist: bool = False, dask_client: Any = None
) -> duckdb.DuckDBPyConnection:
    """Add the functions to a connection and return it. It changes no setting, and is safe to call again.

    A database file is left unchanged, so its macros are temporary and each cursor needs its own
    call. With `persist` they are stored in the file instead, where every cursor sees them.
    Call it again after `USE` of another database, or a rollback of the transaction that it was called in.
    `dask_client` is the cluster that `engine := 'dask'` uses on this connection.
    """
    with _lock:
        from duckclust.functions import FUNCTIONS
        from duckclust.transport import catalog  # `import duckclust` must not pay for numba.

        catalog.install(con, FUNCTIONS, persist)
    if dask_client is not None:
        catalog.use_cluster(con, dask_client)
    return con


def load_extension(address_of: Callable[[Any], int], database: int) -> None:
    """Add the functions that the macros call to a database of the C API, as it loads duckclust."""
    with _loading:
        from duckclust.functions import FUNCTIONS
        from duckclust.transport import udfs
        from duckclust.transport.native import api, host

        udfs.declare(FUNCTIONS)
        api.bind(address_of)
        host.install(database)


def stop_fits() -> None:
    """Make every fit under way in this process fail. `con.interrupt()` alone takes effect only when a fit has ended."""
    from duckclust.transport import jobs

    jobs.stop_all()


def _turn_on_progress_bar(con: duckdb.DuckDBPyConnection) -> None:
    """DuckDB starts with its setting off in a script. Its own bar, which writes to stdout, stays as it was."""
    from duckclust.transport import settings

    if con.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        return
    try:
        con.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true").fetchall()
    except duckdb.InvalidInputException:  # The configuration is locked, or this is Jupyter without ipywidgets.
        con.execute(f"SET VARIABLE {settings.PROGRESS_BAR} = true").fetchall()


def copy_progress_bar(con: duckdb.DuckDBPyConnection, cursor: duckdb.DuckDBPyConnection) -> None:
    """Make the fits on a new cursor show their progress as those on its connection do."""
    from duckclust.transport import settings

    [(shown, after)] = con.execute(f"SELECT {settings.SHOWS_PROGRESS}, current_setting('progress_bar_time')").fetchall()
    if shown:
        _turn_on_progress_bar(cursor)
        with contextlib.suppress(duckdb.InvalidInputException):  # The configuration is locked.
            cursor.execute(f"SET progress_bar_time = {after}").fetchall()
