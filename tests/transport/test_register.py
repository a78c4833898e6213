"""Registering on every kind of database, without touching what is the user's."""

import gc
import os
import warnings

import duckdb
import pytest
from support import column, refused, rows

import duckclust
from duckclust.functions import FUNCTIONS

TABLE = "CREATE TABLE t AS SELECT range::DOUBLE AS x FROM range(30)"
SIZES = "SELECT count(*) FROM {}('t', 3, ['x']) GROUP BY cluster"


def works(con, name="kmeans"):
    return column(con, SIZES.format(name)) == [10, 10, 10]


@pytest.fixture
def path(tmp_path):
    """A closed database file with the table t."""
    with duckdb.connect(tmp_path / "user.duckdb") as con:
        con.execute(TABLE)
    return tmp_path / "user.duckdb"


@pytest.fixture(params=["memory", "file"])
def bare(request, path):
    """A connection that has the table t and no functions yet."""
    with duckdb.connect(path if request.param == "file" else ":memory:") as con:
        yield con if request.param == "file" else con.execute(TABLE)


def test_registering_twice_returns_the_connection(bare):
    assert duckclust.register(duckclust.register(bare)) is bare
    assert works(bare)


@pytest.mark.parametrize("ending, n", [("COMMIT", 1), ("ROLLBACK", 0)])
def test_inside_a_transaction_which_stays_open(bare, ending, n):
    bare.execute("CREATE TABLE log (i INTEGER); BEGIN; INSERT INTO log VALUES (1)")
    assert works(duckclust.register(bare))
    bare.execute(ending)
    assert column(bare, "SELECT count(*) FROM log") == [n]
    assert works(bare if ending == "COMMIT" else duckclust.register(bare))


def test_a_second_transaction_after_a_rollback_is_told_the_cure(python_host, bare):
    duckclust.register(bare.begin()).rollback()
    with pytest.raises(duckclust.DuckclustError, match="outside a transaction"):
        duckclust.register(bare.begin())
    assert works(duckclust.register(bare.commit()))


def test_a_clash_with_an_open_transaction_is_told_the_cure(python_host, bare):
    other = bare.cursor()
    duckclust.register(bare.begin())
    with pytest.raises(duckclust.DuckclustError, match="End that transaction"):
        duckclust.register(other)
    bare.commit()
    assert works(duckclust.register(other))


@pytest.mark.parametrize("close", [False, True])
def test_through_a_cursor_that_goes_away(python_host, bare, close):
    cursor = duckclust.register(bare.cursor())
    if close:
        cursor.close()
    del cursor
    gc.collect()
    assert works(duckclust.register(bare))


def test_cursors_of_a_database_in_memory_need_no_call(con):
    assert works(con.execute(TABLE).cursor())


@pytest.mark.parametrize("option", ["", "(READ_ONLY)"])
def test_after_attach_and_use(con, path, option):
    before = path.read_bytes()
    con.execute(f"""ATTACH '{path}' AS "their db" {option}; USE "their db" """)
    assert works(con, "memory.kmeans")
    assert works(duckclust.register(con))
    con.execute("""USE memory; DETACH "their db" """)
    assert path.read_bytes() == before


def test_after_use_of_a_schema(bare):
    assert works(duckclust.register(bare.execute("CREATE SCHEMA other; USE other")))
    assert works(bare.execute("USE main"))


@pytest.mark.parametrize("read_only", [False, True])
def test_a_file_is_unchanged_and_can_be_reopened(path, read_only):
    before = path.read_bytes()
    for _ in range(2):
        with duckclust.connect(path, read_only=read_only) as con:
            assert works(con) and works(duckclust.register(con.cursor()))
            assert os.listdir(path.parent) == [path.name]  # Not even a write-ahead log.
    assert path.read_bytes() == before


def test_two_connections_to_one_file(path):
    first, second = duckclust.connect(path), duckclust.connect(path)
    assert works(first) and works(second)
    first.close()
    assert works(second)


