"""Tests a mixture of regressions against one equation whose errors are merely not normal.

Classes with different slopes also appear when one equation bends, or when its errors fan out with x, and Wald's test
then finds them different with certainty. So the mixture must also beat a rival in which there is one equation:

    y = m(x) + s(x) e

Here m and log s are curves, and e is a mixture of k normals that differ in level and spread, with the same class
equation and units. Either s multiplies all of e or it leaves the levels alone, whichever fits better. If all slopes
are equal both models are true, and twice the mixture's lead is about one chi-square less another, for the parameters
that only the mixture or only the rival has. A real curve or fan only adds to the rival's side.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.mixture import em
from duckclust.core.mixture.regression import Regression
from duckclust.core.mixture.table import Batch, Table, quantiles

_KNOTS = 0.5, 0.15, 0.85  # The quantiles of a regressor at which a curve may turn.
_MOST_CURVES = 48
_ROWS_A_CURVE = 40
_LEAST_ROWS = 15  # A column that rests on fewer has no spread of its own, which could shrink onto them.
_WIDEST = 5.0  # The bound on log s.
_MOST_STEPS = 300


def p_value(fit: Regression) -> float:
    table, sample, k = fit.table, fit.search.sample, fit.mixture.k
    curves, sigma = _Curves.of(fit, sample.first), fit.lines.sigma(fit.own)[0]
    shape = len(curves.mean), len(curves.spread), k, fit.search.em.gates, fit.lines.least_sigma / sigma
    few, rivals = sample.changed(curves.expand), [_Rival(*shape, fans_levels) for fans_levels in (True, False)]
    tried = [(*own.maximize(few, start), own) for own in rivals for start in own.starts(fit)]
    log_likelihood, theta, rival = max(tried, key=lambda own: own[0])
    if sample is not table:
        log_likelihood = rival.maximize(table.changed(curves.expand), theta)[0]
    slopes = fit.lines.terms - 1
    lead = 2 * (fit.mixture.credited + table.n * np.log(sigma) - log_likelihood) / table.design_effect
    # The classes' levels, spreads and shares count too, since the search is free to spend them on the slopes.
    return _difference_tail(lead, (k - 1) * (slopes + 3), rival.means - slopes + rival.spreads)


def _difference_tail(value: float, plus: int, minus: int) -> float:
    """The chance that a chi-square on `plus` degrees of freedom exceeds one on `minus` by this much."""
    if not minus:
        return float(special.chdtrc(plus, max(value, 0.0)))
    odds = np.linspace(-60, 20, 801)  # A grid over the second's quantiles that reaches far into its lower tail.
    points, weights = 2 * special.gammaincinv(minus / 2, special.expit(odds)), 1 / np.cosh(odds / 2) ** 2
    return min(float(special.chdtrc(plus, np.maximum(value + points, 0.0)) @ weights / weights.sum()), 1.0)


@dataclass(frozen=True)
class _Curves:
    """The columns of m and of log s: the terms, their squares and products, and hinges at their quantiles."""

    originals: Floats
    outcome: Floats  # The map to the first class's standardized residual, whose scale no outlier sets.
    products: Ints  # Pairs of terms.
    hinged: Ints
    knots: Floats
    mean: Floats  # Orthonormal combinations of those columns, with a mean of zero.
    spread: Floats

    @classmethod
    def of(cls, fit: Regression, sample: Batch) -> "_Curves":
        terms, w = (fit.x.originals @ sample.x[:-1])[:, : sample.n], sample.row_w[: sample.n]
        numeric = [j for j, own in enumerate(terms) if np.count_nonzero(np.diff(np.sort(own)) > 1e-9) > 1]
        room = min(sample.n // _ROWS_A_CURVE, _MOST_CURVES)
        squares = [(j, j) for j in numeric][:room]
        hinges = [(j, level) for level in _KNOTS for j in numeric][: room - len(squares)]
        pairs = [pair for pair in itertools.combinations(range(len(terms)), 2) if set(pair) & set(numeric)]
        pairs.sort(key=lambda pair: not set(pair) <= set(numeric))
        products = np.array(squares + pairs[: room - len(squares) - len(hinges)], np.int64).reshape(-1, 2)
        knots = np.array([quantiles(terms[j], w, np.array(level)) for j, level in hinges])
        hinged, none = np.array([j for j, _ in hinges], np.int64), np.empty(0)
        curves = cls(fit.x.originals, fit.lines.densities(fit.own).maps[0, 0], products, hinged, knots, none, none)
        columns = curves._columns(sample)[:, : sample.n]
        centered = columns - (columns @ w / w.sum())[:, None]
        broad = (centered**2 @ w) ** 2 >= _LEAST_ROWS * (centered**4 @ w)
        mean, spread = (_whitening(columns, w, wanted) for wanted in (np.ones_like(broad), broad))
        return replace(curves, mean=mean, spread=spread)

    def expand(self, batch: Batch) -> Batch:
        """With the columns of m, those of log s, and the outcome."""
        curves = np.vstack([self.mean, self.spread]) @ self._columns(batch)
        return replace(batch, x=np.vstack([curves, self.outcome @ batch.x]))

    def _columns(self, batch: Batch) -> Floats:
        terms = self.originals @ batch.x[:-1]
        hinges = np.maximum(terms[self.hinged] - self.knots[:, None] - 1e-9, 0.0)
        return np.vstack([batch.x[0], terms, terms[self.products[:, 0]] * terms[self.products[:, 1]], hinges])


def _whitening(columns: Floats, w: Floats, wanted: Flags) -> Floats:
    """Gram and Schmidt's combinations of the wanted columns, less the constant and any that repeat others."""
    gram, rows = columns * (w / w.sum()) @ columns.T, np.eye(len(columns))[:1]
    for j in 1 + np.flatnonzero(wanted[1:]):
        rest = np.eye(len(columns))[j] - (rows @ gram[j]) @ rows
        if (size := rest @ gram @ rest) > 1e-7 * max(gram[j, j], 1e-6):
            rows = np.vstack([rows, rest / np.sqrt(size)])
    return rows[1:]


