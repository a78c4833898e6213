"""The radius that `dbscan` chooses."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from support import column, load, one


def rings(seed):
    rng = np.random.default_rng(seed)
    truth, angle = np.arange(1000) % 2, rng.uniform(0, 2 * np.pi, 1000)
    x = np.c_[np.cos(angle) + truth, np.sin(angle) * (1 - truth), np.sin(angle) * truth]
    return x + rng.normal(0, 0.02, x.shape), truth


def dense_and_loose(seed):
    centers = [[0, 0], [10, 5], [12, -6], [70, 0], [90, 12], [90, -12], [112, 10], [112, -10]]
    return make_blobs([2000] * 3 + [100] * 5, centers=centers, cluster_std=[0.8] * 3 + [2] * 5, random_state=seed)


def far_speck(seed):
    """Six far rows must not make one cluster of all the rest."""
    return make_blobs([600] * 3 + [6], centers=[[0, 0], [12, 0], [6, 10], [90, 90]], random_state=seed)


def moons_with_copies(seed):
    x, truth = make_moons(3000, noise=0.05, random_state=seed)
    return (x * 25).round(), truth


@pytest.mark.parametrize(
    ("make", "ks"), [(rings, {2}), (dense_and_loose, {8}), (far_speck, {3, 4}), (moons_with_copies, {2})]
)
@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_planted_clusters(con, make, ks, seed):
    x, truth = make(seed)
    load(con, x)
    labels = column(con, "SELECT coalesce(cluster, 0) FROM dbscan('t')")
    assert max(labels) in ks and adjusted_rand_score(truth, labels) > 0.97


@pytest.mark.parametrize("options", ["metric := 'manhattan'", "min_points := 1", "min_points := 20"])
def test_other_settings(con, options):
    x, truth = rings(0)
    load(con, x)
    assert adjusted_rand_score(truth, column(con, f"SELECT coalesce(cluster, 0) FROM dbscan('t', {options})")) > 0.97


@pytest.mark.parametrize("shape", ["random", "standard_normal"])
@pytest.mark.parametrize("d", [2, 5])
def test_one_cloud_stays_whole_with_eps_at_the_knee(con, shape, d):
    load(con, getattr(np.random.default_rng(d), shape)((2000, d)))
    curve = np.sort(column(con, "SELECT knn_distance FROM knn_distance('t', 4)"))
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    assert one(con, "FROM dbscan('t', output := 'model')")["eps"] == pytest.approx(knee)


def test_whole_years_are_not_clusters(con):
    con.execute("CREATE TABLE t AS SELECT ln(wage) AS log_wage, experience FROM sample_wages(10000)")
    model = one(con, "FROM dbscan('t', min_points := 10, output := 'model')")
    assert model["k"] <= 3 and model["n_noise"] < 300


def test_it_ignores_row_order_and_threads(con):
    x = moons_with_copies(0)[0]
    load(con, x)
    first = one(con, "FROM dbscan('t', output := 'model')")
    load(con, np.random.default_rng(0).permutation(x))
    con.execute("SET threads = 1")
    assert one(con, "FROM dbscan('t', output := 'model')") == first
