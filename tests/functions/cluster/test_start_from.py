import json

import numpy as np
import pytest
from sklearn.cluster import KMeans
from support import column, frame, load, one, records, refused, rows

FEATURES = "['ln(wage)', 'education', 'industry']"


@pytest.fixture
def months(con):
    """Next month a tenth have left, as many have joined, and wages are 2% higher."""
    return con.execute(f"""
        CREATE TABLE old AS FROM sample_wages(3000);
        CREATE TABLE new AS SELECT * REPLACE (1.02 * wage AS wage) FROM sample_wages(3300) WHERE id > 300;
        CREATE TABLE fit AS FROM kmeans('old', 6, {FEATURES}, output := 'model')""")


def model(con, call):
    return json.loads(one(con, f"FROM {call}, output := 'model')")["model"])


def test_it_is_lloyds_from_the_old_centres_in_the_old_scaling(con):
    rng = np.random.default_rng(0)
    old, new, w = rng.normal(size=(2000, 3)), 1.3 * rng.normal(size=(2500, 3)) + 0.2, rng.integers(1, 4, 2500)
    load(con, old, "old"), load(con, new, "new", w=w, other=np.arange(2500))
    con.execute("CREATE TABLE fit AS FROM kmeans('old', 5, output := 'model')")
    start = np.array(json.loads(column(con, "SELECT model FROM fit")[0])["centers"])
    theirs = KMeans(5, init=start, n_init=1, tol=0).fit((new - old.mean(axis=0)) / old.std(axis=0), sample_weight=w)
    call = "kmeans('new', 5, weights := 'w', start_from := 'fit'"
    assert column(con, f"SELECT cluster FROM {call})") == (theirs.labels_ + 1).tolist()
    assert one(con, f"FROM {call}, output := 'model')")["inertia"] == pytest.approx(theirs.inertia_)


def test_every_cluster_keeps_its_number_where_a_fresh_fit_swaps_them(con):
    """The two clusters are level on the first feature, which decides a fresh fit's numbers."""
    side = np.arange(400) % 2
    noise = np.random.default_rng(0).normal(size=(400, 2)) / 10
    for table, tilt in ("old", 0.1), ("new", -0.1):
        load(con, noise + np.column_stack([tilt * side, 5 * side]), table)
    con.execute("CREATE TABLE fit AS FROM kmeans('old', 2, scale := 'none', output := 'model')")
    assert column(con, "SELECT cluster FROM kmeans('new', 2, scale := 'none')") == (2 - side).tolist()
    assert column(con, "SELECT cluster FROM kmeans('new', 2, start_from := 'fit')") == (1 + side).tolist()


def test_month_after_month_with_levels_that_come_and_go(months, tmp_path):
    months.execute(f"""UPDATE new SET industry = 'AI' WHERE id % 40 = 0;
                       DELETE FROM new WHERE industry = (SELECT arg_min(industry, n) FROM (
                           SELECT industry, count(*) AS n FROM old GROUP BY 1));
                       COPY fit TO '{tmp_path}/fit.parquet'; COPY new TO '{tmp_path}/new.csv'""")
    call = f"kmeans('{tmp_path}/new.csv', 6, start_from := '{tmp_path}/fit.parquet'"
    refit, scored = frame(months, f"FROM {call})"), frame(months, "FROM assign('new', 'fit')")
    assert refit.cluster.notna().all() and scored.cluster.isna().any()
    assert (refit.cluster == scored.cluster).groupby(scored.cluster).mean().min() > 0.7
    before, after = json.loads(column(months, "SELECT model FROM fit")[0]), model(months, call)
    assert (after["shift"][:2], after["divisor"][:2]) == (before["shift"][:2], before["divisor"][:2])
    assert set(after["features"][2]["levels"]) == set(refit.industry)
    months.execute(f"CREATE TABLE next AS FROM {call}, output := 'model')")
    for again in (
        "assign('new', 'next')",
        "kmeans('new', 6, ['Industry', 'education', 'LN(wage)'], start_from := 'next')",
    ):
        assert column(months, f"SELECT cluster FROM {again}") == refit.cluster.tolist()


