"""What a query tells a job as it opens: DuckDB's settings."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from duckclust.core.data.spill import Budget
from duckclust.transport.macros import PREFIX

DASK_CLIENT = PREFIX + "dask_client"  # The variable that says which client a connection uses.
PROGRESS_BAR = "duckclust_progress_bar"  # A variable that stands in where DuckDB refuses to change its setting.
_PROGRESS_VARIABLE = f"getvariable('{PROGRESS_BAR}')::BOOLEAN"
SHOWS_PROGRESS = f"coalesce({_PROGRESS_VARIABLE}, current_setting('enable_progress_bar'))"

_COPIED = {  # DuckDB's settings, with the types of the fields of `Settings` that are named after them.
    "threads": int,
    "memory_limit": str,
    "temp_directory": str,
    "home_directory": str,
    "temp_file_encryption": bool,
    "enable_progress_bar": bool,
    "progress_bar_time": int,
    "max_execution_time": int,
}

# The optimizer evaluates `listen` and `order`, on the caller's thread and only for a query that will run. This argument
# makes DuckDB plan a prepared statement again each time, where it would keep the last run's job.
_EACH_RUN = "current_database()"

# The SQL for the fields that every call has, and that are no settings.
VARIABLES = {"progress_variable": _PROGRESS_VARIABLE, "asker": f"{PREFIX}listen({_EACH_RUN})"}
OF_ORDER = f"{_PROGRESS_VARIABLE}, {_EACH_RUN}"  # The arguments from which `order` finds the same.
_MISSING = ["max_execution_time"] if duckdb.__version__.startswith("1.") else []
EXPRESSIONS = {name: f"current_setting('{name}')" for name in _COPIED if name not in _MISSING} | VARIABLES

_MEMORY_SHARE = 0.25  # Of memory_limit. DuckDB may use all of that limit for itself at the same time.
_UNITS = {"bytes": 0, "KiB": 1, "MiB": 2, "GiB": 3, "TiB": 4, "PiB": 5}


@dataclass(frozen=True)
class Settings:
    threads: int
    memory_limit: str
    temp_directory: str
    home_directory: str
    temp_file_encryption: bool
    enable_progress_bar: bool
    progress_bar_time: int
    asker: int  # From `interrupts.listen`.
    progress_variable: bool | None
    max_execution_time: int = 0
    models: list[str | None] | None = None
    axis_name: str | None = None  # What the query calls a model's axes, if the call does not say.
    dask_client: str | None = None
    time_zone: str = "UTC"
    started: float = field(default_factory=time.monotonic)

    @property
    def shows_progress(self) -> bool:
        return self.enable_progress_bar if self.progress_variable is None else self.progress_variable

    @property
    def budget(self) -> Budget:
        free = _bytes(self.memory_limit) * _MEMORY_SHARE
        if self.temp_file_encryption:
            return Budget(free, refusal="temp_file_encryption forbids writing them to disk in the clear")
        if self.temp_directory.startswith("~"):
            return Budget(free, f"{self.home_directory or Path.home()}{self.temp_directory[1:]}")
        return Budget(free, self.temp_directory)


def parse(lookup: Callable[[str], str | None]) -> dict[str, Any]:
    """The fields that are settings, for a host that can look them up as text."""
    texts = {name: text for name in _COPIED if (text := lookup(name)) is not None}
    typed = {name: text == "true" if _COPIED[name] is bool else _COPIED[name](text) for name, text in texts.items()}
    return typed | {"time_zone": lookup("TimeZone") or "UTC"}


def _bytes(size: str) -> float:
    match = re.fullmatch(r"([\d.]+) (\w+)", size)
    return float(match[1]) * 1024 ** _UNITS[match[2]] if match and match[2] in _UNITS else float("inf")
