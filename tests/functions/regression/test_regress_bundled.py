"""`regress` in many small groups, which are fitted together."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from small_groups import assert_as_one_by_one, small_groups
from support import frame, records, refused


@pytest.fixture
def table(con):
    found = small_groups()
    con.from_df(found).create("t")
    return found


@pytest.mark.parametrize("weights", ["", ", weights := 'w'"])
@pytest.mark.parametrize(
    "options",
    [
        "['a', 'b', 'job']",
        "['a', 'b', 'job'], se := 'classical'",
        "['a', 'job'], se := 'hc1', level := 0.9",
        "['a', 'b'], se := 'hc3', intercept := false",
        "['job', 'b'], intercept := false",
        "['b', 'job', 'b:job']",
        "['a', 'b'], se := 'hc1', se_cluster := 'job'",
        "['a', 'job'], se := 'hc0', se_cluster := 'b', output := 'vcov'",
        "['a', 'b', 'job'], output := 'vcov'",
    ],
)
def test_tables_are_those_of_each_group_alone(con, table, monkeypatch, options, weights):
    query = f"FROM regress('t', 'y', {options}, per := 'g'{weights})"
    groups = [row["g"] for row in assert_as_one_by_one(con, query, monkeypatch, rel=1e-5)]
    assert groups == sorted(groups)


def test_rows_are_those_of_each_group_alone(con, table, monkeypatch):
    call = "regress('t', 'y', ['a', 'b', 'job'], per := 'g', weights := 'w', output := 'rows')"
    found = assert_as_one_by_one(con, f"SELECT id, fitted, residual FROM {call} ORDER BY id", monkeypatch)
    assert 0.8 < np.mean([row["fitted"] is not None for row in found]) < 0.99


@pytest.mark.parametrize("options", ["", ", weights := 'w'", ", intercept := false, level := 0.8"])
def test_diagnostics_are_those_of_each_group_alone(con, table, monkeypatch, options):
    call = f"regress('t', 'y', ['a', 'b', 'job'], per := 'g', output := 'rows', diagnostics := true{options})"
    assert_as_one_by_one(con, f"FROM {call} ORDER BY id", monkeypatch, rel=1e-5)


@pytest.mark.parametrize("clustered", [False, True])
def test_they_match_statsmodels(con, table, clustered):
    se = "se := 'hc1', se_cluster := 'b'" if clustered else "se := 'hc2'"
    found = frame(con, f"FROM regress('t', 'y', ['a', 'b'], per := 'g', {se}, weights := 'w')")
    usable = table[(table.w > 0) & (table.g % 7 > 1) & (table.g % 11 > 0)].dropna()
    groups = [(g, own) for g, own in usable.groupby("g") if len(own) > 8]
    assert len(groups) > 20
    for g, own in groups:
        errors = (
            {"cov_type": "cluster", "cov_kwds": {"groups": own.b.astype(int)}} if clustered else {"cov_type": "HC2"}
        )
        fit, ours = smf.wls("y ~ a + b", own, weights=own.w).fit(**errors, use_t=True), found[found.g == g]
        expected = np.column_stack([fit.params, fit.bse, fit.pvalues])
        np.testing.assert_allclose(ours[["estimate", "std_error", "p_value"]], expected, rtol=1e-5)


def test_small_blocks_change_no_bit(con, table, shrink):
    query = "FROM regress('t', 'y', ['a', 'b', 'job'], per := 'g')"
    expected = records(con, query)
    shrink()
    assert records(con, query) == expected


def test_a_group_of_zeros_and_a_huge_value_are_named(con, table):
    con.execute("UPDATE t SET b = 0 WHERE g % 2 = 0")
    notes = {row["note"] or "" for row in records(con, "FROM regress('t', 'y', ['b'], per := 'g', intercept := false)")}
    assert any(note.startswith("every regressor is zero") for note in notes)
    con.execute("UPDATE t SET b = 1e305 WHERE g = 88")
    refused(con, "FROM regress('t', 'y', ['b'], per := 'g')", "'b' has values beyond")
