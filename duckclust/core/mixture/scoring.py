"""Scores rows against a fitted mixture, in the user's own columns. Equal rows get equal results."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.mixture import em
from duckclust.core.mixture.kernels import widened
from duckclust.core.mixture.table import UNIT
from duckclust.core.stats.linear import Linear

_MOST_EVIDENCE = 2.0**20  # The log odds that one row can lay against a class, which bounds the exact sums.


class Scores(NamedTuple):
    cluster: Ints
    distance: Floats  # From that class, in its own deviations.
    logs: Floats  # The posterior log odds: (classes, rows).

    @property
    def memberships(self) -> Floats:
        return shares_of(self.logs).T


def shares_of(logs: Floats) -> Floats:
    """From log odds (classes, rows)."""
    shares = widened(logs)[None]
    em.normalize(shares)
    return shares[0, :, : logs.shape[1]]


def likeliest(logs: Floats) -> Ints:
    """The first class, on a tie."""
    return logs.argmax(axis=0)


class Units(NamedTuple):
    """The evidence of all the rows of each unit."""

    codes: Ints  # Ascending.
    evidence: Floats


@dataclass(frozen=True)
class Regimes:
    """A mixture of regressions."""

    means: Linear
    sigma: Floats
    odds: Linear  # The logs of those of the class equation.

    def expected(self, block: Block) -> Floats:
        """The mean outcome, given the terms alone."""
        return sum(shares_of(self.odds(block)) * self.means(block), np.zeros(block.n))

    def score(self, block: Block, units: Units | None = None) -> Scores:
        """Given the outcome too. A row whose unit is not among the `units` is scored alone."""
        residuals = self._residuals(block)
        evidence = self._evidence(residuals)
        if units:
            place = np.minimum(np.searchsorted(units.codes, block.tags[UNIT]), len(units.codes) - 1)
            evidence = np.where(units.codes[place] == block.tags[UNIT], units.evidence[:, place], evidence)
        logs = self.odds(block) + evidence
        cluster = likeliest(logs)
        return Scores(cluster, np.abs(residuals[cluster, np.arange(block.n)]), logs)

    def units(self, rows: Rows) -> Units:
        codes, anchors = rows.codes(UNIT), exact.grid(_MOST_EVIDENCE, rows.n)

        def add(sums: Ints, block: Block) -> None:
            evidence, place = self._evidence(self._residuals(block)), np.searchsorted(codes, block.tags[UNIT])
            against = np.fmax(evidence - evidence.max(axis=0), -_MOST_EVIDENCE)
            for own, values in zip(sums, against, strict=True):
                exact.tally(own, place, values, np.ones(block.n), anchors)

        return Units(codes, exact.value(rows.accumulate((len(self.sigma), len(codes), 2), add), anchors))

    def _residuals(self, block: Block) -> Floats:
        return (block.y - self.means(block)) / self.sigma[:, None]

    def _evidence(self, residuals: Floats) -> Floats:
        """The log densities of the outcome, less a constant."""
        return -0.5 * residuals**2 - np.log(self.sigma)[:, None]
