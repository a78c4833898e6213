import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import linprog
from support import column, frame, load, one, records, refused, rows

FIGURES = "mean_gap", "median_gap", "adjusted_gap", "conf_low", "conf_high", "p_value", "exceeds_threshold"


@pytest.fixture
def staff(con):
    con.execute("""CREATE TABLE t AS
        SELECT * REPLACE (if(id % 19 = 0, 'other', sex) AS sex, if(id % 23 = 0, NULL, tenure) AS tenure,
                          if(id % 29 = 0, NULL, industry) AS industry,
                          CASE id % 97 WHEN 0 THEN NULL WHEN 1 THEN 0 ELSE wage END AS wage)
        FROM sample_wages(1500)""")
    return con


@pytest.mark.parametrize("weights", ["NULL", "'weight'"])
def test_gaps_match_pandas_and_statsmodels(staff, weights):
    terms = "['education*regular', 'tenure', 'tenure^2', 'industry']"
    found = records(staff, f"FROM pay_gap('t', 'wage', 'sex', 'male', {terms}, weights := {weights})")
    data = frame(staff, f"SELECT *, if({weights} IS NULL, 1, weight) AS w FROM t WHERE wage IS NOT NULL")
    sides = data.groupby("sex")
    means, medians = sides[["wage", "w"]].apply(lambda own: np.average(own.wage, weights=own.w)), sides.wage.median()
    complete = data[data.wage > 0].dropna().astype({"tenure": float})
    formula = "np.log(wage) ~ C(sex, Treatment('male')) + education * regular + tenure + I(tenure ** 2) + industry"
    fit = smf.wls(formula, complete, weights=complete.w).fit()
    tests = f"regress('t', 'ln(wage)', {terms} || ['sex'], weights := {weights}, reference := {{'sex': 'male'}})"
    assert [row["level"] for row in found] == ["female", "other"]
    for row in found:
        level, term = row["level"], one(staff, f"FROM {tests} WHERE term = 'sex={row['level']}'")
        assert (row["n"], row["n_baseline"], row["n_skipped"]) == (*sides.size()[[level, "male"]], 1500 - len(data))
        assert row["mean_gap"] == pytest.approx(1 - means[level] / means["male"], rel=1e-10)
        assert weights != "NULL" or row["median_gap"] == pytest.approx(1 - medians[level] / medians["male"])
        assert row["adjusted_gap"] == pytest.approx(1 - np.exp(fit.params.filter(like=f"T.{level}").item()), rel=1e-8)
        expected = 1 - np.exp(term["conf_high"]), 1 - np.exp(term["conf_low"]), term["p_value"]
        assert (row["conf_low"], row["conf_high"], row["p_value"]) == pytest.approx(expected, rel=1e-8)
        assert row["n_adjusted"] == complete.sex.isin([level, "male"]).sum() and "leaves out" in row["note"]


def test_whole_weights_count_as_repeated_people(staff):
    staff.execute("CREATE TABLE w AS SELECT *, 1 + id % 3 AS w FROM t; CREATE TABLE u AS SELECT w.* FROM w, range(w)")
    for output, figures in {"gaps": "mean_gap, median_gap, adjusted_gap", "quartiles": "share"}.items():
        query = f"SELECT {figures} FROM pay_gap({{}}, 'wage', 'sex', 'male', output := '{output}', weights := {{}})"
        np.testing.assert_allclose(rows(staff, query.format("'w'", "'w'")), rows(staff, query.format("'u'", "NULL")))


@pytest.mark.parametrize(("gap", "least", "most"), [(0, 0.02, 0.08), (0.4, 0.8, 1)])
def test_the_test_holds_in_small_groups(con, gap, least, most):
    """Five women with twice the spread, among 25 men."""
    rng, (team, place) = np.random.default_rng(0), np.divmod(np.arange(400 * 30), 30)
    x, woman = rng.normal(size=len(team)), place < 5
    pay = np.exp(0.2 * x + rng.normal(size=len(team)) * np.where(woman, 0.2, 0.1)) * np.where(woman, 1 - gap, 1)
    load(con, x, pay=pay, woman=woman, team=team)
    found = frame(con, "FROM pay_gap('t', 'pay', 'woman', false, ['x0'], 'team')")
    assert least <= (found.p_value < 0.05).mean() <= most
    assert ((found.conf_low < gap) & (gap < found.conf_high)).mean() > 0.92


def test_the_threshold_is_reached_in_either_direction(con):
    con.execute("""CREATE TABLE t AS SELECT sex, pay FROM range(5),
                   (VALUES ('a', 19), ('b', 19.02), ('c', 21), ('d', 20.9), ('m', 20)) v(sex, pay)""")
    query = "SELECT exceeds_threshold FROM pay_gap('t', 'pay', 'sex', 'm'{})"
    assert column(con, query.format("")) == [True, False, True, False]
    assert column(con, query.format(", threshold := 0.046")) == [True, True, True, False]


def test_small_sides_show_no_figure(con):
    con.execute("""CREATE TABLE t AS SELECT team, if(i < women, 'f', 'm') AS sex, 10 + i * 7 % 11 AS pay,
                          if(team = 5 AND i = 0, NULL, i % 3) AS grade
                   FROM (VALUES (1, 4), (2, 16), (3, 0), (4, 5), (5, 5)) v(team, women), range(20) r(i)""")
    found = records(con, "FROM pay_gap('t', 'pay', 'sex', 'm', ['grade'], 'team')")
    assert [sum(row[name] is not None for name in FIGURES) for row in found] == [0, 0, 0, 7, 3]
    notes = ["withheld: under 5 people have sex=f", "withheld: under 5 people have sex=m", "no one has sex=f", None]
    assert [row["note"] for row in found[:4]] == notes and "under 5 people on one side" in found[4]["note"]
    assert column(con, "SELECT count(mean_gap) FROM pay_gap('t', 'pay', 'sex', 'm', per := 'team', min_n := 4)") == [4]


