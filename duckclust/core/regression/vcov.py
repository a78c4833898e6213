"""The covariance of a fit's coefficients: classical, robust or clustered."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import item
from duckclust.core.regression.fit import Fit
from duckclust.core.stats import moments
from duckclust.core.stats.gram import gram
from duckclust.core.stats.ldl import ldl

KINDS = ("classical", "hc0", "hc1", "hc2", "hc3")
SE_CLUSTER = "se_cluster"  # The tag that holds the clusters' codes.

FEWEST_ROWS = 5  # Robust errors of a term that rests on fewer rows are far too small.
AMPLE_ROWS = 200  # Counting the rows behind a term stops here.

_LEVERAGE_POWER = {"hc2": 1, "hc3": 2}


@dataclass(frozen=True)
class Vcov:
    """The covariance is root @ root.T. It is NaN when no degrees of freedom are left."""

    root: Floats
    df: int
    clusters: Ints | None = None  # When errors are clustered, the code behind each column of `root`.

    @property
    def std_error(self) -> Floats:
        size = np.abs(self.root).max(axis=1, keepdims=True, initial=1e-300)  # Squares could overflow.
        return np.linalg.norm(self.root / size, axis=1) * size[:, 0]


def vcov(fit: Fit, kind: str, clustered: bool = False) -> Vcov:
    if fit.df_residual == 0:
        return _unknown(fit)
    if clustered:
        return vcov_cluster(fit, kind)
    return vcov_classical(fit) if kind == "classical" or fit.sigma == 0 else vcov_hc(fit, kind)


def vcov_classical(fit: Fit) -> Vcov:
    """sigma^2 (X'WX)^-1."""
    return _sandwich(fit, np.eye(fit.rank) * (fit.sigma / fit.bread.outcome_unit), fit.df_residual)


def vcov_hc(fit: Fit, kind: str) -> Vcov:
    """The meat is sum((w u)^2 x x'), with (w u)^2 times n / (n - p) for HC1, over 1 - leverage for HC2, and over its
    square for HC3 (MacKinnon and White, 1985)."""
    power, extent = _LEVERAGE_POWER.get(kind, 0), fit.rows.extent
    bread, residual = fit.bread, fit.residual  # Not the fit, whose rows must not travel to a worker.

    def scored(block: Block) -> Block:
        squares = (block.w * residual(block)) ** 2
        if power:
            left = 1 - bread.leverage(block)
            squares /= np.where(left > 1e-10, left, np.inf) ** power  # A row of leverage 1 has no residual.
        return block.replace(w=squares)

    heaviest = fit.rows.view(scored).reduce(lambda block: block.w.max(), merge=max)
    meat = ldl(gram(fit.rows.view(scored, extent=Extent(extent.low, extent.high, heaviest))), fit.kept, tolerance=1e-12)
    root = bread.basis @ (meat.l * np.sqrt(meat.d))[:, meat.kept]
    return _sandwich(fit, root * np.sqrt(fit.rows.n / fit.df_residual if kind == "hc1" else 1.0), fit.df_residual)


def vcov_cluster(fit: Fit, kind: str) -> Vcov:
    """The meat sums the scores within each of G clusters first (Liang and Zeger, 1986). HC1 multiplies it by
    G / (G - 1) (n - 1) / (n - p), as Stata does."""
    codes = fit.rows.codes(SE_CLUSTER)
    if len(codes) < 2:
        return _unknown(fit, codes[:1])
    orthonormal, residual = fit.bread.orthonormal, fit.residual

    def scores(block: Block) -> Block:
        return block.replace(orthonormal(block) * residual(block), place=np.searchsorted(codes, block.tags[SE_CLUSTER]))

    sums = moments.by_class(fit.rows.view(scores, fit.rank), "place", len(codes))
    factor = len(codes) / (len(codes) - 1) * (fit.rows.n - 1) / fit.df_residual if kind == "hc1" else 1.0
    root = sums.mean.T * sums.weight * np.sqrt(factor if fit.sigma else 0.0)
    return _sandwich(fit, root, len(codes) - 1, codes)


def _sandwich(fit: Fit, meat_root: Floats, df: int, clusters: Ints | None = None) -> Vcov:
    """From a root of the meat of the orthonormal regressors."""
    return Vcov(fit.bread.to_terms(fit.bread.basis.T @ meat_root), df, clusters)


def _unknown(fit: Fit, clusters: Ints | None = None) -> Vcov:
    return Vcov(np.full((len(fit.kept), 1), np.nan), 0, clusters)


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
