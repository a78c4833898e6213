"""Tests and intervals from estimates and their errors."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats


@dataclass(frozen=True)
class TTests:
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats


def t_tests(estimate: Floats, std_error: Floats, df: int, level: float) -> TTests:
    """Two-sided. Tails are computed directly, so that small p-values keep their digits."""
    statistic = estimate / np.where(std_error > 0, std_error, np.nan)
    margin = -special.stdtrit(df or np.nan, (1 - level) / 2) * std_error
    return TTests(statistic, 2 * special.stdtr(df or np.nan, -np.abs(statistic)), estimate - margin, estimate + margin)
