"""A dbt-duckdb plugin. In a profile, list it under `plugins` as `- module: duckclust.integrations.dbt`."""

from typing import Any

import duckdb

from duckclust import extras
from duckclust.connection import register, stop_fits
from duckclust.errors import DuckclustError

BasePlugin: Any = extras.require("dbt.adapters.duckdb.plugins", "dbt").BasePlugin


class Plugin(BasePlugin):
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self.persist = plugin_config.get("persist", False)
        if not isinstance(self.persist, bool):  # The text 'false' would count as true, and change the file.
            raise DuckclustError(f"the duckclust plugin's persist must be true or false, but is {self.persist!r}.")

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        register(conn, persist=self.persist)

    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        """dbt builds each model on a new cursor."""
        register(cursor)

    def modify_cursor(self, cursor: Any) -> "_Cursor":
        return _Cursor(cursor)


class _Cursor:
    """On Ctrl-C or `--fail-fast` dbt interrupts all its cursors, which by itself would wait for their fits."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def interrupt(self) -> None:
        self._cursor.interrupt()
        stop_fits()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)
