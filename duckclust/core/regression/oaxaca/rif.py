"""A gap in quantiles, as a gap in means of the recentred influence function (Firpo, Fortin and Lemieux, 2009).

    RIF = q + (F(q) - 1[y <= q]) / f(q)

Each group has its own quantile q, distribution F and density f. The share F(q) stands where the paper has the nominal
one, so the RIF's mean is the quantile even with ties. The errors allow for the estimation of q and of f.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.regression.oaxaca.errors import Errors, Means, errors
from duckclust.core.regression.oaxaca.split import SPLIT, Split
from duckclust.core.stats import moments
from duckclust.core.stats.quantiles import quantiles

FEWEST_BEYOND = 5  # Rows of each group on either side of its quantile. With fewer, tests reject too often.

_RAW = "raw outcome"  # The tag that keeps it.
_Z = 1.96
_LEAST_KERNEL = 1e-3  # Of its peak. Less shows a quantile in a void between values, where no density can be told.


@dataclass(frozen=True)
class Quantile:
    """A value of one group's outcome, and the distribution around it."""

    value: float
    below: float  # F(q).
    tied: float  # The share of the weight at q itself.
    density: float
    slope: float  # f'(q) / f(q).
    bandwidth: float

    @classmethod
    def at(cls, y: Rows, value: float, bandwidth: float) -> "Quantile":
        def around(block: Block) -> Block:
            z = (block.x[0] - value) / bandwidth
            return block.replace(np.array([z <= 0, z == 0, _kernel(z), z * _kernel(z)]))

        below, tied, kernel, tilt = moments.spread(y.view(around, 4)).mean
        kernel = max(kernel, _LEAST_KERNEL)
        return cls(value, below, tied, kernel / bandwidth, tilt / kernel / bandwidth, bandwidth)

    def rif(self, y: Floats) -> Floats:
        return self.value + self.influence(y)

    def influence(self, y: Floats) -> Floats:
        return (self.below - (y <= self.value)) / self.density

    def nearness(self, y: Floats) -> Floats:
        """Each row's part in the density, with a mean of one."""
        return _kernel((y - self.value) / self.bandwidth) / (self.bandwidth * self.density)

    def by_value(self, y: Floats) -> Floats:
        """The RIF's derivative by q."""
        return 1 - self.nearness(y) - self.influence(y) * self.slope

    def by_density(self, y: Floats) -> Floats:
        """Its derivative by log f."""
        return -self.influence(y)

    def more(self, block: Block) -> Floats:
        """The values whose means are q and, up to a constant, log f."""
        return np.array([block.y, self.nearness(block.tags[_RAW])])


@dataclass(frozen=True)
class Estimate:
    """One group's quantile. On a heap of ties it moves by jumps, which the density does not show."""

    quantile: Quantile
    beyond: float  # The effective number of rows on its thinner side.
    other: Quantile | None = None  # Where a jump would take it: the further end of Woodruff's (1952) interval.
    jump: float = 0.0  # The deviation that this adds, as a share of the way there.

    @classmethod
    def of(cls, y: Rows, share: float) -> "Estimate":
        spread, n = moments.spread(y), moments.effective_rows(y)
        margin = np.sqrt(share * (1 - share) / n)
        shares = np.clip([share, 0.25, 0.75, share - _Z * margin, share + _Z * margin], 0.0, 1.0)
        value, first, third, *ends = quantiles(y, shares)[:, 0]
        width = min(spread.sd[0], (third - first) / 1.349 or np.inf)
        own = Quantile.at(y, value, 0.9 * width * n**-0.2 or 1.0)  # Silverman's (1986) rule.
        further, beyond = max(ends, key=lambda end: abs(end - value)), n * min(share, 1 - share)
        unshown = ((further - value) / _Z) ** 2 - own.below * (1 - own.below) / n / own.density**2
        if unshown <= 0 or own.tied <= max(margin / 2, 1.5 * y.extent.heaviest / spread.weight):
            return cls(own, beyond)
        return cls(own, beyond, Quantile.at(y, further, own.bandwidth), np.sqrt(unshown) / abs(further - value))

    def by_jump(self, y: Floats) -> Floats:
        assert self.other
        return self.jump * (self.other.rif(y) - self.quantile.rif(y))


@dataclass(frozen=True)
class Recentred:
    raw: Split
    estimates: list[Estimate]

    @classmethod
    def of(cls, raw: Split, share: float) -> "Recentred":
        return cls(raw, [Estimate.of(rows.outcome, share) for rows in raw.sample.sides])

    @property
    def beyond(self) -> float:
        return min(own.beyond for own in self.estimates)

    @property
    def testable(self) -> bool:
        return self.beyond >= FEWEST_BEYOND * (1 - 1e-9)

    def split(self) -> Split:
        return self._of(*(own.quantile.rif for own in self.estimates))

    def errors(self, split: Split, clusters: tuple[str, ...]) -> Errors:
        """The figures are linear in the outcome, so a derivative of theirs is the split of the outcome's."""
        means, jumps = [], []
        for side, own in enumerate(self.estimates):
            gradient = np.c_[split.on_means(side), self._derivative(side, own.quantile.by_density)]
            gradient[:, -2] += self._derivative(side, own.quantile.by_value)
            means.append(Means(gradient, own.quantile.more))
            if own.other:
                jumps.append(self._derivative(side, own.by_jump))
        found = errors(split, means, clusters)
        df = np.minimum(found.df, 2 * self.beyond)  # A density in a tail rests on about so many rows.
        return found._replace(std_error=functools.reduce(np.hypot, jumps, found.std_error), df=df)

    def _derivative(self, side: int, change: Callable[[Floats], Floats]) -> Floats:
        return (self._of(np.zeros_like, change) if side else self._of(change, np.zeros_like)).estimate()

    def _of(self, first: Callable[[Floats], Floats], second: Callable[[Floats], Floats]) -> Split:
        sample = self.raw.sample

        def outcome(block: Block) -> Block:
            y = np.where(block.tags[SPLIT] == sample.first, first(block.y), second(block.y))
            return block.replace(None, None, y, **{_RAW: block.y})

        return dataclasses.replace(self.raw, sample=sample.view(outcome))


def _kernel(z: Floats) -> Floats:
    return np.exp(-0.5 * np.minimum(np.abs(z), 40.0) ** 2) / np.sqrt(2 * np.pi)
