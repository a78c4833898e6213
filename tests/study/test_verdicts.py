"""Each of the study's verdicts, on tables where it is true and where it is false. The wages are synthetic."""

import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import frame

import duckclust
from benchmarks.error_rates.study import (
    additive,
    by_person,
    degrees,
    fat,
    line,
    mincer,
    normal,
    persistent,
    skewed,
    survey,
    widening,
)
from duckclust.study import analysis, segments
from duckclust.study.records import StudyDesign

FEATURES = "educ,exper,flag"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def paid(table, y):
    return table.assign(wage=np.exp(y))


def sample(con, n=2500):
    return frame(con, f"FROM sample_wages({n})")


def test_planted_segments_are_found_with_two_features(studied, con):
    found = studied(sample(con), "education,experience")
    assert found["verdicts"] == {"segments_differ": True, "well_separated": True, "hidden_regimes": False}
    returns = [100 * np.expm1(row["estimate"]) for row in found["tables"]["by_cluster"] if row["term"] == "education"]
    assert "{:+.1f}%, {:+.1f}% and {:+.1f}% for each unit of education".format(*returns) in found["text"]
    assert found["text"].startswith("Pay follows different equations") and "Every cluster comes back" in found["text"]
    assert all(row["description"] in found["text"] for row in found["tables"]["descriptions"])
    assert "holds both in logs and in levels" in found["text"]


def test_segments_with_equal_slopes_name_no_term(studied, con, rng):
    table = sample(con, 1500).assign(education=lambda d: d.education + rng.uniform(-0.4, 0.4, 1500))
    steps = 0.5 * (table.education > 15) + 0.6 * (table.experience > 19)
    found = studied(paid(table, 2 + 0.05 * table.education + steps + normal(rng, table, 0.2)), "education,experience")
    assert found["verdicts"]["segments_differ"] is True
    assert "differ in their level of pay" in found["text"] and "for each unit of" not in found["text"]


def test_a_curve_names_no_term_and_its_regressors_remove_the_differences(studied, rng):
    workers = survey("cps91")[:2500]
    table = paid(workers, mincer(workers) + normal(rng, workers))
    found = studied(table, FEATURES)
    assert found["tables"]["tests"][-1]["p_value"] < 0.001
    assert found["verdicts"]["segments_differ"] is found["verdicts"]["well_separated"] is False
    assert "curved" in found["answer"] and "for each unit of" not in found["text"]
    assert found["suggested"]["regressors"] == ["educ", "exper", "flag", "exper^2"]
    [advice] = [sentence for sentence in found["findings"] if "--regressors" in sentence]
    again = studied(table, FEATURES, *shlex.split(advice.partition("\n")[2]))
    assert "no differences" in again["answer"] and "for each unit of exper" not in again["text"]


def test_a_formula_in_levels_is_one_equation_and_the_log_is_named(studied, rng):
    workers = survey("card")
    table = workers.assign(wage=np.exp(additive(workers)) + normal(rng, workers, 0.5))
    found = studied(table, FEATURES)
    assert found["verdicts"]["segments_differ"] is False and "in levels explains" in found["answer"]
    assert "depends on taking the log" in found["text"]
    assert "no differences" in studied(table, FEATURES, "--levels")["answer"]


def test_an_equation_in_logs_is_one_equation_in_levels_too(studied, rng):
    workers = survey("cps91")[:2500]
    found = studied(paid(workers, 2 * line(workers) + normal(rng, workers, 0.2)), FEATURES, "--levels")
    assert found["verdicts"]["segments_differ"] is False and "Leave out --levels" in found["text"]


def test_premiums_for_degrees_are_steps_in_one_equation(studied, rng):
    workers = survey("cps91")[:3000]
    found = studied(paid(workers, degrees(workers) + normal(rng, workers, 0.1)), FEATURES)
    gains = {(row["equation"], row["rival"]): row for row in found["tables"]["held_out_gains"]}
    assert gains["curved_by_cluster", "curved"]["gain"] > 2 * gains["curved_by_cluster", "curved"]["std_error"]
    assert found["verdicts"]["segments_differ"] is False and found["suggested"]["categories"] == ["educ"]


def test_a_feature_that_the_regressors_lack_makes_no_segments(studied, rng):
    workers = survey("card")
    table = paid(workers, line(workers) + 0.05 * workers.exper + normal(rng, workers, 0.2))
    found = studied(table, FEATURES, "--regressors", "educ,flag")
    assert found["verdicts"]["segments_differ"] is False and "exper" in found["suggested"]["regressors"]


