"""knn_distance, dbscan and hdbscan, against scikit-learn and against their definitions."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from tests.support import column, frame, load, one, refused, rows, same_partition, zscore

SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def blobs(n, d, seed=0):
    return make_blobs(n, d, centers=4, cluster_std=[0.4, 0.7, 1.0, 1.5], random_state=seed)[0]


def lattice(n, d, seed=0):
    """Integer numbers, so that ties and copies are everywhere and exact."""
    return np.rint(blobs(n, d, seed) * 2)


def fitted(con, call, detail):
    """The labels, with 0 for noise, and the other added column."""
    result = frame(con, f"SELECT coalesce(cluster, 0) AS cluster, cluster_{detail} AS detail FROM {call}")
    return result.cluster.to_numpy(), result.detail.to_numpy()


def same_clusters(ours, theirs):
    """Theirs has -1 for noise."""
    return same_partition(ours, theirs) and np.array_equal(ours == 0, theirs < 0)


def dbscan_by_definition(x, distances, eps, min_points):
    near = distances <= eps
    core = near.sum(axis=1) >= min_points
    component = connected_components(near & core & core[:, None])[1]
    ascending = np.lexsort(x.T[::-1])
    nearest = ascending[np.where(core, distances, np.inf)[:, ascending].argmin(axis=1)]
    reached = (near & core).any(axis=1)
    return np.where(reached, component[nearest], -1), np.where(core, "core", np.where(reached, "border", "noise"))


def hdbscan_by_definition(distances, least, min_points):
    """From the top: at each distance, all edges of that length go at once."""
    core = np.sort(distances)[:, min_points - 1]
    reach = np.maximum(distances, np.maximum.outer(core, core))
    labels, probability = np.full(len(core), -1), np.zeros(len(core))

    def follow(members, born, levels):
        left, inside, parts = np.zeros(len(core)), members, []
        for place, level in enumerate(levels):
            left[inside] = 1 / level if level else np.inf
            alive = inside[core[inside] < level]
            component = connected_components(reach[np.ix_(alive, alive)] < level)[1]
            parts = [alive[component == c] for c in np.flatnonzero(np.bincount(component) >= least)]
            if len(parts) != 1:
                below = [follow(part, 1 / level, levels[place + 1 :]) for part in parts]
                break
            [inside] = parts
        stability, theirs = (left[members] - born).sum(), sum(s for s, _ in below)
        if born and stability >= theirs:
            return stability, [(members, left[members])]
        return theirs, [cluster for _, clusters in below for cluster in clusters]

    for label, (members, left) in enumerate(follow(np.arange(len(core)), 0, np.unique(reach)[::-1])[1]):
        labels[members] = label
        probability[members] = np.isinf(left) if np.isinf(left.max()) else left / left.max()
    return labels, probability


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize(("make", "d", "k"), [(blobs, 2, 1), (blobs, 9, 7), (lattice, 2, 12), (lattice, 3, 899)])
def test_knn_distance_is_the_kth_other_row(con, metric, make, d, k):
    x = make(900, d)
    load(con, x)
    found = column(con, f"SELECT knn_distance FROM knn_distance('t', {k}, metric := '{metric}', scale := 'zscore')")
    assert found == pytest.approx(np.sort(cdist(zscore(x), zscore(x), SCIPY[metric]))[:, k], abs=1e-12)


def test_gower_mixes_numbers_and_categories(con):
    load(con, [0, 1, 2, 0, 1, 10], job=list("aaabbb"))
    mixed = "features := ['x0', 'job'], metric := 'gower'"
    found = column(con, f"SELECT knn_distance FROM knn_distance('t', 1, {mixed})")
    assert found == pytest.approx([0.05] * 5 + [0.45])
    assert column(con, f"SELECT cluster FROM dbscan('t', 0.06, 2, {mixed})") == [2, 2, 2, 1, 1, None]
    assert column(con, f"SELECT cluster FROM hdbscan('t', 2, {mixed})") == [1, 1, 1, 2, 2, 2]


def test_a_row_is_core_exactly_when_its_knn_distance_is_within_eps(con):
    load(con, lattice(600, 3))
    distances = np.array(column(con, "SELECT knn_distance FROM knn_distance('t', 4)"))
    for eps in np.unique(distances)[1::4]:
        assert np.array_equal(fitted(con, f"dbscan('t', {eps:.17e}, 5)", "role")[1] == "core", distances <= eps)


@pytest.mark.parametrize(
    ("x", "eps", "min_points"),
    [
        (make_moons(2000, noise=0.08, random_state=0)[0], 0.06, 6),
        (blobs(30_000, 2), 0.05, 5),
        (blobs(5000, 8), 1.5, 16),
        (blobs(4000, 3), 2.5, 700),
        (blobs(20_000, 1), 0.002, 1),
        *((np.round(blobs(3000, 3), 1), eps, 4) for eps in (0.1, 0.3, 0.5)),  # Rounding decides at eps.
        *((load_iris().data, eps, 5) for eps in (0.3, 0.4, 0.5, 0.7)),
    ],
)
def test_dbscan_matches_scikit_learn(con, x, eps, min_points):
    load(con, x)
    labels, roles = fitted(con, f"dbscan('t', {eps}, {min_points}, scale := 'none')", "role")
    theirs = DBSCAN(eps, min_samples=min_points).fit(x)
    core = theirs.core_sample_indices_
    assert np.array_equal(np.flatnonzero(roles == "core"), core)
    assert same_partition(labels[core], theirs.labels_[core])
    assert np.array_equal(roles == "noise", theirs.labels_ < 0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("d", "eps", "min_points"), [(2, 1, 14), (2, 2, 40), (3, 1, 5), (4, 2, 6), (2, 99, 5)])
def test_dbscan_follows_its_definition_on_ties(con, metric, d, eps, min_points):
    x = lattice(1500, d, seed=d)
    load(con, x)
    labels, roles = fitted(con, f"dbscan('t', {eps}, {min_points}, scale := 'none', metric := '{metric}')", "role")
    expected, expected_roles = dbscan_by_definition(x, cdist(x, x, SCIPY[metric]), eps, min_points)
    assert same_clusters(labels, expected) and np.array_equal(roles, expected_roles)


def test_dbscan_by_cosine(con):
    x = blobs(800, 3)
    load(con, x)
    labels, _ = fitted(con, "dbscan('t', 0.001, scale := 'none', metric := 'cosine')", "role")
    assert same_clusters(labels, dbscan_by_definition(x, cdist(x, x, "cosine"), 0.001, 5)[0])


@pytest.mark.parametrize(("border", "cluster"), [(0, 1), (0.5, 2)])
def test_a_border_row_joins_the_nearest_core_row_or_the_lower(con, border, cluster):
    load(con, [7, 7, 7, 4, border, -4, -7, -7, -7])
    query = "SELECT cluster, cluster_role FROM dbscan('t', 4.5, 4, scale := 'none') WHERE abs(x0) < 1"
    assert rows(con, query) == [(cluster, "border")]


def test_a_large_offset_loses_no_digits(con):
    load(con, 1.7e9 + np.array([0, 1, 10, 11]))
    assert column(con, "SELECT cluster FROM dbscan('t', 1.5, 2, scale := 'none')") == [1, 1, 2, 2]


def test_the_chosen_eps_marks_noise_and_can_be_passed_back(con):
    rng = np.random.default_rng(0)
    load(con, np.r_[rng.normal(0, 0.3, (500, 2)), rng.normal(8, 0.3, (500, 2)), rng.uniform(-10, 20, (30, 2))])
    model = one(con, "FROM dbscan('t', output := 'model')")
    assert model["k"] == 2 and 20 <= model["n_noise"] <= 35
    assert rows(con, "FROM dbscan('t')") == rows(con, f"FROM dbscan('t', {model['eps']:.17e})")


def test_the_knee_takes_in_distances_that_scaling_rounded_apart(con):
    load(con, np.r_[np.arange(200), 1000])
    assert rows(con, "SELECT k, n_noise FROM dbscan('t', min_points := 3, output := 'model')") == [(1, 1)]


def test_equal_rows_are_quick(con):
    load(con, np.full(100_000, 15.0))
    assert rows(con, "SELECT DISTINCT cluster, cluster_role FROM dbscan('t', 0.1)") == [(1, "core")]
    assert rows(con, "SELECT DISTINCT knn_distance FROM knn_distance('t', 50000)") == [(0,)]
    model = one(con, "FROM dbscan('t', output := 'model')")
    assert (model["k"], model["eps"]) == (1, 0) and "no knee" in model["note"]
    model = one(con, "FROM hdbscan('t', 5, output := 'model')")
    assert (model["k"], model["n_noise"]) == (0, 100_000) and "never split" in model["note"]


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize(("d", "least", "min_points"), [(3, 5, 1), (3, 25, 2), (6, 8, 1)])
def test_hdbscan_matches_scikit_learn_where_nothing_ties(con, metric, d, least, min_points):
    x = blobs(1200, d)
    load(con, x)
    call = f"hdbscan('t', {least}, min_points := {min_points}, metric := '{metric}', scale := 'zscore')"
    labels, probability = fitted(con, call, "probability")
    theirs = HDBSCAN(least, min_points, metric=metric, copy=True).fit(zscore(x))
    assert same_clusters(labels, theirs.labels_)
    assert probability == pytest.approx(theirs.probabilities_, abs=1e-7)


@pytest.mark.parametrize(("d", "least"), [(2, 15), (2, 60), (5, 10)])
def test_hdbscan_matches_scikit_learn_up_to_ties(con, d, least):
    x = blobs(3000, d)
    load(con, x)
    labels, theirs = fitted(con, f"hdbscan('t', {least})", "probability")[0], HDBSCAN(least, copy=True).fit(zscore(x))
    assert labels.max() == theirs.labels_.max() + 1 and adjusted_rand_score(labels, theirs.labels_) > 0.995


@pytest.mark.parametrize(("least", "min_points"), [(2, 1), (3, 6), (5, 5), (12, 3), (20, 20)])
@pytest.mark.parametrize("x", [lattice(250, 1), lattice(300, 2), lattice(200, 3), blobs(45, 2)], ids=len)
def test_hdbscan_follows_its_definition_on_ties(con, x, least, min_points):
    load(con, x)
    call = f"hdbscan('t', {least}, min_points := {min_points}, scale := 'none')"
    labels, probability = fitted(con, call, "probability")
    expected, expected_probability = hdbscan_by_definition(cdist(x, x), least, min_points)
    assert same_clusters(labels, expected) and probability == pytest.approx(expected_probability)


def test_rounding_does_not_part_hdbscans_ties(con):
    x = lattice(400, 3)
    load(con, x)
    load(con, x / 10 + 0.7, "u")
    whole, tenths = (column(con, f"SELECT cluster FROM hdbscan('{t}', 4, scale := 'none')") for t in "tu")
    assert whole == tenths


@pytest.mark.parametrize("call", ["dbscan('t', 0.03, 6)", "dbscan('t')", "hdbscan('t', 10)", "knn_distance('t', 9)"])
def test_row_order_and_threads_change_nothing(con, call):
    x, results = np.round(blobs(40_000, 2), 1), []
    for threads in (1, 8):
        con.execute(f"SET threads = {threads}")
        order = np.random.default_rng(threads).permutation(len(x))
        load(con, x[order], id=order)
        results.append(frame(con, f"FROM {call} ORDER BY id"))
    assert results[0].equals(results[1])


@pytest.mark.parametrize("call", ["dbscan('t', 0.1, 2, ['x0']", "hdbscan('t', 2, ['x0']"])
def test_centers_and_numbering(con, call):
    load(con, [50, 51, 10, 11, 12, np.nan], pay=[1, 1, 9, 9, 9, 9])
    assert rows(con, f"FROM {call}, output := 'centers')") == [(1, 3, "x0", 11, 1), (2, 2, "x0", 50.5, 1)]
    assert column(con, f"SELECT band FROM {call}, order_by := 'pay', name := 'band')") == [1, 1, 2, 2, 2, None]
    assert rows(con, f"SELECT k, n, n_skipped, n_noise, note FROM {call}, output := 'model')") == [(2, 5, 1, 0, None)]


def test_all_noise_is_a_result(con):
    load(con, [1, 2, 3])
    assert rows(con, "SELECT DISTINCT cluster, cluster_role FROM dbscan('t', 0.1)") == [(None, "noise")]
    assert rows(con, "FROM dbscan('t', 0.1, output := 'centers')") == []
    assert "Raise eps" in one(con, "FROM dbscan('t', 0.1, output := 'model')")["note"]


def test_too_few_rows(con):
    load(con, [1, 2, 3, 1, 2, 3, 4, 5, 6], g=[0] * 3 + [1] * 6)
    refused(con, "FROM knn_distance('t', 9)", "k = 9", "10 rows", "9 rows")
    refused(con, "FROM dbscan('t', min_points := 12)", "eps", "12 rows", "9 rows")
    refused(con, "FROM hdbscan('t', 12)", "min_points", "12 rows", "9 rows")
    notes = column(con, "SELECT note FROM dbscan('t', per := 'g', output := 'model') ORDER BY g")
    assert "3 rows" in notes[0] and notes[1] is None


def test_limits_are_checked_at_bind_time(con):
    load(con, [1, 2, 3])
    refused(con, "DESCRIBE FROM dbscan('t', min_points := 200000)", "100,000", "Give eps")
    refused(con, "DESCRIBE FROM hdbscan('t', 200000)", "100,000", "min_points :=")
