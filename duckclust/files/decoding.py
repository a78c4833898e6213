"""The SQL function that turns the bytes of a workbook or a statistics file into rows of text."""

import json
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from duckclust.design import arrow
from duckclust.files import blobs, labelled, sheets

RETURNS = "VARCHAR[][]"


def decode(contents: Any, options: Any) -> Any:
    """For each file, its rows. `options` is the JSON that `blobs.rows` wrote."""
    tables = []
    for content, given in zip(contents.to_pylist(), options.to_pylist(), strict=True):
        how = json.loads(given)
        tables.append(_by_row(sheets.texts(content, **how) if "sheet" in how else labelled.texts(content, **how)))
    ends = arrow.from_numpy(np.cumsum([0, *map(len, tables)]))
    return pa.LargeListArray.from_arrays(ends, pa.concat_arrays(tables)) if tables else pa.nulls(0)


def decode_once(contents: Any, options: Any) -> Any:
    try:
        return decode(contents, options)
    finally:
        forget()


def forget() -> None:
    """Let go of the last file, which is kept while the reader looks at it."""
    sheets.texts.cache_clear()
    labelled.parsed_columns.cache_clear()


def install(con: duckdb.DuckDBPyConnection) -> None:
    """On a connection that `register` has not seen. It has the function already if it has the extension."""
    if con.execute("FROM duckdb_functions() WHERE function_name = ?", [blobs.DECODER]).fetchall():
        return
    options: Any = {"type": "arrow", "null_handling": "special"}
    con.create_function(blobs.DECODER, decode, None, con.sqltype(RETURNS), **options)


def _by_row(columns: list[pa.Array]) -> pa.Array:
    n, width = len(columns[0]), len(columns)
    stacked = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    cells = stacked.take(arrow.from_numpy(np.arange(n * width).reshape(width, n).T.ravel()))
    return pa.LargeListArray.from_arrays(arrow.from_numpy(np.arange(n + 1) * width), cells)
