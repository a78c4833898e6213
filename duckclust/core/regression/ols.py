"""Weighted least squares with classical, robust and clustered errors.

The rows hold the regressors and then the outcome. Weights are survey weights: degrees of freedom
count rows, so the weights' scale changes nothing. Work is done in the units of `moments.gram`,
on the regressors' orthonormal combinations, and mapped to the users' terms last.
"""

import functools
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import item
from duckclust.core.stats import moments
from duckclust.core.stats.ldl import COLLINEAR, eliminate
from duckclust.core.stats.linear import Linear
from duckclust.errors import NotEstimable, count

ERRORS = ("classical", "hc0", "hc1", "hc2", "hc3")
SE_CLUSTER = "se_cluster"  # The tag that holds the clusters' codes.

FEWEST_ROWS = 5  # Robust errors of a term that rests on fewer rows are far too small.
AMPLE_ROWS = 200  # Counting the rows behind a term stops here.

_EXACT_FIT = 1e-28  # A residual sum of squares below this share of the outcome's is rounding.


@dataclass(frozen=True)
class Vcov:
    """The covariance of the terms is root @ root.T. It is NaN when no degrees of freedom are left."""

    root: Floats
    df: int
    clusters: Ints | None = None  # When errors are clustered, the code behind each column of `root`.

    @property
    def std_error(self) -> Floats:
        size = np.abs(self.root).max(axis=1, keepdims=True, initial=1e-300)  # Squares could overflow.
        return np.linalg.norm(self.root / size, axis=1) * size[:, 0]


