"""Which columns are features, and how they are read."""

import pytest
from support import column, one, refused, rows


def texts(con, values):
    con.execute("CREATE OR REPLACE TABLE t AS SELECT unnest(?::VARCHAR[]) AS v, 1 AS other", [values])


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
    refused(con, "FROM kmeans('t', 2, ['day'])", "'day'", "date")
    refused(con, "FROM kmeans('t', 2, ['name'])", "'name'", "1,000 levels")
    refused(con, "FROM kmeans('t', 2, ['blank'])", "0 of 1,500 rows", "'blank' is missing in 1,500")
    refused(con, "FROM kmeans('t', 2, ['blank'], per := 'nested')", "'nested'")


def test_decimals_are_read_as_the_nearest_double(con):
    con.execute("CREATE TABLE t AS SELECT (range * 0.07 - 30)::DECIMAL(18, 4) AS a, a::DOUBLE AS b FROM range(1000)")
    assert column(con, "SELECT count(*) FROM standardize('t', ['a'], scale := 'none') WHERE a = b") == [1000]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["10.5", "NA", ".", "", None, " 7 ", "-1e3"], [10.5, None, None, None, None, 7, -1000]),
        (["10,5", "7", "NA"], [10.5, 7, None]),
        (["12", "NA", "14"], [12, None, 14]),
        (["-12", "+14"], [-12, 14]),
        (["1,050.25", "980"], [1050.25, 980]),
        (["1.050,25", "980"], [1050.25, 980]),
        (["1,050", "1,234,567"], [1050, 1234567]),
        (["1,050", "0,125"], [1.05, 0.125]),
        (["1 050,5", "2\u00a0000", "3'000"], [1050.5, 2000, 3000]),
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
        (["$12.50", "$9"], ["'$", "replace()"]),
        (["12%", "9%"], ["%'", "replace()"]),
        (["10.5", "11.5", "unknown"], ["'unknown'", "TRY_CAST(v AS DOUBLE)"]),
        (["12", "16", "18", "refused"], ["'refused'", "ENUM"]),
    ],
)
@pytest.mark.parametrize("features", ["['v']", "NULL"])
def test_doubtful_spellings_are_refused(con, values, words, features):
    texts(con, values)
    refused(con, f"FROM kmeans('t', 1, {features})", "column 'v'", *words)


@pytest.mark.parametrize("values", [["01", "02"], ["1", "2"], ["1-9", "10+"], ["1", "many", "none"], ["EU", "NA"]])
def test_other_text_is_a_category(con, values):
    texts(con, values)
    assert column(con, "SELECT feature FROM kmeans('t', 1, ['v'], output := 'centers')") == [f"v={v}" for v in values]


def test_a_spelling_is_settled_over_the_whole_column(con):
    con.execute("CREATE TABLE t AS SELECT CASE range WHEN 99999 THEN '2,5' ELSE '1,500' END AS v FROM range(100000)")
    assert column(con, "SELECT max(v) FROM standardize('t', ['v'], scale := 'none')") == [2.5]


CLEAN = "pay,years,sex\n1050.5,10,f\n,11,m\n980.25,12,m\n2100,13,\n1500.75,15,f\n1800,16,m\n1210.5,12,f\n"
SAVED = {
    "NA": CLEAN.replace("\n,", "\nNA,").replace(",\n", ",NA\n"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Wage survey\n" + CLEAN,
    "empty rows": CLEAN.replace("f\n", "f\n\n,,\n"),
    "thousands": CLEAN.replace("1050.5", '"1,050.5"').replace("2100", '"2,100"'),
    "capitals": CLEAN.replace("pay,years", "PAY,Years"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(con, tmp_path, form):
    found = []
    for name, text in {"clean": CLEAN, "saved": SAVED[form]}.items():
        (tmp_path / f"{name}.csv").write_bytes(text.encode())
        found.append(
            rows(con, f"SELECT estimate, std_error, n FROM regress('{tmp_path}/{name}.csv', 'pay', ['years', 'sex'])")
        )
    assert found[0] == found[1]


def test_a_title_as_wide_as_the_table_is_named(con, tmp_path):
    (tmp_path / "t.csv").write_text("Wage survey,,\n" + CLEAN)
    refused(con, f"FROM regress('{tmp_path}/t.csv', 'pay', ['years'])", "title above its header", "skip :=")