def test_a_long_tail_bends_through_its_log_and_is_no_separate_group(studied, rng):
    table = pd.DataFrame({"educ": rng.normal(13, 2, 2000), "size": rng.lognormal(3, 1.2, 2000)})
    found = studied(paid(table, 0.03 * table.educ + 0.2 * np.log(table["size"]) + normal(rng, table, 0.1)), "educ,size")
    assert found["verdicts"]["segments_differ"] is found["verdicts"]["well_separated"] is False
    assert found["suggested"]["regressors"] == ["educ", "size", "ln(size)"] and "no clear gap" in found["text"]


@pytest.mark.parametrize("width", [1, 12])
def test_a_round_cloud_is_one_population(studied, rng, width):
    table = pd.DataFrame(rng.normal(size=(320, width))).add_prefix("x")
    found = studied(paid(table, 3 + 0.2 * table.x0 + normal(rng, table, 1)), ",".join(table))
    assert found["verdicts"]["well_separated"] is False and "regions of one population" in found["text"]
    assert ("not come back reliably" in found["text"]) == (width > 1)


@pytest.mark.parametrize("returns", [(0.02, 0.08, 0.14), (0.08, 0.08, 0.08)])
def test_clusters_that_are_the_levels_of_a_category_are_called_that(studied, rng, returns):
    sector = rng.integers(3, size=900)
    table = pd.DataFrame({"educ": rng.normal(13, 2, 900), "kind": np.array(["farm", "mill", "bank"])[sector]})
    y = 2 * sector + np.array(returns)[sector] * table.educ + normal(rng, table, 0.2)
    found = studied(paid(table, y), "educ,kind")
    assert "luster 1 is just the rows with kind=farm" in found["text"] and "only because" in found["text"]
    assert found["verdicts"]["well_separated"] is False
    assert found["verdicts"]["segments_differ"] == (len(set(returns)) > 1)


@pytest.mark.parametrize("name", ["nr", "번호"])
def test_a_panel_gets_no_verdict_until_its_unit_is_named(studied, rng, name):
    workers = survey("wagepan")[:1600]
    table = paid(workers, mincer(workers) + persistent(rng, workers)).rename(columns={"nr": name})
    found = studied(table, FEATURES)
    assert set(found["verdicts"].values()) == {None} and f"--unit {shlex.quote(name)}" in found["answer"]
    assert all(row["p_value"] is None for row in found["tables"]["pooled"]) and "tests" not in found["tables"]
    found = studied(table, FEATURES, "--unit", name)
    assert found["verdicts"]["segments_differ"] is False
    fit = smf.ols("np.log(wage) ~ educ + exper + flag", table).fit(cov_type="cluster", cov_kwds={"groups": table[name]})
    assert [row["std_error"] for row in found["tables"]["pooled"]] == pytest.approx(list(fit.bse), rel=0.05)


@pytest.mark.parametrize("returns", [(0.01, 0.2, 0.06), (0.06, 0.06, 0.06)])
def test_segments_are_judged_within_absorbed_workers(studied, con, rng, returns):
    people = sample(con, 400).assign(segment=lambda d: np.select([d.education > 15, d.experience > 19], [2, 1]))
    table = people.loc[people.index.repeat(5)].rename(columns={"id": "nr"}).assign(hours=rng.normal(size=2000))
    y = np.log(table.wage) + np.array(returns)[table.segment] * table.hours + 0.1 * by_person(rng, table)
    flags = "--regressors", "hours", "--unit", "nr", "--absorb", "nr"
    found = studied(paid(table, y + normal(rng, table, 0.1)), "education,experience", *flags)
    assert found["verdicts"]["segments_differ"] == (len(set(returns)) > 1)
    assert found["tables"]["held_out"][0]["n"] == 2000 and "within R²" in found["text"]
    assert found["verdicts"]["hidden_regimes"] is None
    assert min(row["rmse"] for row in found["tables"]["held_out"]) == pytest.approx(0.1 * 0.8**0.5, rel=0.06)


