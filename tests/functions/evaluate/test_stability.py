import numpy as np
import pyarrow as pa
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from support import column, frame, load, refused, rows, zscore

from duckclust.core.metrics.stability import draws

STUDY = "['education', 'experience', 'tenure', 'sex', 'regular']"


def best_matches(old, new, w):
    return [
        max(w[(old == a) & (new == b)].sum() / w[(old == a) | (new == b)].sum() for b in np.unique(new))
        for a in np.unique(old)
    ]


def test_matches_a_scikit_learn_bootstrap_on_the_same_draws(con):
    x = make_blobs(200, 2, centers=[[0, 0], [4, 0], [1, 4]], cluster_std=1.2, random_state=0)[0]
    x, w = x[np.argsort(x[:, 0])], np.random.default_rng(0).uniform(0.5, 2, 200)
    load(con, x, w=w)
    old, scores = np.array(column(con, "SELECT cluster FROM kmeans('t', 3, weights := 'w')")), []
    for b in range(6):
        times = draws(200, 0, b)
        kept, weight = times > 0, (w * times)[times > 0]
        new = KMeans(3, n_init=30, tol=0, random_state=0).fit(zscore(x[kept], weight), sample_weight=weight).labels_
        scores.append(best_matches(old[kept], new, w[kept]))
    found = frame(con, "FROM stability('t', 3, weights := 'w', resamples := 6)")
    assert found.jaccard.tolist() == pytest.approx(np.mean(scores, axis=0), rel=1e-9)
    assert found.jaccard.max() < 1
    assert found.n.tolist() == np.bincount(old)[1:].tolist()


def test_the_copies_in_a_unit_are_drawn_together(con):
    load(con, np.random.default_rng(2).normal(size=(80, 3)))
    con.execute("CREATE TABLE people AS SELECT *, row_number() OVER () AS person FROM t")
    con.execute("CREATE TABLE panel AS SELECT people.* FROM people, range(16)")
    once = column(con, "SELECT jaccard FROM stability('people', 3, unit := 'person', resamples := 20)")
    together = column(con, "SELECT jaccard FROM stability('panel', 3, unit := 'person', resamples := 20)")
    apart = column(con, "WITH p AS (SELECT * EXCLUDE (person) FROM panel) SELECT jaccard FROM stability('p', 3)")
    assert together == pytest.approx(once, abs=0.03) and np.mean(apart) > np.mean(together) + 0.1


def test_draws_are_a_bootstrap():
    times = np.array([draws(5000, 3, b) for b in range(20)])
    assert (times.sum(axis=1) == 5000).all()
    assert (times == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)
    assert np.abs(np.corrcoef(times) - np.eye(20)).max() < 0.06


def test_a_real_cluster_holds_and_a_round_cloud_cut_in_two_does_not(con):
    x = np.random.default_rng(1).normal(size=(600, 5))
    x[:100] += 30
    load(con, x)
    found = frame(con, "FROM stability('t', 3, resamples := 30) ORDER BY n")
    assert (found.n[0], found.jaccard[0], found.dissolved[0]) == (100, 1, 0)
    assert (found.jaccard[1:] < 0.8).all()
    assert (found.dissolved[1:] > 0).all()


def test_with_a_target_every_resample_is_the_whole_study(wages):
    def study(source, seed):
        axes = f"WITH axes AS (FROM lda('{source}', 'wage', {STUDY}, bins := 3))"
        call = f"kmeans('axes', 3, ['ld1', 'ld2'], scale := 'none', order_by := 'wage', seed := {seed})"
        return np.array(column(wages, f"{axes} SELECT cluster FROM {call}"))

    # The order that rows are drawn from. A category sorts by its first level's indicator.
    wages.execute("CREATE TABLE sorted AS FROM wages ORDER BY education, experience, tenure, sex DESC, regular, wage")
    old, table, scores = study("sorted", 0), wages.sql("FROM sorted").to_arrow_table(), []
    for b in range(3):
        picks = np.repeat(np.arange(2000), draws(2000, 0, b))
        wages.register("resample", table.take(pa.array(picks)))
        kept, first = np.unique(picks, return_index=True)
        scores.append(best_matches(old[kept], study("resample", b + 1)[first], np.ones(len(kept))))
    found = frame(wages, f"FROM stability('wages', 3, {STUDY}, 3, target := 'wage', bins := 3, order_by := 'wage')")
    assert found.n.tolist() == np.bincount(old)[1:].tolist()
    assert found.jaccard.tolist() == pytest.approx(np.mean(scores, axis=0), abs=1e-9)


def test_the_target_is_no_default_feature_even_when_it_orders_the_clusters(wages):
    wages.execute("CREATE TABLE t AS SELECT wage, education, experience, tenure FROM wages")
    call = "FROM stability('t', 3, {}, 2, target := 'wage', bins := 3, order_by := 'wage')"
    assert rows(wages, call.format("NULL")) == rows(wages, call.format("['education', 'experience', 'tenure']"))


@pytest.mark.parametrize("options", ["", ", target := 'wage', bins := 3", ", target := 'sex', components := 1"])
def test_resamples_ignore_row_order_and_the_weights_scale(wages, options):
    wages.execute("CREATE TABLE a AS SELECT *, 1 + id % 3 AS w FROM wages")
    wages.execute("CREATE TABLE b AS SELECT * REPLACE (w * 0.037 AS w) FROM a ORDER BY hash(id)")
    call = f"3, ['education', 'experience', 'regular'], 5, weights := 'w'{options}"
    a, b = (frame(wages, f"SELECT n, jaccard FROM stability('{t}', {call})") for t in "ab")
    np.testing.assert_allclose(a, b, rtol=1e-12)


def test_resamples_that_cannot_be_fitted_are_counted_and_explained(con):
    load(con, [0] * 10 + [5] * 10 + [100])
    found = frame(con, "FROM stability('t', 3, resamples := 40)")
    assert found.jaccard.tolist() == [1, 1, 1]
    assert f"{40 - found.resamples[0]} of 40 resamples could not be fitted" in found.note[0]
    assert "2 distinct rows" in found.note[0]


def test_refusals(wages):
    refused(wages, "FROM stability('wages', 3, ['education'], bins := 3)", "bins", "no target")
    refused(
        wages, "FROM stability('wages', 3, ['education', 'wage'], target := 'wage', bins := 3)", "also be a feature"
    )
    refused(wages, "FROM stability('wages', 3, ['sex'])", "2 distinct rows", "k is 3")


@pytest.mark.parametrize("method", ["kmeans", "fuzzy_cmeans", "kmedoids"])
def test_clusters_are_those_of_the_methods_own_function(wages, method):
    call = "'wages', 4, ['education', 'experience', 'sex'], order_by := 'wage', seed := 5"
    own = rows(wages, f"SELECT cluster, count(*) FROM {method}({call}) GROUP BY ALL ORDER BY ALL")
    found = rows(wages, f"SELECT cluster, n, jaccard FROM stability({call}, resamples := 3, method := '{method}')")
    assert [row[:2] for row in found] == own
    assert all(0.4 < row[2] <= 1 for row in found)
