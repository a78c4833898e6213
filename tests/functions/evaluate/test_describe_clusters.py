import itertools

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier
from support import column, frame, load, one, records, refused

from duckclust import sqltext


def described(con, features, weights=None, **options):
    """The result, once each rule has been run and has given its stated precision and recall."""
    given = "".join(f", {name} := {sqltext.literal(value)}" for name, value in {"weights": weights, **options}.items())
    found = records(con, f"FROM describe_clusters('t', {sqltext.literal(features)}{given})")
    for row in found:
        w, own = weights or "1", f"cluster = {sqltext.literal(row['cluster'])}"
        ran = one(con, f"""SELECT sum({w}) FILTER ({own}) / sum({w}) AS p,
                           sum({w}) FILTER ({own}) / (SELECT sum({w}) FROM t WHERE {own}) AS r
                           FROM t WHERE {row["rule"]}""")  # fmt: skip
        assert (row["rule_precision"], row["rule_recall"]) == pytest.approx((ran["p"], ran["r"]), rel=1e-12), row
    return found


def f1(row):
    return 2 / (1 / row["rule_precision"] + 1 / row["rule_recall"])


def test_planted_rules_are_found_in_round_numbers(con):
    con.execute("""CREATE TABLE t AS
        SELECT *, CASE WHEN wage >= 20 AND sex = 'male' THEN 'a' WHEN wage >= 20 THEN 'b' ELSE 'c' END AS cluster
        FROM (SELECT * REPLACE (round(wage, 1) AS wage) FROM sample_wages(5000))""")
    found = described(con, ["tenure", "ln(wage)", "sex", "industry"])
    assert [set(row["rule"].split(" AND ")) for row in found] == [
        {'"wage" >= 20', "\"sex\" = 'male'"},
        {'"wage" >= 20', "\"sex\" = 'female'"},
        {'"wage" < 20'},
    ]
    assert {f1(row) for row in found} == {1}


def test_sizes_and_the_figures_in_descriptions_match_pandas(wages):
    wages.execute("CREATE TABLE t AS FROM kmeans('wages', 3, ['education', 'experience'])")
    found, data = described(wages, ["education", "experience", "regular"], "weight"), frame(wages, "FROM t")
    for row, name, side in zip(found, ["experience", "experience", "education"], ["low", "high", "high"], strict=True):
        own, others = data[data.cluster == row["cluster"]], data[data.cluster != row["cluster"]]
        assert (row["n"], row["share"]) == (len(own), pytest.approx(own.weight.sum() / data.weight.sum()))
        means = (f"{np.average(part[name], weights=part.weight):#.3g}" for part in (own, others))
        assert f"{side} {name} (mean {' vs '.join(means)})" in row["description"]
    casual = [1 - np.average(part.regular, weights=part.weight) for _, part in data.groupby(data.cluster != 1)]
    assert f"not regular ({casual[0]:.0%} vs {casual[1]:.0%})" in found[0]["description"]


