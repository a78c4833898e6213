"""The default errors of `regress`: HC2 and CR2, with Bell and McCaffrey's degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
import r
from scipy import stats
from wage_panels import X, brute_force, regress, workers

from duckclust.core.regression.variance import by_row, dense, gather, satterthwaite, tally

CR2 = ", se := 'cr2'"


@pytest.fixture(params=["dense", "streamed"])
def path(request, monkeypatch):
    """Fits of few rows have arithmetic of their own, so a test takes both ways."""
    most = 450 if request.param == "dense" else 0
    monkeypatch.setattr(dense, "MOST_ROWS", most)
    monkeypatch.setattr(dense, "MOST_CLUSTERED_ROWS", most // 4)


def assert_exact(ours, data, x, weights, cluster, terms=slice(None), rtol=1e-8):
    covariance, df = brute_force(data, x, weights, cluster)
    error = np.sqrt(np.diag(covariance))
    expected = np.c_[error, df, 2 * stats.t.sf(np.abs(ours.estimate / error), df)]
    np.testing.assert_allclose(ours[["std_error", "df"]][terms], expected[terms, :2], rtol=rtol)
    np.testing.assert_allclose(ours.p_value[terms], expected[terms, 2], rtol=rtol * 1000)


weighted_or_not = pytest.mark.parametrize("weights", [None, "w"])


@weighted_or_not
@pytest.mark.parametrize(
    ("n", "clusters", "levels"), [(14, 0, 2), (300, 0, 3), (300, 0, 25), (90, 4, 3), (400, 20, 3), (330, 250, 25)]
)
def test_cr2_matches_brute_force_and_so_does_the_default_where_it_has_no_note(con, path, weights, n, clusters, levels):
    data, cluster = workers(n, clusters or 9, levels=levels), "firm" if clusters else None
    assert_exact(regress(con, data, X, weights, cluster, CR2), data, X, weights, cluster)
    ours = regress(con, data, X, weights, cluster)
    assert ours.note.count() <= 1
    assert_exact(ours, data, X, weights, cluster, ours.note.isna().to_numpy())


@pytest.mark.r
@weighted_or_not
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_default_matches_clubsandwich(con, path, weights, cluster):
    data = workers(120, 12)
    theirs = r.run(
        f"""fit <- lm(y ~ a + b + job, d, weights = {weights or "NULL"})
        clubSandwich::coef_test(fit, "CR2", cluster = {"d$firm" if cluster else "seq_len(nrow(d))"})""",
        data,
    )
    ours = regress(con, data, X, weights, cluster)
    np.testing.assert_allclose(ours[["std_error", "df", "p_value"]], theirs[["SE", "df_Satt", "p_Satt"]], rtol=1e-8)


@weighted_or_not
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_leverage_near_one_keeps_its_digits(con, path, weights, cluster):
    data = workers(400, 60)
    data.loc[0, "a"] = data.loc[1, "b"] = 30_000
    assert_exact(regress(con, data, X, weights, cluster, CR2), data, X, weights, cluster, rtol=1e-6)


@weighted_or_not
@pytest.mark.parametrize("se", ["NULL", "'hc1'"])
def test_clusters_give_the_same_dealt_into_buckets_and_streamed(con, monkeypatch, weights, se):
    data = workers(900, 25)
    whole = regress(con, data, X, weights, "firm", f", se := {se}")
    for module, name, value in [(gather, "_BUCKET_CELLS", 700), (gather, "_LARGE", 60), (tally, "MOST_CELLS", 0)]:
        monkeypatch.setattr(module, name, value)
    dealt = regress(con, data, X, weights, "firm", f", se := {se}")
    pd.testing.assert_frame_equal(dealt, whole, rtol=1e-9)
    shuffled = regress(con, data.sample(frac=1, random_state=1), X, weights, "firm", f", se := {se}")
    pd.testing.assert_frame_equal(shuffled, dealt, check_exact=True)


@weighted_or_not
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_bound_on_degrees_of_freedom_is_close_and_never_above(con, monkeypatch, weights, cluster):
    monkeypatch.setattr(dense, "MOST_ROWS", 0)
    data = workers(2000, 900)
    exact = regress(con, data, X, weights, cluster).df
    monkeypatch.setattr(satterthwaite, "_CHEAP_WORK", 0)
    few, mixed = exact < 450, regress(con, data, X, weights, cluster).df
    assert few.any()
    np.testing.assert_allclose(mixed[few], exact[few], rtol=1e-10)
    monkeypatch.setattr(satterthwaite, "_MOST_WORK", 0)
    bound = regress(con, data, X, weights, cluster).df
    assert (bound < exact).all()
    assert (bound > 0.7 * exact).all()
    assert weights or (bound[-2:] > 0.95 * exact[-2:]).all()


def test_many_levels_take_a_bound_that_is_close_and_never_above(con, monkeypatch):
    """A rare level is still summed, and so is every term once some row has much leverage."""
    data = workers(30_000, 9, levels=12)
    data.loc[:39, "job"] = "rare"
    summed = regress(con, data, X)
    monkeypatch.setattr(by_row, "_MANY_TERMS", 10)
    bounded = regress(con, data, X)
    pd.testing.assert_series_equal(bounded.std_error, summed.std_error, check_exact=True)
    assert bounded.df.iloc[-1] == summed.df.iloc[-1] < 50
    assert (bounded.df <= summed.df).all() and (bounded.df > 0.6 * summed.df).all()
    assert (bounded.df < summed.df).sum() > 8
    data.loc[0, "a"] = 500
    bounded = regress(con, data, X)
    monkeypatch.undo()
    pd.testing.assert_frame_equal(bounded, regress(con, data, X), check_exact=True)


@weighted_or_not
def test_a_textbook_test_of_many_rows_still_says_which_terms_rest_on_few(con, weights):
    data = workers(5000, 9).assign(a=lambda d: np.sqrt(d.a), flag=lambda d: 1 * (d.index < 9))
    data.loc[20:25, "job"] = "rare"
    ours = regress(con, data, [*X, "flag"], weights, None, ", se := 'hc1'")
    assert ours.term[ours.note.notna()].tolist() == ["job=rare", "flag"]


@weighted_or_not
def test_one_treated_cluster_has_no_test(con, path, weights):
    data = workers(110, 30).assign(treated=lambda d: 1 * (d.firm == 3))
    ours = regress(con, data, ["a", "treated"], weights, "firm")
    assert ours.loc[2, "std_error":"conf_high"].isna().all()
    assert ours.note[2] == "no valid test: it rests on one value of firm"
    assert_exact(ours, data, ["a", "treated"], weights, "firm", slice(2))
    textbook = regress(con, data, ["a", "treated"], weights, "firm", ", se := 'hc1'")
    assert textbook.p_value.notna().all()
    assert "rests on about 1 cluster" in textbook.note[2]


@weighted_or_not
def test_dummies_of_the_clusters_have_no_test_and_a_slope_within_them_has(con, path, weights):
    data = workers(110, 10).assign(plant=lambda d: "p" + d.firm.astype(str))
    ours = regress(con, data, ["a", "plant"], weights, "plant")
    assert ours.term[ours.p_value.notna()].tolist() == ["a"]
    assert_exact(ours, data, ["a", "plant"], weights, "plant", slice(1, 2))


def test_a_row_that_only_a_difference_of_columns_singles_out(con, path):
    data = workers(80, 9)
    data["c"] = data.a + (data.index == 5)
    ours = regress(con, data, ["a", "b", "c"])
    assert ours.term[ours.p_value.isna()].tolist() == ["a", "c"]


@pytest.mark.parametrize("cluster", [None, "firm", ["firm", "b"]])
def test_scale_and_order_of_many_blocks(con, cluster):
    """The rows fill several blocks, and the greatest cluster is summed as it streams."""
    data = workers(70_000, 200)
    ours = regress(con, data, X, "w", cluster)
    con.execute("SET threads = 1")
    pd.testing.assert_frame_equal(regress(con, data[::-1].copy(), X, "w", cluster), ours, check_exact=True)
    scaled = regress(con, data.assign(y=data.y * 1e200, w=data.w * 1e-40), X, "w", cluster)
    np.testing.assert_allclose(scaled[["df", "statistic"]], ours[["df", "statistic"]], rtol=1e-9)


@pytest.mark.parametrize("cluster", [None, "site"])
def test_a_small_minority_is_not_found_different_by_chance(con, cluster):
    """400 jobs of 3 women and 15 men or, with clusters, of as many sites of two workers."""
    rng, units = np.random.default_rng(2), np.arange(400 * 18).repeat(2 if cluster else 1)
    data = pd.DataFrame({"g": units // 18, "site": units % 18, "female": 1 * (units % 18 < 3)})
    data["y"] = rng.normal(size=400 * 18)[units] + rng.normal(size=len(units))

    def rejected(data, se):
        found = regress(con, data, ["female"], None, cluster, f", per := 'g', se := {se}")
        return (found.p_value[found.term == "female"] < 0.05).mean()

    assert rejected(data, "NULL") < 0.06 < 0.09 < rejected(data, "'hc1'")
    assert rejected(data.assign(y=data.y + 5 * data.female), "NULL") > 0.9
