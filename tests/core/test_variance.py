"""What other estimators use of the variances: contrasts, adjusted residuals and scores, and absorbed effects."""

import numpy as np
import pyfixest
import pytest
from wage_panels import X, brute_force, matrix, workers

from duckclust.core.data.rows import Rows
from duckclust.core.regression import ols
from duckclust.core.regression.fit import Absorbed
from duckclust.core.regression.variance import adjusted_residual, cluster_influences, variance


def fitted(data, x, y, weights=None, **options):
    w = data[weights].to_numpy() if weights else None
    rows = Rows.of(x, w, y=np.asarray(y), firm=data.firm.to_numpy()).view(lambda b: b.replace(y=b.tags["y"]))
    return ols.fit(rows, np.ones(x.shape[1], np.bool_), **options)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_contrast_is_a_term_of_the_recoded_regression(cluster):
    data = workers(150, 12)
    fit = fitted(data, data[["a", "b"]].to_numpy(), data.y, "w")
    ours = variance(fit, None, (cluster,) if cluster else (), np.array([[0.0, 1, -1]]))
    covariance, df = brute_force(data.assign(b=data.a + data.b), ["a", "b"], "w", cluster)
    np.testing.assert_allclose([ours.std_error[0] ** 2, ours.df[0]], [covariance[1, 1], df[1]])


def test_adjusted_residuals_and_influences_are_roots_of_the_variance():
    data = workers(150, 12)
    fit = fitted(data, matrix(data, X)[:, 1:], data.y, "w")
    [root] = fit.rows.map(lambda block: fit.influence(block) / fit.residual(block) * adjusted_residual(fit)(block))
    np.testing.assert_allclose(root @ root.T, brute_force(data, X, "w")[0])
    codes, root = cluster_influences(fit, "firm")
    assert codes.tolist() == sorted(set(data.firm))
    np.testing.assert_allclose(root @ root.T, brute_force(data, X, "w", "firm")[0])
    [influences] = fit.rows.map(fit.influence)
    by_firm = influences @ (data.firm.to_numpy()[:, None] == codes)
    np.testing.assert_allclose(cluster_influences(fit, "firm", adjusted=False)[1], by_firm)


def test_absorbed_effects_count_as_their_dummies_do():
    data = workers(200, 10).assign(plant=lambda d: "p" + d.firm.astype(str))
    within = data[["a", "b", "y"]] - data.groupby("firm")[["a", "b", "y"]].transform("mean")
    sizes, x = np.bincount(data.firm), within[["a", "b"]].to_numpy()
    fit = fitted(data, x, within.y, intercept=False, absorbed=Absorbed(10, 0, lambda b: 1 / sizes[b.tags["firm"]]))
    (covariance, df), ours = brute_force(data, ["a", "b", "plant"]), variance(fit)
    np.testing.assert_allclose(ours.covariance[1:, 1:], covariance[1:3, 1:3])
    assert (0.7 * df[1:3] < ours.df[1:]).all()
    assert (ours.df[1:] < df[1:3]).all()
    nested = fitted(data, x, within.y, intercept=False, absorbed=Absorbed(10, 9))
    covariance, df = brute_force(data, ["a", "b", "plant"], None, "firm")
    ours = variance(nested, None, ("firm",))
    np.testing.assert_allclose([ours.std_error[1:] ** 2, ours.df[1:]], [np.diag(covariance)[1:3], df[1:3]])
    for clusters, theirs in {(): "HC1", ("firm",): {"CRV1": "firm"}}.items():
        expected = pyfixest.feols("y ~ a + b | firm", data, vcov=theirs).se()
        np.testing.assert_allclose(variance(nested, "hc1", clusters).std_error[1:], expected)