@pytest.mark.parametrize(
    ("title", "words"),
    [("sex = 'm'", "completely"), ("sex", "completely"), ("if(i = 0, 'm', sex)", "one person"), ("'t' || i", "fit")],
)
def test_no_adjusted_gap_is_made_up_where_the_sides_share_no_job(con, title, words):
    con.execute(f"""CREATE TABLE t AS SELECT ['f', 'm', 'x'][1 + i % 3] AS sex, 10 + i * 7 % 11 AS pay, {title} AS title
                    FROM range(60) r(i)""")
    row = one(con, "FROM pay_gap('t', 'pay', 'sex', 'm', ['title']) WHERE level = 'f'")
    assert row["adjusted_gap"] is None and row["mean_gap"] is not None and words in row["note"]


def test_a_baseline_without_pay_has_no_gap(con):
    con.execute("CREATE TABLE t AS SELECT i % 2 AS sex, if(i < 12, 100 + i, 0) AS bonus FROM range(40) r(i)")
    row = one(con, "FROM pay_gap('t', 'bonus', 'sex', 1)")
    assert row["median_gap"] is None and row["mean_gap"] == pytest.approx(1 / 106) and "no median gap" in row["note"]


def test_quartiles_match_pandas(con):
    rng = np.random.default_rng(0)
    load(con, rng.lognormal(size=1000), sex=rng.choice(["f", "m", "x"], 1000))
    data, found = frame(con, "FROM t"), frame(con, "FROM pay_gap('t', 'x0', 'sex', 'm', output := 'quartiles')")
    expected = pd.crosstab(pd.qcut(data.x0, 4), data.sex).to_numpy().ravel()
    assert list(found.n) == list(expected) and list(found.quartile) == [*np.repeat([1, 2, 3, 4], 3)]
    np.testing.assert_allclose(found.share, expected / 250)


@pytest.mark.parametrize(("n", "grades"), [(2, 2), (7, 99), (101, 1), (102, 3), (403, 40)])
def test_ties_on_a_boundary_are_shared_in_proportion(con, n, grades):
    pay, woman = np.random.default_rng(n).integers(grades, size=n), np.arange(n) % 3 == 0
    load(con, pay, woman=woman)
    found = frame(con, "FROM pay_gap('t', 'x0', 'woman', false, min_n := 1, output := 'quartiles') WHERE level")
    quarters = pd.Series(woman).groupby(pay).transform("mean").to_numpy()[np.argsort(pay)].repeat(4)
    np.testing.assert_allclose(found.share, quarters.reshape(4, n).mean(axis=1), atol=1e-12)
    assert found.n.sum() == woman.sum() and np.abs(found.n - found.share * n / 4).max() < 1.5


def test_half_a_person_on_a_boundary_is_counted_once(con):
    load(con, [1, 2, 3, 4, 4, 4, 4, 9], woman=np.arange(8) == 3)
    query = "SELECT sum(n) FROM pay_gap('t', 'x0', 'woman', false, min_n := 1, output := 'quartiles') GROUP BY quartile"
    assert column(con, query) == [2] * 4
    load(con, [1, 2, 3, 4, 4, 7, 8, 9], woman=np.arange(8) == 3)
    assert column(con, query) == [2] * 4


def test_no_small_count_follows_from_the_totals(con):
    """A linear program looks for the least and the greatest value that each withheld cell could have."""
    rng = np.random.default_rng(0)
    mixes = rng.dirichlet([6, 3, 1, 0.2], 30)
    sex = np.concatenate([rng.choice(4, 120, p=mix) for mix in mixes])
    load(con, np.arange(len(sex)), sex=sex, team=np.arange(len(sex)) // 120)
    query = "SELECT n::DOUBLE FROM pay_gap('t', 'x0', 'sex', 0, per := 'team', output := 'quartiles', min_n := {})"
    true, shown = (np.array(column(con, query.format(least)), float).reshape(-1, 4, 4) for least in (1, 5))
    totals = np.vstack([np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    assert 0.2 < np.isnan(shown).mean() < 0.7
    for full, hidden in zip(true, np.isnan(shown), strict=True):
        assert hidden[(full > 0) & (full < 5)].all()
        in_bands = (full * hidden).sum(axis=1)
        assert (in_bands[hidden.any(axis=1)] >= 5).all()
        known = totals[:, hidden.ravel()]
        for cell in np.eye(hidden.sum())[full[hidden] < 5]:
            low, high = (linprog(sign * cell, A_eq=known, b_eq=known @ full[hidden]).fun for sign in (1, -1))
            assert -high - low >= 1


def test_one_small_cell_costs_only_the_cells_that_would_give_it_away(con):
    load(con, np.arange(200), woman=np.concatenate([np.arange(50) < women for women in (30, 20, 0, 2)]))
    query = "SELECT n FROM pay_gap('t', 'x0', 'woman', false, output := 'quartiles')"
    assert column(con, query) == [None, None, 30, 20, 50, 0, None, None]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("'wage', 'sex', 'Male'", ["baseline is 'Male'", "Did you mean 'male'"]),
        ("'ln(wage)', 'sex', 'male'", ["column of amounts"]),
        ("'wage', 'sex', 'male', ['education*sex']", ["'sex' is the split"]),
        ("'wage', 'sex', 'male', ['ln(wage)']", ["'wage' is the outcome"]),
        ("'wage', 'id', 1", ["2 to 32 levels", "1,500"]),
    ],
)
def test_mistakes_are_named(staff, arguments, words):
    refused(staff, f"FROM pay_gap('t', {arguments})", *words)
