import json

import numpy as np
import pytest
from scoring import FITS, staff
from support import column, frame, load, one, records, refused

FEATURES = "['pay', 'experience', 'title']"


@pytest.fixture
def months(con):
    """Two synthetic payrolls from one population, each with a few gaps, and a model of the first."""
    for table, seed in ("old", 0), ("new", 1):
        con.execute(f"""CREATE TABLE {table} AS
                        SELECT id, if(id % 50 = 0, NULL, 2000 * wage) AS pay, experience, industry AS title, sex, weight
                        FROM sample_wages(3000, seed := {seed})""")
    return con.execute(f"CREATE TABLE fit AS FROM kmeans('old', 3, {FEATURES}, output := 'model')")


def drift(con, source="new", model="fit", where="true"):
    found = records(con, f"WITH s AS (FROM {source}) FROM drift('s', '{model}') WHERE {where}")
    return {(row["kind"], row["name"]): row for row in found}


def test_the_figures_are_those_of_pandas(months):
    old, new = (frame(months, f"FROM assign('{table}', 'fit')") for table in ("old", "new"))
    expected = {("missing", "pay"): [own.pay.isna().mean() for own in (old, new)]}
    for name in ("pay", "experience"):
        expected["feature", name] = old[name].mean(), new[name].mean(), old[name].std(ddof=0)
    for kind, name, prefix in ("cluster", "cluster", ""), ("feature", "title", "title="):
        before, after = (own[name].value_counts(normalize=True) for own in (old, new))
        expected |= {(kind, f"{prefix}{level}"): (before[level], after[level]) for level in before.index}
    found = drift(months)
    assert found.keys() == expected.keys()
    for key, (before, after, *sd) in expected.items():
        shift = (after - before) / (sd[0] if sd else 1)
        assert [found[key][name] for name in ("before", "after", "shift")] == pytest.approx([before, after, shift])
        assert (found[key]["is_drift"], found[key]["note"]) == (False, None)


@pytest.mark.parametrize("per", ["", ", per := 'region'"])
@pytest.mark.parametrize("kind", FITS)
def test_the_training_rows_have_not_moved_at_all(con, kind, per):
    staff(con)
    con.execute(f"CREATE TABLE fit AS FROM {FITS[kind][0]}{per}, output := 'model')")
    found = records(con, "FROM drift('staff', 'fit')")
    assert {(row["shift"], row["is_drift"]) for row in found} == {(0, False)}
    assert any(row["kind"] == "cluster" for row in found) == (FITS[kind][1] == "assign")
    assert {row["per"] for row in found} == ({"region=north", "region=it's"} if per else {None})


@pytest.mark.parametrize("term", ["pay", "ln(pay)"])
@pytest.mark.parametrize(("change", "words"), [("pay / 12", "pay is 1/1[12]"), ("pay * 100", "pay is (9|10)\\d")])
def test_pay_in_other_units_shows_plainly(months, term, change, words):
    months.execute(f"CREATE TABLE m AS FROM kmeans('old', 3, ['{term}', 'experience'], output := 'model')")
    found = drift(months, f"(SELECT * REPLACE ({change} AS pay) FROM new)", "m", f"note ~ '{words}.*check its units'")
    assert [(key, row["is_drift"]) for key, row in found.items()] == [(("feature", term), True)]


def test_other_units_show_under_a_tail_that_hides_the_shift(con):
    pay = np.exp(np.random.default_rng(0).normal(size=(2, 20_000)))
    pay[:, 0] = 2000
    load(con, pay[0], "old"), load(con, pay[1] / 12, "new")
    con.execute("CREATE TABLE fit AS FROM pca('old', 1, output := 'model')")
    [row] = drift(con).values()
    assert abs(row["shift"]) < 0.2 and row["is_drift"]


def test_unseen_levels_and_new_gaps(months):
    changed = """(SELECT * REPLACE (CASE WHEN id <= 120 THEN 'it''s new' WHEN id <= 190 THEN 'n' || id
                                         WHEN id > 200 THEN title END AS title,
                                    if(id % 3 = 0, 'nan'::DOUBLE, experience) AS experience) FROM new)"""
    found = drift(months, changed, where="kind IN ('unseen', 'missing')")
    unseen = [row for row in found.values() if row["kind"] == "unseen"]
    assert (unseen[0]["name"], unseen[0]["after"], unseen[0]["is_drift"]) == ("title=it's new", 0.04, True)
    assert "120 rows" in unseen[0]["note"] and "21 more levels" in unseen[-1]["note"]
    assert len(unseen) == 51 and sum(row["after"] for row in unseen) == pytest.approx(190 / 3000)
    assert found["missing", "title"]["after"] == 10 / 3000
    assert [found["missing", "experience"][name] for name in ("before", "after", "is_drift")] == [0, 1 / 3, True]


def test_a_column_that_is_all_missing_hides_nothing_else(months):
    found = drift(months, "(SELECT * REPLACE (NULL AS experience, NULL AS title, pay / 12 AS pay) FROM new)")
    assert found["feature", "pay"]["is_drift"] and found["missing", "experience"]["after"] == 1
    for key in ("feature", "experience"), ("cluster", "1"):
        assert (found[key]["after"], found[key]["is_drift"], found[key]["note"][:6]) == (None, None, "no row")


