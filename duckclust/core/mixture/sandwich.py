"""The covariance of a mixture of regressions: the sandwich of its full likelihood (White, 1982).

The information is the complete data's less what the unknown classes take away (Louis, 1982), so errors allow for
the uncertain classes. Units are the independent draws. Parameters run class by class: the coefficients, the log of
sigma, and those of the class equation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from duckclust.core.arrays import Floats
from duckclust.core.lazy import lazy
from duckclust.core.mixture import em
from duckclust.core.mixture.regression import Regression
from duckclust.core.mixture.table import Batch

_FLAT = 1e-9  # A direction with less than this share of the complete data's greatest information is not identified.
_LEANS = 1e-3  # Nor is an estimate with more than this share of its length in such directions.


@dataclass(frozen=True)
class Errors:
    """(classes, terms). Both are NaN where there is no valid test."""

    std_error: Floats
    df: Floats


@dataclass(frozen=True)
class Sandwich:
    fit: Regression
    covariance: Floats
    flat: Floats  # The directions in which the likelihood does not fall, as columns.
    x_gram: Floats  # Each class's, of the regressors.
    z_gram: Floats

    @classmethod
    def of(cls, fit: Regression) -> "Sandwich":
        information, meat, x_gram, z_gram = fit.table.sum(_sums, fit)
        free = np.ones((fit.mixture.k, len(information) // fit.mixture.k), np.bool_)
        free[0, fit.lines.terms + 1 :] = False  # The first class is the class equation's reference.
        free[fit.at_floor, fit.lines.terms] = False
        scale = np.ones(free.shape)  # Brings every class's information to about 1.
        scale[:, : fit.lines.terms] = fit.lines.sigma(fit.own)[:, None]
        scale /= np.sqrt(fit.mixture.rows)[:, None]
        embed = np.diag(scale.ravel())[:, free.ravel()]
        values, vectors = np.linalg.eigh(embed.T @ information @ embed)
        firm, vectors = values > _FLAT, embed @ vectors
        bread = vectors[:, firm] / values[firm] @ vectors[:, firm].T
        return cls(fit, bread @ meat @ bread, np.linalg.qr(vectors[:, ~firm])[0], x_gram, z_gram)

    @lazy
    def _places(self) -> np.ndarray:
        return np.arange(len(self.covariance)).reshape(self.fit.mixture.k, -1)

    def terms(self) -> Errors:
        to_terms = self.fit.x.to_terms
        units = self._effective_units(to_terms, self.x_gram, gate=False)
        units[self.fit.at_floor] = 0.0  # Their residuals are rounding.
        return self._errors(to_terms, self._places[:, : self.fit.lines.terms], units, self.fit.unit)

    def membership(self, to_terms: Floats) -> Errors:
        """A class's odds against the first rest on the units of both."""
        units = self._effective_units(to_terms, self.z_gram, gate=True)
        return self._errors(to_terms, self._places[:, self.fit.lines.terms + 1 :], np.minimum(units, units[0]), 1.0)

    def p_equal_slopes(self) -> float:
        """Wald's test of the differences that are identified, with Hotelling's allowance for the smallest class.

        A class on a few rows or on ties takes no part, since its slopes are no evidence.
        """
        lines, rows = self.fit.lines, self.fit.mixture.rows
        sound = np.flatnonzero(~(lines.is_thin(rows) | lines.on_heap(self.fit.own, rows)))
        if len(sound) < 2:
            return 1.0
        places, picks = self._places[sound, 1 : lines.terms], np.eye(len(self.covariance))
        contrasts = (picks[places[1:]] - picks[places[0]]).reshape(-1, len(picks))
        gaps = (self.fit.own[sound[1:], 1:-1] - self.fit.own[sound[0], 1:-1]).ravel()
        leaning, lengths, _ = np.linalg.svd(contrasts @ self.flat)
        known = leaning[:, np.count_nonzero(lengths > _LEANS) :].T
        values, vectors = np.linalg.eigh(known @ contrasts @ self.covariance @ contrasts.T @ known.T)
        firm = values > 1e-12 * values.max(initial=0)
        statistic, df = ((vectors.T @ known @ gaps)[firm] ** 2 / values[firm]).sum(), np.count_nonzero(firm)
        units = self.fit.shares[sound].min() * self.fit.table.units / self.fit.table.design_effect
        spare = max(units / 3, df)  # A normal regressor's slope rests on a third of the units.
        return float(special.fdtrc(df, spare - df + 1, statistic / df * (spare - df + 1) / spare)) if df else np.nan

    def _errors(self, to_terms: Floats, places: np.ndarray, units: Floats, unit: float) -> Errors:
        """Variances grow by m / (m - 1), and have m - 1 degrees of freedom, for the m units that a term rests on."""
        size, rows = _unit_rows(to_terms)
        variance = np.array([((rows @ self.covariance[np.ix_(own, own)]) * rows).sum(axis=1) for own in places])
        leaning = np.array([np.linalg.norm(rows @ self.flat[own], axis=1) for own in places])
        df = np.where((leaning < _LEANS) & (units >= 2), units - 1, np.nan)
        return Errors(unit * size * np.sqrt(variance * units / df), df)

    def _effective_units(self, to_terms: Floats, grams: Floats, gate: bool) -> Floats:
        """Satterthwaite's count, from each unit's part in the variance that a term would have with known classes."""
        levers = _unit_rows(to_terms)[1] @ np.linalg.pinv(grams / grams[:, :1, :1], 1e-12, hermitian=True)

        def sums(batch: Batch) -> tuple[Floats, Floats]:
            first, second = np.empty((2, *levers.shape[:2]))
            for c, shares in enumerate(self.fit.posteriors(batch)):
                parts = (
                    (levers[c] @ _gate_terms(batch)) ** 2 if gate else batch.by_unit((levers[c] @ batch.x[:-1]) ** 2)
                )
                parts *= batch.w**2
                first[c], second[c] = parts @ shares, parts**2 @ shares
            return first, second

        first, second = self.fit.table.sum(sums)
        return first**2 / second


