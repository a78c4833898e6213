"""k-means with many levels or many columns, where the search runs in fewer columns."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from support import frame, load, one, records, refused, same_partition, zscore

from duckclust.core.cluster.kmeans import narrow, polish, relabel, search
from duckclust.core.data import block


@pytest.fixture(autouse=True)
def small_tables_count(monkeypatch):
    monkeypatch.setattr(narrow, "_LEAST_CELLS", 0)
    monkeypatch.setattr(narrow, "_LEAST_ROWS", 0)


def assert_lloyd_has_ended(con, call, z, w, k, slack):
    """No worse than scikit-learn's best of five starts, and each row is at the nearest of the clusters' means."""
    found = frame(con, f"SELECT cluster, cluster_distance FROM {call})")
    labels = found.cluster.to_numpy() - 1
    distances = cdist(z, [np.average(z[labels == i], axis=0, weights=w[labels == i]) for i in range(k)])
    np.testing.assert_allclose(found.cluster_distance, distances[np.arange(len(z)), labels], atol=1e-7)
    np.testing.assert_allclose(found.cluster_distance, distances.min(axis=1), atol=1e-7)
    inertia = one(con, f"FROM {call}, output := 'model')")["inertia"]
    assert inertia == pytest.approx(w @ found.cluster_distance**2)
    assert inertia <= slack * KMeans(k, n_init=5, random_state=0).fit(z, sample_weight=w).inertia_


def titles(con, numbers, skew, n=3000):
    rng, odds = np.random.default_rng(numbers), 1 / np.arange(1, 61) ** skew
    x, title, w = rng.normal(size=(n, 3)), rng.choice(60, n, p=odds / odds.sum()), rng.integers(1, 4, n)
    names = load(con, x, title=title, one=np.zeros(n), w=w, id=np.arange(n))[:numbers]
    z = np.hstack([zscore(x, w)[:, :numbers], np.eye(60)[title] * 0.5**0.5])
    return f"{['title', *names, 'one']}, categorical := ['title', 'one'], weights := 'w'", z, w


@pytest.mark.parametrize(("numbers", "skew", "k"), [(3, 1, 6), (3, 0, 4), (1, 1, 8), (1, 0, 12), (0, 1, 5)])
def test_a_category_of_many_levels(con, numbers, skew, k):
    features, z, w = titles(con, numbers, skew)
    assert_lloyd_has_ended(con, f"kmeans('t', {k}, {features}", z, w, k, 1.002)


def test_rare_levels_get_centres_where_the_numbers_hardly_vary(con):
    rng = np.random.default_rng(0)
    x, title = rng.normal(0, 0.01, 3000), rng.integers(200, size=3000)
    load(con, x, title=title)
    call = "kmeans('t', 5, ['x0', 'title'], scale := 'none', categorical := ['title']"
    assert_lloyd_has_ended(con, call, np.column_stack([x, np.eye(200)[title] * 0.5**0.5]), np.ones(3000), 5, 1)


def test_codes_restart_refuse_and_ignore_the_order(con, monkeypatch):
    features = titles(con, 2, 1)[0]
    query = f"SELECT id, cluster, cluster_distance FROM kmeans('{{}}', 5, {features}{{}}) ORDER BY id"
    con.execute(f"""CREATE TABLE fit AS FROM kmeans('t', 5, {features}, output := 'model');
                    CREATE TABLE u AS FROM t ORDER BY hash(id)""")
    expected = records(con, query.format("t", ""))
    monkeypatch.setattr(block, "MOST_ROWS", 200)
    assert records(con, query.format("u", "")) == records(con, query.format("u", ", start_from := 'fit'")) == expected
    refused(con, "FROM kmeans('t', 70, ['title'], categorical := ['title'])", "60 distinct rows")


def vectors(con, noise, n=2500, d=96, k=12):
    rng = np.random.default_rng(1)
    topic, w = rng.integers(k, size=n), rng.integers(1, 4, n)
    x = 1e4 + (rng.normal(size=(k, d))[topic] + noise * rng.normal(size=(n, d))) / np.arange(1, d + 1) ** 0.3
    load(con, x, w=w)
    return x, w, topic


def test_many_columns(con, monkeypatch):
    x, w, _ = vectors(con, 3)
    call, screened, renew = "kmeans('t', 12, scale := 'none', weights := 'w'", [], relabel.by_screen
    assert_lloyd_has_ended(con, call, x, w, 12, 1.002)
    monkeypatch.setattr(relabel, "by_screen", lambda *args: screened.append(renew(*args)))
    expected = records(con, f"FROM {call}, output := 'model')")
    monkeypatch.setattr(polish, "_WIDE", 999)
    assert screened and records(con, f"FROM {call}, output := 'model')") == expected


def test_rivals_that_share_the_blocks_change_no_bit(con):
    """On several threads they take each other's memory of a block."""
    vectors(con, 6, n=7000, d=64)
    query = "FROM kmeans('t', 30, max_iter := 30, weights := 'w', output := 'model')"
    assert records(con.execute("SET threads = 4"), query) == records(con.execute("SET threads = 1"), query)


@pytest.mark.parametrize("far", [1e6, 1e13])
def test_an_outlier_costs_wide_rows_no_cluster(con, far):
    *_, topic = vectors(con, 0.5)
    con.execute(f"UPDATE t SET x5 = {far} WHERE rowid = 0")
    topic[0] = -1
    assert same_partition(frame(con, "FROM kmeans('t', 13, scale := 'none', weights := 'w')").cluster, topic)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_bounds_in_the_search_change_no_centre(con, monkeypatch, metric):
    vectors(con, 3, n=1200, d=96)
    query = f"FROM kmeans('t', 12, starts := 3, metric := '{metric}', scale := 'zscore', output := 'centers')"
    plain = records(con, query)
    monkeypatch.setattr(search, "_WORTH_BOUNDS", 0)
    assert records(con, query) == plain


def test_many_clusters_are_all_found_from_few_starts(con):
    rng = np.random.default_rng(0)
    truth = np.arange(6000) % 120
    load(con, np.column_stack(divmod(truth, 12)) + 0.09 * rng.normal(size=(6000, 2)))
    assert same_partition(frame(con, "FROM kmeans('t', 120, scale := 'none')").cluster, truth)
