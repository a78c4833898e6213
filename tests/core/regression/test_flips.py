"""The moments of the sign flips, against every flip."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

from duckclust.core.regression.compare import flips, metric
from duckclust.core.regression.compare.hypothesis import Hypothesis

GROUPS, K, ROWS, UNITS = 3, 2, 4, 9.0


@pytest.mark.parametrize("seed", range(5))
def test_the_p_value_has_the_moments_of_all_flips(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0.6, 1, (GROUPS, ROWS, K)) * [1, 3]
    design = np.linalg.qr(rng.normal(size=(GROUPS * K, K)))[0]
    null = Hypothesis([], scores.sum(axis=1), design.reshape(GROUPS, K, K), np.ones((GROUPS, K), bool))

    z = scipy.linalg.block_diag(*scores) @ scipy.linalg.null_space(design.T)
    own, floor = metric._shrinkage(null.df, UNITS, (z**2).sum())
    a = z @ np.linalg.solve(own * z.T @ z + floor * np.eye(null.df), z.T)
    signs = np.array(list(itertools.product([1, -1], repeat=len(z))))
    draws = (signs @ a * signs).sum(axis=1)
    expected = scipy.stats.pearson3.sf(draws[0], scipy.stats.skew(draws), draws.mean(), draws.std())

    def diagonal(first, second):
        d, squared = ((scores @ matrix * scores).sum(axis=2).ravel() for matrix in (first, second))
        return flips.Diagonal(d @ d, d**2 @ d, d @ squared)

    vectors, lengths, turn = np.linalg.svd(z, full_matrices=False)
    shared = metric.Correlated(null.df, vectors, lengths, turn @ z.sum(axis=0), 0.0)
    assert flips.correlated(shared, UNITS) == pytest.approx(expected, rel=1e-9)
    assert flips.independent(metric.Independent(null, scores.mT @ scores), UNITS, diagonal) == pytest.approx(expected)
