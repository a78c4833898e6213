import numpy as np
import pyarrow as pa
import pytest
from contract import assert_close
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from support import column, frame, load, one, records, rows, same_partition

CALL = "kmeans('t', {}, ['e'], metric := 'cosine'"


def embeddings(con, n, d, k, noise):
    """Synthetic directions of unequal spread, at lengths from a thousandth to a thousand."""
    rng = np.random.default_rng(d)
    topic = np.arange(n) % k
    x = rng.normal(size=(k, d))[topic] + noise * rng.uniform(0.3, 2, k)[topic, None] * rng.normal(size=(n, d))
    x *= 10 ** rng.uniform(-3, 3, (n, 1))
    load(con, np.zeros(n), e=pa.FixedSizeListArray.from_arrays(x.ravel(), d), w=rng.integers(1, 5, n))
    return x / np.linalg.norm(x, axis=1, keepdims=True), topic


@pytest.mark.parametrize(("n", "d", "k"), [(600, 3, 5), (9000, 48, 12), (9000, 128, 12)])
def test_the_result_is_a_fixed_point_of_spherical_lloyd(con, n, d, k):
    unit, _ = embeddings(con, n, d, k, 1.5)
    call = CALL.format(k) + ", weights := 'w'"
    found = frame(con, f"SELECT w, cluster, cluster_distance FROM {call})")
    centers = frame(con, f"FROM {call}, output := 'centers')").center.to_numpy().reshape(k, d)
    distances, labels, w = cdist(unit, centers, "cosine"), found.cluster.to_numpy() - 1, found.w.to_numpy()
    assert (labels == distances.argmin(axis=1)).all()
    np.testing.assert_allclose(found.cluster_distance, distances.min(axis=1), atol=1e-12)
    sums = np.array([w[labels == i] @ unit[labels == i] for i in range(k)])
    np.testing.assert_allclose(centers, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-12)
    inertia = one(con, f"FROM {call}, output := 'model')")["inertia"]
    assert inertia == pytest.approx(w @ distances.min(axis=1))
    theirs = KMeans(k, n_init=3, random_state=0).fit(unit, sample_weight=w).cluster_centers_
    assert inertia <= (1 + 1e-5) * w @ cdist(unit, theirs, "cosine").min(axis=1)


def test_topics_are_found_whatever_the_lengths(con):
    _, topic = embeddings(con, 1000, 32, 8, 0.3)
    assert same_partition(column(con, f"SELECT cluster FROM {CALL.format(8)})"), topic)


def test_a_stored_model_scores_exports_and_restarts(con):
    embeddings(con, 500, 4, 3, 1)
    con.execute(
        f"UPDATE t SET e = [0, 0, 0, 0] WHERE rowid < 2; CREATE TABLE fit AS FROM {CALL.format(3)}, output := 'model')"
    )
    own, [query] = records(con, f"FROM {CALL.format(3)})"), column(con, "SELECT model_sql(model, 't') FROM fit")
    assert records(con, "FROM assign('t', 'fit')") == own == records(con, "FROM kmeans('t', 3, start_from := 'fit')")
    assert_close(
        *([{k: row[k] for k in ("cluster", "cluster_distance")} for row in r] for r in (records(con, query), own))
    )


def test_opposite_rows_and_one_feature(con):
    load(con, [[1, 2], [-2, -4]])
    distances = column(con, "SELECT cluster_distance FROM kmeans('t', 1, metric := 'cosine')")
    assert sum(distances) == pytest.approx(2)
    load(con, [-3, -1, 2, 50])
    assert rows(con, "SELECT cluster, round(cluster_distance, 12) FROM kmeans('t', 2, metric := 'cosine')") == [
        (1, 0),
        (1, 0),
        (2, 0),
        (2, 0),
    ]
