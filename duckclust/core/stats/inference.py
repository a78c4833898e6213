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


def t_tests(estimate: Floats, std_error: Floats, df: Floats | float, level: float) -> TTests:
    """Two-sided. Tails are computed directly, so that small p-values keep their digits."""
    df = np.where(df > 0, df, np.nan)
    statistic = estimate / np.where(std_error > 0, std_error, np.nan)
    margin = -special.stdtrit(df, (1 - level) / 2) * std_error
    return TTests(statistic, 2 * special.stdtr(df, -np.abs(statistic)), estimate - margin, estimate + margin)
