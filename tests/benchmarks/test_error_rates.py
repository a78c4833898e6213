"""A quick form of `python -m benchmarks.error_rates`."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.error_rates.designs import DESIGNS
from benchmarks.error_rates.simulation import MOST_RATE, rates

UNTESTABLE = {"1 treated state of 30", "Plant dummies, clustered by plant"}


@pytest.mark.parametrize("function", sorted({design.function for design in DESIGNS}))
def test_true_nulls_are_kept_and_false_ones_rejected(con, function):
    """So few runs show only a gross fault in one design, but a slight one in them all."""
    false, power = [], []
    for design in (design for design in DESIGNS if design.function == function):
        runs = 40 if design.batched else 6
        found = rates(con, design, runs, runs // 3)
        for test, own in found.items():
            assert own.false * runs <= binom.isf(1e-3, runs, MOST_RATE), (design.name, test)
            assert own.null == (design.name in UNTESTABLE), (design.name, test)
        if design.name not in UNTESTABLE:
            false.append([own.false for own in found.values()])
            power.append([own.power for own in found.values()])
    assert (np.mean(false, axis=0) <= MOST_RATE).all()
    assert (np.mean(power, axis=0) > 0.5).all()