@dataclass(frozen=True)
class _Rival:
    """Its parameters are those of m, those of log s, and for each class its level, log sigma and class equation."""

    means: int
    spreads: int
    k: int
    gates: int
    least_sigma: float
    fans_levels: bool  # Whether s multiplies the classes' levels too.

    def starts(self, fit: Regression) -> list[Floats]:
        """The mixture's own classes with their slopes made one, and classes that differ a little in every way."""
        sigma, shares = fit.lines.sigma(fit.own), fit.shares * ~fit.lines.is_thin(fit.mixture.rows) + 1e-300
        apart = (fit.own[:, :-1] - fit.own[0, :-1]) / sigma[0]
        slopes, curves = shares @ apart[:, 1:] / shares.sum(), np.zeros(self.means + self.spreads)
        curves[: len(slopes)] = slopes  # The first columns of m are the mixture's own.
        variance = (sigma / sigma[0]) ** 2 + ((apart[:, 1:] - slopes) ** 2).sum(axis=1)
        own = np.column_stack([apart[:, 0], np.log(variance) / 2, fit.gate])
        steps, plain = np.linspace(-0.5, 0.5, self.k), np.zeros(own.shape)
        level = shares @ apart[:, 0] / shares.sum()
        deviation = np.sqrt(shares @ (variance + (apart[:, 0] - level) ** 2) / shares.sum())
        plain[:, :3] = np.column_stack([level + 0.4 * deviation * steps, np.log(deviation) + steps - 0.2, -steps])
        return [np.append(curves, classes) for classes in ((own, plain) if self.fans_levels else (own,))]

    def maximize(self, table: Table, start: Floats) -> tuple[float, Floats]:
        from scipy import optimize  # Slow to import, and needed only here.

        def loss(theta: Floats) -> tuple[float, Floats]:
            log_likelihood, gradient = table.sum(self._score, theta)
            return -log_likelihood / table.n, -gradient / table.n

        options = {"maxiter": _MOST_STEPS, "maxcor": 30, "ftol": 1e-3 / table.n, "gtol": 0.0}
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return -found.fun * table.n, found.x

    def _score(self, batch: Batch, theta: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient."""
        m, s, classes = np.split(theta, [self.means, self.means + self.spreads])
        classes = classes.reshape(self.k, -1)
        for_m, for_s, w = batch.x[: self.means], batch.x[self.means : -1], batch.row_w
        bounded = np.tanh(s @ for_s / _WIDEST)
        shrink = np.exp(-_WIDEST * bounded)
        errors = (batch.x[-1] - m @ for_m) * shrink
        loose = np.exp(np.clip(classes[:, 1:2], -50, 50))
        sigma = np.maximum(loose, self.least_sigma)
        reach = np.ones(len(w)) if self.fans_levels else shrink
        residuals = (errors - classes[:, :1] * reach) / sigma
        prior, log_prior = em.priors(batch, classes[None, :, 2:])
        shares = batch.by_unit(-0.5 * residuals**2 - (np.log(sigma) + em.LOG_ROOT_TAU)) + log_prior
        log_likelihood = em.normalize(shares)[0] @ batch.w - _WIDEST * bounded @ w
        weighted = batch.by_row(shares[0]) * w
        pulls = weighted * residuals / sigma
        pull = pulls.sum(axis=0)
        by_sigma = ((pulls * residuals).sum(axis=1) * sigma[:, 0] - weighted.sum(axis=1)) * (loose == sigma)[:, 0]
        surprise = (shares - prior)[0] * batch.w
        by_gate = surprise @ batch.z.T if self.gates > 1 else surprise.sum(axis=1)
        by_class = np.column_stack([pulls @ reach, by_sigma, by_gate])
        fanned = pull * errors if self.fans_levels else pull * errors - classes[:, 0] @ pulls * shrink
        by_s = for_s @ ((fanned - w) * (1 - bounded**2))
        return log_likelihood, np.concatenate([for_m @ (pull * shrink), by_s, by_class.ravel()])
