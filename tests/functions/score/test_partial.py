import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances
from support import frame, load, records, refused, rows


@pytest.fixture
def holed(con):
    """Complete training rows in `t`. In `u`, a third of the values are missing."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(900, 4)) + 3 * rng.normal(size=(3, 4))[np.arange(900) % 3]
    load(con, x)
    holes = np.where(rng.random(x.shape) < 1 / 3, np.nan, x)
    load(con, holes, "u")
    return x, holes


def fitted(con, call):
    con.execute(f"CREATE OR REPLACE TABLE fit AS FROM {call}, output := 'model')")
    centers = frame(con, f"FROM {call}, output := 'centers')").center.to_numpy().reshape(3, -1)
    return centers, frame(con, "FROM assign('u', 'fit', partial := true)")


def test_distances_are_scikit_learns(con, holed):
    x, holes = holed
    centers, found = fitted(con, "kmeans('t', 3")
    distances = nan_euclidean_distances(holes / x.std(axis=0), centers / x.std(axis=0))
    some = ~np.isnan(holes).all(axis=1)
    assert (found.cluster[some] == distances[some].argmin(axis=1) + 1).all() and found.cluster[~some].isna().all()
    np.testing.assert_allclose(found.cluster_distance, distances.min(axis=1), atol=1e-6)
    complete = ~np.isnan(holes).any(axis=1)
    assert (found.cluster_note.isna() == complete).all()
    plain = frame(con, "FROM assign('u', 'fit')")
    assert found.drop(columns="cluster_note")[complete].astype(float).equals(plain[complete].astype(float))


@pytest.mark.parametrize(
    ("call", "metric"),
    [("kmedoids('t', 3, metric := 'gower'", "cityblock"), ("kmeans('t', 3, metric := 'cosine'", "cosine")],
)
def test_other_metrics_use_the_features_that_are_left(con, holed, call, metric):
    x, holes = holed
    centers, found = fitted(con, call)
    unit = np.ptp(x, axis=0) if metric == "cityblock" else 1
    for row, ours in zip(holes, found.itertuples(), strict=True):
        if (kept := ~np.isnan(row)).sum() > 1:
            [distances] = cdist((row / unit)[None, kept], (centers / unit)[:, kept], metric)
            distances /= kept.sum() if metric == "cityblock" else 1
            assert (ours.cluster, ours.cluster_distance) == (distances.argmin() + 1, pytest.approx(distances.min()))


def test_notes_say_what_each_row_lacks(con):
    con.execute("""CREATE TABLE old AS FROM (VALUES ('a', 1, 'x', 5), ('a', 2, 'x', 5), ('a', 8, 'y', 5),
                       ('a', 9, 'y', 5), ('b', 1, 'x', 5), ('b', 9, 'w', 5)) v(g, pay, title, flat);
                   CREATE TABLE new AS FROM (VALUES ('a', 9, 'y', 5), ('a', 9, 'z', 5), ('a', 1, 'w', 5),
                       ('a', 0, 'y', 5), ('a', 1, NULL, 5), ('a', NULL, 'z', 5), ('c', 1, 'x', 5), (NULL, 1, 'x', 5))
                       v(g, pay, title, flat);
                   CREATE TABLE fit AS
                   FROM kmeans('old', 2, ['ln(pay)', 'title', 'flat'], per := 'g', output := 'model')""")
    no_group = None, "no cluster: the model has no fit for this row's group"
    assert rows(con, "SELECT s, s_note FROM assign('new', 'fit', 's', partial := true)") == [
        (2, None),
        (2, "scored without title (unseen level)"),
        (1, "scored without title (unseen level)"),
        (2, "scored without ln(pay) (missing)"),
        (1, "scored without title (missing)"),
        (None, "no cluster: too little is left without ln(pay) (missing), title (unseen level)"),
        no_group,
        no_group,
    ]
    together = records(con, "FROM assign('new', 'fit', partial := true)")
    for i, row in enumerate(together):
        query = f"WITH one AS (FROM new LIMIT 1 OFFSET {i}) FROM assign('one', 'fit', partial := true)"
        assert records(con, query) == [row]
    assert "cluster_note" not in records(con, "FROM assign('new', 'fit')")[0]
    refused(con, "FROM assign('new', 'fit', partial := true, output := 'memberships')", "not its memberships")
