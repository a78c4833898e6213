"""Checks a call against the source's columns while DuckDB binds the query, before any row is read."""

import re

from duckclust.errors import DuckclustError, listing, suggest
from duckclust.spec.function import Call, Named, Replaced
from duckclust.sqltext import fold

_DESCRIBED = re.compile(r'STRUCT\((?:"((?:[^"]|"")*)"|(\S+)) (.*)\)', re.DOTALL)
_UNNAMED = re.compile(r"column\d+")
NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")


def check(call: Call, names: list[str], whole: bool) -> None:
    """Of a very wide source, `names` is not the `whole` list."""
    if call.adds_to_rows and not isinstance(call.output, Replaced):
        refuse_clashes(call, names)
    if whole:
        require_columns(call, call.named, names)


def require_columns(call: Call, named: Named, names: list[str]) -> None:
    present = set(map(fold, names))
    for folded, (param, name) in named.items():
        if folded not in present:
            hint = suggest(name, names) or f" Its columns are {listing(names)}."
            if re.search(r"\.[ct]sv", call.source) and (len(names) == 1 or any(map(_UNNAMED.fullmatch, names))):
                hint += " With a title above its header or uneven lines, use read_csv(skip := N, null_padding := true)."
            asks = f"{param} names" if param else "it needs"
            raise DuckclustError(f"{asks} the column {name!r}, which {call.source!r} does not have.{hint}")
    if call.default_features and not any(map(call.is_default_feature, names)):
        raise DuckclustError(
            f"features is left out, and none of {listing(names)} is a feature by default. Name the features."
        )


def replacement(call: Call, described: str) -> str:
    """What `Replaced` makes of a column, given as `STRUCT(name type)`: a number, a vector, or the same."""
    match = _DESCRIBED.fullmatch(described)
    assert match, described
    name, kind = match[2] or match[1].replace('""', '"'), match[3]
    if fold(name) in map(fold, call.feature_names):
        return "vector" if kind.endswith("]") else "number"
    return "number" if call.is_default_feature(name) and NUMERIC.fullmatch(kind) else "same"


def refuse_clashes(call: Call, names: list[str]) -> None:
    """DuckDB would rename the new column, and users would go on reading the old one."""
    added = {fold(name) for _, column in call.shown() for name in call.names(column)}
    for name in names:
        if fold(name) in added:
            raise DuckclustError(
                f"{call.source!r} already has a column {name!r}. "
                "Pass name := '...' to call the new ones something else."
            )
