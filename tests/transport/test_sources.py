"""What can be a source, and what a call can be part of."""

import ast

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from processes import python
from support import column, one, refused, rows

VALUES = "SELECT unnest([50, 10, 51, 11]) AS x"
LABELS = [2, 1, 2, 1]


@pytest.mark.parametrize(
    ("setup", "source"),
    [
        ("CREATE TABLE s AS", "s"),
        ("CREATE VIEW s AS", "S"),
        ("CREATE TEMP TABLE s AS", "s"),
        ("BEGIN; CREATE TABLE s (x INT); INSERT INTO s", "s"),
        ("CREATE SCHEMA hr; CREATE TABLE hr.s AS", "memory.hr.s"),
        ('CREATE TABLE "a.b" AS', '"a.b"'),
        ('CREATE TABLE "a""b" AS', '"a""b"'),
        ("CREATE TABLE source AS", "source"),
    ],
)
def test_tables_and_views(con, setup, source):
    con.execute(f"{setup} {VALUES}")
    assert column(con, f"SELECT cluster FROM kmeans('{source}', 2)") == LABELS


def test_a_bare_name_works_for_as_long_as_duckdb_allows_it():
    plain = f"import duckclust; print(duckclust.connect().sql('WITH s AS ({VALUES}) FROM kmeans(s, 2)').fetchall())"
    assert [row[1] for row in ast.literal_eval(python("-c", plain).stdout.splitlines()[-1])] == LABELS


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames(con, kind):
    staff = kind({"x": [50, 10, 51, 11]})  # noqa: F841
    assert [row[0] for row in con.sql("SELECT cluster FROM kmeans('staff', 2)").fetchall()] == LABELS


@pytest.mark.parametrize(
    ("name", "source"), [("a.b.c.d.csv", "./a.b.c.d.csv"), ("it's.parquet", "*.parquet"), ("x.json", "x.json")]
)
def test_files(con, tmp_path, monkeypatch, name, source):
    monkeypatch.chdir(tmp_path)
    con.execute(f"""COPY ({VALUES}) TO '{name.replace("'", "''")}'""")
    assert column(con, f"SELECT cluster FROM kmeans('{source}', 2)") == LABELS


def test_a_source_is_never_run_as_sql(con):
    con.execute(f"CREATE TABLE s AS {VALUES}")
    for source in ("s; DROP TABLE s", "(SELECT 1 AS x)", 's" WHERE "x'):
        refused(con, f"FROM kmeans('{source}', 1)", "does not exist")
    assert column(con, "SELECT count(*) FROM s") == [4]


def test_calls_compose(con, tmp_path):
    con.execute(f"CREATE TABLE s AS {VALUES}; CREATE VIEW v AS FROM kmeans('s', 2)")
    assert rows(con, "SELECT a.cluster, count(*) FROM v a JOIN v b USING (cluster) GROUP BY 1 ORDER BY 1") == [
        (1, 4),
        (2, 4),
    ]
    assert rows(con, "PIVOT (SELECT cluster, x FROM v) ON cluster USING sum(x)") == [(21, 101)]
    con.execute(f"INSERT INTO s VALUES (12); COPY (FROM v) TO '{tmp_path}/v.parquet'")
    assert column(con, f"SELECT cluster FROM '{tmp_path}/v.parquet'") == [*LABELS, 1]
    for k in (1, 3):
        assert con.execute("SELECT max(cluster) FROM kmeans('s', ?)", [k]).fetchall() == [(k,)]
    largest = "SELECT (SELECT max(x) FROM m WHERE m.cluster = c) FROM (VALUES (1), (2)) o(c) ORDER BY c"
    assert column(con, f"WITH m AS (FROM v) {largest}") == [12, 51]


def test_a_source_is_read_once(con):
    con.execute("CREATE SEQUENCE reads; CREATE VIEW s AS SELECT nextval('reads') AS x FROM range(10)")
    assert column(con, "SELECT x FROM kmeans('s', 2)") == list(range(1, 11))


def test_a_fit_is_not_narrowed_by_an_outer_filter(con):
    con.execute(f"CREATE TABLE s AS {VALUES}")
    assert rows(con, "SELECT x, cluster FROM kmeans('s', 2) WHERE x > 20") == [(50, 2), (51, 2)]


@pytest.mark.parametrize("keep_order", [True, False])
@pytest.mark.parametrize(
    "source",
    [
        "SELECT i, random() + 10 * (hash(i) % 3) AS x FROM numbers",
        "SELECT i, random() + 10 * (hash(i) % 3) AS x FROM (FROM numbers WHERE i % 7 > 0 UNION ALL "
        "FROM numbers WHERE i % 7 = 0)",
    ],
    ids=["scan", "union"],
)
def test_every_label_sits_on_its_own_row_at_two_million_rows(con, source, keep_order):
    con.execute(
        f"SET threads = 8; SET preserve_insertion_order = {keep_order}; CREATE TABLE numbers AS "
        f"FROM range(2000000) r(i)"
    )
    found = one(con, f"""
        WITH s AS ({source})
        SELECT count(DISTINCT i) AS n, count(*) FILTER (cluster IS DISTINCT FROM 1 + floor(x / 10)) AS wrong
        FROM kmeans('s', 3, ['x'], starts := 3) WHERE i % 5 > 0""")  # fmt: skip
    assert found == {"n": 1_600_000, "wrong": 0}


