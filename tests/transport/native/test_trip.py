"""The extension against the Python host, on tables long enough for the compiled shortcuts."""

import collections

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hosts import assert_same, fill
from support import column, native_only, one, refused, rows

import duckclust
from duckclust.design.reading import Reading
from duckclust.engine import ingest
from duckclust.transport.native import handlers

pytestmark = native_only

NUMBERS = [
    *(f"(i % 97)::{kind}" for kind in ("TINYINT", "USMALLINT", "INTEGER", "UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM")),
    *(f"(i % 97 / 7)::{kind}" for kind in ("FLOAT", "DOUBLE", "DECIMAL(4, 1)", "DECIMAL(15, 4)", "DECIMAL(30, 9)")),
    "i % 3 = 0",
    "if(i % 101 = 0, 'infinity', DATE '1969-12-01' + (i % 97)::INTEGER)",
    *(f"(TIMESTAMP '2020-01-01' + INTERVAL (i % 97) HOUR)::{kind}" for kind in ("TIMESTAMP_S", "TIMESTAMPTZ")),
    "'$' || (i % 97) || '.50'",
    "[i % 7, if(i % 53 = 0, NULL, i % 5)]",
    "[i % 7, i % 5 / 3]::FLOAT[2]",
    "if(i % 59 = 0, 'nan', i % 97 / 7)",
]
KEYS = [
    "'a level with a long name, ' || (i % 5)",
    "['', 'é', 'b', 'B'][1 + i % 4]",
    "['a', 'A', 'b'][1 + i % 3] COLLATE NOCASE",
    "['z', 'y', 'x'][1 + i % 3]::ENUM('z', 'x', 'y')",
    "md5((i % 3)::VARCHAR)::UUID",
    "TIMESTAMPTZ '2020-01-01 00:00:00+00' + INTERVAL (i % 3) HOUR",
    "TIME '10:00' + INTERVAL (i % 3) MINUTE",
    "(i % 3 / 4)::DECIMAL(5, 2)",
    "i % 3 - 1",
]


@pytest.mark.parametrize("value", NUMBERS)
def test_a_number_of_any_type_gives_the_same_bits(hosts, value):
    fill(hosts, value)
    assert_same(hosts, "FROM pca('t', 2, ['x', 'v'])")
    assert_same(hosts, "WITH m AS (FROM pca('t', 2, ['x', 'v'], output := 'model')) FROM project('t', 'm')")


@pytest.mark.parametrize("value", KEYS)
def test_a_key_of_any_type_gives_the_same_bits(hosts, value):
    fill(hosts, value)
    for options in ("['x', 'v', 'x:v'], categorical := ['v']", "['x^2', 'ln(i)'], per := 'v'"):
        assert_same(hosts, f"FROM regress('t', 'y', {options})")
        assert_same(hosts, f"WITH m AS (FROM regress('t', 'y', {options}, output := 'model')) FROM predict('t', 'm')")


@pytest.mark.parametrize(
    "call",
    [
        "kmeans('s', 3, ['x', 'v'], starts := 1)",
        "dbscan('s', 0.02, 5, ['x', 'y'])",
        "standardize('s', ['x', 'ln(y)'], per := 'v')",
        "fuzzy_cmeans('s', 2, ['x'])",
        "hclust('s', features := ['x'], output := 'merges')",
    ],
)
@pytest.mark.parametrize("rows_kept", ["true", "hash(i, 2) % 3 = 0", "i % 4096 < 99"])
def test_each_kind_of_result_gives_the_same_bits(hosts, call, rows_kept):
    fill(hosts, KEYS[0])
    assert_same(hosts, f"WITH s AS (FROM t WHERE {rows_kept}) FROM {call}")


@pytest.mark.parametrize(
    "call", ["kmeans('t', 3, {})", "standardize('t', {})", "regress('t', 'i', {}, output := 'rows')"]
)
def test_doubles_serve_as_blocks_with_no_copy_and_stay_as_they_were(hosts, call, monkeypatch):
    fill(hosts, "1")
    shared, in_place = [], Reading._in_place
    monkeypatch.setattr(ingest, "SHARD_ROWS", 4096)
    monkeypatch.setattr(Reading, "_in_place", lambda own: shared.append(in_place(own)) or shared[-1])
    assert_same(hosts, f"FROM {call.format(['x', 'y'])}")
    assert sum(matrix is not None for matrix in shared) > 4


@pytest.mark.parametrize(
    "value", ["'POINT(1 2)'::GEOMETRY('OGC:CRS84')", "i::VARIANT", "union_value(a := i)", "'101'::BIT"]
)
def test_a_column_of_a_rare_type_passes_through(hosts, value):
    for con in hosts:
        con.execute(f"CREATE OR REPLACE VIEW s AS SELECT i % 9 AS x, i % 7 AS y, {value} AS v FROM range(9999) AS r(i)")
    assert_same(hosts, "FROM pca('s')")
    assert_same(hosts, "WITH m AS (FROM pca('s', output := 'model')) FROM project('s', 'm')")


