"""Tests that groups share their coefficients: `each_term` for one at a time, and `all_slopes` for all together."""

from duckclust.core.regression.compare.joint import all_slopes
from duckclust.core.regression.compare.side import Side
from duckclust.core.regression.compare.single import each_term
from duckclust.core.regression.compare.wald import Test, holm

__all__ = ["Side", "Test", "all_slopes", "each_term", "holm"]