def test_groups_that_come_and_go(con):
    con.execute("""CREATE TABLE old AS SELECT range % 7 AS x, 'abc'[1 + range % 3] AS g, if(g = 'a', 'p', 'q') AS c
                       FROM range(900);
                   CREATE TABLE new AS SELECT range % 7 AS X, ['a', 'b', 'z', NULL][1 + range % 4] AS G, 'p' AS C
                       FROM range(800);
                   CREATE TABLE fit AS FROM kmeans('old', 2, ['x', 'c'], per := 'g', output := 'model')""")
    found = records(con, "SELECT per, kind, name, after FROM drift('new', 'fit') WHERE kind IN ('unseen', 'missing')")
    assert [tuple(row.values()) for row in found] == [
        ("g=b", "unseen", "c=p", 1),
        (None, "unseen", "g=z", 0.25),
        (None, "missing", "g", 0.25),
        (None, "missing", "g=c", 0),
    ]
    assert ("unseen", "g=z") in drift(con, "(FROM new WHERE g = 'z')")
    assert drift(con, "(FROM new WHERE g IS NULL)")["missing", "g"]["after"] == 1


def test_a_level_that_the_fit_skipped_is_no_news(months):
    months.execute(f"""UPDATE old SET title = 'intern' WHERE id = 50;
                       CREATE OR REPLACE TABLE fit AS FROM kmeans('old', 3, {FEATURES}, output := 'model')""")
    assert drift(months, "old")["unseen", "title=intern"]["is_drift"] is False


def test_interactions_vectors_and_fixed_effects(months):
    call = "regress('old', 'ln(pay)', ['experience*sex'], absorb := ['title'], output := 'model')"
    months.execute(f"CREATE TABLE m AS FROM {call}")
    found = drift(months, model="m")
    assert found["feature", "experience"]["before"] == pytest.approx(
        column(months, "SELECT avg(experience) FROM old")[0]
    )
    assert found["feature", "sex=male"]["is_drift"] is False
    assert all("does not record" in row["note"] for (_, name), row in found.items() if name.startswith("title="))
    months.execute("""CREATE TABLE v AS SELECT [experience, 1e12 + weight] AS e FROM old;
                      CREATE OR REPLACE TABLE m AS FROM pca('v', 1, ['e'], output := 'model')""")
    moved = drift(months, "(SELECT [e[1], e[2] + (SELECT stddev_pop(weight) FROM old)] AS e FROM v)", "m")
    assert [row["shift"] for row in moved.values()] == pytest.approx([0, 1], abs=1e-3)


def test_a_model_with_no_record_still_shows_what_it_can(months):
    model = json.loads(one(months, "FROM fit")["model"])
    del model["training"]
    months.execute("CREATE TABLE bare AS SELECT ? AS model", [json.dumps(model)])
    found = drift(months, "(SELECT * REPLACE (pay / 12 AS pay, if(id = 1, 'new', title) AS title) FROM new)", "bare")
    assert (found["feature", "pay"]["before"], found["feature", "pay"]["is_drift"]) == (None, None)
    assert "fit it again" in found["feature", "pay"]["note"] and "centres run from" in found["feature", "pay"]["note"]
    assert found["unseen", "title=new"]["is_drift"]


def test_a_missing_column_is_named(months):
    refused(months, "WITH s AS (SELECT pay, title FROM new) FROM drift('s', 'fit')", "drift: the model", "'experience'")


@pytest.mark.parametrize(("n", "shift", "least", "most"), [(30, 0, 0, 0.05), (1000, 0, 0, 0.01), (1000, 0.3, 0.99, 1)])
def test_how_often_a_file_is_flagged(con, n, shift, least, most):
    """Each of 200 groups is a draw, with a normal feature, a log-normal one and 40 levels of falling frequency."""
    rng, odds = np.random.default_rng(n), 1 / np.arange(1, 41)
    for table, rows, moved in ("old", 2000, 0), ("new", n, shift):
        size = 200 * rows
        x = np.column_stack([rng.normal(moved, size=size), rng.lognormal(0, 0.6, size)])
        load(con, x, table, draw=np.arange(size) % 200, level=rng.choice(40, size, p=odds / odds.sum()))
    con.execute("""CREATE TABLE fit AS FROM kmeans('old', 3, ['x0', 'x1', 'level'], starts := 1, max_iter := 4,
                   per := 'draw', categorical := ['level'], output := 'model')""")
    flagged = column(con, "SELECT bool_or(is_drift) FROM drift('new', 'fit') WHERE kind <> 'unseen' GROUP BY per")
    assert least <= np.mean(flagged) <= most


def test_a_column_that_was_filled_with_its_mean_is_drift_and_an_absent_rare_payment_is_not(months):
    filled = drift(months, "(SELECT * REPLACE (round(avg(experience) OVER (), 1) AS experience) FROM new)")
    assert filled["feature", "experience"]["is_drift"]
    assert "in every row" in filled["feature", "experience"]["note"]
    months.execute("""CREATE TABLE paid AS SELECT *, if(id % 500 = 1, 900, 0) AS bonus FROM old;
                      CREATE TABLE rare AS FROM kmeans('paid', 2, ['experience', 'bonus'], output := 'model')""")
    assert drift(months, "(FROM paid WHERE id BETWEEN 10 AND 300)", "rare")["feature", "bonus"]["is_drift"] is False
