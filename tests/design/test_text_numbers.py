"""What a text column means: numbers, a category or a refusal."""

import numpy as np
import psycopg
import pyarrow as pa
import pytest
import sqlglot
from support import column, one, refused

from duckclust.design import text_numbers
from duckclust.errors import DuckclustError
from duckclust.sqltext import literal


def texts(con, values):
    con.execute("CREATE OR REPLACE TABLE t AS SELECT unnest(?::VARCHAR[]) AS v, 1 AS other", [values])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["10.5", "NA", ".", "", None, " 7 ", "-1e3"], [10.5, None, None, None, None, 7, -1000]),
        (["10,5", "7", "NA"], [10.5, 7, None]),
        (["12", "NA", "14.0"], [12, None, 14]),
        (["1.050", "0", "12.125"], [1.05, 0, 12.125]),
        (["-12", "+14"], [-12, 14]),
        (["1,050.25", "980"], [1050.25, 980]),
        (["1.050,25", "980"], [1050.25, 980]),
        (["1,050", "1,234,567"], [1050, 1234567]),
        (["1,050", "0,125"], [1.05, 0.125]),
        (["1 050,5", "2\u00a0000", "3'000"], [1050.5, 2000, 3000]),
        (["$12.50", "$9", "-$1,200", "($3.25)"], [12.5, 9, -1200, -3.25]),
        (["40137 EUR", "EUR 9", "7"], [40137, 9, 7]),
        (["1.200 €", "980 €"], [1200, 980]),
        (["₩1,200", "₩980"], [1200, 980]),
        (["12%", "9.5 %"], [12, 9.5]),
        (["1,23,456", "\u22125"], [123456, -5]),
        (["1.5", "inf", "#N/A", "2"], [1.5, None, None, 2]),
    ],
)
def test_numbers_that_arrived_as_text(con, values, expected):
    texts(con, values)
    assert column(con, "SELECT v FROM standardize('t', ['v'], scale := 'none')") == expected
    assert one(con, "FROM kmeans('t', 1, output := 'model')")["features"] == ["v", "other"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["1,050", "980"], ["'1,050'", "decimal_separator"]),
        (["10,5", "10.5"], ["'10,5'", "'10.5'"]),
        (["$12.50", "€9"], ["mixes units", "'$' and '€'"]),
        (["900", "1.100"], ["'1.100'", "thousands"]),
        (["12%", "0.09"], ["mixes units"]),
        (["$1.200", "$980"], ["'$1.200'", "decimal point"]),
        (["2020-01-05", "2020-02-07"], ["dates as text", "v::DATE", "categorical"]),
        (["5 Jan 2020", "7 Feb 2020", "soon"], ["dates as text"]),
        ([f"{n} hours" for n in range(20, 45)], ["'20 hours'", "unit"]),
        (["10.5", "11.5", "unknown"], ["'unknown'", "TRY_CAST(v AS DOUBLE)"]),
        (["12", "16", "18", "refused"], ["'refused'", "categorical"]),
    ],
)
@pytest.mark.parametrize("features", ["['v']", "NULL"])
def test_doubtful_spellings_are_refused(con, values, words, features):
    texts(con, values)
    refused(con, f"FROM kmeans('t', 1, {features})", "column 'v'", *words)


@pytest.mark.parametrize(
    "values",
    [
        ["01", "02"],
        ["1", "2"],
        ["1-9", "10+"],
        ["1", "many", "none"],
        ["EU", "NA"],
        ["", "110", "520"],
        ["1 year", "2 years"],
    ],
)
def test_other_text_is_a_category(con, values):
    texts(con, values)
    assert column(con, "SELECT feature FROM kmeans('t', 1, ['v'], output := 'centers')") == [f"v={v}" for v in values]


def test_a_spelling_is_settled_over_the_whole_column(con):
    con.execute("CREATE TABLE t AS SELECT CASE range WHEN 99999 THEN '2,5' ELSE '1,500' END AS v FROM range(100000)")
    assert column(con, "SELECT max(v) FROM standardize('t', ['v'], scale := 'none')") == [2.5]