@pytest.mark.parametrize(
    "source",
    [
        "FROM numbers",
        "FROM numbers WHERE i % 3 > 0",
        "SELECT unnest(range(300000)) AS i",
        "FROM numbers ORDER BY -i",
        "FROM numbers UNION ALL SELECT -i FROM numbers UNION ALL FROM range(9)",
    ],
)
def test_rows_come_back_in_the_order_of_the_source(con, source):
    con.execute("SET threads = 8; CREATE TABLE numbers AS FROM range(400000) r(i)")
    query = (
        f"WITH s AS ({source}), z AS (FROM standardize('s', ['i'], scale := 'none')) SELECT i FROM kmeans('z', "
        f"2, ['i'], starts := 1)"
    )
    assert np.array_equal(con.sql(query).fetchnumpy()["i"], con.sql(source).fetchnumpy()["i"])


def test_rows_keep_their_order_beside_a_term_that_is_no_column(con):
    con.execute("SET threads = 8; CREATE TABLE numbers AS FROM range(1, 400000) r(i)")
    found = con.sql("SELECT i FROM standardize('numbers', ['ln(i)'])").fetchnumpy()["i"]
    assert np.array_equal(found, np.arange(1, 400_000))


def test_positions_count_the_branches_of_a_union_in_their_order(con):
    """The first branch is the slow one."""
    con.execute("""SET threads = 8; CREATE TABLE numbers AS FROM range(1000000) r(i);
                   CREATE VIEW s AS SELECT 0 AS x FROM numbers WHERE md5(i::VARCHAR) = md5('999999')
                   UNION ALL SELECT unnest([1, 10])""")
    assert rows(con, "FROM distances('s', features := ['x'], scale := 'none')") == [(1, 2, 1), (1, 3, 10), (2, 3, 9)]


def test_positions_hold_where_duckdb_need_not_keep_the_order(con):
    """Only the last two rows are usable, and they are in a short row group of their own."""
    con.execute("""SET threads = 8; CREATE TABLE s AS SELECT if(range >= 245760, range, NULL) AS x FROM range(245762);
                   SET preserve_insertion_order = false""")
    assert rows(con, "FROM distances('s', features := ['x'], scale := 'none')") == [(245761, 245762, 1)]


def test_the_files_of_a_pattern_keep_their_order_when_the_first_is_empty(con, tmp_path):
    """DuckDB then takes the whole source for empty."""
    con.execute("SET threads = 8")
    for name, n in (("a", 0), ("b", 400_000)):
        con.execute(f"COPY (FROM range({n}) r(i)) TO '{tmp_path}/{name}.parquet'")
    found = con.sql(f"SELECT i FROM pca('{tmp_path}/*.parquet', 1, ['i'])").fetchnumpy()["i"]
    assert np.array_equal(found, np.arange(400_000))


def test_columns_of_any_type_pass_through(con):
    con.execute("""CREATE TABLE s AS SELECT range AS x, {'a': [range]} AS nested, uuid() AS key, 'ab'::BLOB AS bytes,
                   INTERVAL 1 DAY AS span, DATE '2020-02-02' AS day, MAP {1: 'a'} AS lookup,
                   '{}'::JSON AS doc FROM range(4)""")
    assert [row[:-2] for row in rows(con, "FROM kmeans('s', 2)")] == rows(con, "FROM s")


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        "i > 0",
        "i::HUGEINT * 10 ** 20",
        "i / 3",
        "(i / 3)::FLOAT",
        "(i / 4)::DECIMAL(9, 3)",
        "DATE '2020-01-01' + i::INT",
        "TIMESTAMPTZ '2020-01-01 00:00:00.5+02' + INTERVAL (i) HOUR",
        "TIMESTAMP '2020-01-01' + INTERVAL (i) MICROSECOND",
        "md5(i::VARCHAR)::UUID",
        "['z', 'a'][i + 1]::ENUM('z', 'm', 'a')",
        "['', ' 한글 '][i + 1]",
    ],
)
def test_a_group_keeps_its_value_and_type(con, key, lossless):
    con.execute(f"SET arrow_lossless_conversion = {lossless}")
    con.execute(f"CREATE TABLE s AS SELECT {key} AS g, i > 0 AS flag, i::HUGEINT AS big FROM range(2) r(i)")
    query = "SELECT g::VARCHAR, typeof(g) FROM {}"
    assert rows(con, query.format("kmeans('s', 1, ['flag', 'big'], per := 'g', output := 'model')")) == rows(
        con, query.format("s ORDER BY g")
    )


def test_a_source_may_have_more_columns_than_a_vector(con):
    con.from_arrow(pa.table({f"c{j}": [1.0, 2.0, 9.0] for j in range(2100)})).create("s")
    assert column(con, "SELECT cluster FROM kmeans('s', 2, ['c1', 'c2090'])") == [1, 1, 2]
    refused(con, "SELECT cluster FROM kmeans('s', 2, ['c1', 'nope'])", '"nope" not found')


def test_a_disabled_optimizer_is_named(python_host, con):
    con.execute(f"CREATE TABLE s AS {VALUES}; PRAGMA disable_optimizer")
    refused(con, "FROM kmeans('s', 2)", "disable_optimizer")
