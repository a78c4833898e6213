"""Small helpers for testing through SQL."""

import os
import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest

native_only = pytest.mark.skipif(
    duckdb.__version__.startswith("1.") or os.environ.get("DUCKCLUST_HOST") == "python",
    reason="This run has no extension.",
)


def load(con, x, table="t", **others):
    """Store a matrix as columns x0, x1, ..., beside any other columns. Returns the features' names."""
    x = np.asarray(x, float)
    features = {f"x{j}": column for j, column in enumerate(x.reshape(len(x), -1).T)}
    con.register("loading", pa.table(features | others))
    con.execute(f"CREATE OR REPLACE TABLE {table} AS FROM loading")
    con.unregister("loading")
    return list(features)


def rows(con, query):
    return con.execute(query).fetchall()


def column(con, query):
    """The first column, as a list."""
    return [row[0] for row in rows(con, query)]


def records(con, query):
    """The rows, as dicts."""
    found = rows(con, query)
    return [dict(zip([d[0] for d in con.description], row, strict=True)) for row in found]


def one(con, query):
    """The only row, as a dict."""
    [row] = records(con, query)
    return row


def frame(con, query):
    return con.sql(query).df()


def refused(con, query, *words):
    """Assert that the query fails with a message that has all these words."""
    with pytest.raises(duckdb.Error) as caught:
        rows(con, query)
    message = re.split(r"\n\n(?:LINE \d|At:)", str(caught.value))[0]  # DuckDB repeats the query there.
    assert all(word in message for word in words), message
    return message


def zscore(x, w=None):
    x = x - np.average(x, axis=0, weights=w)
    return x / np.sqrt(np.average(x**2, axis=0, weights=w))


def same_partition(a, b):
    pairs = set(zip(a, b, strict=True))
    return len(pairs) == len(set(a)) == len(set(b))