class Regression:
    """A fit. Arrays over terms start with the intercept; a term that is not `kept` counts as zero."""

    def __init__(self, rows: Rows, wanted: Flags, intercept: bool) -> None:
        if not intercept:  # With no constant to absorb it, the origin has to stay at zero.
            extent = Extent(np.minimum(rows.extent.low, 0), np.maximum(rows.extent.high, 0), rows.extent.heaviest)
            rows = rows.view(Block.replace, extent=extent)
        self.rows, self.wanted, self.intercept = rows, wanted, intercept
        self.sums = sums = moments.gram(rows)
        self.found = found = eliminate(sums, np.concatenate([[intercept], wanted, [False]]))
        self.kept = found.kept[:-1]
        self.rank = int(self.kept.sum())
        if self.rank == 0:
            raise NotEstimable(f"every regressor is zero in these {count(rows.n, 'row')}, and there is no intercept.")
        self.df_residual = rows.n - self.rank
        self.weight = float(sums.high[0, 0])
        exact_fit = self.df_residual == 0 or found.left[-1] <= _EXACT_FIT * sums.high[-1, -1]
        self.squares = 0.0 if exact_fit else float(found.left[-1])
        self.estimate = self.to_terms(-found.residual[-1:, :-1].T)[:, 0] + 0.0
        self.estimate[0] += sums.origin[-1]

    def to_terms(self, coefficients: Floats) -> Floats:
        """Columns of coefficients in working units, as coefficients on the users' columns."""
        terms = coefficients * self.sums.unit[-1]
        terms[1:] /= self.sums.unit[:-1, None]
        terms[0] -= self.sums.origin[:-1] @ terms[1:]
        return terms

    @property
    def predictor(self) -> Linear:
        offset = self.sums.origin[-1] - self.found.residual[-1, 0] * self.sums.unit[-1]
        return Linear(self.sums.origin[:-1], self.estimate[None, 1:], np.array([offset]))

    @property
    def entangled(self) -> Flags:
        """The terms whose estimates also carry the effect of a column that was dropped for repeating them."""
        found, origin, unit = np.zeros(len(self.kept), np.bool_), self.sums.origin[:-1], self.sums.unit[:-1]
        for j in np.flatnonzero(self.wanted & ~self.kept[1:]):
            relation = self.found.residual[j + 1, :-1]  # This combination of the columns is zero.
            offsets = relation[1:] * origin / unit
            found[1:] |= (np.abs(relation[1:]) > COLLINEAR) & self.kept[1:]
            found[0] |= abs(relation[0] - offsets.sum()) > COLLINEAR * max(1, np.abs(offsets).max() * 1e-6)
        return found

    @property
    def r_squared(self) -> float:
        """About the mean with an intercept, else about zero."""
        shares = (self.found.mixture[-1] ** 2 * self.found.left)[:-1][self.kept][self.intercept :].sum()
        return float(shares / (shares + self.squares)) if shares + self.squares > 0 else np.nan

    @property
    def adj_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * (self.rows.n - self.intercept) / (self.df_residual or np.nan)

    @property
    def rmse(self) -> float:
        """The residual standard error, with weights scaled to a mean of one."""
        return float(
            np.sqrt(self.squares / self.weight * self.rows.n / (self.df_residual or np.nan)) * self.sums.unit[-1]
        )

    @functools.cached_property
    def basis(self) -> Floats:
        """Each row combines the working columns into one of `rank` orthonormal regressors."""
        return self.found.residual[:-1, :-1][self.kept] / np.sqrt(self.found.left[:-1][self.kept])[:, None]

    def combination(self, rows: Floats) -> Linear:
        """The map from a block's columns to combinations of the working columns."""
        width = rows.shape[1] - 1
        return Linear(self.sums.origin[:width], rows[:, 1:] / self.sums.unit[:width], rows[:, 0].copy())

    def uncertainty(self, kind: str, clustered: bool = False) -> Vcov:
        if self.df_residual == 0:
            return Vcov(np.full((len(self.kept), 1), np.nan), 0)
        if clustered:
            return self._clustered(kind)
        if kind == "classical" or self.squares == 0:
            inner = np.eye(self.rank) * np.sqrt(self.squares / self.df_residual)
        else:
            inner = self._robust(kind) * (np.sqrt(self.rows.n / self.df_residual) if kind == "hc1" else 1.0)
        return Vcov(self.to_terms(self.basis.T @ inner), self.df_residual)

    def _robust(self, kind: str) -> Floats:
        """A root of the sandwich's filling: cross-products weighted by the squared scores."""
        power = {"hc2": 1, "hc3": 2}.get(kind, 0)
        maps = self.combination(self.found.residual[-1:]), self.combination(self.basis) if power else None

        def scored(block: Block) -> Block:
            return block.replace(w=_squared_scores(block, *maps, power))

        extent = self.rows.extent
        heaviest = self.rows.view(scored).reduce(lambda block: block.padded_w.max(), merge=max)
        filling = moments.gram(self.rows.view(scored, extent=Extent(extent.low, extent.high, heaviest)))
        parts = eliminate(filling, np.append(self.kept, False), tolerance=1e-12)
        return self.basis @ (parts.mixture * np.sqrt(parts.left))[:-1, parts.kept]

    def _clustered(self, kind: str) -> Vcov:
        codes = self.rows.codes(SE_CLUSTER)
        if len(codes) < 2:
            return Vcov(np.full((len(self.kept), 1), np.nan), 0, codes[:1])
        residual, basis = self.combination(self.found.residual[-1:]), self.combination(self.basis)

        def scores(block: Block) -> Block:
            return block.replace(
                basis.padded(block) * residual.padded(block), place=np.searchsorted(codes, block.tags[SE_CLUSTER])
            )

        sums = moments.by_class(self.rows.view(scores, self.rank), "place", len(codes))
        factor = len(codes) / (len(codes) - 1) * (self.rows.n - 1) / self.df_residual if kind == "hc1" else 1.0
        inner = sums.mean.T * sums.weight * np.sqrt(factor) * (self.squares > 0)
        return Vcov(self.to_terms(self.basis.T @ inner), len(codes) - 1, codes)


def rows_behind(rows: Rows) -> Ints:
    """For each column, how many rows are above its least value and how many below its greatest, as two rows."""
    low, high = rows.extent.low, rows.extent.high
    return rows.reduce(lambda block: _count_inside(block.padded_x, block.n, low, high))


@kernel
def _count_inside(x: Floats, n: int, low: Floats, high: Floats) -> Ints:
    counts = np.zeros((2, len(x)), np.int64)
    for c in range(len(x)):
        above = below = 0
        for i in range(n):
            above += item(x, (c, i)) > low[c]
            below += item(x, (c, i)) < high[c]
            if min(above, below) == AMPLE_ROWS:
                break
        counts[0, c], counts[1, c] = above, below
    return counts


def _squared_scores(block: Block, residual: Linear, basis: Linear | None, power: int) -> Floats:
    scores = (residual.padded(block)[0] * block.padded_w) ** 2
    if basis is None:
        return scores
    room = 1 - block.padded_w * (basis.padded(block) ** 2).sum(axis=0)
    return scores / np.where(room > 1e-10, room, np.inf) ** power  # A row of leverage 1 has no residual.
