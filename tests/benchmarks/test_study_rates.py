"""A quick form of `python -m benchmarks.error_rates.study`."""

import pytest

from benchmarks.error_rates.study import TRUTHS, tally

QUICK = "A straight line, `wage1`", "`sample_wages(3000)`, 2 features", "Two regimes in a panel, `--unit`, `wagepan`"


@pytest.mark.parametrize("name", QUICK)
def test_the_verdicts_are_the_true_ones(name):
    [truth] = [truth for truth in TRUTHS if truth.name == name]
    found = tally(truth, runs=2)
    assert [found[pair] for pair in truth.true.items()] == [2] * len(truth.true)
