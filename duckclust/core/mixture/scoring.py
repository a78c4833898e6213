"""Scores rows against a fitted mixture, in the user's own columns. Equal rows get equal results."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.mixture import em
from duckclust.core.mixture.kernels import widened
from duckclust.core.stats.linear import Linear


def shares_of(logs: Floats) -> Floats:
    """From log odds (classes, rows)."""
    shares = widened(logs)[None]
    em.normalize(shares)
    return shares[0, :, : logs.shape[1]]


def likeliest(logs: Floats) -> Ints:
    """The first class, on a tie."""
    return logs.argmax(axis=0)


@dataclass(frozen=True)
class Units:
    """The posteriors of the units whose rows share a class."""

    codes: Ints  # Ascending.
    posteriors: Floats

    def shares(self, codes: Ints, alone: Floats) -> Floats:
        """Those of each row's unit. A row whose unit took no part keeps what it has `alone`."""
        place = np.minimum(np.searchsorted(self.codes, codes), len(self.codes) - 1)
        return np.where(self.codes[place] == codes, self.posteriors[:, place], alone)


@dataclass(frozen=True)
class Regimes:
    """A mixture of regressions. Results have a row for each class."""

    means: Linear
    sigma: Floats
    odds: Linear  # The logs of those of the class equation.

    def residuals(self, block: Block, y: Floats) -> Floats:
        """In units of each class's sigma."""
        return (y - self.means(block)) / self.sigma[:, None]

    def evidence(self, block: Block, y: Floats) -> Floats:
        """The log densities of the outcome, less a constant."""
        return -0.5 * self.residuals(block, y) ** 2 - np.log(self.sigma)[:, None]

    def expected(self, block: Block) -> Floats:
        """The mean outcome, given the terms alone."""
        return sum(shares_of(self.odds(block)) * self.means(block), np.zeros(block.n))
