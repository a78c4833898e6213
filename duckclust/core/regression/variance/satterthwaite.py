"""Bell and McCaffrey's (2002) degrees of freedom for a contrast.

A unit is a row or a cluster. Unit g's errors enter the contrast with weights a_g, and its residuals enter the
variance estimate with t_g = (I - K_gg)^(-1/2) a_g. Satterthwaite's degrees of freedom are tr(G)^2 / ||G||^2, where

    G_gg = t_g' (I - K_gg) t_g        G_gh = -t_g' K_gh t_h = -z_g' C z_h, with z_g = U_g' t_g.

The squares off the diagonal cost width^2 for each unit and contrast. Since 2 |t_g|^2 |t_h|^2 is at most
|t_g|^4 + |t_h|^4, their sum is at most that of |t_g|^2 t_g' ((K^2)_gg - K_gg^2) t_g, which costs far less.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints

AMPLE_DF = 500  # From here on, the 5% critical value is within a quarter of a percent of the normal one.
FEWEST_UNITS = 15  # With fewer behind a contrast, the textbook's robust tests reject over 7% of true nulls.
SLIGHT_RESIDUAL = 0.01  # A unit whose residual has less variance than this has a z that would swamp a sum.

_ALONE = 1e-6  # The share of a contrast in directions of leverage 1 that is more than rounding.
_CHEAP_WORK, _MOST_WORK = 1e9, 1e11  # Multiplications.
_MANY_UNITS = 25_000  # With more, the exact sums would cost as much as the fit, and hardly change a test.
_MOST_CELLS = 1 << 24


@dataclass(frozen=True)
class Moments:
    """By contrast."""

    trace: Floats
    squares: Floats  # ||G||^2, or its bound.
    lost: Floats  # The contrast's share in directions that one unit alone determines.

    @property
    def df(self) -> Floats:
        return np.fmax(self.trace**2 / self.squares, 1.0)

    @property
    def alone(self) -> Flags:
        """No residual shows that unit's error in such a direction, so no test is valid."""
        return self.lost > _ALONE


class Allowance(NamedTuple):
    """For the designs in which these tests reject too often. By contrast."""

    widening: Floats  # A factor for the error.
    shocked: Flags  # Whether the cause is the shocks of dominant clusters.


class Robust(NamedTuple):
    covariance: Floats
    df: Floats
    moments: Moments
    allowance: Allowance | None = None  # The covariance is still without it.


@dataclass(frozen=True)
class Plan:
    """Which contrasts get exact degrees of freedom: all if that is cheap, else those with few, within limits."""

    contrasts: int
    units: int
    work: float  # For the exact sum of one contrast.
    cells: int

    @property
    def room(self) -> int:
        return int(min(_MOST_WORK / self.work, _MOST_CELLS / self.cells))

    @property
    def all_exact(self) -> bool:
        cheap = self.units <= _MANY_UNITS and self.contrasts * self.work <= _CHEAP_WORK
        return self.contrasts <= self.room and (self.units <= AMPLE_DF or cheap)

    def df(self, first: Moments, exactly: Callable[[Ints], Moments]) -> Floats:
        """From the moments of all contrasts, which are bounds unless `all_exact`."""
        df = first.df
        if not self.all_exact:
            few = np.flatnonzero((df < AMPLE_DF) & ~first.alone)
            fewest = few[np.argsort(df[few], kind="stable")][: self.room]
            if len(fewest):
                df[fewest] = exactly(fewest).df
        return df


def between(core: Floats | None, summed: Floats | None, listed: Floats) -> Floats:
    """For each contrast, the sum of (z_g' C z_h)^2 over pairs of units. No core stands for the identity.

    Some units come as sum(z z'), and their pairs with themselves are counted. Others come one by one, as
    (contrasts, units, width), and theirs are not.
    """
    found = np.zeros(listed.shape[:-2])
    if listed.size:
        turned = listed if core is None else listed @ core
        pairs = turned @ listed.mT
        each = np.arange(listed.shape[1])
        pairs[:, each, each] = 0.0
        found += (pairs**2).sum(axis=(1, 2))
        if summed is not None:
            found += 2 * (turned @ summed * turned).sum(axis=(1, 2))
    if summed is not None:
        product = summed if core is None else summed @ core
        found += (product * product.mT).sum(axis=(-2, -1))
    return found
