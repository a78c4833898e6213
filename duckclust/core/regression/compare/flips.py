"""The wild bootstrap of scores under the null (Kline and Santos, 2012), from its moments instead of draws.

Unit i, a row or a cluster, adds z_i to the misfit S, and the statistic is S'MS. A draw flips the sign of each z_i at
random, which gives v'Av for signs v, where A_ij = z_i' M z_j. With B for A less its diagonal, the cumulants of v'Av are
exactly tr(A), 2 tr(B^2) and 8 tr(B^3). The p-value is that of the shifted chi-squared with the same three, so it
needs no seed and keeps its digits.

M inverts sum(z z'), shrunk as in `metric`. No flip changes that sum, so any shrinkage keeps the test's size.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats
from duckclust.core.regression.compare.metric import Correlated, Independent

FEWEST_CLUSTERS = 4  # With fewer, no outcome is rare enough to reject at 5%.

_NORMAL = 1e6  # Degrees of freedom that stand for no skew.
_ROUNDING = 1e-10


class Diagonal(NamedTuple):
    """Sums over units."""

    squares: float  # A_ii^2
    cubes: float  # A_ii^3
    mixed: float  # A_ii (A^2)_ii


def independent(null: Independent, units: float, diagonal: Callable[[Floats, Floats], Diagonal]) -> float:
    """From each group's sum(z z').

    `diagonal` gets, for each group, the matrices whose quadratic forms in z_i are A_ii and (A^2)_ii. No form exceeds 1.
    """
    if not null.spread > 0:
        return np.nan
    turn = null.whitening(units)
    white, v = null.hypothesis.turned(turn), turn @ null.variances @ turn
    # A has the eigenvalues of PVP, where V is block-diagonal, P = I - UU', and U is narrow.
    u, vu, v2 = white.design, v @ white.design, v @ v
    b1, b2, b3 = (np.tensordot(a, b, ((0, 1), (0, 1))) for a, b in ((u, vu), (vu, vu), (vu, v @ vu)))
    trace = np.einsum("gii", v).sum() - b1.trace()
    squares = (v * v).sum() - 2 * b2.trace() + (b1 * b1).sum()
    cubes = (v2 * v).sum() - 3 * b3.trace() + 3 * (b2 * b1).sum() - (b1 @ b1 * b1).sum()
    size, pvp = np.sqrt(squares), v - u @ vu.mT - vu @ u.mT + u @ b1 @ u.mT
    sums = diagonal(turn @ white.projections @ turn / size, turn @ pvp @ turn / squares)
    return _p_value(((white.misfit**2).sum() - trace) / size, 1.0, cubes / size**3, sums)


def correlated(null: Correlated, units: float) -> float:
    """From each cluster's z."""
    if null.clusters < FEWEST_CLUSTERS:
        return np.nan
    values, shares = null.lengths**2 * null.precisions(units), null.vectors**2
    # The z's are adjusted, so they do not quite add up to the misfit. The statistic must be one that flips can reach.
    statistic = min(null.shrunk(units), null.vectors.sum(axis=0) ** 2 @ values)
    a = shares @ values
    sums = Diagonal((a**2).sum(), (a**3).sum(), (a * (shares @ values**2)).sum())
    return _p_value(statistic - values.sum(), (values**2).sum(), (values**3).sum(), sums)


def _p_value(excess: float, squares: float, cubes: float, diagonal: Diagonal) -> float:
    """From the statistic less tr(A), tr(A^2) and tr(A^3)."""
    variance, third = 2 * (squares - diagonal.squares), 8 * (cubes - 3 * diagonal.mixed + 2 * diagonal.cubes)
    if not variance > _ROUNDING * squares:
        return np.nan
    df = min(8 * variance**3 / third**2, _NORMAL) if third > 0 else _NORMAL
    return float(special.chdtrc(df, max(df + excess * np.sqrt(2 * df / variance), 0.0)))
