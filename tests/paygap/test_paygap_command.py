"""`duckclust paygap`, from a file to its three forms."""

import html
import re
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from duckclust.cli.main import main

SCRIPT, FORMULA = "<script>x</script>", "=1+1"


@pytest.fixture
def staff(tmp_path, monkeypatch):
    """Three large levels of job, in the last of which women are paid a fifth less."""
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 600
    data = pd.DataFrame({"id": [f"{i:04}" for i in range(n)], "sex": rng.choice(["Female", "Male"], n)})
    data["level"], data["years"] = np.repeat([SCRIPT, FORMULA, "senior"], [150, 200, 250]), rng.integers(1, 9, n)
    less = np.where((data.sex == "Female") & (data.level == "senior"), 0.8, 1)
    data["pay"] = np.round(40_000 * less * np.exp(0.01 * data.years + rng.normal(0, 0.05, n)), 2)
    data["bonus"] = np.where(rng.random(n) < 0.6, np.round(data.pay / 10), np.nan)
    return data


def report(capsys, data, *flags):
    """What is printed, and the workbook's sheets."""
    data.assign(pay=data.pay.map("${:,.2f}".format, na_action="ignore")).to_csv("staff.csv", index=False)
    code = main(["paygap", "staff.csv", "--pay", "pay", "--out", "gaps.xlsx", "--html", "gaps.html", *flags])
    printed = capsys.readouterr()
    assert code == 0, printed.err
    return " ".join(printed.out.split()), pd.read_excel("gaps.xlsx", sheet_name=None, dtype={"id": str})


def gap(data, column, statistic):
    pay = data.groupby("sex")[column].agg(statistic)
    return 1 - pay["Female"] / pay["Male"]


def test_the_figures_match_pandas_and_statsmodels(capsys, staff):
    printed, sheets = report(capsys, staff, "--per", "LEVEL", "--adjust", "level,years^2", "--variable", "bonus")
    [whole], fit = sheets["pay"].to_dict("records"), smf.ols("np.log(pay) ~ sex + level + I(years**2)", staff).fit()
    expected = gap(staff, "pay", "mean"), gap(staff, "pay", "median"), 1 - np.exp(-fit.params["sex[T.Male]"])
    assert (whole["mean gap"], whole["median gap"], whole["adjusted"]) == pytest.approx(expected)
    assert f"Female is {expected[0]:.1%} below that for Male, and median pay {expected[1]:.1%} below it" in printed
    for name, column in {"pay": "pay", "variable pay": "bonus"}.items():
        found = sheets[f"{name} by category"].set_index("level")
        for level, own in staff.groupby("level"):
            assert found["mean gap"][level] == pytest.approx(gap(own, column, "mean"))
    assert "in 1 of 3 categories: senior (" in printed
    assert list(sheets["receiving"].share) == pytest.approx(list(staff.bonus.notna().groupby(staff.sex).mean()))
    assert list(sheets["quartiles"].people) == list(pd.crosstab(pd.qcut(staff.pay, 4), staff.sex).to_numpy().ravel())
    assert "people" not in sheets and "predicted" not in printed


def test_a_small_category_cannot_be_worked_out_from_the_whole(capsys, staff):
    staff.loc[staff.index[staff.sex == "Female"][-3:], "level"] = "board"
    printed, sheets = report(capsys, staff, "--per", "level")
    found = sheets["pay by category"].set_index("level")
    assert list(found.index[found["mean gap"].isna()]) == [SCRIPT, "board"]
    assert "beside the whole" in found.note[SCRIPT] and "No figure is shown for 2 more" in printed
    assert report(capsys, staff, "--per", "level", "--min-n", "3")[1]["pay by category"]["mean gap"].count() == 3


def test_a_small_level_is_placed_in_no_category_band_or_bonus(capsys, staff):
    staff.loc[[0, 1, 599], ["sex", "bonus"]] = "Other", 500
    _, sheets = report(capsys, staff, "--per", "level", "--variable", "bonus")
    for name, figures in {"pay": ["mean gap"], "quartiles": ["people", "share"], "receiving": ["share"]}.items():
        own = sheets[name].query("sex == 'Other'")
        assert len(own) and own[figures].isna().all(axis=None)
    assert sheets["variable pay"].set_index("sex").people.isna().to_dict() == {"Female": False, "Other": True}
    assert set(sheets["pay by category"].sex) == set(sheets["variable pay by category"].sex) == {"Female"}


