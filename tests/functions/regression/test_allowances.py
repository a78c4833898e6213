"""Where the default errors depart from HC2 and CR2: dominant clusters with shocks, and short panels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import frame
from wage_panels import matrix, regress, spreads

from benchmarks.error_rates.draws import dominant, fanned, regions
from duckclust.core.regression.variance import dense, gather, shocks

POLICY, CR2 = ["policy", "x"], ", se := 'cr2'"
NOTE = "a few values of c dominate it, so its test allows for their shocks"


def states(large, seed=0, **options):
    return pd.DataFrame(dominant(np.random.default_rng(seed), 0.0, large, **options))


def rejected(con, draw, effect, x, cluster, more, runs=300):
    rng = np.random.default_rng(1)
    data = pd.concat(pd.DataFrame(draw(rng, effect)).assign(run=run) for run in range(runs))
    found = regress(con, data, x, None, cluster, f", per := 'run'{more}")
    return (found.p_value[found.term == x[0]] < 0.05).mean()


@pytest.mark.parametrize("most_dense", [0, 1000])
@pytest.mark.parametrize("weights", [None, "w"])
def test_under_known_shocks_the_error_is_unbiased_and_the_size_exact(con, monkeypatch, weights, most_dense):
    """Against n by n matrices and normal draws. The shocks have the noise's variance."""
    data = states([100, 100], small=5)
    data["w"] = np.random.default_rng(1).lognormal(0, 0.5, len(data))
    weight = (data.w / data.w.max()).sum() if weights else len(data)
    monkeypatch.setattr(dense, "MOST_CLUSTERED_ROWS", most_dense)
    monkeypatch.setattr(shocks, "_MOST_SIZES", (1.0, 0.07))
    monkeypatch.setattr(shocks, "_shock_variance", lambda *_: weight)  # The constant's pattern is 1 / sqrt(weight).
    ours, plain = (regress(con, data, POLICY, weights, "c", more).iloc[1] for more in ("", CR2))
    lever, by_cluster = spreads(data, POLICY, weights, "c")
    loadings = np.vstack([lever[1], by_cluster[:, 1]]) @ np.c_[np.eye(len(data)), pd.get_dummies(data.c)]
    variances, widening = (loadings**2).sum(axis=1), ours.std_error / plain.std_error
    assert widening**2 == pytest.approx(variances[0] / variances[1:].sum(), rel=1e-9)
    draws = np.random.default_rng(2).multivariate_normal(0 * variances, loadings @ loadings.T, 100_000)
    statistics = np.abs(draws[:, 0]) / np.linalg.norm(draws[:, 1:], axis=1)
    assert np.mean(statistics > stats.t.isf(0.025, plain.df)) > 0.09
    assert np.mean(statistics / widening > stats.t.isf(0.025, ours.df)) == pytest.approx(0.05, abs=0.002)


def test_only_the_dominated_term_changes_and_every_function_says_so(con):
    data = states([300])
    ours, plain = (regress(con, data, POLICY, None, "c", more) for more in ("", CR2))
    assert ours.note.fillna("").tolist() == ["", NOTE, ""] and plain.note.isna().all()
    assert ours.std_error[1] > 1.5 * plain.std_error[1]
    pd.testing.assert_frame_equal(ours.drop(1).drop(columns="note"), plain.drop(1).drop(columns="note"))
    covariances = regress(con, data, POLICY, None, "c", ", output := 'vcov'")
    np.testing.assert_allclose(covariances.query("term_a == term_b").covariance, ours.std_error**2)
    split = frame(con, "FROM oaxaca('t', 'y', ['x'], 'female', se_cluster := 'c')").query("term == '(total)'").iloc[2]
    assert (split.std_error, split.note) == (pytest.approx(ours.std_error[1]), NOTE)
    assert frame(con, f"FROM regress_quantile('t', 'y', {POLICY}, se_cluster := 'c')").note[1] == NOTE
    for shared in (False, True):
        con.register("t", pd.DataFrame(regions(np.random.default_rng(0), 2.0, [300], shared)))
        query = f"FROM regress_compare('t', 'y', {POLICY}, 'g', se_cluster := 'c'%s)"
        ours, plain = (frame(con, query % more).set_index("term").loc[["policy", "(all slopes)"]] for more in ("", CR2))
        assert (ours.note == NOTE).all() and plain.note.isna().all()
        assert (ours.p_value > 2 * plain.p_value).all()


