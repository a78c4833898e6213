"""The statistics of many small groups, which are worked out together."""

from unittest import mock

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from small_groups import assert_as_one_by_one, small_groups
from support import frame, records, refused

from duckclust.core.data import rows
from duckclust.spec import applied, together

WEIGHTS = pytest.mark.parametrize("weights", ["", ", weights := 'w'"])


@pytest.fixture
def table(con):
    found = small_groups()
    con.from_df(found).create("t")
    return found


@WEIGHTS
@pytest.mark.parametrize("scale", ["zscore", "minmax", "robust", "none"])
def test_standardize_is_that_of_each_group_alone(con, table, monkeypatch, shrink, scale, weights):
    query = f"SELECT a, b, y FROM standardize('t', ['a', 'b', 'y'], '{scale}', per := 'g'{weights}) ORDER BY id"
    pooled = records(con, query)
    monkeypatch.setattr(together, "_MOST_POOLED", 0)
    assert assert_as_one_by_one(con, query, monkeypatch) == pooled
    monkeypatch.setattr(together, "_MOST_POOLED", 10**6)
    monkeypatch.setattr(rows, "_SMALL_TABLE", 0)
    shrink()
    assert records(con, query) == pooled


def test_standardize_matches_pandas(con, table):
    groups = table.groupby("g").a
    lower, median, upper = (groups.transform("quantile", share) for share in (0.25, 0.5, 0.75))
    varies = upper > lower
    expected = {
        "zscore": (table.a - groups.transform("mean")) / groups.transform("std", ddof=0),
        "robust": (table.a - median) / (upper - lower),
    }
    for scale, values in expected.items():
        found = frame(con, f"SELECT a FROM standardize('t', ['a', 'b'], '{scale}', per := 'g') ORDER BY id").a
        np.testing.assert_allclose(found[varies], values[varies], atol=1e-9)
        assert (found.isna() == (table.a.isna() | table.g.isna())).all()


def test_standardize_refuses_as_for_one_group(con, table):
    refused(con, "FROM standardize('t', ['a', 'job'], per := 'g')", "'job' is a category")
    con.execute("UPDATE t SET b = 1e305 WHERE g = 88")
    refused(con, "FROM standardize('t', ['a', 'b'], per := 'g')", "'b' has values beyond")


@WEIGHTS
def test_a_profile_is_that_of_each_label_alone(con, table, monkeypatch, weights):
    con.execute("UPDATE t SET job = NULL WHERE id % 17 = 0 OR g = 9")
    assert_as_one_by_one(con, f"FROM cluster_profile('t', ['a', 'job', 'b', 'y'], 'g'{weights})", monkeypatch)


def test_a_category_that_is_all_null_has_no_rows_in_a_profile(con, table, monkeypatch):
    con.execute("UPDATE t SET job = NULL")
    found = assert_as_one_by_one(con, "FROM cluster_profile('t', ['job', 'a'], 'g')", monkeypatch)
    assert {row["feature"] for row in found} == {"a"}
    refused(con, "FROM cluster_profile('t', ['job'], 'g')", "labelled rows can be used")


def test_a_profile_matches_pandas(con, table):
    found = frame(con, "FROM cluster_profile('t', ['b', 'a'], 'g') WHERE feature = 'a'")
    expected = table.groupby("g").a.agg(["count", "mean", "std", "median"])
    np.testing.assert_allclose(found[["n", "mean", "sd", "median"]].astype(float), expected, rtol=1e-9, atol=1e-9)


@WEIGHTS
@pytest.mark.parametrize("amount", ["'y'", "'a', 'job'", "'pay', 'job'"])
def test_inequality_is_that_of_each_group_alone(con, table, monkeypatch, amount, weights):
    con.execute("CREATE OR REPLACE TABLE t AS SELECT *, round(abs(y)) AS pay FROM t")
    assert_as_one_by_one(con, f"FROM inequality('t', {amount}, per := 'g'{weights})", monkeypatch)


