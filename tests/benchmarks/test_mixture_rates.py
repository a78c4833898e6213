"""A quick form of `python -m benchmarks.error_rates.mixtures`."""

from dataclasses import replace

import numpy as np

from benchmarks.error_rates.mixtures import ONE_EQUATION, REGIMES, covered, found_regimes


def quick(market):
    return replace(market, n=min(market.n, 1000), options=market.options + ", max_k := 2, starts := 4")


def test_one_equation_gives_classes_but_no_regimes(con):
    several, differ = np.mean([found_regimes(con, quick(market), 3) for market in ONE_EQUATION], axis=0)
    assert several > 0.5
    assert differ <= 0.03


def test_regimes_are_found_and_intervals_cover(con):
    markets = [quick(market) for market in REGIMES if len(market.truth) == 2]
    assert np.mean([found_regimes(con, market, 2)[1] for market in markets]) > 0.7
    assert 0.92 <= np.concatenate([covered(con, market, 12) for market in markets]).mean() <= 0.98
