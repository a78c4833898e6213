"""How a fit's residuals vary when its errors are independent with variance 1.

With Q the orthonormal regressors, so that Q'WQ = I, the hat matrix is H = QQ'W and the residuals' covariance is
(I - H)(I - H)' = I - K. K has low rank: it is U C U', where

    with equal weights    U = Q          C = I
    otherwise             U = [Q, WQ]    C = [[-Q'W^2 Q, I], [I, 0]].

Survey weights say nothing of a row's variance, so it is 1 whatever the weight. Weights are scaled to at most 1.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, Layout
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.lazy import lazy
from duckclust.core.regression.fit import Absorbed, Bread, Fit
from duckclust.core.regression.variance.columns import Columns, Table
from duckclust.core.stats.gram import gram
from duckclust.core.stats.ldl import ldl
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.quadratic import Quadratic

ABSORBED = "absorbed leverage"  # The tag that holds what absorbed effects add to it, if the fit says.
NO_RESIDUAL = 1e-9  # A residual with less variance than this is zero but for rounding: its leverage is 1.
NEARLY_VOID = 0.2  # With stretched regressors K is approximate, and a leverage of 1 can come out this far below.


class _Survey(NamedTuple):
    lightest: float
    largest_residual: float
    layout: Layout | None


@dataclass(frozen=True)
class Regressors:
    """Q. It holds no rows, so it can travel to a worker."""

    bread: Bread
    extent: Extent
    layout: Layout | None

    @property
    def basis(self) -> Floats:
        """From the working columns to Q, for the scaled weights."""
        return self.bread.basis * np.sqrt(self.extent.heaviest)

    def times(self, matrix: Floats) -> Linear:
        return self.bread.combination(matrix.T @ self.basis)

    def table(self, matrix: Floats) -> Table:
        return Table.of(self.times(matrix), self.layout)

    def form(self, matrix: Floats | None = None) -> Quadratic:
        """q' matrix q for each row; q'q if there is no matrix."""
        return Quadratic.of(self.bread.combination(self.basis), matrix, self.layout)

    def root(self, rows: Rows, weights: Callable[[Block], Floats], heaviest: float, outcome: bool = False) -> Floats:
        """R with RR' = sum(weight q q'). An outcome, which must lie within 1 of zero, follows q."""
        extent = Extent(self.extent.low, self.extent.high, heaviest)
        weighted = rows.view(lambda block: block.replace(w=weights(block)), extent=extent)
        products = gram(weighted, Extent(-np.ones(1), np.ones(1), heaviest) if outcome else None)
        terms, factors = self.basis.shape[1], ldl(products, np.ones(len(products.high), np.bool_), tolerance=1e-12)
        root = (factors.l * np.sqrt(factors.d))[:, factors.kept]
        root[1:terms] *= (products.unit[: terms - 1] / self.bread.unit)[:, None]  # The extent may have been widened.
        return np.vstack([self.basis @ root[:terms], root[terms:] * products.unit[-1]])


class Hat:
    """A fit's regressors, with their rows and the sums over them that K needs."""

    def __init__(self, fit: Fit, clustered: bool = False) -> None:
        """Exact sums within clusters need residuals of at most 1, which costs a pass."""
        survey = fit.rows.reduce(_survey, fit.residual if clustered else None, merge=_merge)
        self.fit, self.n, self.rank, self.heaviest = fit, fit.rows.n, fit.rank, fit.rows.extent.heaviest
        self.q = Regressors(fit.bread, fit.rows.extent, survey.layout)
        self.weighted = survey.lightest < self.heaviest
        self.residual_unit = survey.largest_residual or 1.0
        self.width = 2 * self.rank if self.weighted else self.rank  # That of U.

    @lazy
    def scaled(self) -> Callable[[Block], Block]:
        """Gives a block its scaled weights, and its residuals for an outcome."""
        return functools.partial(_scaled, self.fit.residual, self.fit.absorbed, self.residual_unit, self.heaviest)

    @lazy
    def rows(self) -> Rows:
        return self.fit.rows.view(self.scaled)

    @lazy
    def heavy_moment(self) -> Floats:
        """Q'W^2 Q."""
        return self._moment(2)

    @lazy
    def plain_moment(self) -> Floats:
        """Q'Q."""
        return self._moment(0)

    @lazy
    def core(self) -> Floats:
        """C."""
        return core_of(self.heavy_moment) if self.weighted else np.eye(self.rank)

    @lazy
    def core_of_square(self) -> Floats:
        """C U'U C, which is to K^2 as C is to K."""
        one = np.eye(self.rank)
        if not self.weighted:
            return one
        return self.core @ np.block([[self.plain_moment, one], [one, self.heavy_moment]]) @ self.core

    def columns(self, matrix: Floats) -> Columns:
        weighted = self.q.table(matrix[self.rank :]) if self.weighted else None
        return Columns(matrix, self.q.table(matrix[: self.rank]), weighted)

    def regressors(self, directions: Floats) -> Columns:
        """Q directions'."""
        return self.columns(np.vstack([directions.T, np.zeros((self.width - self.rank, len(directions)))]))

    def influences(self, directions: Floats) -> Columns:
        """W Q directions'."""
        return self.columns(np.vstack([np.zeros((self.width - self.rank, len(directions))), directions.T]))

    def diagonal(self, core: Floats) -> "Diagonal":
        """The diagonal of U core U'."""
        if not self.weighted:
            return self.leverage
        q, wq = slice(self.rank), slice(self.rank, None)
        parts = core[q, q], core[q, wq] + core[wq, q], core[wq, wq]
        return Diagonal({power: self.q.form(part) for power, part in enumerate(parts) if part.any()})

    @lazy
    def leverage(self) -> "Diagonal":
        """The diagonal of H."""
        return Diagonal({1: self.q.form()})

    def _moment(self, power: int) -> Floats:
        if not self.weighted:
            return np.eye(self.rank)
        heaviest = self.heaviest
        root = self.q.root(self.fit.rows, lambda block: (block.w / heaviest) ** power, 1.0)
        return root @ root.T


@dataclass(frozen=True)
class Diagonal:
    """For each row, a polynomial in its scaled weight whose coefficients are quadratic forms in its q."""

    forms: dict[int, Quadratic]  # By power.

    def __call__(self, block: Block) -> Floats:
        first, *others = (
            form(block) * (block.w if power == 1 else block.w**power) for power, form in self.forms.items()
        )
        return sum(others, first)


def core_of(heavy_moment: Floats) -> Floats:
    """C for unequal weights, from Q'W^2 Q."""
    *groups, rank = heavy_moment.shape[:-1]
    core = np.tile(np.eye(2 * rank, k=rank) + np.eye(2 * rank, k=-rank), (*groups, 1, 1))
    core[..., :rank, :rank] = -heavy_moment
    return core


def _survey(block: Block, residual: Callable[[Block], Floats] | None) -> _Survey:
    return _Survey(block.w.min(), np.abs(residual(block)).max() if residual else 1.0, block.layout)


def _merge(a: _Survey, b: _Survey) -> _Survey:
    return _Survey(min(a.lightest, b.lightest), max(a.largest_residual, b.largest_residual), a.layout)


def _scaled(
    residual: Callable[[Block], Floats], absorbed: Absorbed, unit: float, heaviest: float, block: Block
) -> Block:
    tags = {ABSORBED: absorbed.leverage(block)} if absorbed.leverage else {}
    return block.replace(None, None if heaviest == 1 else block.w / heaviest, residual(block) / unit, **tags)
