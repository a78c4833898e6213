import json

import numpy as np
import pytest
from skfuzzy import cmeans
from sklearn.datasets import make_blobs
from support import column, frame, load, one, refused, rows, zscore


def shares(con, call):
    return np.array(column(con, f"SELECT cluster_membership FROM fuzzy_cmeans({call})"))


@pytest.mark.parametrize(("n", "k", "m"), [(300, 3, 2), (300, 4, 1.5), (300, 3, 3), (300, 5, 1.3), (9000, 4, 2.2)])
def test_matches_scikit_fuzzy(con, n, k, m):
    x = make_blobs(n, 3, centers=k, cluster_std=1.5, random_state=k)[0].round(1)
    load(con, x)
    fits = [cmeans(zscore(x).T, k, m, 1e-10, 2000, seed=seed) for seed in range(3)]
    centers, theirs, _, _, objective, _, coefficient = min(fits, key=lambda fit: fit[4][-1])
    order, call = np.argsort(centers[:, 0]), f"'t', {k}, m := {m}"
    np.testing.assert_allclose(shares(con, call), theirs[order].T, atol=2e-4)
    np.testing.assert_allclose(shares(con, call + ", tol := 1e-22"), theirs[order].T, atol=1e-8)
    assert column(con, f"SELECT cluster - 1 FROM fuzzy_cmeans({call})") == shares(con, call).argmax(axis=1).tolist()
    found = frame(con, f"FROM fuzzy_cmeans({call}, output := 'centers')")
    np.testing.assert_allclose(found.center, (centers[order] * x.std(axis=0) + x.mean(axis=0)).ravel(), atol=1e-3)
    model = one(con, f"FROM fuzzy_cmeans({call}, output := 'model')")
    assert model["objective"] == pytest.approx(objective[-1], rel=1e-8)
    assert model["partition_coefficient"] == pytest.approx(coefficient, rel=1e-5)
    assert (model["converged"], model["note"], json.loads(model["model"])["m"]) == (True, None, m)


@pytest.mark.parametrize("m", [1.001, 2, 9])
def test_rows_on_a_centre_belong_to_it_wholly(con, m):
    load(con, [0, 0, 10, 10])
    assert shares(con, f"'t', 2, m := {m}, scale := 'none'").tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert shares(con, f"'t', 1, m := {m}").tolist() == [[1]] * 4
    refused(con, "FROM fuzzy_cmeans('t', 3)", "2 distinct rows", "k is 3")


def test_outliers_do_not_trap_a_centre(con):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=(3000, 2)), rng.normal(25, 1, (4, 2))]
    theirs = cmeans(x.T, 4, 2, 1e-8, 1000, seed=0)[4][-1]
    found = one(con, f"FROM fuzzy_cmeans('t', 4, {load(con, x)}, scale := 'none', output := 'model')")
    assert found["objective"] <= theirs * 1.001


def test_m_near_one_gives_kmeans(wages):
    call = "'wages', 3, ['education', 'experience']"
    hard = column(wages, f"SELECT cluster FROM kmeans({call})")
    assert column(wages, f"SELECT cluster FROM fuzzy_cmeans({call}, m := 1.0001)") == hard


def test_weights_act_as_repeated_rows(con):
    x, w = make_blobs(200, 2, centers=3, random_state=0)[0], np.random.default_rng(0).integers(0, 4, 200)
    load(con, x, w=w)
    load(con, x.repeat(w, axis=0), "repeated")
    weighted, plain = "'t', 3, weights := 'w', tol := 1e-20", "'repeated', 3, tol := 1e-20"
    np.testing.assert_allclose(shares(con, weighted).repeat(w, axis=0), shares(con, plain), atol=1e-9)
    np.testing.assert_allclose(shares(con, weighted).sum(axis=1), 1)
    a, b = (one(con, f"FROM fuzzy_cmeans({call}, output := 'model')") for call in (weighted, plain))
    assert (a["objective"], a["partition_coefficient"]) == pytest.approx((b["objective"], b["partition_coefficient"]))


def test_row_order_and_threads_change_no_bit(con):
    load(con, make_blobs(150_000, 2, centers=3, cluster_std=2, random_state=0)[0])
    call = "SELECT model, objective FROM fuzzy_cmeans('t', 3, output := 'model')"
    first = rows(con, call)
    con.execute("SET threads = 5; CREATE OR REPLACE TABLE t AS FROM t ORDER BY x1")
    assert rows(con, call) == first


def test_centres_that_meet_are_reported(con):
    load(con, np.random.default_rng(0).normal(size=(500, 20)))
    model = one(con, "FROM fuzzy_cmeans('t', 3, output := 'model')")
    assert model["partition_coefficient"] == pytest.approx(1 / 3, abs=1e-4)
    assert "Lower m" in model["note"]
    assert one(con, "FROM fuzzy_cmeans('t', 3, m := 1.05, output := 'model')")["note"] is None


def test_missing_rows_and_unfit_groups_have_no_list(con):
    load(con, [0, 10, np.nan, 7], g=[1, 1, 1, 2])
    found = rows(con, "SELECT cluster, cluster_membership FROM fuzzy_cmeans('t', 2, per := 'g')")
    assert found == [(1, [1, 0]), (2, [0, 1]), (None, None), (None, None)]
