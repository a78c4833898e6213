"""Looks into files through DuckDB, and remembers what it saw for as long as they are unchanged."""

import contextlib
import functools
import glob
import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import duckdb

from duckclust.design import number_grammar as grammar
from duckclust.errors import DuckclustError
from duckclust.sqltext import identifier, literal

T = TypeVar("T")

# The settings that say what a connection may read and spend, in an order in which they can be set.
SETTINGS = (
    "threads",
    "memory_limit",
    "home_directory",
    "file_search_path",
    "allowed_directories",
    "allowed_paths",
    "enable_external_access",
)
_ESCAPES = str.maketrans({"\t": r"\t", "\r": r"\r", "\n": r"\n"})
_SEALED: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True)
class Cells:
    """A file's table as SQL, before any text in it has been given a meaning."""

    sql: str
    types: dict[str, str]
    loose: bool = False  # Whether it is all text, as a person typed it: with `NA`s, blank rows and totals.
    delimiter: str = ""
    nameless: frozenset[str] = frozenset()  # Columns that have no heading.


class Look:
    """At the files that match `pattern`, or without one, at the connection's own tables. Messages say `title`."""

    def __init__(self, con: duckdb.DuckDBPyConnection, title: str, pattern: str = "") -> None:
        self.con, self.title, self.pattern = con, title, pattern
        self.paths: list[str] = []
        self._notes: dict[Hashable, Any] = {}
        if pattern:
            self.paths = [path for (path,) in con.execute(f"FROM glob({literal(pattern)})").fetchall()]
            if not self.paths:
                raise DuckclustError(f"there is no file {title!r}.")
            self._notes = _notes(tuple(map(_stamp, self.paths)))

    def remember(self, key: Hashable, find: Callable[[], T]) -> T:
        if key not in self._notes:
            self._notes[key] = find()
        found: T = self._notes[key]
        return found

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.remember(query, lambda: self.con.execute(query).fetchall())

    def can_read(self, pattern: str) -> bool:
        try:
            return bool(self.con.execute(f"FROM glob({literal(pattern)})").fetchall())
        except duckdb.PermissionException:
            return False

    def typed(self, sql: str) -> Cells:
        return Cells(sql, {name: kind for name, kind, *_ in self.rows(f"DESCRIBE FROM {sql}")})


@contextlib.contextmanager
def private_connection(settings: Mapping[str, Any]) -> Iterator[duckdb.DuckDBPyConnection]:
    """A function may not query the connection that calls it. This one can do no more than that one."""
    with duckdb.connect(config=_SEALED | {"temp_directory": "", "threads": 1}) as con:
        known = {name: settings[name] for name in SETTINGS if settings[name] not in ("", [])}
        if known["enable_external_access"]:  # It is on already, and DuckDB refuses to set it so.
            del known["enable_external_access"]
        if not re.fullmatch(r"[\d.]+ ?([KMGT]iB|bytes)", known["memory_limit"]):  # There is no limit.
            del known["memory_limit"]
        con.execute("".join(f"SET {name} = {literal(value)};" for name, value in known.items()))
        con.execute("SET enable_progress_bar_print = false")
        yield con


def exactly(path: str) -> str:
    """DuckDB reads a path as a pattern, so `wages[1].csv` would be `wages1.csv`."""
    return glob.escape(path)


def trimmed(name: str) -> str:
    """A column's text without its padding. The escapes keep line breaks out of the SQL that users see."""
    return f"trim({identifier(name)}, E{literal(grammar.PADDING.translate(_ESCAPES))})"


def select(items: Mapping[str, str], source: str, condition: str = "") -> str:
    """A subquery with these values under these names."""
    shown = (value if value == identifier(name) else f"{value} AS {identifier(name)}" for name, value in items.items())
    return f"(SELECT {', '.join(shown)} FROM {source}{f' WHERE {condition}' if condition else ''})"


@functools.lru_cache(32)
def _notes(stamps: tuple[Hashable, ...]) -> dict[Hashable, Any]:
    return {}


def _stamp(path: str) -> Hashable:
    """DuckDB has just listed this path, so the connection may see it."""
    status = os.stat(os.path.expanduser(re.sub("^file://(localhost)?", "", path)))
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
