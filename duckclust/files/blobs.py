"""The bytes of a workbook or a statistics file. They come from `read_blob`, so the connection's limits hold."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from typing import Any

import duckdb

from duckclust.errors import DuckclustError
from duckclust.files.look import Look, exactly
from duckclust.sqltext import literal

DECODER = "__duckclust_decode"


def content(look: Look, path: str | None = None) -> bytes:
    if len(look.paths) > 1:
        raise DuckclustError(f"{look.title} matches {len(look.paths)} files, and this format is read one at a time.")
    [(found,)] = look.con.execute(f"SELECT content FROM {_blob(path or look.paths[0])}").fetchall()
    return bytes(found)


def rows(look: Look, **options: Any) -> str:
    """A subquery with a list of `cells` for each row."""
    decoded = f"{DECODER}(content, {literal(json.dumps(options))})"
    return f"(SELECT unnest({decoded}) AS cells FROM {_blob(look.paths[0])})"


@contextlib.contextmanager
def as_damage(title: str, form: str, cure: str = "") -> Iterator[None]:
    """These readers raise whatever a damaged file happens to trip."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (DuckclustError, duckdb.Error, MemoryError):
        raise
    except Exception as error:
        advice = f" {cure}." if isinstance(error, UnicodeError) or "encoding" in str(error) else ""
        raise DuckclustError(f"{title} cannot be read as {form}: {error}.{advice}") from None


def _blob(path: str) -> str:
    return f"read_blob({literal(exactly(path))})"
