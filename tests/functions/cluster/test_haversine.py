import numpy as np
import pytest
import sqlglot
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances
from support import column, frame, load, one, refused, rows, same_partition

RADIUS = 6_371_008.8
PLACE = "['x0', 'x1'], metric := 'haversine'"


def metres(a, b=None):
    return RADIUS * haversine_distances(np.radians(a), None if b is None else np.radians(b))


@pytest.fixture
def towns(con):
    """Synthetic places: on the date line, around both poles, in a city and anywhere, with duplicates."""
    rng = np.random.default_rng(0)
    fiji = rng.normal([-17, 180], 0.05, (150, 2))
    poles = [np.column_stack([sign * (90 - rng.rayleigh(0.05, 150)), rng.uniform(-180, 180, 150)]) for sign in (1, -1)]
    x = np.vstack([fiji, *poles, rng.normal([37.5, 127], 0.05, (150, 2)), rng.uniform([-90, -180], [90, 180], (60, 2))])
    x[:, 1] = (x[:, 1] + 180) % 360 - 180
    x = np.vstack([x, x[::20]])
    load(con, x, id=np.arange(len(x)), w=rng.integers(1, 4, len(x)))
    return x


def test_distances_and_neighbours(con, towns):
    expected = metres(towns)
    found = frame(con, f"FROM distances('t', 'id', {PLACE})")
    np.testing.assert_allclose(found.distance, expected[found.id_a, found.id_b], rtol=1e-9, atol=1e-6)
    found = column(con, f"SELECT knn_distance FROM knn_distance('t', 4, {PLACE})")
    np.testing.assert_allclose(found, np.sort(expected)[:, 4], rtol=1e-9, atol=1e-6)


def test_one_place_under_two_names_and_the_shortest_and_longest_ways(con):
    def apart(a, b):
        load(con, [a, b], id=[1, 2])
        return one(con, f"FROM distances('t', 'id', {PLACE})")["distance"]

    assert apart([90, 10], [90, -135]) == apart([12, 180], [12, -180]) == apart([5, 350], [5, -10]) == 0
    assert apart([0, 179.9999999], [0, -179.9999999]) == pytest.approx(RADIUS * np.radians(2e-7), rel=1e-6)
    assert apart([30, 40], [-30, -140]) == pytest.approx(np.pi * RADIUS, abs=0.5)


@pytest.mark.parametrize("eps", [1500, 4000, 2e6, 1.9e7, 1e9])
def test_dbscan_has_scikit_learns_core_points(con, towns, eps):
    theirs = DBSCAN(eps=min(eps / RADIUS, 4), min_samples=6, metric="precomputed").fit(metres(towns) / RADIUS)
    found, core = frame(con, f"FROM dbscan('t', {eps}, 6, {PLACE})"), theirs.core_sample_indices_
    assert np.flatnonzero(found.cluster_role == "core").tolist() == core.tolist()
    assert same_partition(found.cluster[core], theirs.labels_[core])
    assert (found.cluster.isna() == (theirs.labels_ < 0)).all()


def test_a_row_is_core_from_exactly_its_knn_distance(con, towns):
    radii = np.array(column(con, f"SELECT knn_distance FROM knn_distance('t', 5, {PLACE})"))
    for eps in (edge for radius in radii[::70] for edge in (radius, np.nextafter(radius, 0))):
        core = column(con, f"SELECT cluster_role = 'core' FROM dbscan('t', {eps:.17e}, 6, {PLACE})")
        assert core == (radii <= eps).tolist()


def test_centres_lie_among_their_rows(con, towns):
    centers = frame(con, f"FROM dbscan('t', 2e4, 20, {PLACE}, output := 'centers')").center.to_numpy().reshape(-1, 2)
    assert np.diag(metres(centers, [[-90, 0], [-17, 180], [37.5, 127], [90, 0]])).max() < 2000
    assert one(con, f"FROM dbscan('t', features := {PLACE}, output := 'model')")["k"] == 4
    assert rows(con, f"FROM dbscan('t', 1e-3, 20, {PLACE}, output := 'centers')") == []


def test_hdbscan_matches_scikit_learn(con, towns):
    theirs = HDBSCAN(30, metric="precomputed", copy=True).fit(metres(towns)).labels_
    assert (
        adjusted_rand_score(column(con, f"SELECT coalesce(cluster, 0) FROM hdbscan('t', 30, {PLACE})"), theirs) > 0.98
    )


@pytest.mark.parametrize("k", [1, 2, 6])
def test_no_swap_shortens_the_arcs_to_the_medoids(con, towns, k):
    call, between = f"kmedoids('t', {k}, {PLACE}, weights := 'w'", metres(towns)
    medoids = frame(con, f"FROM {call}, output := 'centers')").center.to_numpy().reshape(k, 2)
    to_medoids, w = metres(towns, medoids), frame(con, "FROM t").w.to_numpy()
    loss = one(con, f"FROM {call}, output := 'model')")["loss"]
    assert loss == pytest.approx(w @ to_medoids.min(axis=1), rel=1e-12)
    for gone in range(k):
        others = np.delete(to_medoids, gone, axis=1).min(axis=1, initial=np.inf)
        assert (w @ np.minimum(between, others[:, None])).min() >= loss * (1 - 1e-9)


def test_a_stored_model_scores_and_exports(con, towns):
    con.execute(f"CREATE TABLE fit AS FROM kmedoids('t', 4, {PLACE}, output := 'model')")
    own = frame(con, f"FROM kmedoids('t', 4, {PLACE})")
    con.execute("INSERT INTO t VALUES (91, 0, -1, 1), (0, -200, -2, 1), (NULL, 0, -3, 1)")
    [query] = column(con, "SELECT model_sql(model, 't') FROM fit")
    for source in query, "FROM assign('t', 'fit')", "FROM assign('t', 'fit', partial := true)":
        found = frame(con, source)
        assert (found.cluster[:-3] == own.cluster).all()
        np.testing.assert_allclose(found.cluster_distance[:-3], own.cluster_distance, atol=1e-6)
        assert found[["cluster", "cluster_distance"]][-3:].isna().all(axis=None)
    for dialect in "postgres", "spark", "bigquery", "snowflake":
        assert sqlglot.parse_one(column(con, f"SELECT model_sql(model, 't', '{dialect}') FROM fit")[0], read=dialect)


def test_what_is_not_a_place_is_refused(con, towns):
    con.execute("CREATE TABLE near AS SELECT 2.35 AS Lon, 48.86 AS home_lat")
    refused(
        con, "FROM dbscan('near', 9, 1, ['lon', 'home_lat'], 'haversine')", "latitude and then", "'Lon', 'home_lat'"
    )
    refused(con, "FROM dbscan('t', 9, 1, ['x1', 'x0'], 'haversine')", "'x1' has -17", "-90 to 90")
    refused(con, "FROM dbscan('t', 9, 1, ['x0', 'x1', 'w'], 'haversine')", "two numbers")
    refused(con, f"FROM dbscan('t', 9, 1, {PLACE}, scale := 'zscore')", "metres")
    refused(con, f"FROM hclust('t', 2, {PLACE})", "metric must be")
