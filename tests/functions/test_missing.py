"""Gaps in columns that are described, or that only number the clusters; and what varies only by rounding."""

import numpy as np
import pytest
from support import column, frame, load, rows


def test_a_profile_uses_each_features_own_rows(con):
    con.execute("""CREATE TABLE t AS FROM (VALUES (1, 100, 5, 'f'), (1, 300, NULL, NULL), (2, 200, NULL, 'm'))
                   v(cluster, pay, bonus, sex)""")
    query = "SELECT n, n_skipped, mean, overall_mean FROM cluster_profile('t', ['pay', 'bonus', 'sex'])"
    assert rows(con, query) == [
        *[(2, 0, 200, 200), (1, 1, 5, 5), (1, 1, 1, 0.5), (1, 1, 0, 0.5)],
        *[(1, 0, 200, 200), (0, 1, None, 5), (1, 0, 0, 0.5), (1, 0, 1, 0.5)],
    ]


@pytest.mark.parametrize("tiny", [False, True])
def test_profiles_and_scales_with_gaps_match_pandas(con, shrink, tiny):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((400, 3)) < [0, 0.3, 0.9], np.nan, rng.integers(9, size=(400, 3)))
    names = load(con, x, cluster=rng.integers(3, size=400))
    data = frame(con, "FROM t")
    if tiny:
        shrink()
    ours, groups = frame(con, "FROM cluster_profile('t')"), data.groupby("cluster")
    z = (groups.mean() - data[names].mean()) / data[names].std(ddof=0)
    for name, theirs in {
        "n": groups.count(),
        "mean": groups.mean(),
        "sd": groups.std(),
        "median": groups.median(),
        "std_diff": z,
    }.items():
        np.testing.assert_allclose(ours[name], theirs.to_numpy().ravel(), err_msg=name)
    scaled = groups.transform(lambda own: (own - own.mean()) / own.std(ddof=0))
    np.testing.assert_allclose(frame(con, "FROM standardize('t', per := 'cluster')")[names], scaled, atol=1e-12)


def test_a_missing_value_stays_missing_in_a_constant_column_and_a_vector(con):
    con.execute("CREATE TABLE t AS SELECT unnest([5, NULL, 5]) AS a, unnest([[1, 1], [3, 3], NULL]) AS v")
    assert rows(con, "FROM standardize('t', ['a', 'v'])") == [(0, [-1, -1]), (None, [1, 1]), (0, None)]


CLUSTERINGS = [
    "kmeans('t', 3",
    "fuzzy_cmeans('t', 3",
    "kmedoids('t', 3",
    "hclust('t', 3",
    "dbscan('t', 0.2, 2",
    "hdbscan('t', 2",
]


@pytest.mark.parametrize("call", CLUSTERINGS)
@pytest.mark.parametrize(
    ("pay", "expected"),
    [([10, None, 20, None, 30, 1], [1, 1, 3, 3, 2, 2]), ([None, None, 9, 9, 1, None], [3, 3, 2, 2, 1, 1]),
     ([None] * 6, [1, 1, 2, 2, 3, 3])],
)  # fmt: skip
def test_order_by_never_removes_a_row(con, call, pay, expected):
    load(con, [1, 2, 28, 29, 60, 61], pay=np.array(pay, float), id=np.arange(6))
    assert column(con, f"SELECT cluster FROM {call}, ['x0'], order_by := 'pay')") == expected
    merges = "hclust('t', features := ['x0'], id := 'id', order_by := 'pay', output := 'merges')"
    assert column(con, f"WITH m AS (FROM {merges}) SELECT cluster FROM cut_tree('m', 3)") == expected


@pytest.mark.parametrize("kind", ["DOUBLE", "FLOAT"])
def test_rounding_is_no_variation(wages, kind):
    wages.execute(
        f"ALTER TABLE wages ADD rate {kind}; UPDATE wages SET rate = (weight::{kind} * 15.3) / weight::{kind}"
    )
    assert column(wages, "SELECT count(DISTINCT rate) FROM wages")[0] > 1
    assert set(column(wages, "SELECT rate FROM standardize('wages', ['rate'])")) == {0}
    assert set(column(wages, "SELECT std_diff FROM cluster_profile('wages', ['rate'], 'sex')")) == {None}
    assert column(wages, "SELECT note FROM regress('wages', 'wage', ['rate'])")[1] == "not estimated: constant"
    assert set(column(wages, "SELECT p_value FROM regress('wages', 'rate', ['education'])")) == {None}
    loadings = "lda('wages', 'industry', ['education', 'rate', 'tenure'], output := 'loadings')"
    assert set(column(wages, f"SELECT loading FROM {loadings} WHERE feature = 'rate'")) == {0}


def test_neighbouring_large_integers_do_vary(con):
    con.execute("CREATE TABLE t AS SELECT unnest([20240102, 20240104]) AS day")
    assert column(con, "SELECT day FROM standardize('t', ['day'])") == [-1, 1]


def test_the_cosine_is_taken_between_the_values_as_they_are(con):
    load(con, [[1, 1], [2, 2], [3, 3]], cluster=[1, 1, 2])
    assert column(con, "SELECT distance FROM distances('t', metric := 'cosine')") == [0, 0, 0]
    assert column(con, "SELECT knn_distance FROM knn_distance('t', 2, metric := 'cosine')") == [0, 0, 0]
    assert column(con, "SELECT distance FROM distances('t', metric := 'cosine', scale := 'zscore')") == pytest.approx(
        [1, 2, 1]
    )