def _unit_rows(matrix: Floats) -> tuple[Floats, Floats]:
    """Each row's greatest size, and the rows over that, whose squares cannot overflow."""
    size = np.abs(matrix).max(axis=1)
    return size, matrix / np.where(size > 0, size, 1.0)[:, None]


def _gate_terms(batch: Batch) -> Floats:
    return batch.z if len(batch.z) else np.ones((1, len(batch.w)))


def _sums(batch: Batch, fit: Regression) -> tuple[Floats, ...]:
    """The information, the meat, and each class's Gram matrices."""
    x, z, p, k = batch.x[:-1], _gate_terms(batch), fit.lines.terms, fit.mixture.k
    shares, prior, root = fit.posteriors(batch), em.priors(batch, fit.gate[None])[0][0], np.sqrt(batch.w)
    scores, blocks, x_grams, z_grams = np.empty((k, p + 1 + len(z), len(batch.w))), [], [], []
    for c, (own, sigma) in enumerate(zip(fit.own, fit.lines.sigma(fit.own), strict=True)):
        residual = (batch.x[-1] - own[:-1] @ x) / sigma
        complete = np.vstack([batch.by_unit(x * (residual / sigma)), batch.by_unit(residual**2 - 1), z]) * root
        scores[c] = complete * shares[c]
        weight = batch.by_row(batch.w * shares[c])
        x_grams.append(x * weight @ x.T)
        z_grams.append(z * (batch.w * shares[c]) @ z.T)
        block = linalg.block_diag(x_grams[c] / sigma**2, 2 * weight @ residual**2, z * (batch.w * prior[c]) @ z.T)
        block[p, :p] = block[:p, p] = 2 * x @ (weight * residual) / sigma
        blocks.append(block - scores[c] @ complete.T)
    flat = scores.reshape(-1, len(batch.w))
    information = linalg.block_diag(*blocks) + flat @ flat.T
    predicted = prior[:, None] * (z * root)
    gates = np.arange(len(flat)).reshape(k, -1)[:, p + 1 :].ravel()
    information[np.ix_(gates, gates)] -= predicted.reshape(len(gates), -1) @ predicted.reshape(len(gates), -1).T
    scores[:, p + 1 :] -= predicted
    scores *= root
    return information, flat @ flat.T, np.array(x_grams), np.array(z_grams)
