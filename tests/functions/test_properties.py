"""Small tables full of ties, against the references. Hypothesis is derandomised, so a failure repeats."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.cluster import DBSCAN, KMeans
from sklearn.preprocessing import RobustScaler
from support import column, frame, load, one, same_partition

import duckclust

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
tables = arrays(
    np.float64, st.tuples(st.integers(6, 40), st.integers(1, 4)), elements=st.integers(-6, 6), fill=st.nothing()
)
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def con():
    with duckclust.connect() as connection:
        yield connection


@quick
@given(tables, st.integers(1, 6))
def test_kmeans_is_no_worse_than_scikit_learn(con, x, k):
    assume(len(np.unique(x, axis=0)) >= k)
    found = one(con, f"FROM kmeans('t', {k}, {load(con, x)}, scale := 'none', output := 'model')")
    assert found["inertia"] <= KMeans(k, n_init=10, random_state=0).fit(x).inertia_ * 1.001 + 1e-9


@quick
@given(tables, seeds)
def test_silhouette(con, x, seed):
    labels = np.r_[0, 1, 1, np.random.default_rng(seed).integers(5, size=len(x) - 3)]
    found = column(con, f"SELECT silhouette FROM silhouette('t', {load(con, x, cluster=labels)}, scale := 'none')")
    np.testing.assert_allclose(found, metrics.silhouette_samples(cdist(x, x), labels, metric="precomputed"), atol=1e-9)


@quick
@given(tables, seeds, st.sampled_from(["HC0", "HC1"]))
def test_regress_with_any_rank(con, x, seed, se):
    rng = np.random.default_rng(seed)
    x, y, w = np.c_[x, x[:, 0] - x[:, -1]], rng.normal(size=len(x)), rng.lognormal(size=len(x))
    design = np.c_[np.ones(len(x)), x]
    kept = np.diff([0, *(np.linalg.matrix_rank(design[:, : j + 1]) for j in range(design.shape[1]))]) > 0
    assume(len(x) > design.shape[1])
    found = frame(con, f"FROM regress('t', 'y', {load(con, x, y=y, w=w)}, weights := 'w', se := '{se}')")
    expected = sm.WLS(y, design[:, kept], w).fit(cov_type=se)
    assert (found.estimate.notna() == kept).all()
    np.testing.assert_allclose(
        found[["estimate", "std_error"]][kept].T, [expected.params, expected.bse], rtol=1e-8, atol=1e-10
    )


@quick
@given(tables)
def test_robust_scaling(con, x):
    found = frame(con, f"FROM standardize('t', {load(con, x)}, scale := 'robust')")
    np.testing.assert_allclose(found, RobustScaler().fit_transform(x), atol=1e-12)


@quick
@given(tables, st.sampled_from([1, 1.5, 2, 5]), st.integers(1, 5))
def test_dbscan_core_points(con, x, eps, min_points):
    found = frame(con, f"FROM dbscan('t', {eps}, {min_points}, {load(con, x)}, scale := 'none')")
    expected = DBSCAN(eps, min_samples=min_points, algorithm="kd_tree").fit(x)
    core = expected.core_sample_indices_
    assert np.flatnonzero(found.cluster_role == "core").tolist() == core.tolist()
    assert same_partition(found.cluster[core], expected.labels_[core])
    assert (found.cluster.isna() == (expected.labels_ < 0)).all()


@quick
@given(tables)
def test_single_linkage_heights(con, x):
    query = (
        f"SELECT height FROM hclust('t', features := {load(con, x)}, linkage := 'single', scale := 'none', "
        f"output := 'merges')"
    )
    np.testing.assert_allclose(column(con, query), linkage(x, "single")[:, 2], atol=1e-9)
