"""Columns from folders with names like `year=2024`. A column in the files wins over a folder of its name."""

import re
from collections.abc import Iterable
from typing import Any

from duckclust.files.look import Look, exactly
from duckclust.sqltext import fold, identifier, literal

_PATH = "__duckclust_path"
_KEY = re.compile(r"(?:^|(?<=[/\\]))([^/\\=]+)=[^/\\=]*(?=[/\\])")

OPTIONS: dict[str, Any] = {"filename": _PATH}


def keys(look: Look, columns: Iterable[str]) -> list[str]:
    """Only a pattern has partitions, and only those that every one of its files is in."""
    if look.pattern == exactly(look.paths[0]):
        return []
    shared = set.intersection(*(set(_KEY.findall(path)) for path in look.paths))
    taken = set(map(fold, columns))
    return sorted(key for key in shared if fold(key) not in taken)


def value(key: str) -> str:
    """As text, for a reader that was given `OPTIONS`."""
    folder = rf"(?:^|[/\\])\Q{key}\E=([^/\\]*)[/\\]"
    found = f"regexp_extract({_PATH}, {literal(folder)}, 1)"
    return f"nullif(nullif(url_decode({found}), 'NULL'), '__HIVE_DEFAULT_PARTITION__')"


def read(look: Look, opening: str) -> str:
    """For a format that has types. `opening` is the reader's call, without its closing parenthesis."""
    own = look.typed(f"{opening}, hive_partitioning := false)")
    wanted = keys(look, own.types)
    if not wanted:
        return own.sql
    partitioned = look.typed(f"{opening}, hive_partitioning := true)")
    if wanted == keys(look, []):
        return partitioned.sql
    added = (f"{value(key)}::{partitioned.types[key]} AS {identifier(key)}" for key in wanted)
    source = f"{opening}, hive_partitioning := false, filename := {literal(_PATH)})"
    return f"(SELECT * EXCLUDE ({_PATH}), {', '.join(added)} FROM {source})"
