"""For comparing the extension with the Python host."""

from support import column

N = 20_000


def planned(con):
    return column(con, "SELECT __duckclust_plan('pca', {'source': 't'})")[0]


def fill(hosts, value):
    for con in hosts:
        con.execute(f"""
            CREATE OR REPLACE TABLE t AS
            SELECT i, hash(i) % 1000 / 10 AS y, hash(i, 1) % 100 / 10 AS x, if(i % 11 = 3, NULL, {value}) AS v
            FROM range({N}) AS r(i)""")


def assert_same(hosts, query):
    """A double's text has all its bits."""
    native, python = (column(con, f"SELECT found::VARCHAR FROM ({query}) AS found") for con in hosts)
    assert native and len(native) == len(python)
    assert next(((a, b) for a, b in zip(native, python, strict=True) if a != b), None) is None