def test_a_centre_that_loses_all_its_rows_takes_none_of_the_others_numbers(con):
    load(con, np.repeat([0, 10, 20], 50) + np.tile(np.linspace(0, 1, 50), 3), "old")
    load(con, np.repeat([10, 20, 100], [50, 50, 5]) + np.linspace(0, 1, 105), "new")
    con.execute("CREATE TABLE fit AS FROM kmeans('old', 3, output := 'model')")
    assert column(con, "SELECT cluster FROM kmeans('new', 3, start_from := 'fit')") == [2] * 50 + [3] * 50 + [1] * 5


def test_groups_start_from_their_own_model_or_from_the_only_one(months):
    months.execute(f"""CREATE TABLE by_sex AS FROM kmeans('old', 6, {FEATURES}, per := 'sex', output := 'model')
                       WHERE sex = 'male'""")
    notes = rows(
        months, "SELECT sex, note FROM kmeans('new', 6, per := 'sex', start_from := 'by_sex', output := 'model')"
    )
    assert [(sex, note and "afresh" in note) for sex, note in notes] == [("female", True), ("male", None)]
    months.execute("CREATE TABLE men AS FROM new WHERE sex = 'male'")
    together = records(months, "FROM kmeans('new', 6, per := 'sex', start_from := 'fit') WHERE sex = 'male'")
    assert together == records(months, "FROM kmeans('men', 6, start_from := 'fit')")
    refused(months, "FROM kmeans('new', 6, start_from := 'by_sex')", "per := ['sex']")


def test_text_keeps_the_meaning_that_it_had(con):
    con.execute("""CREATE TABLE old AS SELECT unnest(['850,5', '1.200', '2.400']) AS pay, unnest([1, 1, 2]) AS grade;
                   CREATE TABLE new AS SELECT unnest(['1.100', '2.500']) AS pay, unnest([1, 3]) AS grade;
                   CREATE TABLE fit AS
                   FROM kmeans('old', 2, ['pay', 'grade'], categorical := ['grade'], output := 'model')""")
    found = rows(con, "SELECT feature, center FROM kmeans('new', 2, start_from := 'fit', output := 'centers')")
    assert found[3:] == [("pay", pytest.approx(2500)), ("grade=1", 0), ("grade=3", 1)]


def test_a_start_that_does_not_fit_is_refused(months):
    months.execute("""CREATE TABLE line AS FROM regress('old', 'wage', ['education'], output := 'model');
                      CREATE TABLE mixed AS FROM kmedoids('old', 6, ['education'], 'gower', output := 'model')""")
    refused(months, "FROM kmeans('new', 5, start_from := 'fit')", "k is 5", "6 clusters")
    refused(months, "FROM kmeans('new', 6, ['wage'], start_from := 'fit')", "features is 'wage'", "'ln(wage)'")
    refused(months, "FROM kmeans('new', 6, start_from := 'line')", "from regress")
    refused(months, "FROM kmeans('new', 6, start_from := 'mixed')", "'gower'")
    refused(months, "FROM kmeans('new', 6, start_from := 'fit', metric := 'cosine')", "'euclidean'", "'cosine'")
    refused(months, "FROM kmeans('new', 6, start_from := 'old')", "'old' has no column 'model'")
    refused(
        months, "WITH s AS (SELECT wage, industry FROM new) FROM kmeans('s', 6, start_from := 'fit')", "'education'"
    )
    refused(months, "WITH s AS (FROM new LIMIT 3) FROM kmeans('s', 6, start_from := 'fit')", "3 distinct rows")
    huge = "SELECT * REPLACE (1e200 * education AS education) FROM new"
    refused(months, f"WITH s AS ({huge}) FROM kmeans('s', 6, start_from := 'fit')", "model's scaling")
