import json

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from support import column, frame, load, one, records, refused, rows

from duckclust.core.mixture import search, table
from duckclust.integrations import to_sklearn

FORMS = {"full": "full", "diagonal": "diag", "tied": "tied", "spherical": "spherical"}


def blobs(n=900, seed=0):
    """Three tilted ellipses of unequal size, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    shapes = np.array([[[1, 0.8], [0, 0.5]], [[0.4, 0], [0, 1.5]], [[1, -0.9], [0, 0.4]]])
    means = np.array([[0, 0], [5, 0], [9, 6]])
    return means[labels] + np.einsum("ia,iab->ib", rng.normal(size=(n, 2)), shapes[labels]), labels


def model(con, options=""):
    return one(con, f"FROM gaussian_mixture('t'{options}, output := 'model')")


def joint_logs(stored, x, kept=slice(None)):
    """By SciPy, from the stored format: (rows, classes)."""
    own = json.loads(stored)
    shift, unit = np.array(own["shift"]), np.array(own["divisor"])
    classes = zip(own["shares"], own["means"], own["covariances"], strict=True)
    normals = [(s, (shift + unit * m)[kept], (np.outer(unit, unit) * c)[kept][:, kept]) for s, m, c in classes]
    return np.column_stack([np.log(s) + multivariate_normal(m, c).logpdf(x[:, kept]) for s, m, c in normals])


def test_iris(con):
    load(con, datasets.load_iris().data)
    found = model(con, ", 3")
    assert (found["log_likelihood"], found["note"]) == (pytest.approx(-180.1855, abs=1e-4), None)
    assert model(con)["k"] == 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("data", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_real_tables_fit_as_well_as_ten_starts_of_scikit_learn(con, data, form):
    x = data().data[:, :13]
    load(con, x)
    theirs = GaussianMixture(3, covariance_type=FORMS[form], n_init=10, random_state=0).fit(x)
    assert model(con, f", 3, covariance := '{form}'")["log_likelihood"] >= theirs.score(x) * len(x) - 1e-6


@pytest.mark.parametrize("form", FORMS)
def test_every_result_is_that_of_scikit_learn(con, form):
    x = blobs()[0]
    load(con, x)
    theirs = GaussianMixture(3, covariance_type=FORMS[form], tol=1e-13, reg_covar=0, max_iter=999, random_state=0).fit(
        x
    )
    order, call = np.argsort(theirs.means_[:, 0]), f"gaussian_mixture('t', 3, covariance := '{form}'"
    found, centers = one(con, f"FROM {call}, output := 'model')"), frame(con, f"FROM {call}, output := 'centers')")
    assert (found["log_likelihood"], found["bic"]) == pytest.approx((theirs.score(x) * len(x), theirs.bic(x)), rel=1e-9)
    np.testing.assert_allclose(centers.center, theirs.means_[order].ravel(), atol=1e-5)
    np.testing.assert_allclose(centers.share[::2], theirs.weights_[order], atol=1e-5)
    if form == "diagonal":
        np.testing.assert_allclose(centers.sd**2, theirs.covariances_[order].ravel(), rtol=1e-4)
    labelled = frame(con, f"FROM {call})")
    np.testing.assert_allclose(np.stack(labelled.cluster_membership), theirs.predict_proba(x)[:, order], atol=1e-4)
    assert (order[labelled.cluster - 1] == theirs.predict(x)).all()
    assert list(centers.n[::2]) == list(np.bincount(labelled.cluster)[1:])


def test_bic_finds_the_number_of_classes_and_says_when_it_could_not_look_further(con):
    load(con, blobs()[0])
    assert (model(con)["k"], model(con)["note"]) == (3, None)
    assert "max_k" in model(con, ", max_k := 2")["note"]
    load(con, np.random.default_rng(1).normal(size=(500, 3)))
    assert model(con, ", max_k := 4")["k"] == 1
    assert "one class has a better BIC" in model(con, ", 2")["note"]


def test_ties_and_flags_do_not_draw_a_class_onto_them(con):
    rng = np.random.default_rng(2)
    group = rng.integers(2, size=2000)
    years, flag = np.round(rng.normal(13, 2, 2000)), rng.random(2000) < 0.4
    load(con, np.column_stack([rng.normal(5 * group), years, flag]))
    assert adjusted_rand_score(group, column(con, "SELECT cluster FROM gaussian_mixture('t', 2)")) > 0.95
    crowded = frame(con, "FROM gaussian_mixture('t', 6, output := 'centers')")
    assert crowded.sd[crowded.feature != "x0"].min() >= 1 / np.sqrt(2 * np.pi) - 1e-9
    assert "regularised" in crowded.note[0] and "'x2'" in crowded.note[0] and "'x0'" not in crowded.note[0]


@pytest.mark.parametrize("form", ["full", "diagonal", "spherical"])
def test_a_heap_in_a_continuous_column_gets_a_floor_and_a_note(con, form):
    rng = np.random.default_rng(3)
    load(con, np.where(rng.random(1000) < 0.3, 0, rng.normal(10, 2, 1000)))
    heap = records(con, f"FROM gaussian_mixture('t', 2, covariance := '{form}', output := 'centers')")[0]
    assert (heap["center"], heap["share"]) == pytest.approx((0, 0.3), abs=0.03)
    assert heap["sd"] > 0.05 and "regularised: class 1" in heap["note"]


@pytest.mark.parametrize("n", [900, 30_000])
def test_a_code_and_an_outlier_cost_no_cluster(con, n):
    x, labels = blobs(n)
    x[: n // 10, 0], x[-1], labels[: n // 10], labels[-1] = 99999999, -1e7, 3, 4
    load(con, x)
    assert adjusted_rand_score(labels, column(con, "SELECT cluster FROM gaussian_mixture('t', 5)")) > 0.95


def test_a_constant_or_repeated_column_changes_no_label(con):
    x = blobs()[0]
    load(con, x)
    expected = column(con, "SELECT cluster FROM gaussian_mixture('t', 3)")
    load(con, np.column_stack([x, np.full(len(x), 0.1)]))
    assert column(con, "SELECT cluster FROM gaussian_mixture('t', 3)") == expected
    load(con, np.column_stack([x, x.sum(axis=1)]))
    assert column(con, "SELECT cluster FROM gaussian_mixture('t', 3)") == expected


def test_too_few_rows_an_empty_class_and_no_convergence_are_never_quiet(con):
    load(con, blobs(8)[0])
    refused(con, "FROM gaussian_mixture('t', 3)", "8 rows cannot fit 3 classes", "9")
    assert "too few rows" in model(con)["note"]
    load(con, np.arange(60) % 2)
    assert "emptied" in refused(con, "FROM gaussian_mixture('t', 3, starts := 1)")
    load(con, np.random.default_rng(0).normal(size=(500, 2)))
    stopped = model(con, ", 4, max_iter := 2")
    assert (stopped["converged"], stopped["iterations"]) == (False, 2) and "did not converge" in stopped["note"]
    refused(con, "FROM gaussian_mixture('t', 4, max_iter := 2)", "did not converge in 2 steps", "max_iter")
    assert len(rows(con, "FROM gaussian_mixture('t', 4, max_iter := 2, tol := 0)")) == 500


def test_a_sample_and_many_batches_reach_the_same_fit_with_the_same_bits_from_disk(con, monkeypatch, tmp_path):
    x = blobs(6000)[0].round(1)
    x[:900] = x[0]  # More copies than a batch holds, and too light to be a class.
    load(con, x, w=np.where(np.arange(6000) < 900, 0.01, 1 + np.arange(6000) % 3))
    whole = model(con, ", 3, weights := 'w'")
    monkeypatch.setattr(table, "_MOST_BATCH_ROWS", 700)
    monkeypatch.setattr(search, "_SAMPLE_ROWS", 400)
    monkeypatch.setattr(search, "_TRIAL_GROWTH", 3)
    expected = model(con.execute("SET threads = 1"), ", 3, weights := 'w'")
    assert expected["log_likelihood"] == pytest.approx(whole["log_likelihood"], abs=0.01)
    con.execute("CREATE OR REPLACE TABLE t AS FROM t ORDER BY hash(rowid); SET threads = 4")
    spilled = []
    monkeypatch.setattr(
        "duckclust.core.data.spill.Budget.take", lambda own, size: own.free == np.inf or spilled.append(1)
    )
    assert model(con.execute(f"SET temp_directory = '{tmp_path}'"), ", 3, weights := 'w'") == expected
    assert len(spilled) > 10


def test_a_stored_model_scores_as_scipy_does_also_with_gaps(con):
    x = blobs()[0]
    load(con, x)
    con.execute("CREATE TABLE fit AS FROM gaussian_mixture('t', 3, output := 'model')")
    stored = one(con, "FROM fit")
    logs, found = joint_logs(stored["model"], x), frame(con, "FROM assign('t', 'fit', output := 'memberships')")
    assert logsumexp(logs, axis=1).sum() == pytest.approx(stored["log_likelihood"], rel=1e-11)
    np.testing.assert_allclose(np.stack(found.cluster_membership), softmax(logs, axis=1), atol=1e-11)
    assert np.mean(found.cluster_distance**2) == pytest.approx(2, rel=0.02)
    con.execute("CREATE TABLE gaps AS SELECT NULL::DOUBLE AS x0, x1 FROM t UNION ALL SELECT NULL, NULL")
    partly = column(con, "SELECT cluster FROM assign('gaps', 'fit', partial := true)")
    assert partly == [*(1 + joint_logs(stored["model"], x, [1]).argmax(axis=1)), None]


def test_each_group_has_its_own_k_in_rows_models_and_sql(con):
    x, labels = blobs(1500)
    part = np.arange(1500) % 2
    kept = (part == 0) | (labels < 2)
    load(con, x[kept], part=part[kept], id=np.arange(kept.sum()))
    call = "gaussian_mixture('t', features := ['x0', 'x1'], max_k := 4, per := 'part'"
    con.execute(f"CREATE TABLE fit AS FROM {call}, output := 'model')")
    expected = rows(con, f"SELECT part, cluster, cluster_membership FROM {call})")
    assert {(own, len(shares)) for own, _, shares in expected} == {(0, 3), (1, 2)}
    assert (
        rows(con, "SELECT part, cluster, cluster_membership FROM assign('t', 'fit', output := 'memberships')")
        == expected
    )
    [query] = column(con, "SELECT model_sql(list(model), 't') FROM fit")
    assert column(con, f"SELECT cluster FROM ({query}) ORDER BY id") == [row[1] for row in expected]
    shares = to_sklearn(frame(con, "FROM fit")).predict_proba(frame(con, "FROM t"))
    assert shares.tolist() == [[*row[2], 0][:3] for row in expected]
    assert column(con, "SELECT shift FROM drift('t', 'fit') WHERE kind = 'cluster'") == [0] * 5


@pytest.mark.parametrize(
    "change", [{"shares": [1, 0, 0]}, {"covariances": [[[1, 2], [2, 1]]] * 3}, {"means": [[1]] * 3}]
)
def test_a_damaged_model_is_refused(con, change):
    load(con, blobs()[0])
    con.execute("CREATE TABLE fit AS SELECT ? AS model", [json.dumps(json.loads(model(con, ", 3")["model"]) | change)])
    refused(con, "FROM assign('t', 'fit')", "not a valid duckclust model")


def test_stability_tells_real_classes_from_a_cut_cloud(con):
    call = "FROM stability('t', 3, resamples := 6, method := 'gaussian_mixture')"
    load(con, blobs(400)[0])
    real = frame(con, call)
    assert list(real.n) == list(np.bincount(column(con, "SELECT cluster FROM gaussian_mixture('t', 3)"))[1:])
    load(con, np.random.default_rng(0).normal(size=(400, 2)))
    assert real.jaccard.min() > 0.95 > 0.7 > frame(con, call).jaccard.min()
