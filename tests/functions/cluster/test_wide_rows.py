"""The searches that take over from the k-d tree when rows are wide."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import DBSCAN
from support import column, frame, load, records, same_partition

from duckclust.core.cluster import wide, wide_dbscan
from duckclust.core.cluster.hierarchy import wide_ward
from duckclust.core.cluster.hierarchy.agglomerate import agglomerate
from duckclust.core.cluster.medoids import fit as medoids
from duckclust.core.kernels import pairwise
from duckclust.core.kernels.distance import EUCLIDEAN, METRICS
from duckclust.core.kernels.kdtree import Tree

SHAPES = {
    "blobs": lambda rng, g: (
        rng.normal(size=(5, 43))[g] + rng.uniform(0.1, 1, (len(g), 1)) * rng.normal(size=(len(g), 43))
    ),
    "flags": lambda rng, g: 1.0 * (rng.random((len(g), 32)) < 0.08),
    "finer than the screen": lambda rng, g: 1e9 * g[:, None] + rng.integers(4, size=(len(g), 30)),
    "an outlier": lambda rng, g: np.vstack([np.full(24, 1e60), rng.integers(3, size=(len(g) - 1, 24))]),
}


@pytest.fixture(params=SHAPES)
def between(request, con, monkeypatch):
    """The distances between the rows of `t`, which has duplicates and takes several tiles."""
    monkeypatch.setattr(wide, "_TILE", 96)
    rng = np.random.default_rng(0)
    x = SHAPES[request.param](rng, rng.integers(5, size=600))
    x = np.vstack([x, x[5::15], x[5::30]])
    load(con, x)
    return cdist(x, x)


@pytest.mark.parametrize("k", [1, 7, 400])
def test_knn_distance(con, between, k):
    found = column(con, f"SELECT knn_distance FROM knn_distance('t', {k}, scale := 'none')")
    np.testing.assert_allclose(found, np.sort(between)[:, k], rtol=1e-14)


@pytest.mark.parametrize(("share", "noted"), [(0.1, 8), (0.6, 8), (0.4, 7)])
def test_dbscan(con, between, monkeypatch, share, noted):
    monkeypatch.setattr(wide_dbscan, "MOST_NOTED", noted)
    eps = np.quantile(np.sort(between)[:, 7], share) * (1 + 1e-12)
    theirs = DBSCAN(eps, min_samples=8, metric="precomputed").fit(between)
    ours, core = frame(con, f"FROM dbscan('t', {eps}, 8, scale := 'none')"), theirs.core_sample_indices_
    assert np.flatnonzero(ours.cluster_role == "core").tolist() == core.tolist()
    assert same_partition(ours.cluster[core], theirs.labels_[core])
    assert (ours.cluster.isna() == (theirs.labels_ < 0)).all()
    for i in np.flatnonzero(ours.cluster_role == "border"):
        assert between[i, core[ours.cluster[core] == ours.cluster[i]]].min() == between[i, core].min()


def test_the_spanning_tree_gives_what_the_k_d_tree_does(con, between, monkeypatch):
    calls = "hdbscan('t', 9", "dbscan('t'", "hclust('t', 6, linkage := 'single'"
    results = [[column(con, f"SELECT cluster FROM {call}, scale := 'none')") for call in calls]]
    monkeypatch.setattr(wide, "LEAST_COLUMNS", 99)
    assert results[0] == [column(con, f"SELECT cluster FROM {call}, scale := 'none')") for call in calls]


@pytest.mark.parametrize("listed", [1, 16])
def test_wards_linkage_gives_what_the_k_d_tree_does(con, between, monkeypatch, listed):
    monkeypatch.setattr(wide_ward, "LISTED", listed)
    con.execute("CREATE TABLE u AS SELECT *, 1 + hash(rowid) % 100000 / 1e3 AS w FROM t")
    query = "SELECT height FROM hclust('u', scale := 'none', weights := 'w', output := 'merges')"
    heights = column(con, query)
    monkeypatch.setattr(wide, "LEAST_COLUMNS", 99)
    np.testing.assert_allclose(heights, column(con, query), rtol=1e-6)


def test_each_of_wards_merges_is_a_cheapest_one_among_ties():
    x = np.unique(SHAPES["flags"](np.random.default_rng(0), np.zeros(250)), axis=0)
    joins, mass = agglomerate(x, np.ones(len(x)), "ward", EUCLIDEAN), np.ones(len(x))
    for (kept, gone), height in zip(joins.pairs, joins.height, strict=True):
        costs = cdist(x, x, "sqeuclidean") / np.add.outer(0.5 / mass, 0.5 / mass) + np.diag(np.full(len(x), np.inf))
        assert (costs[kept, gone], np.nanmin(costs)) == pytest.approx((height**2, height**2), rel=1e-9)
        x[kept] = np.average(x[[kept, gone]], axis=0, weights=mass[[kept, gone]])
        mass[kept], x[gone] = mass[kept] + mass[gone], np.nan


@pytest.mark.parametrize("linkage", ["complete", "average", "weighted", "centroid", "median"])
def test_the_other_linkages_give_scipys_heights(linkage):
    x = SHAPES["blobs"](np.random.default_rng(0), np.arange(301) % 5)
    found = agglomerate(x, np.ones(len(x)), linkage, EUCLIDEAN)
    np.testing.assert_allclose(found.height, hierarchy.linkage(x, linkage)[:, 2], rtol=1e-12)


@pytest.mark.parametrize("linkage", ["centroid", "median"])
def test_the_matrix_breaks_ties_as_the_k_d_tree_does(linkage, monkeypatch):
    rng = np.random.default_rng(0)
    x = np.unique(np.pad(1.0 * rng.integers(5, size=(200, 4)), ((0, 0), (0, 28))), axis=0)
    mass = 1.0 * rng.integers(1, 3, len(x))
    found = agglomerate(x, mass, linkage, EUCLIDEAN)
    monkeypatch.setattr(wide, "LEAST_COLUMNS", 99)
    assert found.pairs.tolist() == agglomerate(x, mass, linkage, EUCLIDEAN).pairs.tolist()


@pytest.mark.parametrize("n", [1, 2, 8, 9, 131, 264])
@pytest.mark.parametrize("name", ["sqeuclidean", "cityblock"])
def test_tables_of_all_pairs(n, name):
    x, l1 = 1.0 * np.random.default_rng(n).integers(99, size=(n, 13)), name == "cityblock"
    assert (pairwise.condensed(x, l1)[: n * (n - 1) // 2] == pdist(x, name)).all()
    assert (pairwise.square(x, l1)[:, :n] == cdist(x, x, name)).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("shape", ["blobs", "flags"])
def test_room_for_a_table_changes_no_medoid(metric, shape):
    rng = np.random.default_rng(0)
    x, w = SHAPES[shape](rng, rng.integers(5, size=403)), rng.uniform(1, 3, 403)
    stored, computed = (medoids.fit(x, w, 7, METRICS[metric], 0, room) for room in (np.inf, 0))
    assert stored.loss == computed.loss and (stored.centers == computed.centers).all()


def test_row_order_and_threads_change_nothing(con, between):
    con.execute("CREATE TABLE u AS SELECT *, rowid AS id FROM t; CREATE TABLE v AS FROM u ORDER BY hash(id)")
    query = "FROM hdbscan('{}', 9, metric := 'cosine') ORDER BY id"
    assert records(con.execute("SET threads = 1"), query.format("u")) == records(
        con.execute("SET threads = 4"), query.format("v")
    )


def test_many_wide_rows_stay_in_the_tree_where_it_prunes(monkeypatch):
    monkeypatch.setattr(wide, "ALWAYS_UP_TO", 0)
    rng = np.random.default_rng(0)
    assert isinstance(wide.index(rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, 30)), EUCLIDEAN), Tree)
    assert isinstance(wide.index(rng.normal(size=(3000, 30)), EUCLIDEAN), wide.Wide)