def test_a_rule_on_one_feature_is_as_good_as_any_range(con):
    rng = np.random.default_rng(0)
    x = rng.integers(25, size=600)
    labels = np.clip((x + rng.normal(0, 3, 600)) // 7, 0, 3).astype(int)
    load(con, x, cluster=labels)
    found = described(con, ["x0"])
    for row in found:
        own = labels == row["cluster"]
        ranges = ((low <= x) & (x < high) for low, high in itertools.combinations(range(26), 2))
        assert f1(row) >= max(2 * (own & inside).sum() / (own.sum() + inside.sum()) for inside in ranges) - 0.005
    assert [row["description"].split()[0] for row in found[::3]] == ["low", "high"]
    assert found[1]["description"].split()[0] in ("low", "mid-range")


def test_rules_are_as_good_as_the_best_leaf_of_a_tree(con):
    x = np.random.default_rng(1).normal(size=(4000, 5)) * [1, 1, 1, 0.5, 0.2]
    names = load(con, x, "points")
    con.execute(f"CREATE TABLE t AS FROM kmeans('points', 5, {names}, scale := 'none')")
    labels = np.array(column(con, "SELECT cluster FROM t"))
    for row in described(con, names):
        own = labels == row["cluster"]
        leaves = DecisionTreeClassifier(max_depth=3, random_state=0).fit(x, own).apply(x)
        assert f1(row) >= (2 * np.bincount(leaves, own) / (own.sum() + np.bincount(leaves))).max() - 0.01


def test_a_narrow_first_condition_does_not_trap_the_search(con):
    """Tenure alone singles out the fourth cluster best, but its borders are in education and experience."""
    features = ["education", "experience", "tenure"]
    con.execute(f"""CREATE TABLE t AS WITH workers AS (FROM sample_wages(5000))
                    FROM kmeans('workers', 5, {features}, order_by := 'wage')""")
    *_, fourth, fifth = described(con, features, top=2)
    assert f1(fourth) > 0.9 and all(row["description"].startswith("high education") for row in (fourth, fifth))


GAPS = "CASE i % 11 WHEN 0 THEN NULL WHEN 1 THEN {} WHEN 2 THEN {} ELSE {} END"
COLUMNS = {
    "nulls": "if(i % 7 = 0, NULL, v)",
    "telling nulls": "if(v < 30, NULL, v)",
    "not finite": GAPS.format("'nan'::DOUBLE", "'-inf'::DOUBLE", "v"),
    "float": "(v / 10)::FLOAT",
    "decimal": "(v / 10)::DECIMAL(9, 1)",
    "long decimal": "v::DECIMAL(38, 20) - 0.00000000000000000001",
    "large": "(1::BIGINT << 60) + v * 100",
    "tiny": "v * 1e-300",
    "huge": "(v - 50) * 3e306",
    "boolean": "if(i % 7 = 0, NULL, v > 40)",
    "date": GAPS.format("'infinity'::DATE", "'-infinity'::DATE", "DATE '2001-03-04' + 50 * v"),
    "timestamp": "TIMESTAMP '2024-05-06 07:08:09.5' + to_milliseconds(70_001 * v)",
    "timestamptz": "TIMESTAMPTZ '2024-05-06 07:08:09+02' + to_hours(v)",
    "currency": GAPS.format("'NA'", "'.'", "format('${:,}.50', 1000 * v)"),
    "decimal comma": GAPS.format("'-'", "''", "(v - 20) || ',5 €'"),
    "accounting": GAPS.format("'#DIV/0!'", "'($5.00)'", "'$' || v"),
    "vector": GAPS.format("[99, NULL]", "[99, 'nan'::DOUBLE]", "[v, i % 5]"),
    "text": "if(i % 7 = 0, NULL, 'it''s \"' || v // 10 || '\"); DROP TABLE t; --')",
    "enum": "if(i % 7 = 0, NULL, v // 34)::VARCHAR::ENUM('2', '0', '1')",
    "collated": "(if(i % 2 = 0, 'a', 'A') || v // 20) COLLATE nocase",
    "coded float": GAPS.format("'nan'::DOUBLE", "'inf'::DOUBLE", "v // 10 * 0.1::DOUBLE"),
    "coded date": "DATE '2020-01-01' + v // 20",
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_running_a_rule_gives_its_precision_and_recall(con, kind):
    con.execute(f"""SET TimeZone = 'Asia/Seoul'; CREATE TABLE t AS
        SELECT {COLUMNS[kind]} AS "the ""x", if(i % 13 = 0, NULL, (v + i % 9) // 37) AS cluster,
               if(i % 17 = 0, NULL, i % 4) AS w
        FROM (SELECT i, (i * 37 % 101)::INT AS v FROM range(900) r(i))""")
    coding = {"categorical": ['the "x']} if kind.startswith("coded") else {}
    for weights in (None, "w"):
        found = described(con, ['the "x'], weights, **coding)
        assert len(found) == 3 and min(map(f1, found)) > 0.45 and '"the ""x"' in found[0]["rule"]
        assert sum(row["n"] for row in found) + found[0]["n_skipped"] == 900
        assert kind == "accounting" or max(len(row["rule"]) for row in found) < 420


def test_hundreds_of_levels_stay_short(con):
    con.execute("""CREATE TABLE t AS SELECT 'title ' || if(i % 3 = 0, i % 2, i % 700) AS title,
                   if(title IN ('title 0', 'title 1'), 1, 2 + i % 700 % 2) AS cluster FROM range(9000) r(i)""")
    first, *others = described(con, ["title"])
    assert first["rule"] == "\"title\" IN ('title 0', 'title 1')"
    assert first["description"] == "title is title 1 or title 0 (100% vs 0%)"
    assert all(len(row["rule"]) < 100 and len(row["description"]) < 100 for row in others)


def test_gaps_dates_and_a_small_cluster_are_named(con):
    con.execute("""CREATE TABLE t AS
        SELECT if(i < 5, 3, i % 2 + 1) AS cluster, if(i < 5, 900_000 + i, 30_000 + i * 7 % 9973) AS pay,
               if(cluster = 1, NULL, 5) AS bonus,
               DATE '2010-01-01' + (if(cluster = 2, 1, -1) * (9 + i % 99))::INT AS day
        FROM range(40_000) r(i)""")
    first, _, third = described(con, ["pay", "bonus"], top=1)
    assert (first["description"], first["rule"]) == ("bonus missing (100% vs 0%)", '"bonus" IS NULL')
    assert third["description"].startswith("high pay (mean 900,002 vs 34,") and third["rule"] == '"pay" >= 500000'
    second = described(con, ["day"])[1]
    assert second["rule"] == "\"day\" >= DATE '2010-01-01'"
    assert second["description"] == "day later (mean 2010-02-28 vs 2009-11-04)"


def test_many_distinct_values_give_the_same_rules_in_any_order_and_blocks(con, shrink):
    x = np.random.default_rng(2).lognormal(size=(2600, 2)) - [0, 1]
    names = load(con, x, cluster=(x.sum(axis=1) > 2).astype(int))
    expected = described(con, names)
    con.execute("CREATE OR REPLACE TABLE t AS FROM t ORDER BY x1")
    shrink()
    assert described(con, names) == expected


def test_clusters_that_nothing_sets_apart_and_labels_that_are_none(con):
    con.execute("CREATE TABLE t AS SELECT i // 2 % 10 AS x, i % 2 AS cluster, i, NULL::INT AS no FROM range(2000) r(i)")
    assert {(row["description"], row["rule"]) for row in described(con, ["x"])} == {("nothing sets it apart", "true")}
    refused(con, "FROM describe_clusters('t', ['x'], 'i')", "2,000 clusters", "limit is 1,000")
    refused(con, "FROM describe_clusters('t', ['x'], 'no')", "0 of 2,000 rows", "'no'")
