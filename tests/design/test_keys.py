"""Keys are values as SQL sees them, and a text's meaning is settled once."""

import numpy as np
import pytest
from support import column, refused, rows

from duckclust.transport import traits


def table(con, key):
    """Three groups of four rows, in which y is 10 times the group plus x."""
    con.execute(f"""CREATE OR REPLACE TABLE t AS
                    SELECT range AS id, range % 3 AS i, {key} AS g, range // 3 AS x, 10 * i + x AS y FROM range(12)""")


def scored(con, source="t", model="fit"):
    """The fitted values by `predict`, once `model_sql` is seen to give the same."""
    [query] = column(con, f"SELECT model_sql(list(model), '{source}') FROM {model}")
    own, exported = (
        np.array(column(con, f"SELECT fitted FROM {rows} ORDER BY id"), float)
        for rows in (f"predict('{source}', '{model}')", f"({query})")
    )
    np.testing.assert_allclose(exported, own, atol=1e-9)
    return [None if np.isnan(value) else round(value, 9) for value in own]


@pytest.mark.parametrize("values", [["none", "1", "2"], ["NA", "1", "2"], ["", "1.5", "."], ["nan", "-", "7"]])
def test_no_text_of_a_key_is_missing(con, values):
    table(con, f"{values}[i + 1]")
    grouped = rows(con, "SELECT g, count(*) FROM t GROUP BY g ORDER BY g")
    assert rows(con, "SELECT g, n FROM kmeans('t', 1, ['x'], per := 'g', output := 'model')") == grouped
    assert rows(con, "SELECT cluster, n FROM cluster_profile('t', ['x'], 'g')") == grouped
    assert rows(con, "SELECT k, n FROM cluster_quality('t', ['x'], 'g')") == [(3, 12)]


@pytest.mark.parametrize("role", ["per := 'g'", "categorical := 'g'"])
@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("date_trunc('month', DATE '2020-01-15' + 31 * i::INT)", "make_date(2020, i + 1, 1)"),
        ("make_date(2020, i + 1, 1)", "make_timestamp(2020, i + 1, 1, 0, 0, 0)::TIMESTAMP_NS"),
        ("to_timestamp(86400 * i + 0.5)", "to_timestamp(86400 * i + 0.5)"),
        ("make_time(8 * i, 30, i / 4)", "make_time(8 * i, 30, i / 4)::VARCHAR"),
        ("i::INTEGER", "i::DECIMAL(9, 2)"),
        ("(i / 10)::DECIMAL(4, 3)", "i / 10"),
        ("(i * 10 ** 15)::DOUBLE", "i * 1000000000000000"),
        ("i::VARCHAR", "i::TINYINT"),
        ("['a', 'b', 'c'][i + 1]::ENUM('c', 'b', 'a')", "['a', 'b', 'c'][i + 1]"),
    ],
)
def test_a_stored_key_matches_an_equal_value_of_another_type(con, then, now, role):
    table(con.execute("SET TimeZone = 'Asia/Seoul'"), then)
    x = ["x"] if "per" in role else ["x", "g"]
    con.execute(f"CREATE TABLE fit AS FROM regress('t', 'y', {x}, {role}, output := 'model')")
    assert scored(con) == column(con, "SELECT y FROM t")
    table(con.execute("SET TimeZone = 'America/New_York'"), now)
    assert scored(con) == column(con, "SELECT y FROM t")


@pytest.mark.parametrize(
    ("then", "now"), [("to_timestamp(i)", "make_timestamp(i)"), ("i", "make_date(2020, 1, i + 1)")]
)
def test_a_key_that_cannot_compare_is_refused(con, then, now):
    table(con, then)
    con.execute("CREATE TABLE fit AS FROM regress('t', 'y', ['x'], per := 'g', output := 'model')")
    table(con, now)
    refused(con, "FROM predict('t', 'fit')", "'g'", "as it did for the model")


