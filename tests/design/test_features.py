"""Which columns are features, and how they are read."""

import pytest
from support import column, one, refused, rows


def test_default_features(con):
    con.execute("""CREATE TABLE t AS SELECT range % 5 AS "ID", 1 AS firm_id, 1 AS cluster_old, 2.5 AS pay,
                   range > 3 AS flag, 'a' AS s,
                   '01' AS code, '1.5' AS spelled, 1 AS w, 1 AS g, DATE '2020-01-01' AS day, [1, 2] AS v,
                   3 AS paid FROM range(9)""")
    call = "kmeans('t', 1, weights := 'w', per := 'g', order_by := 'pay', output := 'model')"
    assert one(con, f"FROM {call}")["features"] == ["pay", "flag", "spelled", "paid"]


def test_a_row_counter_is_refused_unless_named(con):
    con.execute("CREATE TABLE t AS SELECT 1 + range AS column0, range % 7 AS x FROM range(70000) ORDER BY hash(range)")
    refused(con, "FROM kmeans('t', 2)", "'column0' only counts the rows")
    assert one(con, "FROM kmeans('t', 2, ['column0'], output := 'model')")["n"] == 70000
    con.execute("UPDATE t SET column0 = 7 WHERE column0 = 8")
    assert one(con, "FROM kmeans('t', 2, output := 'model')")["features"] == ["column0", "x"]


def test_no_numeric_column(con):
    con.execute("CREATE TABLE t AS SELECT 1 AS id, 'a' AS s")
    refused(con, "FROM kmeans('t', 1)", "no numeric column")


@pytest.mark.parametrize("kind", ["DOUBLE[2]", "INT[]", "DECIMAL(5, 1)[]"])
def test_a_vector_gives_a_feature_for_each_item(con, kind):
    con.execute(f"CREATE TABLE t AS SELECT unnest([[1, 2], NULL, [3, 6], [NULL, 1], [50, 50]])::{kind} AS v")
    assert column(con, "SELECT cluster FROM kmeans('t', 2, ['v'])") == [1, None, 1, None, 2]
    assert rows(
        con, "SELECT feature, center FROM kmeans('t', 2, ['v'], scale := 'none', output := 'centers') LIMIT 2"
    ) == [
        ("v[1]", 2),
        ("v[2]", 4),
    ]


def test_unusable_columns_are_named(con):
    con.execute("""CREATE TABLE t AS SELECT range(range % 2 + 1) AS ragged, DATE '2020-01-01' AS day,
                   'n' || range AS name,
                   NULL::INT AS blank, {'a': 1} AS nested FROM range(1500)""")
    refused(con, "FROM kmeans('t', 2, ['ragged'])", "'ragged'", "1, 2")
    refused(con, "FROM kmeans('t', 2, ['nested'])", "'nested'", "struct")
    refused(con, "FROM kmeans('t', 2, ['name'])", "'name'", "1,000 levels")
    refused(con, "FROM kmeans('t', 2, ['blank'])", "0 of 1,500 rows", "'blank' is missing in 1,500")
    refused(con, "FROM kmeans('t', 2, ['blank'], per := 'nested')", "'nested'")


def test_decimals_are_read_as_the_nearest_double(con):
    con.execute("CREATE TABLE t AS SELECT (range * 0.07 - 30)::DECIMAL(18, 4) AS a, a::DOUBLE AS b FROM range(1000)")
    assert column(con, "SELECT count(*) FROM standardize('t', ['a'], scale := 'none') WHERE a = b") == [1000]
