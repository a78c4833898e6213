import itertools
import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from support import column, frame, load, one, refused, rows, zscore

from duckclust.core.cluster.medoids import fit

SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def pam(distances, k):
    """The loss after Kaufman and Rousseeuw's BUILD and SWAP, by brute force."""

    def with_best_row(others):
        losses = np.minimum(distances, distances[others].min(axis=0, initial=np.inf)).sum(axis=1)
        return losses.min(), [*others, losses.argmin()]

    medoids = []
    for _ in range(k):
        loss, medoids = with_best_row(medoids)
    while (swap := min(with_best_row(medoids[:p] + medoids[p + 1 :]) for p in range(k)))[0] < loss - 1e-9:
        loss, medoids = swap
    return loss


def assert_no_swap_helps(found, distances, w):
    """Checks the rows against a full matrix, and returns the loss."""
    medoids = found[found.cluster_is_medoid].drop_duplicates("cluster").sort_values("cluster")
    assert medoids.cluster.tolist() == list(range(1, found.cluster.max() + 1))
    to_medoids = distances[medoids.index]
    np.testing.assert_allclose(found.cluster_distance, to_medoids.min(axis=0), atol=1e-10)
    np.testing.assert_allclose(found.cluster_distance, to_medoids[found.cluster - 1, found.index], atol=1e-10)
    loss = w @ found.cluster_distance
    for gone in range(len(medoids)):
        rest = np.delete(to_medoids, gone, axis=0).min(axis=0, initial=np.inf)
        assert (np.minimum(distances[w > 0], rest) @ w).min() >= loss * (1 - 1e-9)
    return loss


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize(("n", "k"), [(40, 1), (90, 30), (1200, 6)])
def test_ends_where_no_swap_helps(con, metric, n, k):
    rng = np.random.default_rng(n)
    x, w = rng.integers(0, 7, (n, 3)).astype(float), rng.integers(0, 4, n) * 0.3
    load(con, x, w=w)
    call = f"FROM kmedoids('t', {k}, metric := '{metric}', scale := 'zscore', weights := 'w'"
    found = frame(con, call + ")")
    loss = assert_no_swap_helps(found, cdist(zscore(x, w), zscore(x, w), SCIPY[metric]), w)
    assert one(con, call + ", output := 'model')")["loss"] == pytest.approx(loss)
    centers = frame(con, call + ", output := 'centers')")
    medoids = x[found[found.cluster_is_medoid].drop_duplicates("cluster").sort_values("cluster").index].tolist()
    assert centers.center.to_numpy().reshape(k, 3).tolist() == medoids == sorted(medoids)
    assert centers.n[::3].tolist() == np.bincount(found.cluster[w > 0])[1:].tolist()


def test_gower_on_a_mixed_table(wages):
    wages.execute("CREATE TABLE t AS FROM wages LIMIT 500")
    found = frame(wages, "FROM kmedoids('t', 4, ['wage', 'education', 'sex', 'regular'], 'gower')")
    x, sex = found[["wage", "education", "regular"]].to_numpy(float), found.sex.to_numpy(str)
    gower = (cdist(x / np.ptp(x, axis=0), x / np.ptp(x, axis=0), "cityblock") + (sex[:, None] != sex)) / 4
    assert_no_swap_helps(found, gower, np.ones(500))


@pytest.mark.parametrize("seed", range(4))
def test_small_tables_reach_the_optimum(con, seed):
    x = np.random.default_rng(seed).integers(0, 5, (14, 2)).astype(float)
    load(con, x)
    best = min(cdist(x[list(chosen)], x).min(axis=0).sum() for chosen in itertools.combinations(range(14), 3))
    assert one(con, "FROM kmedoids('t', 3, scale := 'none', output := 'model')")["loss"] == pytest.approx(best)


@pytest.mark.parametrize(("n", "d", "k"), [(400, 2, 4), (1500, 8, 5), (400, 4, 20)])
def test_loss_is_no_worse_than_classic_pam(con, n, d, k):
    x = make_blobs(n, d, centers=7, cluster_std=3, random_state=n)[0]
    load(con, x)
    theirs = pam(cdist(x, x), k)
    assert one(con, f"FROM kmedoids('t', {k}, scale := 'none', output := 'model')")["loss"] <= theirs * 1.001


def test_equal_rows_are_marked_alike_and_weightless_rows_are_placed(con):
    load(con, [1, 1, 1, 2, 30, 30, 9999, np.nan], w=[0, 1, 1, 1, 1, 2, 0, 1])
    found = frame(con, "FROM kmedoids('t', 2, weights := 'w', scale := 'none')")
    assert found.cluster[:7].tolist() == [1, 1, 1, 1, 2, 2, 2]
    assert found.cluster_is_medoid[:7].tolist() == [True, True, True, False, True, True, False]
    assert found.iloc[7, 2:].isna().all()


def test_parallel_rows_under_cosine_share_one_medoid(con):
    load(con, [[2, 0], [1, 0], [4, 0], [0, 3], [0, 6]])
    found = rows(
        con, "SELECT x0, x1, cluster FROM kmedoids('t', 2, metric := 'cosine', scale := 'none') WHERE cluster_is_medoid"
    )
    assert found == [(2, 0, 2), (1, 0, 2), (4, 0, 2), (0, 3, 1), (0, 6, 1)]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower"])
def test_ties_ignore_row_order_and_the_weights_scale(con, metric):
    rng = np.random.default_rng(0)
    for x in (np.array(list(itertools.product(range(7), repeat=2))), rng.integers(0, 30, (900, 2))):
        found, w = [], np.ones(len(x)) if len(x) < 100 else rng.integers(1, 4, len(x))
        for factor in (1, 0.1, 7.3, 1e9 / 3):
            order = rng.permutation(len(x))
            load(con, x[order], id=order, w=w[order] * factor)
            found.append(
                rows(con, f"SELECT cluster FROM kmedoids('t', 5, metric := '{metric}', weights := 'w') ORDER BY id")
            )
        assert found[1:] == found[:-1]


def test_the_model_scores_the_rows_as_the_fit_does(con):
    x = np.random.default_rng(0).integers(0, 12, (400, 2)).astype(float)
    load(con, x)
    found = frame(con, "FROM kmedoids('t', 5, metric := 'manhattan')")
    model = json.loads(one(con, "FROM kmedoids('t', 5, metric := 'manhattan', output := 'model')")["model"])
    distances = cdist((x - model["shift"]) / model["divisor"], model["centers"], "cityblock")
    assert (model["kind"], model["metric"]) == ("kmedoids", "manhattan")
    assert found.cluster.tolist() == (distances.round(9).argmin(axis=1) + 1).tolist()
    assert found.cluster_distance.tolist() == distances.min(axis=1).tolist()


def test_limits(con):
    load(con, [15, 15, 15, 40, 40])
    assert column(con, "SELECT cluster_distance FROM kmedoids('t', 2)") == [0] * 5
    refused(con, "FROM kmedoids('t', 3)", "2 distinct rows", "k is 3")
    load(con, np.arange(fit.MOST_DISTINCT + 1) / 2)
    refused(con, "FROM kmedoids('t', 3)", f"{fit.MOST_DISTINCT:,} distinct rows", "kmeans")