def test_times_that_differ_only_in_their_zone_are_not_merged(con):
    table(con, "('10:00:00+0' || i)::TIMETZ")
    refused(con, "FROM kmeans('t', 1, ['x'], per := 'g')", "'g'", "TIMETZ")
    assert column(con, "SELECT count(DISTINCT g) FROM kmeans('t', 1)") == [3]


def test_a_key_with_nanoseconds_is_scored_but_not_exported(con):
    table(con, "make_timestamp_ns(1600000000000000000 + 400 * i)")
    con.execute("CREATE TABLE fit AS FROM regress('t', 'y', ['x'], per := 'g', output := 'model')")
    assert column(con, "SELECT fitted - y FROM predict('t', 'fit')") == pytest.approx([0] * 12, abs=1e-9)
    refused(con, "SELECT model_sql(list(model), 't') FROM fit", "microseconds", "before the fit")


@pytest.mark.parametrize(
    ("collation", "values"),
    [("NOCASE", ["east", "West", "EAST"]), ("NOACCENT", ["é", "E", "e"]), ("NOCASE.NOACCENT", ["É", "x", "e"]),
     ("NFC", ["\u00e9", "e", "e\u0301"]), ("NOCASE.NFC", ["\u00c9", "e", "e\u0301"])],
)  # fmt: skip
def test_a_collation_merges_groups_and_levels(con, collation, values):
    con.execute(f"""CREATE TABLE t (id INT, g VARCHAR COLLATE {collation}, x INT, y INT);
                    INSERT INTO t SELECT range, {values}[range % 3 + 1], range // 3, range // 3 + 10 * (range % 3 % 2)
                    FROM range(12);
                    CREATE TABLE fit AS FROM regress('t', 'y', ['x'], per := 'g', output := 'model');
                    CREATE TABLE levels AS FROM regress('t', 'y', ['x', 'g'], categorical := 'g',
                                                        output := 'model')""")
    assert sorted(column(con, "SELECT n FROM fit")) == [4, 8]
    assert column(con, "SELECT count(*) FROM t JOIN fit USING (g)") == [12]
    con.execute("CREATE TABLE plain AS SELECT * REPLACE (decode(encode(g)) AS g) FROM t")
    for source, model in [("t", "fit"), ("plain", "fit"), ("plain", "levels")]:
        assert scored(con, source, model) == column(con, "SELECT y FROM t")


def test_a_feature_merges_the_composed_and_decomposed_spellings_that_its_collation_does(con):
    con.execute("CREATE TABLE t (g VARCHAR COLLATE NFC, y INT)")
    con.execute("INSERT INTO t SELECT ['a', '\u00e9', 'e\u0301'][range % 3 + 1], range FROM range(12)")
    assert len(column(con, "SELECT term FROM regress('t', 'y', ['g'])")) == 2


def test_a_collation_reaches_a_feature_or_the_doubt_is_named(con):
    con.execute("CREATE TABLE t (g VARCHAR COLLATE NOCASE, h VARCHAR, y INT)")
    con.execute("INSERT INTO t SELECT ['a', 'A', 'b'][range % 3 + 1], ['x', 'X'][range % 2 + 1], range FROM range(12)")
    assert column(con, "SELECT term FROM regress('t', 'y', ['g'])")[1:] == ["g=b"]
    refused(con, "FROM regress('t', 'y', ['g', 'h'])", "'g'", "nocase", "categorical")
    assert column(con, "SELECT term FROM regress('t', 'y', ['g', 'h'], categorical := ['g', 'h'])")[1:] == [
        "g=b",
        "h=x",
    ]


def test_traits_are_worked_out_once_and_not_for_each_row(con, monkeypatch):
    table(con, "i::VARCHAR")
    calls, number = [], traits.number
    monkeypatch.setattr(traits, "number", lambda *probes: calls.append(probes) or number(*probes))
    rows(con, "FROM kmeans('t', 1, ['x', 'y'], per := 'g')")
    assert 1 <= len(calls) <= 2


