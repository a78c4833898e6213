"""The errors of a quantile regression, with degrees of freedom that make their tests hold.

Near its minimum the fit is least squares with weights w f and residuals psi / f, where f is the outcome's density at
a row's quantile and psi is the slope of the loss. So the usual sandwiches apply (Koenker, 2005, chapter 3; Parente and
Santos Silva, 2016, for clusters). Hendricks and Koenker (1992) take 1 / f from the gap between the planes at the
quantiles a bandwidth h above and below.

That is the textbook's error wherever it can be trusted. The rest is set by simulation:

- A gap is no smaller than its own sampling error allows. Planes that nearly cross would give a row any weight.
- A term that rests on m rows has about 2 h m of them between the planes. Those are its degrees of freedom.
- A term with under 2.5 rows beyond the quantile has no test. With clusters, few in the tail cost degrees of freedom.
- Heaps of rows on a plane make an estimate move in steps. A step that is large beside the error widens it.
- A term gets a wider band if it has few rows between the planes, or if one heap fills much of the band.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent
from duckclust.core.lazy import lazy
from duckclust.core.regression import ols
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.quantile.fit import QuantileFit
from duckclust.core.regression.quantile.heaps import GAP, Heaps
from duckclust.core.regression.quantile.program import ON_PLANE, Columns, Plane
from duckclust.core.regression.variance import Variance, variance
from duckclust.core.regression.variance.satterthwaite import Allowance
from duckclust.core.stats import moments
from duckclust.core.stats.linear import Linear

_LEAST_GAP = 2.0  # In sampling errors of the gap.
_AMPLE_BETWEEN = 10.0  # Rows.
_FEWEST_BEYOND = 2.5  # Rows. With fewer, the estimate is often just the most extreme of them.
_FEW_IN_TAIL = 12.0  # What holds ten clusters of nearly equal rows to 5% at the ninth decile.
_WIDEST = 0.8  # Of the way from the quantile to 0 or 1.
_WIDENING = 3.0  # From one bandwidth to the next.
_HEAPS = 1.5  # The least bandwidth, in heaps.
_SLIGHT_STEP = 0.5  # In standard errors.


class Errors(NamedTuple):
    """By term."""

    variance: Variance  # Only its diagonal has a meaning.
    thin: Flags  # Too few of its rows are beyond the quantile for a test.
    tied: Flags  # Too many are tied at the quantile.
    stepped: Flags  # Its error has been widened for ties.


def bandwidth(quantile: float, n: int) -> float:
    """Hall and Sheather's (1988), for 95% intervals. It is halved until it fits between 0 and 1, as in R's quantreg."""
    z = special.ndtri(quantile)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    h = float((special.ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * z * z + 1) / n) ** (1 / 3))
    while h >= min(quantile, 1 - quantile):
        h /= 2
    return h


def errors(fit: QuantileFit, base: ols.Ols, clusters: tuple[str, ...]) -> Errors:
    """`base` is the least squares fit of the same terms, and `clusters` names up to two tags of codes."""
    beyond = min(fit.quantile, 1 - fit.quantile)
    if _share_beyond(fit) * base.rows.n < _FEWEST_BEYOND:
        return _untested(base, thin=True)
    h = bandwidth(fit.quantile, base.rows.n)
    widest, pending, found = max(h, _WIDEST * beyond), base.kept, _untested(base, thin=False)
    step = np.zeros(len(pending))
    while pending.any():
        sandwich = _Sandwich(fit, base, h, step)
        if sandwich.mean_gap > 0:
            chosen = pending & (sandwich.is_ample | (h == widest) | sandwich.is_thin)
            if chosen.any():
                found = _merged(chosen, sandwich.errors(clusters), found)
            pending, step = pending & ~chosen, sandwich.step
        if h == widest:
            break
        h = min(h * _WIDENING, widest)
    return found


@dataclass(frozen=True)
class _Gaps:
    """The gap between the planes at each row, as a share of its mean."""

    columns: Columns
    gap: Linear
    noise: float  # Times a row's `uncertainty`, this is the least gap that can be trusted.

    def __call__(self, block: Block) -> Block:
        gaps = block.remembered(self, self._gaps)
        return block.replace(w=block.w / gaps, **{GAP: gaps})

    def _gaps(self, block: Block) -> Floats:
        return np.maximum(self.gap(block)[0], np.minimum(self.noise * self.columns.uncertainty(block), 1.0))


class _Sandwich:
    """The errors at one bandwidth."""

    def __init__(self, fit: QuantileFit, base: ols.Ols, h: float, known_step: Floats) -> None:
        self.known_step = known_step  # From narrower bands, which show a blurred heap better.
        self.fit, self.base, self.h, self.columns = fit, base, h, fit.planes.columns
        self.low, self.high = (fit.planes.at(fit.quantile + way * h, fit.vertex) for way in (-1, 1))
        self.deviation = np.sqrt(fit.quantile * (1 - fit.quantile))  # That of psi.
        self.gap = self.high.plane.coef - self.low.plane.coef
        mean, rounding = fit.planes.mean, self.low.plane.rounding + self.high.plane.rounding
        gap = (mean * self.gap[:-1]).sum()
        self.mean_gap = float(gap) if gap > (np.abs(mean) * rounding[:-1]).sum() else 0.0

    @property
    def rows(self) -> Floats:
        """About how many each term rests on."""
        return self.robust.effective

    @property
    def between(self) -> Floats:
        """About how many of those are between the planes."""
        return 2 * self.h * self.rows

    @property
    def beyond(self) -> Floats:
        """And how many are on the quantile's far side."""
        return _share_beyond(self.fit) * self.rows

    @property
    def is_ample(self) -> Flags:
        return (self.between >= _AMPLE_BETWEEN) & (self.h >= _HEAPS * self.heap)

    @property
    def heap(self) -> Floats:
        """The share of each term's rows that are in one heap."""
        return self.step * self.deviation / np.sqrt(self.rows)

    @property
    def is_thin(self) -> Flags:
        return ~(self.beyond >= _FEWEST_BEYOND)

    def errors(self, clusters: tuple[str, ...]) -> Errors:
        own = self._clustered(clusters) if clusters else dataclasses.replace(self.robust, df=self.between)
        step = self.step * _ratio(self.robust.std_error, own.std_error)
        widened = own.unit * (1 + np.maximum(step - _SLIGHT_STEP, 0.0) / 2)
        tied = (self.h < self.heap / 2) | (own.std_error == 0)
        return Errors(dataclasses.replace(own, unit=widened), self.is_thin, tied & ~self.is_thin, step > _SLIGHT_STEP)

    def _clustered(self, clusters: tuple[str, ...]) -> Variance:
        """In a tail, the rows beyond the quantile can all be in a few clusters, which the usual df do not show."""
        psi = functools.partial(_psi, columns=self.columns, plane=self.fit.vertex.plane, quantile=self.fit.quantile)
        found = variance(self._with_psi(self.linear, psi), None, clusters)
        excess = np.maximum(_ratio(found.std_error, self.robust.std_error) ** 2 - 1, 0.0)  # The design effect, less 1.
        noise = (1 / self.deviation**2 - 4) * excess / self.rows  # The variance's relative variance, by psi's kurtosis.
        between = self.between / (1 + excess / 4)  # The densities rest on fewer independent rows too.
        # Bell and McCaffrey take rows as independent. A shock that they share makes large clusters count for more.
        evenness = np.minimum(found.df / max(found.units - 1, 1), 1.0)
        shared = np.maximum(found.df * evenness ** (excess / (1 + excess) / 2), np.minimum(found.df, 2.0))
        df = 1 / (1 / between + 1 / shared + noise / 2 + _FEW_IN_TAIL * noise**2)
        return dataclasses.replace(found, df=df)

    @lazy
    def linear(self) -> Fit:
        """The least squares fit that stands in for the quantile's, with the deviation of psi for psi."""
        rows, deviation = self.base.rows, self.deviation
        typical_weight = self.base.weight / rows.n * moments.design_effect(rows, self.base.weight)
        noise = _LEAST_GAP * np.sqrt(typical_weight / (2 * self.h))
        gaps = _Gaps(self.columns, self.columns.fitted(self.gap / self.mean_gap), noise)
        heaviest = rows.view(gaps).reduce(lambda block: block.w.max(), merge=max)
        found = ols.fit(rows.view(gaps, extent=Extent(rows.extent.low, rows.extent.high, heaviest)), self.base.kept[1:])
        return self._with_psi(found, lambda _: deviation)

    @lazy
    def robust(self) -> Variance:
        return variance(self.linear, "hc0")

    @lazy
    def step(self) -> Floats:
        """How far a heap on one of the planes can hold each estimate still, in robust errors."""
        widened = self.h > bandwidth(self.fit.quantile, self.base.rows.n)  # A broad crowd is then just the mode.
        heaps = Heaps(self.columns, (self.low, self.fit.vertex, self.high), self.mean_gap, 1 if widened else 2)
        error = np.where(self.robust.std_error > 0, self.robust.std_error, np.inf)
        return np.maximum(heaps.influence(self.linear, error) / self.deviation, self.known_step)

    def _with_psi(self, fit: Fit, psi: Callable[[Block], Floats]) -> Fit:
        scale = self.mean_gap / (2 * self.h)
        return dataclasses.replace(fit, residual=lambda block: psi(block) * scale * block.tags[GAP], sigma=1.0)


