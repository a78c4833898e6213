"""The factors L D L' of a Gram matrix, in double-double precision (Golub and Van Loan, 2013, section 4.1).

A Gram matrix squares the condition of a problem, so it is summed exactly and factored with twice the digits.
The factors are then as good as those of a QR decomposition of the rows, from one pass that can be merged
across threads and machines.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.kernels import threads
from duckclust.core.kernels.double_double import DoubleDouble, less_product, quotient
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.stats.gram import Gram

# A column is aliased when the earlier ones leave less than this share of its size, as in R's `lm`,
# except that size is measured about the mean, so that an offset cannot hide a column.
COLLINEAR = 1e-7
MOST_COLUMNS = 1_500  # The work is cubic in them.
_ROUNDING = 2.0**-51  # Or when they leave no more than the rounding of its own values.


@dataclass(frozen=True)
class Ldl:
    """In effect, each working column regressed on the kept columns before it."""

    kept: Flags
    d: Floats  # The weighted sum of squares of each column's residual.
    l_inverse: Floats  # Row j combines the columns into that residual: 1 at j, minus the coefficients before.
    l: Floats  # Row j combines the kept columns' residuals into column j.  # noqa: E741


def ldl(gram: Gram, wanted: Flags, tolerance: float = COLLINEAR) -> Ldl:
    """Take the `wanted` columns in order, passing over those that are aliased. The constant is first."""
    magnitude = np.concatenate([[0.0], np.abs(gram.origin) / gram.unit + 1])
    rounding = (_ROUNDING * np.minimum(magnitude, 1 / _ROUNDING)) ** 2 * gram.high[0, 0]
    noise = np.where(magnitude > 1, rounding, 0.0)
    found = _factor(gram.high.copy(), gram.low.copy(), wanted, tolerance, noise, threads.current().stop)
    threads.checkpoint()
    return Ldl(*found)


@kernel
def _factor(
    high: Floats, low: Floats, wanted: Flags, tolerance: float, noise: Floats, stop: Flags
) -> tuple[Flags, Floats, Floats, Floats]:
    """Gaussian elimination on the lower triangle, repeated on an identity matrix to give the inverse of L."""
    m = len(high)
    kept, d, size = np.zeros(m, np.bool_), np.empty(m), np.empty(m)
    lower, inverse, inverse_low = np.zeros((m, m)), np.zeros((m, m)), np.zeros((m, m))
    for j in range(m):
        inverse[j, j] = lower[j, j] = 1.0
    for j in range(m):
        if j <= 1:  # Sizes are final once the constant has had its turn.
            for i in range(m):
                size[i] = high[i, i]
        d[j] = max(high[j, j], 0.0)
        least = max(tolerance * tolerance * size[j], noise[j] if kept[0] else 0.0)
        kept[j] = wanted[j] and not stop[0] and d[j] > least
        if not kept[j]:
            continue
        column, column_low = high[j + 1 :, j].copy(), low[j + 1 :, j].copy()
        for i in range(j + 1, m):
            factor = quotient((high[i, j], low[i, j]), (high[j, j], low[j, j]))
            lower[i, j] = factor[0]
            _subtract(high[i, j + 1 : i + 1], low[i, j + 1 : i + 1], factor, column, column_low)
            _subtract(inverse[i, : j + 1], inverse_low[i, : j + 1], factor, inverse[j], inverse_low[j])
    return kept, d, inverse, lower


@inline
def _subtract(high: Floats, low: Floats, factor: DoubleDouble, other: Floats, other_low: Floats) -> None:
    """A multiple of another row. A loop from zero over whole arrays is one that the compiler can vectorise."""
    for c in range(len(high)):
        high[c], low[c] = less_product((high[c], low[c]), factor, (other[c], other_low[c]))
