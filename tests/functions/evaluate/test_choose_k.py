import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score, silhouette_score
from support import column, frame, load, one, rows, zscore


def test_textbook_blobs(con):
    load(con, make_blobs(n_samples=150, n_features=2, centers=3, cluster_std=0.5, random_state=0)[0])
    found = frame(con, "FROM choose_k('t', scale := 'none')")
    assert found.k.tolist() == list(range(1, 11))
    assert found.inertia[:3].tolist() == pytest.approx([713.70, 283.46, 72.476], abs=0.006)
    assert found.silhouette[1:3].tolist() == pytest.approx([0.585, 0.7143], abs=5e-4)
    assert found.k[found.is_elbow].tolist() == [3]
    assert found[["gap", "gap_se", "is_gap_choice"]].isna().all(axis=None)
    assert column(con, "SELECT k FROM choose_k('t', 4, scale := 'none') WHERE is_elbow") == [3]


def test_each_row_judges_the_clusters_of_kmeans(con):
    x = make_blobs(600, 3, centers=4, cluster_std=3, random_state=2)[0].round()
    load(con, x)
    for row in frame(con, "FROM choose_k('t', 5, seed := 4) WHERE k > 1").itertuples():
        labels = column(con, f"SELECT cluster FROM kmeans('t', {row.k}, seed := 4)")
        theirs = [f(zscore(x), labels) for f in (silhouette_score, calinski_harabasz_score, davies_bouldin_score)]
        assert [row.silhouette, row.calinski_harabasz, row.davies_bouldin] == pytest.approx(theirs, rel=1e-7)
        assert row.silhouette_n == 600


def test_weighted_inertia_is_that_of_kmeans(wages):
    options = "['education', 'experience'], weights := 'wage'"
    fitted = one(wages, f"FROM kmeans('wages', 4, {options}, output := 'model')")
    assert one(wages, f"FROM choose_k('wages', 4, {options}) WHERE k = 4")["inertia"] == pytest.approx(
        fitted["inertia"]
    )


def test_a_sample_gives_the_silhouette_and_all_rows_the_rest(con):
    load(con, make_blobs(3000, 2, centers=3, cluster_std=2, random_state=1)[0])
    whole, sampled = frame(con, "FROM choose_k('t', 4)"), frame(con, "FROM choose_k('t', 4, sample := 800)")
    assert sampled.silhouette_n[1:].tolist() == [800] * 3
    assert sampled.silhouette[1:].tolist() == pytest.approx(whole.silhouette[1:].tolist(), abs=0.03)
    assert sampled.inertia.tolist() == whole.inertia.tolist()


@pytest.mark.parametrize(
    ("make", "k"),
    [
        (lambda rng: rng.normal(size=(400, 3)), 1),
        (lambda rng: rng.normal(size=(400, 1)) + rng.normal(0, 0.1, (400, 2)), 1),  # Needs the rotated box.
        (lambda rng: np.repeat([[0, 0], [9, 0], [0, 7]], 100, axis=0) + rng.normal(size=(300, 2)), 3),
        (lambda rng: np.repeat([0, 8], 100) + rng.normal(size=200), 2),
    ],
)
def test_gap_finds_the_planted_number(con, make, k):
    load(con, make(np.random.default_rng(0)))
    assert column(con, "SELECT k FROM choose_k('t', 5, gap := true) WHERE is_gap_choice") == [k]


@pytest.mark.parametrize("seed", range(3))
def test_gap_looks_past_a_first_split_that_gains_little(con, seed):
    centers = np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)]
    load(con, np.repeat(centers, 30, axis=0) + np.random.default_rng(seed).normal(0, 0.08, (210, 3)))
    assert column(con, "SELECT k FROM choose_k('t', gap := true, gap_tables := 10) WHERE is_gap_choice") == [7]


def test_gap_seldom_finds_clusters_in_uniform_rows(con):
    rng, ones = np.random.default_rng(0), 0
    for run in range(21):
        load(con, rng.random((100, 1 + run % 3)))
        ones += column(con, "SELECT is_gap_choice FROM choose_k('t', 6, gap := true)")[0]
    assert ones >= 19


def test_one_tie_among_a_few_rows_does_not_make_each_a_cluster(con):
    load(con, [1, 2, 3, 3, 101, 102, 103])
    assert column(con, "SELECT k FROM choose_k('t', gap := true) WHERE is_gap_choice") == [2]


def test_a_best_k_at_max_k_has_a_note(con):
    load(con, make_blobs(300, centers=[[0, 0], [20, 0], [0, 20], [20, 20]], random_state=0)[0])
    query = "SELECT k FROM choose_k('t', {}) WHERE note LIKE '%max_k%'"
    assert [column(con, query.format(max_k)) for max_k in (3, 4, 5)] == [[3], [4], []]


def test_gap_matches_the_papers_recipe(con):
    rng = np.random.default_rng(3)
    x = make_blobs(300, 2, centers=3, cluster_std=1.5, random_state=3)[0]
    load(con, x)
    turned = x @ np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2].T

    def curve(table):
        return np.log([KMeans(k, n_init=3, random_state=0).fit(table).inertia_ for k in (1, 2, 3)])

    expected = np.array([curve(rng.uniform(turned.min(0), turned.max(0), x.shape)) for _ in range(30)])
    found = frame(con, "FROM choose_k('t', 3, gap := true, gap_tables := 100, scale := 'none')")
    assert found.gap.tolist() == pytest.approx(expected.mean(axis=0) - curve(x), abs=0.03)
    assert found.gap_se.tolist() == pytest.approx(expected.std(axis=0), rel=0.4)


def test_a_gap_that_still_rises_chooses_nothing(con):
    load(
        con, np.repeat([[0, 0], [30, 0], [0, 9], [30, 9]], 50, axis=0) + np.random.default_rng(0).normal(size=(200, 2))
    )
    found = rows(con, "SELECT is_gap_choice, note FROM choose_k('t', 2, gap := true, scale := 'none')")
    assert [chosen for chosen, _ in found] == [False, False]
    assert "the gap statistic chose no k up to here" in found[1][1]


def test_fewer_distinct_rows_than_max_k(con):
    load(con, [0.1, 0.1, 0.1, 0.7, 0.7])
    found = rows(
        con, "SELECT inertia, silhouette, calinski_harabasz, is_gap_choice, note FROM choose_k('t', 3, gap := true)"
    )
    assert found[1][:4] == (0, 1, None, True) and "no cluster has any spread" in found[1][4]
    assert found[2] == (None, None, None, False, "the features have 2 distinct rows")
    load(con, [5, 5])
    assert rows(con, "SELECT inertia, gap, is_elbow FROM choose_k('t', 2, gap := true)") == [
        (0, None, False),
        (None, None, False),
    ]


def test_samples_and_references_ignore_row_order_and_the_weights_scale(wages):
    wages.execute("CREATE TABLE other AS SELECT * REPLACE (wage * 7.3 AS wage) FROM wages ORDER BY hash(id)")
    call = "4, ['education', 'experience'], weights := 'wage', gap := true, gap_tables := 3, sample := 500"
    a, b = (frame(wages, f"SELECT silhouette, gap, gap_se FROM choose_k('{t}', {call})") for t in ("wages", "other"))
    np.testing.assert_allclose(a, b, rtol=1e-7)
