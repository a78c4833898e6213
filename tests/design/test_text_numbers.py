"""What a text column means: numbers, a category or a refusal."""

import pytest
from support import column, one, refused


def texts(con, values):
    con.execute("CREATE OR REPLACE TABLE t AS SELECT unnest(?::VARCHAR[]) AS v, 1 AS other", [values])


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