def test_inequality_matches_its_definitions(con, table):
    found = frame(con, "FROM inequality('t', 'b', 'job', per := 'g', weights := 'w')").set_index("g")
    for g, own in table[table.w > 0].dropna(subset="b").groupby("g"):
        y, w = own.b.to_numpy(), own.w.to_numpy() / own.w.sum()
        gini = w @ np.abs(y - y[:, None]) @ w / (2 * w @ y)
        by_job = own.assign(paid=w * y).groupby("job")[["paid", "w"]].sum()
        expected = gini, stats.entropy(w * y, w), stats.entropy(w, w * y), stats.entropy(by_job.paid, by_job.w)
        np.testing.assert_allclose(
            found.loc[g, ["gini", "theil", "mld", "theil_between"]].tolist(), expected, atol=1e-12
        )


@WEIGHTS
@pytest.mark.parametrize("scale", ["zscore", "robust"])
@pytest.mark.parametrize("output", ["rows", "loadings"])
def test_pca_is_that_of_each_group_alone(con, table, monkeypatch, output, scale, weights):
    call = f"pca('t', 2, ['a', 'b', 'y', 'job'], '{scale}', per := 'g', output := '{output}'{weights})"
    assert_as_one_by_one(con, f"FROM {call}" + (" ORDER BY id" if output == "rows" else ""), monkeypatch)


@WEIGHTS
@pytest.mark.parametrize(
    ("fit", "score"),
    [
        ("regress('t', 'y', ['a', 'b', 'job']", "predict"),
        ("regress('t', 'y', ['a', 'b:job'], intercept := false, se_cluster := 'b'", "predict"),
        ("pca('t', 2, ['a', 'job', 'b']", "project"),
    ],
)
def test_models_are_those_of_each_group_alone(con, table, monkeypatch, fit, score, weights):
    """A map's last digits may differ, so it is judged by its scores."""
    models = f"FROM {fit}, per := 'g', output := 'model'{weights})"
    without_map = """regexp_replace(model, '"center".*"offset":[^]]*]', '')"""
    assert_as_one_by_one(con, f"SELECT * REPLACE ({without_map} AS model) {models}", monkeypatch, rel=1e-5)
    assert_as_one_by_one(con, f"WITH m AS ({models}) FROM {score}('t', 'm') ORDER BY id", monkeypatch, rel=1e-5)


def test_pca_matches_scikit_learn(con, table):
    found = frame(con, "FROM pca('t', 1, ['a', 'b', 'y'], per := 'g') ORDER BY id")
    groups = [own for _, own in table.dropna().groupby("g") if len(own) > 8]
    assert len(groups) > 20
    for own in groups:
        expected = PCA(1).fit_transform(StandardScaler().fit_transform(own[["a", "b", "y"]]))[:, 0]
        np.testing.assert_allclose(found.pc1[own.index].abs(), np.abs(expected), atol=1e-8)


@pytest.mark.parametrize(
    ("fit", "score"),
    [("regress('t', 'y', ", "predict"), ("pca('t', 2, ", "project"), ("kmeans('t', 2, ", "assign")],
)
def test_stacked_models_give_the_bits_of_their_own_scorers(con, table, monkeypatch, fit, score):
    con.execute(f"CREATE TABLE m AS FROM {fit}['a', 'job', 'b'], per := 'g', weights := 'w', output := 'model')")
    query = f"FROM {score}('t', 'm', name := 'stacked') ORDER BY id"  # Plans are cached, so no other test has it.
    monkeypatch.setattr(applied.Applied, "lets_rows_pass", lambda *_: False)
    expected = records(con, query)
    assert 0.7 < np.mean([list(row.values())[len(table.columns)] is not None for row in expected]) < 0.99
    monkeypatch.setattr(applied, "_FEWEST_STACKED", 1)
    monkeypatch.setattr(applied, "_stacked_values", spy := mock.Mock(wraps=applied._stacked_values))
    assert records(con, query) == expected
    assert spy.called
