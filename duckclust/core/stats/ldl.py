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
    """Take the `wanted` columns in order, passing over those that are aliased. The constant is first.

    The matrices of a bundle's groups are factored one by one.
    """
    magnitude, noise, d = np.abs(gram.origin) / gram.unit + 1, np.zeros(wanted.shape), np.empty(wanted.shape)
    rounding = (_ROUNDING * np.minimum(magnitude, 1 / _ROUNDING)) ** 2 * gram.high[..., 0, :1]
    noise[..., 1:] = np.where(magnitude > 1, rounding, 0.0)
    shape, m = gram.high.shape, wanted.shape[-1]
    high, low = gram.high.reshape(-1, m, m).copy(), gram.low.reshape(-1, m, m).copy()
    lower, inverse, kept = np.zeros(high.shape), np.zeros(high.shape), wanted.copy()
    by_column = kept.reshape(-1, m), d.reshape(-1, m), noise.reshape(-1, m)
    _factor(high, low, lower, inverse, *by_column, tolerance, threads.current().stop)
    threads.checkpoint()
    return Ldl(kept, d, inverse.reshape(shape), lower.reshape(shape))


@kernel
def _factor(
    high: Floats,
    low: Floats,
    lower: Floats,
    inverse: Floats,
    kept: Flags,
    d: Floats,
    noise: Floats,
    tolerance: float,
    stop: Flags,
) -> None:
    """`kept` starts as the wanted columns. `noise` is what the rounding of each column's values amounts to."""
    m = high.shape[1]
    inverse_low, size, column, column_low = np.empty((m, m)), np.empty(m), np.empty(m), np.empty(m)
    for g in range(len(high)):
        for j in range(m):
            inverse[g, j, j] = lower[g, j, j] = 1.0
            for i in range(j + 1):
                inverse_low[j, i] = 0.0
        for j in range(m):
            if j <= 1:  # Sizes are final once the constant has had its turn.
                for i in range(m):
                    size[i] = high[g, i, i]
            least = max(tolerance * tolerance * size[j], noise[g, j] if kept[g, 0] else 0.0)
            d[g, j] = max(high[g, j, j], 0.0)
            kept[g, j] = kept[g, j] and not stop[0] and d[g, j] > least
            if kept[g, j]:
                _eliminate(j, high[g], low[g], lower[g], inverse[g], inverse_low, column, column_low)


@inline
def _eliminate(
    j: int,
    high: Floats,
    low: Floats,
    lower: Floats,
    inverse: Floats,
    inverse_low: Floats,
    column: Floats,
    column_low: Floats,
) -> None:
    """A step of Gaussian elimination on the lower triangle, repeated on an identity matrix for the inverse of L."""
    for i in range(j + 1, len(high)):
        column[i - j - 1], column_low[i - j - 1] = high[i, j], low[i, j]
    for i in range(j + 1, len(high)):
        factor = quotient((high[i, j], low[i, j]), (high[j, j], low[j, j]))
        lower[i, j] = factor[0]
        _subtract(high[i, j + 1 : i + 1], low[i, j + 1 : i + 1], factor, column, column_low)
        _subtract(inverse[i, : j + 1], inverse_low[i, : j + 1], factor, inverse[j], inverse_low[j])


@inline
def _subtract(high: Floats, low: Floats, factor: DoubleDouble, other: Floats, other_low: Floats) -> None:
    """A multiple of another row. A loop from zero over whole arrays is one that the compiler can vectorise."""
    for c in range(len(high)):
        high[c], low[c] = less_product((high[c], low[c]), factor, (other[c], other_low[c]))
