"""model_sql on DuckDB and, under the `postgres` marker, on a real server named by the usual PG* variables."""

import re

import numpy as np
import psycopg
import pytest
import sqlglot
from scoring import FEATURES, FITS, staff
from support import column, refused, rows

CASES = {
    **{kind: (call, scorer, added) for kind, (call, scorer, added) in FITS.items() if kind != "fuzzy_cmeans"},
    "fuzzy_cmeans": (*FITS["fuzzy_cmeans"][:2], "cluster, cluster_distance"),
    "cosine": (f"kmedoids('staff', 3, {FEATURES}, metric := 'cosine'", "assign", "cluster, cluster_distance"),
    "ties": (
        "kmedoids('staff', 5, ['education', 'experience'], scale := 'none'",
        "assign",
        "cluster, cluster_distance",
    ),
    "gaussian_mixture": (
        f"gaussian_mixture('staff', 2, {FEATURES}, starts := 2",
        "assign",
        "cluster, cluster_distance",
    ),
    "regress_mixture": (
        f"regress_mixture('staff', 'experience', {FEATURES}, 2, ['regular'], starts := 2",
        "predict",
        "fitted",
    ),
    "one cluster": ("kmeans('staff', 1, ['education']", "assign", "cluster, cluster_distance"),
}
every_case = pytest.mark.parametrize("case", CASES)
every_grouping = pytest.mark.parametrize("per", ["", ", per := 'region'", ", per := 'year'"])


def prepared(con, case, per, dialect, table="staff"):
    """The scoring query, and the results it must give. The fit has not seen one level."""
    call, scorer, added = CASES[case]
    staff(con)
    seen = """WITH seen AS (FROM staff WHERE "직업's" NOT LIKE '서울%' OR region = 'north' AND year = 2020)"""
    con.execute(f"CREATE TABLE fit AS {seen} FROM {call.replace('staff', 'seen', 1)}{per}, output := 'model')")
    [query] = column(con, f"SELECT model_sql(list(model), '{table}', '{dialect}') FROM fit")
    return f"SELECT {added} FROM ({query}) AS scored ORDER BY id", rows(
        con, f"SELECT {added} FROM {scorer}('staff', 'fit')"
    )


def assert_same(found, expected):
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=1e-9, atol=1e-12)


@every_case
@every_grouping
def test_duckdb_scores_the_same(con, case, per):
    query, expected = prepared(con, case, per, "duckdb", "main.staff")
    assert_same(rows(con, query), expected)


@pytest.mark.postgres
@every_case
@every_grouping
def test_postgres_scores_the_same(con, case, per):
    query, expected = prepared(con, case, per, "postgres")
    with psycopg.connect(client_encoding="utf8") as server:
        server.execute('''CREATE TEMP TABLE staff (id bigint, "pay ""net""" float8, education int, experience int,
                          regular bool, year int, "직업's" text, region text)''')
        server.cursor().executemany(f"INSERT INTO staff VALUES ({', '.join(['%s'] * 8)})", rows(con, "FROM staff"))
        assert_same(server.execute(query).fetchall(), expected)


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_other_dialects_keep_names_and_levels_as_text(con, dialect):
    [query] = sqlglot.parse(prepared(con, "kmeans", ", per := 'region'", dialect)[0], dialect)
    texts = {node.this for node in query.find_all(sqlglot.exp.Literal) if node.is_string}
    assert texts == set(column(con, """SELECT "직업's" FROM staff UNION SELECT region FROM staff"""))
    assert {'pay "net"', "직업's"} <= {node.name for node in query.find_all(sqlglot.exp.Column)}


def test_vectors_and_a_new_name(con):
    con.execute("CREATE TABLE t AS SELECT [i % 7, i % 3]::DOUBLE[2] AS v FROM range(40) r(i)")
    [query] = column(con, "SELECT model_sql(model, 't', name := 'kind') FROM kmeans('t', 3, ['v'], output := 'model')")
    assert column(con, f"SELECT kind FROM ({query})") == column(con, "SELECT cluster FROM kmeans('t', 3, ['v'])")


def test_an_unknown_dialect_is_refused(con):
    refused(con, "SELECT model_sql('{}', 't', 'sprak')", "model_sql", "dialect", "Did you mean 'spark'")


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_a_list_is_indexed_from_zero_where_the_dialect_does_so(con, dialect):
    con.execute("CREATE TABLE t AS SELECT [i % 7, i % 3] AS v, i AS y FROM range(40) r(i)")
    [query] = column(con, f"SELECT model_sql(model, 't', '{dialect}') FROM regress('t', 'y', ['v'], output := 'model')")
    assert set(re.findall(r"\[(?:\w+\()?(\d)", query)) == {"0", "1"}


TERMS = "['ln(tenure)', 'experience^2', 'hired', 'seen', 'moment', 'job', 'spelled']"


def many_levels(con, call, scorer, added, dialect):
    """Every kind of term, and a category of 400 levels, some of which a group has not seen."""
    con.execute(f"""
        CREATE TABLE staff AS
        SELECT id, wage, tenure, experience, DATE '2001-03-04' + firm_size AS hired, 'job ' || hash(id) % 400 AS job,
               hired::TIMESTAMP + INTERVAL (id * 977) SECOND AS seen, to_timestamp(id % 99 * 3333.5) AS moment,
               date_trunc('month', DATE '2020-01-15' + (id % 2 * 31)::INT)::TIMESTAMP AS month,
               education || ',5' AS spelled
        FROM sample_wages(3000);
        CREATE TABLE fit AS WITH old AS (FROM staff WHERE id > 300) FROM {call}, per := 'month', output := 'model')""")
    [query] = column(con, f"SELECT model_sql(list(model), 'staff', '{dialect}') FROM fit")
    assert query.count("'job 123'") == 2  # Once for each group.
    expected = rows(con, f"SELECT {added} FROM {scorer}('staff', 'fit')")
    assert 2000 < sum(row[0] is not None for row in expected) < 2900
    return f"SELECT {added} FROM ({query}) AS scored ORDER BY id", expected


many_fits = pytest.mark.parametrize(
    "fit",
    [
        (f"kmeans('old', 8, {TERMS}, starts := 1", "assign", "cluster, cluster_distance"),
        (f"regress('old', 'wage', {TERMS}", "predict", "fitted"),
    ],
    ids=["kmeans", "regress"],
)


@many_fits
def test_each_level_is_looked_up_once(con, fit):
    query, expected = many_levels(con, *fit, "duckdb")
    assert len(query) < 350_000
    np.testing.assert_allclose(np.array(rows(con, query), float), np.array(expected, float), rtol=1e-8, atol=1e-8)


@pytest.mark.postgres
@many_fits
def test_postgres_scores_every_kind_of_term(con, fit):
    query, expected = many_levels(con, *fit, "postgres")
    with psycopg.connect(client_encoding="utf8") as server:
        server.execute("""CREATE TEMP TABLE staff (id bigint, wage float8, tenure int, experience int, hired date,
                          job text, seen timestamp, moment timestamptz, month timestamp, spelled text)""")
        server.cursor().executemany(f"INSERT INTO staff VALUES ({', '.join(['%s'] * 10)})", rows(con, "FROM staff"))
        found = server.execute(query).fetchall()
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=1e-8, atol=1e-8)
