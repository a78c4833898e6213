"""Outliers and sentinel codes must not cost a sampled search its other clusters."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from support import column, load, one, same_partition, zscore

CORNERS = np.array([[0, 0], [20, 0], [0, 20], [20, 20]])


def strays(seed, n=200_000):
    """Three blobs, 20 rows far away, and one row farther still."""
    truth = np.repeat(np.arange(5), [n // 3] * 3 + [20, 1])
    centers = np.r_[CORNERS[:3], [[1000, 1000], [9_999_999, 9_999_999]]]
    return centers[truth] + np.random.default_rng(seed).normal(size=(len(truth), 2)), truth


def coded(code, columns=(0, 1), n=20_000):
    """Four blobs, with a tenth of the rows coded as missing."""
    truth = np.repeat(np.arange(5), [n * 9 // 40] * 4 + [n // 10])
    x = CORNERS[truth % 4] + np.random.default_rng(0).normal(size=(n, 2))
    x[np.ix_(truth == 4, columns)] = code
    return x, truth


@pytest.mark.parametrize("seed", range(6))
def test_one_far_row_does_not_hide_a_small_cluster(con, seed):
    x, truth = strays(seed)
    load(con, x)
    optimum = sum(((x[truth == c] - x[truth == c].mean(axis=0)) ** 2).sum() for c in range(5))
    model = one(con, f"FROM kmeans('t', 5, scale := 'none', seed := {seed}, output := 'model')")
    assert model["inertia"] == pytest.approx(optimum)


@pytest.mark.parametrize("call", ["fuzzy_cmeans('t', 5", "hclust('t', 5, linkage := 'divisive'", "kmedoids('t', 5"])
@pytest.mark.parametrize("seed", range(2))
def test_other_methods_find_the_small_cluster(con, call, seed):
    x, truth = strays(seed, 6000 if "medoids" in call else 100_000)
    load(con, x)
    assert same_partition(column(con, f"SELECT cluster FROM {call}, seed := {seed})"), truth)


def test_the_first_split_takes_off_a_few_far_rows(con):
    x, truth = strays(0, 100_000)
    x, truth = x[:-1], truth[:-1]
    x[truth == 3, 0] = 10  # In the middle of the sorted rows.
    load(con, x)
    found = column(con, "SELECT cluster FROM hclust('t', 2, linkage := 'divisive', scale := 'none')")
    assert same_partition(found, truth == 3)


@pytest.mark.parametrize("method", ["kmeans", "fuzzy_cmeans"])
@pytest.mark.parametrize("scale", ["none", "zscore"])
@pytest.mark.parametrize("code", [99_999_999, -1e12])
def test_a_sentinel_code_is_one_cluster_and_the_blobs_are_the_rest(con, method, scale, code):
    x, truth = coded(code)
    load(con, x)
    assert same_partition(column(con, f"SELECT cluster FROM {method}('t', 5, scale := '{scale}')"), truth)


def test_a_sentinel_in_one_column(con):
    x, truth = coded(99_999_999, [1])
    load(con, x)
    assert same_partition(column(con, "SELECT cluster FROM kmeans('t', 5, scale := 'none')"), truth)


def test_a_sentinel_does_not_stop_fuzzy_iterations_early(con):
    x, truth = coded(99_999_999)
    x += np.random.default_rng(1).normal(0, 5, x.shape)
    query = "SELECT center FROM fuzzy_cmeans('t', {}, scale := 'none', output := 'centers')"
    load(con, x[truth < 4])
    without = column(con, query.format(4))
    load(con, x)
    assert column(con, query.format(5))[:8] == pytest.approx(without, abs=1e-2)


@pytest.mark.parametrize(("n", "d", "k"), [(2500, 3, 12), (12_000, 8, 9)])
@pytest.mark.parametrize("seed", [9, 22, 31])  # With 2,500 rows, these need Hartigan's moves.
def test_heavy_tails_are_clustered_as_well_as_by_scikit_learn(con, n, d, k, seed):
    x = np.random.default_rng(seed).pareto(1.1, (n, d))
    load(con, x)
    ours = one(con, f"FROM kmeans('t', {k}, output := 'model')")["inertia"]
    assert ours <= KMeans(k, n_init=10, random_state=0).fit(zscore(x)).inertia_ * 1.001


def test_clusters_beside_a_sentinel_are_stable(con):
    load(con, coded(99_999_999)[0])
    assert column(con, "SELECT jaccard FROM stability('t', 5, resamples := 4)") == [1] * 5


def test_a_redrawn_sample_ignores_order_and_threads(con):
    x = np.random.default_rng(0).normal(size=(150_000, 2))
    x[:15_000] = 99_999_999
    load(con, x)
    con.execute("CREATE TABLE shuffled AS FROM t ORDER BY hash(rowid)")
    query = "SELECT center FROM kmeans('{}', 8, output := 'centers')"
    con.execute("SET threads = 1")
    first = column(con, query.format("t"))
    con.execute("SET threads = 8")
    assert column(con, query.format("shuffled")) == first
