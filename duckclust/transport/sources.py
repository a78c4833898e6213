"""Turns a source's name into SQL that reads it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from duckclust import sqltext

_FILE = re.compile(r".*\.(csv|tsv|parquet|json|jsonl|ndjson)(\.gz|\.zst)?", re.IGNORECASE | re.DOTALL)

# The connection's settings that say which files it may read. DuckDB evaluates this while it binds the query.
ACCESS = "struct_pack(enable_external_access := current_setting('enable_external_access'))"


def is_file(source: str) -> bool:
    return bool(_FILE.fullmatch(source))


def relation(source: str, access: Mapping[str, Any] | None, may_use: Callable[[str], bool]) -> str:
    """For a file, `access` is the value of `ACCESS`. `may_use` says whether the call may read a column."""
    return sqltext.identifier(source) if is_file(source) else sqltext.relation(source)