@pytest.mark.parametrize("lossless", [False, True])
def test_the_largest_unsigned_integers_keep_their_values(con, lossless):
    con.execute(f"SET arrow_lossless_conversion = {lossless}")
    table(con, "340282366920938463463374607431768211455::UHUGEINT - i::UHUGEINT")
    con.execute("ALTER TABLE t ADD signed HUGEINT DEFAULT -5")
    assert set(rows(con, "SELECT g, signed FROM standardize('t', ['g', 'signed'], 'none')")) == {(0, 0)}
    assert column(con, "SELECT center FROM kmeans('t', 1, ['g', 'signed'], output := 'centers')") == [2.0**128, -5]
    groups = column(con, "SELECT g FROM kmeans('t', 1, ['x'], per := 'g', output := 'model')")
    assert groups == [2**128 - 3, 2**128 - 2, 2**128 - 1]


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("kind", ["UHUGEINT[]", "UHUGEINT[2]"])
def test_the_largest_unsigned_integers_keep_their_values_in_a_list(con, lossless, kind):
    con.execute(f"SET arrow_lossless_conversion = {lossless}")
    con.execute(f"""CREATE TABLE t AS SELECT (CASE WHEN range >= 2048 AND range % 2 = 0
                        THEN ['{2**128 - 1}'::UHUGEINT, 7::UHUGEINT] END)::{kind} AS v FROM range(5000)""")
    centers = rows(con, "SELECT center, n_skipped FROM kmeans('t', 1, ['v'], output := 'centers')")
    assert centers == [(2.0**128, 3524), (7, 3524)]


def test_a_model_keeps_the_decimal_mark_of_its_fit(con):
    table(con, "['850,5', '1.200', '2.400'][i + 1]")
    con.execute("""CREATE TABLE fit AS FROM regress('t', 'y', ['g'], output := 'model');
                   CREATE TABLE one AS FROM t WHERE id = 2;
                   CREATE TABLE other AS SELECT 0 AS id, '2.5' AS g""")
    assert scored(con, "one") == scored(con)[2:3]
    refused(con, "FROM predict('other', 'fit')", "'g'", "'2.5'")
    assert scored(con.execute("CREATE TABLE numbers AS SELECT 2 AS id, 2400.0 AS g"), "numbers") == scored(con)[2:3]


@pytest.mark.parametrize("delimiter", [",", "\t", "|"])
def test_a_file_of_one_row_is_scored_with_the_mark_of_the_fits_file(con, tmp_path, delimiter):
    table(con, "['850,5', '1.200', '2.400'][i + 1]")
    for name, chosen in {"all": "true", "one": "id = 2"}.items():
        con.execute(f"COPY (FROM t WHERE {chosen}) TO '{tmp_path}/{name}.csv' (DELIMITER '{delimiter}')")
    con.execute(f"CREATE TABLE fit AS FROM regress('{tmp_path}/all.csv', 'y', ['g'], output := 'model')")
    whole, alone = (
        column(con, f"SELECT fitted FROM predict('{tmp_path}/{name}.csv', 'fit')") for name in ("all", "one")
    )
    assert alone == whole[2:3] == pytest.approx(scored(con)[2:3])


def test_a_level_of_digits_is_a_level_in_any_batch(con):
    table(con, "['01', '2', 'n/a or other'][i + 1]")
    con.execute("""CREATE TABLE fit AS FROM regress('t', 'y', ['x', 'g'], categorical := 'g', output := 'model');
                   CREATE TABLE one AS FROM t WHERE id = 1""")
    assert scored(con, "one") == [10]


def test_a_model_keeps_each_features_own_collation(con):
    con.execute("CREATE TABLE t (g VARCHAR COLLATE NOCASE, h VARCHAR, y INT)")
    con.execute("INSERT INTO t VALUES ('a', 'p', 1), ('b', 'p', 2), ('a', 'q', 4), ('b', 'q', 5)")
    con.execute("CREATE TABLE fit AS FROM regress('t', 'y', ['g', 'h'], output := 'model')")
    con.execute("CREATE TABLE later AS FROM (VALUES ('A', 'q'), ('a', 'Q')) AS v(g, h)")
    assert con.execute("SELECT round(fitted, 9) FROM predict('later', 'fit')").fetchall() == [(4,), (None,)]