@pytest.mark.parametrize("curve", [0, 1])
def test_a_market_that_pays_only_some_for_schooling_has_hidden_regimes(studied, rng, curve):
    workers = survey("cps91")[:2500]
    y = np.where(rng.random(2500) < 0.6, 1 + 0.12 * workers.educ, 1.8) + curve * (mincer(workers) - 0.08 * workers.educ)
    found = studied(paid(workers, y + normal(rng, workers, 0.25)), FEATURES)
    assert found["verdicts"] == {"segments_differ": False, "well_separated": False, "hidden_regimes": True}
    classes = [row for row in found["tables"]["regimes"] if row["term"] == "educ"]
    assert [row["estimate"] for row in classes] == pytest.approx([0.12, 0], abs=0.012)
    assert [row["share"] for row in classes] == pytest.approx([0.6, 0.4], abs=0.03)
    assert "2 latent classes" in found["answer"] and "Latent classes in log_wage" in found["text"]


@pytest.mark.parametrize("errors", [fat, widening(skewed)])
def test_errors_of_any_shape_under_a_top_code_are_no_regimes(studied, rng, errors):
    workers = survey("cps91")[:2500]
    y = mincer(workers) + errors(rng, workers)
    found = studied(paid(workers, y.clip(upper=y.quantile(0.9))), FEATURES)
    assert found["verdicts"]["hidden_regimes"] is False and found["tables"]["mixture"][0]["k"] == 2


def test_a_sample_keeps_every_large_unit_and_small_ones_whole(monkeypatch):
    monkeypatch.setattr(segments, "MOST_SAMPLED", 600)
    sizes = {}
    for unit in "state", "home":
        con = duckclust.connect()
        con.execute("CREATE TABLE source AS SELECT *, id % 25 AS state, (id - 1) // 3 AS home FROM sample_wages(3000)")
        analysis.run(con, StudyDesign("wage", ["education", "experience"], unit=unit), "")
        sizes[unit] = frame(con, "FROM sample").groupby(unit).size()
    assert len(sizes["state"]) == 25 and set(sizes["home"]) == {3}
    assert [own.sum() for own in sizes.values()] == pytest.approx([600, 600], rel=0.2)


def test_too_few_rows_give_no_verdict(studied, con):
    table = sample(con, 90).assign(wage=lambda d: np.exp(3 + (d.education - 13) ** 2 / 20 + d.weight / 1e4))
    found = studied(table, "education,experience")
    assert found["verdicts"]["segments_differ"] is None and "too few rows" in found["answer"]


def test_an_exact_formula_is_one_equation(studied):
    workers = survey("wage1")
    found = studied(paid(workers, line(workers)), FEATURES)
    assert found["verdicts"]["segments_differ"] is False and "fits every row exactly" in found["text"]


@pytest.fixture(scope="module")
def panel():
    workers, con = survey("wagepan")[:1200], duckclust.connect()
    con.from_df(paid(workers, mincer(workers) + persistent(np.random.default_rng(1), workers))).create("source")
    return analysis.run(con, StudyDesign("wage", FEATURES.split(","), unit="nr"), "")


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")  # A flag is constant in a cluster.
def test_held_out_errors_are_those_of_fits_without_the_whole_unit(panel):
    folds = frame(panel.con, "FROM folds")
    assert (folds[folds.study_held].groupby("nr").study_fold.nunique() == 1).all()
    formulas = {"straight": "educ + exper + flag", "by_cluster": "C(cluster) * (educ + exper + flag)"}
    for name, formula in formulas.items():
        found = frame(panel.con, f"FROM held_out_errors WHERE equation = '{name}'").set_index("row").error
        for _, fold in folds.set_index("study_row").groupby("study_fold"):
            held = fold[fold.study_held & fold.index.isin(found.index)]
            guess = smf.ols(f"np.log(wage) ~ {formula}", fold[~fold.study_held]).fit().predict(held)
            assert list(found[held.index]) == pytest.approx(list(np.log(held.wage) - guess), abs=1e-8)


def test_the_clusters_of_a_fold_never_see_its_held_out_wages(panel):
    [query] = [statement.partition(" AS\n")[2] for statement in panel.sql if "CREATE TABLE folds" in statement]
    first = f"SELECT study_row, ld1, cluster FROM ({query[:-1]}) WHERE study_fold = 0 ORDER BY ALL"
    before = panel.con.execute(first).fetchall()
    panel.con.execute("BEGIN; UPDATE sample SET wage = 99 * wage WHERE study_unit % 4 = 0")
    after = panel.con.execute(first).fetchall()
    panel.con.rollback()
    assert after == before


def test_the_order_of_the_rows_changes_nothing(studied, con):
    table, flags = sample(con, 700), ("education,experience,sex", "--weights", "weight", "--gap", "sex")
    assert studied(table, *flags) == studied(table.sample(frac=1, random_state=0), *flags)
