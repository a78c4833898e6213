"""Gaussian elimination on cross-products, in doubled precision.

Cross-products square the condition of a problem, so they are summed exactly and factored with
twice the digits. The factors are then as good as those of a QR decomposition of the rows, from one
pass that can be merged across threads and machines.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.kernels import threads
from duckclust.core.kernels.double_double import less_product, quotient
from duckclust.core.kernels.jit import kernel
from duckclust.core.stats.moments import Gram

# A column is redundant when the earlier ones leave less than this share of its size, as in R's `lm`,
# except that size is measured about the mean, so that an offset cannot hide a column.
COLLINEAR = 1e-7
MOST_COLUMNS = 1_500  # The work is cubic in them.
_ROUNDING = 2.0**-51  # Or when they leave no more than the rounding of its own values.


@dataclass(frozen=True)
class Elimination:
    """Each column of [1, (x - origin) / unit] regressed on the kept columns before it."""

    kept: Flags
    left: Floats  # The weighted sum of squares of each column's residual.
    residual: Floats  # Row j combines the columns into that residual: 1 at j, minus the coefficients before.
    mixture: Floats  # The inverse: row j combines the kept columns' residuals into column j.


def eliminate(products: Gram, wanted: Flags, tolerance: float = COLLINEAR) -> Elimination:
    """Take the `wanted` columns in order, passing over those that are redundant. The constant is first."""
    raw = np.concatenate([[0.0], np.abs(products.origin) / products.unit + 1])
    noise = (_ROUNDING * np.minimum(raw, 1 / _ROUNDING)) ** 2 * products.high[0, 0] * (raw > 1)
    found = _eliminate(products.high.copy(), products.low.copy(), wanted, tolerance, noise, threads.current().stop)
    threads.checkpoint()
    return Elimination(*found)


@kernel
def _eliminate(
    high: Floats, low: Floats, wanted: Flags, tolerance: float, noise: Floats, stop: Flags
) -> tuple[Flags, Floats, Floats, Floats]:
    """Row operations on the lower triangle, repeated on an identity matrix to give the residuals."""
    m = len(high)
    kept, left, size = np.zeros(m, np.bool_), np.empty(m), np.empty(m)
    residual, remainder, mixture = np.zeros((m, m)), np.zeros((m, m)), np.zeros((m, m))
    for j in range(m):
        residual[j, j] = mixture[j, j] = 1.0
    for j in range(m):
        if j <= 1:  # Sizes are final once the constant has had its turn.
            for i in range(m):
                size[i] = high[i, i]
        left[j] = max(high[j, j], 0.0)
        kept[j] = (
            wanted[j] and not stop[0] and left[j] > max(tolerance * tolerance * size[j], noise[j] if kept[0] else 0.0)
        )
        for i in range(j + 1, m if kept[j] else 0):
            factor = quotient((high[i, j], low[i, j]), (high[j, j], low[j, j]))
            mixture[i, j] = factor[0]
            for c in range(j + 1, i + 1):
                high[i, c], low[i, c] = less_product((high[i, c], low[i, c]), factor, (high[c, j], low[c, j]))
            for c in range(j + 1):
                own, above = (residual[i, c], remainder[i, c]), (residual[j, c], remainder[j, c])
                residual[i, c], remainder[i, c] = less_product(own, factor, above)
    return kept, left, residual, mixture
