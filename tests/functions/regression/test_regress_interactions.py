"""Interactions, against statsmodels and pyfixest, and through stored models."""

import re

import numpy as np
import pyfixest
import pytest
import statsmodels.formula.api as smf
from support import column, frame
from wage_panels import regress, workers

FORMULAS = [
    ["a*b"],
    ["a*sex"],
    ["sex*job"],
    ["sex", "a:sex"],
    ["a:job"],
    ["job", "job:sex"],
    ["a*sex*job"],
    ["job*a", "sex*b"],
    ["sex:job"],
    ["a:sex:job"],
    ["a:sex", "a:job"],
    ["sex:job", "sex:site"],
    ["sex:job", "site"],
]


@pytest.fixture
def data():
    rng = np.random.default_rng(5)
    others = {"sex": ["f", "m"], "site": ["east", "north", "west"], "g": [0, 1]}
    return workers(400, 12).assign(**{name: rng.choice(levels, 400) for name, levels in others.items()})


def key(term):
    """A term's name, whoever spelled it."""
    return frozenset(re.sub(r"\[(?:T\.)?(\w+)\]", r"=\1", term.replace("Intercept", "(intercept)")).split(":"))


def assert_agrees(ours, estimates, errors):
    found = {key(row.term): (row.estimate, row.std_error) for row in ours.dropna(subset="estimate").itertuples()}
    assert found.keys() == set(map(key, estimates.index))
    np.testing.assert_allclose([found[key(term)] for term in estimates.index], np.c_[estimates, errors], rtol=1e-7)


@pytest.mark.parametrize("x", FORMULAS[:8], ids=str)
def test_terms_match_statsmodels(con, data, x):
    theirs = smf.wls("y ~ " + " + ".join(x), data, weights=data.w).fit(cov_type="HC1")
    assert_agrees(regress(con, data, x, "w", more=", se := 'hc1'"), theirs.params, theirs.bse)


def test_clustered_terms_match_pyfixest(con, data):
    theirs = pyfixest.feols("y ~ a*sex + sex*job", data, vcov={"CRV1": "firm"})
    assert_agrees(regress(con, data, ["a*sex", "sex*job"], None, "firm", ", se := 'hc1'"), theirs.coef(), theirs.se())


@pytest.mark.parametrize("x", FORMULAS, ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_fits_match_statsmodels_where_groups_lack_levels_and_cells(con, data, x, intercept):
    lacking = np.where(
        data.g == 0, (data.job == "j00") | (data.site == "west"), (data.job == "j00") & (data.sex == "f")
    )
    data = data[~lacking].reset_index(drop=True)
    ours = regress(con, data, x, more=f", per := 'g', intercept := {intercept}, output := 'rows'")
    for _, part in ours.groupby("g"):
        design = smf.ols("y ~ " + " + ".join(x) + ("" if intercept else " - 1"), part).exog
        np.testing.assert_allclose(part.fitted, design @ np.linalg.lstsq(design, part.y)[0], atol=1e-9)


def test_a_group_without_the_reference_level(con, data):
    data = data[(data.g == 0) | (data.job != "j00")]
    ours = regress(con, data, ["a*job", "sex*job"], more=", per := 'g', se := 'hc1'").query("g == 1")
    theirs = smf.ols("y ~ a*job + sex*job", data[data.g == 1]).fit(cov_type="HC1")
    assert_agrees(ours, theirs.params, theirs.bse)
    moved = ours.set_index("term").note.fillna("").str.contains("job=j01 stands in")
    assert moved[["(intercept)", "a", "sex=m", "job=j02", "a:job=j02", "sex=m:job=j02"]].all()


def test_an_absent_cell_is_not_estimated(con, data):
    data = data[(data.sex == "f") | (data.job != "j02")]
    ours = regress(con, data, ["sex*job"]).set_index("term")
    assert ours.note.dropna().to_dict() == {"sex=m:job=j02": "not estimated: no row has this level"}


def test_an_absent_cell_at_a_reference_level_changes_a_term_which_says_so(con, data):
    """With no women in the job, its term is its premium among men."""
    data = data[(data.sex == "m") | (data.job != "j02")]
    ours, men = regress(con, data, ["sex*job"]).set_index("term"), data[data.sex == "m"].groupby("job").y.mean()
    assert ours.estimate["job=j02"] == pytest.approx(men["j02"] - men["j00"])
    assert ours.note.dropna().to_dict() == {
        "job=j02": "it also carries the effect of a term that is not estimated",
        "sex=m:job=j02": "not estimated: collinear with earlier terms",
    }


@pytest.mark.parametrize("x", [["a*sex*job"], ["ln(a):job", "b^2*sex"], ["sex:job"]], ids=str)
def test_stored_models_score_as_the_fit_does(con, data, x):
    absent = (data.g == 1) & ((data.job == "j00") | (data.job == "j02") & (data.sex == "m"))
    con.from_df(data[~absent]).create("seen")
    con.from_df(data).create("everyone")
    con.execute(f"CREATE TABLE fit AS FROM regress('seen', 'y', {x}, per := 'g', output := 'model')")
    fitted = frame(con, f"FROM regress('seen', 'y', {x}, per := 'g', output := 'rows')").fitted
    predicted = frame(con, "FROM predict('everyone', 'fit')").fitted
    np.testing.assert_allclose(predicted[~absent], fitted, rtol=1e-12)
    assert predicted[absent & (data.job == "j00")].isna().all()
    assert predicted[absent].isna().all() == (len(x) == 1)  # Only sex crossed with job needs the absent cell.
    [query] = column(con, "SELECT model_sql(list(model), 'everyone') FROM fit")
    np.testing.assert_allclose(frame(con, query).fitted, predicted, rtol=1e-9)
