"""Turns a source's name into SQL that reads it."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import duckdb

from duckclust import sqltext
from duckclust.errors import DuckclustError
from duckclust.files import decoding, look, reading
from duckclust.files.request import Need, Others, Request
from duckclust.spec.function import Call
from duckclust.spec.roles import Role
from duckclust.sqltext import literal

# The connection's settings that say which files it may read. DuckDB evaluates this while it binds the query.
ACCESS = f"struct_pack({', '.join(f'{name} := current_setting({literal(name)})' for name in look.SETTINGS)})"

_FORMATS = (*reading.TEXT, *reading.JSON, *reading.DECODED, ".parquet")
_REMOTE = re.compile(r"(?!file:)\w+://", re.IGNORECASE)
_GATE = "__duckclust_gate"

FOR_MODELS = Request(lambda column: Need.NONE, others=Others.VERBATIM)


def request_for(call: Call) -> Request:
    named = tuple(call.texts(*Role))

    def need(column: str) -> Need:
        if any(_names(text, column) for text in named):
            return Need.ANY
        if not call.may_use(column):
            return Need.NONE
        return Need.IF_NUMERIC if call.default_features else Need.MAYBE

    others = Others.TYPED if call.output.adds_to_rows else Others.UNREAD
    return Request(functools.cache(need), named, others, for_a_model=call.output_name == "model")


def is_file(source: str) -> bool:
    return reading.suffix(source) in _FORMATS


def after_gate(query: str, files: list[str]) -> str:
    """The same rows, but DuckDB binds `query` only once it has listed the files.

    No setting shows which file systems are disabled, so this is what keeps the private connection from them.
    """
    local = [file for file in files if not _REMOTE.match(file)]
    if not local:
        return query
    gate = f"SELECT NULL AS {_GATE} FROM glob({literal(local)}) WHERE false"
    return f"SELECT * EXCLUDE ({_GATE}) FROM ({gate} UNION ALL BY NAME {query})"


def relation(source: str, access: Mapping[str, Any] | None, request: Request) -> str:
    """For a file, `access` is the value of `ACCESS`."""
    if not is_file(source):
        return sqltext.relation(source)
    if _REMOTE.match(source):
        return _remote(source)
    if (call := reading.opening(source)) and not re.search(r"[=*?\[]", source):  # It cannot have partitions.
        return f"{call}, hive_partitioning := false)"
    assert access is not None
    try:
        with look.private_connection(access) as con:
            if reading.suffix(source) in reading.DECODED:
                decoding.install(con)
            return reading.relation(look.Look(con, source, source), request)
    except duckdb.Error as error:
        raise DuckclustError(f"{source} cannot be read. {str(error).partition('LINE 1:')[0].strip()}") from None
    finally:
        decoding.forget()


def _names(term: str, column: str) -> bool:
    """Whether the column is the term or a whole factor of it: `ln(wage)` names `wage`, but not `age`."""
    factor = rf'(^|[(:*])\s*"?{re.escape(column)}"?\s*($|[)^:*])'
    return column.lower() in term.lower() and bool(re.search(factor, term, re.IGNORECASE))


def _remote(source: str) -> str:
    """Only the user's connection has the secrets and file systems for it, so DuckDB alone reads it."""
    if reading.suffix(source) in reading.DECODED:
        raise DuckclustError(f"{source} is not a local file, as this format must be. Download it first.")
    safely = f"""read_csv({literal(source)}, sample_size := -1, quote := '"', comment := ''"""
    return f"{reading.opening(source) or safely})"