def test_a_shard_with_no_result_beside_others(hosts):
    fill(hosts, "if(i < 14000, NULL, i % 2)")
    assert_same(hosts, "WITH s AS (SELECT *, [x, y] AS z FROM t) FROM standardize('s', ['y', 'z'], per := 'v')")


def test_a_query_can_change_to_compiled_code_midway(hosts, monkeypatch):
    fill(hosts, KEYS[0])
    monkeypatch.setattr(handlers, "WARM_UP", 4)
    monkeypatch.setattr(handlers, "_taken", collections.Counter())
    assert_same(hosts, "FROM pca('t', 2, ['x', 'v'])")
    assert_same(hosts, "WITH m AS (FROM pca('t', 2, ['x', 'v'], output := 'model')) FROM project('t', 'm')")
    assert len(handlers._taken) == 3 and min(handlers._taken.values()) > 4


def test_python_sees_pieces_and_not_vectors(hosts, monkeypatch):
    monkeypatch.setattr(ingest, "SHARD_ROWS", 1 << 16)
    calls = []
    for handler in (handlers.Sink, handlers.Fetch):
        monkeypatch.setattr(handler, "handle", lambda *args, own=handler.handle: calls.append(1) or own(*args))
    source = "SELECT range::DOUBLE AS x, 'level ' || range % 3 AS c FROM range(1000000)"
    assert column(hosts[0], f"WITH s AS ({source}) SELECT count(pc1) FROM pca('s', 1, ['x', 'c'])") == [1_000_000]
    assert 30 < len(calls) < 120  # Of 978 vectors.


@pytest.mark.parametrize("source", ["numbers", "filtered", "unnested", "files", "stream", "uncommitted"])
def test_three_million_rows_keep_their_order_and_their_own_results(source, tmp_path, monkeypatch):
    """DuckDB would reorder a source that it takes for tiny, by putting it on the other side of a join."""
    monkeypatch.setattr(ingest, "SHARD_ROWS", 1 << 16)
    con = duckclust.connect(config={"threads": 8})
    stream = pa.table({"i": np.arange(3_000_000, dtype=np.int32)}).to_reader(50_000)
    con.register("stream", stream)
    con.execute(
        {
            "numbers": "CREATE TABLE numbers AS FROM range(3000000) AS r(i)",
            "filtered": "CREATE TABLE a AS FROM range(9000000); "
            "CREATE VIEW filtered AS SELECT range // 3 AS i FROM a WHERE range % 3 = 1",
            "unnested": "CREATE VIEW unnested AS SELECT unnest(range(3000000)) AS i",
            "files": f"COPY (FROM range(0) AS r(i)) TO '{tmp_path}/a.parquet'; "
            f"COPY (FROM range(3000000) AS r(i)) TO '{tmp_path}/b.parquet'; "
            f"CREATE VIEW files AS FROM '{tmp_path}/*.parquet'",
            "stream": "SET threads = 8",
            "uncommitted": "BEGIN; CREATE TABLE uncommitted AS FROM range(3000000) AS r(i)",
        }[source]
    )
    query = f"WITH z AS (FROM standardize('{source}', ['i'], scale := 'none')) FROM pca('z', 1, ['i'], scale := 'none')"
    found = con.sql(query).fetchnumpy()
    assert np.array_equal(found["i"], np.arange(3_000_000))
    assert np.array_equal(found["pc1"], found["i"] - 1_499_999.5)


def test_positions_are_those_in_the_source(hosts):
    native = hosts[0].execute("CREATE OR REPLACE TABLE t AS SELECT range * range AS x FROM range(400000)")
    query = "FROM hclust('t', linkage := 'single', features := ['x'], output := 'merges') WHERE step > 1"
    assert one(native, f"SELECT count(*) FILTER (coalesce(left_id, right_id) <> step + 1) AS n FROM ({query})") == {
        "n": 0
    }


def test_errors_have_no_python_prefix(hosts):
    fill(hosts, "1")
    for query in ("FROM kmeans('t', 2, ['z'])", "FROM assign('t', 't')", "SELECT model_sql('{}', 't')"):
        assert "Python" not in refused(hosts[0], query, "Invalid Input Error: ")


def test_it_needs_no_optimizer():
    con = duckclust.connect().execute("CREATE TABLE s AS SELECT range AS x FROM range(4); PRAGMA disable_optimizer")
    assert column(con, "SELECT cluster FROM kmeans('s', 2, ['x'])") == [1, 1, 2, 2]


def test_any_database_lists_it_and_is_let_go_unchanged(tmp_path):
    path = tmp_path / "user.duckdb"
    duckdb.connect(path).execute("CREATE TABLE t AS FROM range(9)").close()
    before = path.read_bytes()
    for options in ({}, {"read_only": True}, {"config": {"lock_configuration": True}}):
        with duckdb.connect(path, **options) as con:  # Other options would be refused while the file is still open.
            assert rows(con.cursor(), "SELECT loaded FROM duckdb_extensions() WHERE extension_name = 'duckclust'") == [
                (True,)
            ]
    assert path.read_bytes() == before and [own.name for own in tmp_path.iterdir()] == [path.name]
