"""Answers DuckDB's questions about a source's columns while it binds a query, before any row is read."""

import re

from duckclust.errors import DuckclustError
from duckclust.models.linear import axis_name
from duckclust.spec.function import Call
from duckclust.spec.roles import Role
from duckclust.sqltext import NUMERIC, fold
from duckclust.transport.macros import PREFIX
from duckclust.transport.planner import own_name

_DESCRIBED = re.compile(r'STRUCT\((?:"((?:[^"]|"")*)"|(\S+)) (.*)\)', re.DOTALL)


def uses(call: Call, names: list[str], whole: bool) -> list[bool]:
    """Which columns to send. Of a very wide source, `names` is not the `whole` list."""
    paths = own_name(call, "file")
    columns = [name for name in names if name != paths]
    call.refuse_clashes(columns)
    if not whole or call.model_names_columns:
        return [name == paths or call.may_use(name) for name in names]
    formula = call.formula(columns)
    call.require(formula, columns)
    used = {paths, *formula.named, *(formula.candidates or ())}
    return [name in used for name in names]


def is_model(call: Call, names: list[str]) -> list[bool]:
    found = [name.lower() == "model" for name in names]
    if not any(found):
        raise DuckclustError(
            f"{call.model_source!r} has no column 'model'. Pass the rows of a call with output := 'model'."
        )
    return found


def is_axis_name(names: list[str]) -> list[bool]:
    """Among a model's columns and one for each name that axes can have: the one for this model."""
    chosen = PREFIX + axis_name(names)
    return [name == chosen for name in names]


def replacement(call: Call, described: str) -> str:
    """What `Replaced` makes of a column, given as `STRUCT(name type)`: a number, a vector, or the same."""
    match = _DESCRIBED.fullmatch(described)
    assert match, described
    name, kind = match[2] or match[1].replace('""', '"'), match[3]
    if fold(name) in map(fold, call.texts(Role.CATEGORICAL)):
        return "same"
    if fold(name) in map(fold, call.texts(Role.FEATURES)):
        return "vector" if kind.endswith("]") else "number"
    return "number" if call.formula([name]).candidates and NUMERIC.fullmatch(kind) else "same"
