"""standardize and cluster_profile."""

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from support import column, frame, load, refused, rows


@pytest.mark.parametrize(
    ("scale", "scaler"), [("zscore", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)]
)
@pytest.mark.parametrize("n", [2, 7, 1000, 70_001])
def test_scales_match_scikit_learn(con, scale, scaler, n):
    rng = np.random.default_rng(n)
    x = np.c_[rng.lognormal(0, 4, n), rng.integers(-3, 9, n), np.arange(n) % 10 == 0, rng.normal(size=n)]
    ours = frame(con, f"FROM standardize('t', {load(con, x)}, scale := '{scale}')")
    np.testing.assert_allclose(ours, scaler().fit_transform(x), rtol=1e-10, atol=1e-11)


def test_a_constant_contributes_nothing(con):
    load(con, [0.1, 0.1, 0.1])
    assert column(con, "FROM standardize('t')") == [0, 0, 0]


def test_only_the_features_change(con):
    con.execute("""CREATE TABLE t AS SELECT unnest([7, 8]) AS id, unnest([1, 3]) AS "A ""b", 'x' AS s,
                   unnest([[1, 10], [3, 20]]) AS v, unnest([true, false]) AS flag, DATE '2020-01-01' AS day""")
    assert [row[:5] for row in rows(con, "FROM standardize('t')")] == [
        (7, -1, "x", [1, 10], 1),
        (8, 1, "x", [3, 20], -1),
    ]
    assert [row[:5] for row in rows(con, "FROM standardize('t', ['V', 'id'])")] == [
        (-1, 1, "x", [-1, -1], True),
        (1, 3, "x", [1, 1], False),
    ]
    assert column(con, "DESCRIBE FROM standardize('t')") == ["id", 'A "b', "s", "v", "flag", "day"]
    refused(con, "FROM standardize('t', ['s'])", "'s' is a category")


def test_profile_matches_pandas(wages):
    ours = frame(wages, "FROM cluster_profile('wages', ['wage', 'sex', 'regular'], 'industry')")
    data = frame(
        wages,
        "SELECT industry, wage, (sex = 'female')::INT AS f, (sex = 'male')::INT AS m, regular::INT AS r FROM wages",
    )
    groups, values = data.groupby("industry"), data.iloc[:, 1:]
    assert ours.cluster.tolist() == np.repeat(sorted(groups.groups), 4).tolist()
    assert ours.level.fillna("").tolist()[:4] == ["", "female", "male", ""]
    assert ours.n.tolist()[::4] == groups.size().tolist()
    np.testing.assert_allclose(ours["mean"], groups.mean().to_numpy().ravel())
    np.testing.assert_allclose(ours.overall_mean[:4], values.mean())
    np.testing.assert_allclose(ours.std_diff, ((groups.mean() - values.mean()) / values.std(ddof=0)).to_numpy().ravel())
    numbers = ours[ours.level.isna()]
    np.testing.assert_allclose(numbers.sd, groups[["wage", "r"]].std().to_numpy().ravel())
    np.testing.assert_allclose(numbers["median"], groups[["wage", "r"]].median().to_numpy().ravel())


@pytest.mark.parametrize("seed", range(8))
def test_weighted_medians_match_repeated_rows(con, seed):
    rng = np.random.default_rng(seed)
    x, w = rng.integers(12, size=9 + seed) * 1.5, np.r_[1, rng.integers(1, 5, 8 + seed)]
    load(con, x, cluster=[1] * len(x), w=w * 0.37)
    assert column(con, "SELECT median FROM cluster_profile('t', weights := 'w')") == pytest.approx(
        [np.median(np.repeat(x, w))]
    )