def test_dummies_for_an_intercept_get_the_same_allowance(con):
    data = states([300]).assign(one=1)
    ours = regress(con, data, ["one", *POLICY], None, "c", ", intercept := false")
    np.testing.assert_allclose(ours[["std_error", "df"]], regress(con, data, POLICY, None, "c")[["std_error", "df"]])


def test_the_leading_clusters_are_found_among_many_in_any_order(con, monkeypatch):
    data = states([300], treated=60, small=2, k=300)
    whole = regress(con, data, POLICY, None, "c")
    assert whole.note[1] == NOTE
    monkeypatch.setattr(gather, "_BUCKET_CELLS", 700)
    dealt = regress(con, data, POLICY, None, "c")
    np.testing.assert_allclose(dealt.std_error, whole.std_error, rtol=0.01)  # Equal clusters tie for the last places.
    shuffled = regress(con, data.sample(frac=1, random_state=1), POLICY, None, "c")
    pd.testing.assert_frame_equal(shuffled, dealt, check_exact=True)


def test_a_dominant_state_s_shock_is_not_taken_for_a_policy(con):
    def rate(effect, more="", runs=150):
        return rejected(con, lambda rng, effect: dominant(rng, effect, [300]), effect, POLICY, "c", more, runs)

    assert rate(0) < 0.06 < 0.12 < rate(0, CR2)
    assert rate(4, runs=30) > 0.8


def test_with_three_years_the_error_is_that_of_clustering_by_the_unit(con):
    """Stock and Watson's correction then has as many variances as a unit's residuals have covariances."""
    data = pd.DataFrame(fanned(np.random.default_rng(0), 0.0, 2000, 3))
    ours, plain, by_unit = (
        regress(con, data, ["x0", "x1"], None, cluster, f", absorb := ['c']{more}").std_error
        for cluster, more in ((None, ""), (None, CR2), ("c", CR2))
    )
    assert ours[0] == pytest.approx(by_unit[0], rel=0.01)
    assert ours[0] > 1.1 * plain[0]
    assert (ours >= plain).all()


@pytest.mark.parametrize("weights", [None, "w"])
def test_short_levels_match_the_unbiased_variances_by_brute_force(con, weights):
    """Each level's squared residuals are a linear map of its rows' variances, which is inverted here."""
    data = pd.DataFrame(fanned(np.random.default_rng(0), 0.0, 600, 9, 0.9, weights=0.2))
    w = data.w.to_numpy() if weights else np.ones(len(data))
    ours, plain = (regress(con, data, ["x0"], weights, None, f", absorb := ['c']{more}") for more in ("", CR2))
    data["y"] -= ours.estimate[0] * data.x0
    unbiased = biased = 0.0
    for own in data.groupby("c").indices.values():
        maker = np.eye(len(own)) - w[own] / w[own].sum()
        x, e = (maker @ matrix(data.iloc[own], ["x0", "y"])[:, 1:]).T
        unbiased += (w[own] * x) ** 2 @ np.linalg.solve(maker**2, e**2)
        biased += (w[own] * x) ** 2 @ (e**2 / (maker**2).sum(axis=1))
    assert (ours.std_error[0] / plain.std_error[0]) ** 2 - 1 == pytest.approx(unbiased / biased - 1, rel=0.02)
    shuffled = data.assign(y=data.y + ours.estimate[0] * data.x0)
    first, second = (
        regress(con, own, ["x0"], weights, None, ", absorb := ['c']") for own in (shuffled, shuffled[::-1].copy())
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
