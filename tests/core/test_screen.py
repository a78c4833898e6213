import numpy as np
import pytest
from scipy.spatial.distance import cdist

from duckclust.core.kernels.screen import Screen, lower_bounds, near_pairs

SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "of all sizes": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-170, 100, (shape[0], 1)),
    "along an axis": lambda rng, shape: np.eye(shape[1])[rng.integers(3, size=shape[0])] * rng.normal(size=shape),
    "all rounded one way": lambda rng, shape: rng.choice([-1.0, 0.0, 1.0], (shape[0], 1)) * np.ones(shape),
    "offset": lambda rng, shape: 1e15 + rng.integers(9, size=shape),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [24, 37, 1501])
def test_the_bounds_hold_and_are_close(shape, d):
    x = SHAPES[shape](np.random.default_rng(d), (71, d))
    screen, rdists = Screen.of(x), cdist(x, x, "sqeuclidean")
    lowers = lower_bounds(screen, np.arange(71), screen)
    gaps, squares = screen.gap[:71], np.square(x - screen.origin).sum(axis=1)
    assert (lowers[:, :71] <= rdists).all() and (rdists <= lowers[:, :71] + np.add.outer(gaps, gaps)).all()
    assert np.isnan(lowers[:, 71:]).all()
    assert (gaps <= 1e-4 * d**0.5 * squares + 1e-260).all()


def test_a_pair_is_given_once_if_either_row_may_want_it():
    rng = np.random.default_rng(0)
    screen, bounds = Screen.of(rng.normal(size=(90, 30))), rng.uniform(20, 70, 96)
    lowers = lower_bounds(screen, np.arange(90), screen)
    later, earlier, found = near_pairs(screen, np.arange(90), 0, 96, bounds)
    wanted = np.argwhere(np.tril(lowers <= np.maximum.outer(bounds[:90], bounds), -1))
    assert sorted(np.column_stack([later, earlier]).tolist()) == wanted.tolist()
    assert (found == lowers[later, earlier]).all()