def test_people_are_listed_by_leave_one_out_and_the_others_are_accounted_for(capsys, staff):
    staff.loc[7, "pay"] /= 2
    staff.loc[1, "pay"], staff.loc[2, "pay"], staff.loc[3, "years"], staff.loc[4, "level"] = np.nan, 0, np.nan, "alone"
    printed, sheets = report(capsys, staff, "--adjust", "level,years", "--people", "id")
    why = ["pay is missing", "pay is not above zero", "years is missing", "no one to compare with"]
    assert dict(sheets["not judged"].to_numpy()) == {f"000{i + 1}": words for i, words in enumerate(why)}
    judged = staff.drop([1, 2, 3, 4])
    fit = smf.ols("np.log(pay) ~ level + years", judged).fit()
    influence = fit.get_influence()
    is_low = influence.resid_studentized_external < stats.t.ppf(0.025, fit.df_resid - 1)
    assert set(sheets["people"].id) == set(judged.id[is_low & (np.exp(influence.resid_press) <= 0.95)])
    without = smf.ols("np.log(pay) ~ level + years", judged.drop(7)).fit().predict(staff.loc[[7]])
    assert list(sheets["people"].loc[0, ["id", "predicted"]]) == ["0007", pytest.approx(np.exp(without[7]))]
    assert "Do not publish" in printed and "pay is zero or less in 1 row" in printed and "Of 596 people" in printed


def test_names_stay_text_in_the_page_and_the_workbook(capsys, staff, tmp_path):
    printed, _ = report(capsys, staff.rename(columns={"sex": "<b>"}), "--per", "level", "--split", "<b>")
    page = (tmp_path / "gaps.html").read_text("utf-8")
    assert not re.search(r"<script|<b>=|https?:|url\(", page) and str(tmp_path) not in page
    assert all(name in html.unescape(re.sub(r"<[^>]*>", "", page)) and name in printed for name in (SCRIPT, FORMULA))
    cells = [cell for sheet in openpyxl.load_workbook("gaps.xlsx") for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if cell.value == FORMULA} == {"s"}
    assert {cell.number_format for cell in cells if isinstance(cell.value, float)} == {"0.0%"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--baseline", "M"], "has no level 'M'. It has 'Female', 'Male'. Name the one"),
        (["--people", "id"], "--people needs --adjust"),
        (["--out", "gaps.csv"], "must end in .xlsx"),
        (["--html", "staff.csv"], "is the input file"),
        (["--adjust", "yeers"], "Did you mean 'years'"),
        (["--adjust", "years*sex"], "'sex' is the split"),
        (["--variable", "level"], "'level'"),
    ],
)
def test_mistakes_give_one_line_and_no_file(capsys, staff, tmp_path, flags, words):
    staff.to_csv("staff.csv", index=False)
    assert main(["paygap", "staff.csv", "--pay", "pay", "--html", "gaps.html", *flags]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert words in line and [path.name for path in tmp_path.iterdir()] == ["staff.csv"]


@pytest.mark.browser
@pytest.mark.parametrize("width", [360, 1200])
def test_a_browser_draws_the_bands_to_scale(capsys, staff, tmp_path, width):
    from playwright.sync_api import sync_playwright

    _, sheets = report(capsys, staff, "--per", "level", "--adjust", "years")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium must be on PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        tab = browser.new_page(viewport={"width": width, "height": 800})
        tab.goto((tmp_path / "gaps.html").as_uri())
        drawn = tab.locator(".stack > span").evaluate_all(
            "all => all.map(s => s.offsetWidth / s.parentNode.offsetWidth)"
        )
        assert np.reshape(drawn, (4, 2))[::-1].ravel() == pytest.approx(list(sheets["quartiles"].share), abs=0.01)
        assert tab.locator("script").count() == 0 and tab.evaluate("document.documentElement.scrollWidth") <= width