@pytest.mark.parametrize(
    ("values", "cause"),
    [(["1.1", "1.10", "2.1"], "both '1.1' and '1.10'"), (["110", "520", "NA"], "codes or quantities")],
)
def test_numbers_that_may_be_codes_are_refused_only_as_features(con, values, cause):
    texts(con, values)
    refused(con, "FROM kmeans('t', 1, ['v'])", cause, "categorical := ['v']", "TRY_CAST")
    assert len(column(con, "FROM kmeans('t', 1, ['v'], categorical := ['v'], output := 'centers')")) == 3
    assert column(con, "SELECT max(n) FROM kmeans('t', 1, ['other'], weights := 'v', output := 'model')")[0] >= 2


def verdict(seen):
    try:
        return "category" if seen.is_category else seen.require_quantities("v") or seen.decimal_mark("v")
    except DuckclustError as error:
        return str(error)


POOLS = [
    [str(n) for n in range(3000)],
    [f"{n // 40}.{1 + n % 40}" for n in range(3000)],
    [f"{n},5" for n in range(3000)],
    [f"w{n}" for n in range(150)],
    [f"{n} h" for n in range(30)],
    ["NA", "", "007", "$9", "1,050", "2020-01-01", None],
]


def test_the_verdict_depends_on_neither_the_order_nor_the_parts():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(60):
        pools = [pool for pool in POOLS if rng.random() < 0.35]
        values = [value for pool in pools for value in rng.permutation(pool)[: rng.choice([1, 3, 95, 3000])]]
        whole = pa.array(values, pa.string())
        mixed, cut = whole.take(rng.permutation(len(whole))), rng.integers(len(whole) + 1)
        parts = text_numbers.inspect(mixed[cut:]) | text_numbers.inspect(mixed[:cut])
        verdicts.add(expected := verdict(text_numbers.inspect(whole)))
        assert verdict(parts) == expected
    assert {"category", ","} < verdicts


@pytest.mark.parametrize("added", ["", "NA", "none", "007", "other", " 7"])
def test_one_row_does_not_make_numbers_of_codes(added):
    assert verdict(text_numbers.inspect(pa.array(["110", "520", "930", added]))) not in (".", ",")


def test_a_later_batch_is_held_to_the_stored_mark():
    text_numbers.inspect(pa.array(["2.400", "NA"])).require_mark("v", ",")
    assert text_numbers.read(pa.array(["2.400"]), ",").tolist() == [2400]
    for value in ("2.45", "soon"):
        with pytest.raises(DuckclustError, match=f"'v'.*'{value}'"):
            text_numbers.inspect(pa.array(["2.400", value])).require_mark("v", ",")


SPELLED = ["1,050.25", "1.050,25", "-$9.5", "($1,200)", "40137 EUR", "EUR40", "1E3", "0.1e-7", "5.", ",5", " 7 ", "12%"]
SPELLED += ["\u22123", "1\u00a0050,5", "3'000", "0.30000000000000004", "NA", "", "-", "word", "1,2,3", None]


def assert_sql_reads_alike(run, dialect):
    values = ", ".join("(NULL)" if text is None else f"({literal(text)})" for text in SPELLED)
    for mark in ".,":
        query = f"SELECT {text_numbers.sql('v', mark)} FROM (VALUES {values}) AS t(v)"
        found = run(sqlglot.transpile(query, read="duckdb", write=dialect)[0]).fetchall()
        expected = text_numbers.read(pa.array(SPELLED), mark)
        assert [row[0] for row in found] == [None if np.isnan(value) else value for value in expected]


def test_sql_reads_what_arrow_reads(con):
    assert_sql_reads_alike(con.execute, "duckdb")


@pytest.mark.postgres
def test_postgres_reads_what_arrow_reads():
    with psycopg.connect(client_encoding="utf8") as server:
        assert_sql_reads_alike(server.execute, "postgres")