def _psi(block: Block, columns: Columns, plane: Plane, quantile: float) -> Floats:
    """A row on the plane counts half on each side."""
    heights = columns.heights(block, plane)
    return quantile - np.where(np.abs(heights) < ON_PLANE, 0.5, heights < 0)


def _share_beyond(fit: QuantileFit) -> float:
    """That of the rows on the quantile's far side, less one for each slope, which puts a row on the plane."""
    return min(fit.quantile, 1 - fit.quantile) - (fit.planes.columns.terms - 1) / fit.planes.rows.n


def _ratio(a: Floats, b: Floats) -> Floats:
    return a / np.where(b > 0, b, np.inf)


def _untested(base: Fit, thin: bool) -> Errors:
    terms = len(base.kept)
    no, zero = np.zeros(terms, np.bool_), np.zeros(terms)
    return Errors(Variance(np.zeros((terms, terms)), zero, zero, no, zero, base.rows.n), no | thin, no | (not thin), no)


def _merged(chosen: Flags, new: Errors, old: Errors) -> Errors:
    fields = "scaled", "unit", "df", "alone", "effective", "widening", "shocked"
    own = {name: np.where(chosen, getattr(new.variance, name), getattr(old.variance, name)) for name in fields}
    allowance = Allowance(own.pop("widening"), own.pop("shocked"))
    flags = (np.where(chosen, a, b) for a, b in zip(new[1:], old[1:], strict=True))
    return Errors(dataclasses.replace(new.variance, allowance=allowance, **own), *flags)