def test_persisted_macros_serve_cursors_and_views_after_reopening(path, request):
    with duckdb.connect(path) as con:
        assert works(duckclust.register(con, persist=True).cursor())
        con.execute("CREATE VIEW labelled AS FROM kmeans('t', 3, ['x'])")
    with duckclust.connect(path, read_only=True) as con:
        assert works(con.cursor())
        assert column(con.cursor(), "SELECT max(cluster) FROM labelled") == [3]
    request.getfixturevalue("python_host")
    with duckdb.connect(path) as con:
        assert column(con, "SELECT count(*) FROM t") == [30]  # The file stays usable without duckclust.
        refused(con, "FROM labelled", "__duckclust_plan")


@pytest.mark.parametrize("persist", [False, True])
@pytest.mark.parametrize("made", ["MACRO KMeans", "TEMP MACRO kmeans", "MACRO other.kmeans"])
def test_the_users_table_macro_keeps_its_name(bare, made, persist):
    bare.execute(f"CREATE SCHEMA other; CREATE {made}(a) AS TABLE SELECT a + 1")
    with pytest.warns(UserWarning, match="called duckclust_kmeans") as caught:
        duckclust.register(bare, persist=persist)
    assert caught[0].filename == __file__
    assert column(bare.execute("USE other"), "FROM kmeans(1)") == [2]
    assert works(bare, "duckclust_kmeans")


@pytest.mark.parametrize("temp", ["", "TEMP"])
def test_a_macro_of_the_other_kind_shares_the_name(bare, temp):
    bare.execute(f"CREATE {temp} MACRO predict(a) AS a + 1; CREATE {temp} MACRO kmeans(a) AS a + 2")
    with warnings.catch_warnings(action="error"):
        duckclust.register(bare)
    assert rows(bare, "SELECT predict(1), kmeans(1)") == [(2, 3)]
    assert works(bare)


def test_the_users_python_function_and_the_second_name_are_kept_too(bare):
    bare.create_function("model_sql", lambda a: a + 1, ["BIGINT"], "BIGINT")
    bare.execute("CREATE MACRO predict(a) AS TABLE SELECT a; CREATE MACRO duckclust_predict(a) AS TABLE SELECT -a")
    with pytest.warns(UserWarning, match="duckclust_model_sql|duckclust_duckclust_predict"):
        duckclust.register(bare)
    assert rows(bare, "SELECT model_sql(1), (FROM predict(3)), (FROM duckclust_predict(4))") == [(2, 3, -4)]


def test_registering_again_gives_way_to_a_macro_made_since(bare):
    duckclust.register(bare).execute("CREATE OR REPLACE MACRO kmeans(a) AS TABLE SELECT a + 1")
    with pytest.warns(UserWarning, match="duckclust_kmeans"):
        duckclust.register(bare)
    assert column(bare, "FROM kmeans(1)") == [2]
    assert works(bare, "duckclust_kmeans")


def test_a_locked_down_database_stays_so(bare, tmp_path):
    secret = tmp_path / "private.parquet"
    bare.execute(f"COPY t TO '{secret}'; SET enable_external_access = false; SET lock_configuration = true")
    settings = rows(bare, "SELECT name, value FROM duckdb_settings()")
    assert works(duckclust.register(bare))
    assert rows(bare, "SELECT name, value FROM duckdb_settings()") == settings
    for query in (f"FROM kmeans('{secret}', 3, ['x'])", f"FROM assign('t', '{secret}')"):
        refused(bare, query, "disabled")
    refused(bare, f"FROM kmeans('{secret}', 3, ['x'], output := 'model', engine := 'dask')", "disabled")
    refused(bare, "SET enable_external_access = true", "locked")


def test_every_function_describes_itself(bare):
    query = "SELECT function_name, function_type, comment FROM duckdb_functions() WHERE NOT internal"
    listed = {name: (kind, comment) for name, kind, comment in rows(duckclust.register(bare), query)}
    assert listed.keys() == {function.name for function in FUNCTIONS}
    for function in FUNCTIONS:
        kind, comment = listed[function.name]
        assert kind == ("macro" if function.scalar else "table_macro")
        assert function.summary in comment and function.example in comment
        assert f"{function.name}(" in function.example
