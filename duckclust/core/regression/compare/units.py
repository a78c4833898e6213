"""How much of a fit each unit determines. A unit is a row or, when errors are clustered, a cluster."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.variance.hat import NEARLY_VOID, NO_RESIDUAL, Regressors
from duckclust.core.stats import moments
from duckclust.core.stats.quadratic import Quadratic


@dataclass(frozen=True)
class Leverage:
    """A cluster's leverage is the sum of its rows'."""

    squares: float
    greatest: float
    lone: Floats  # Rows over Q: the directions that one unit alone determines, so that no residual shows their error.
    by_cluster: Floats | None = None


def form(fit: Fit, matrix: Floats | None = None) -> Callable[[Block], Floats]:
    """w q' matrix q for each row. With no matrix, that is its leverage."""
    quadratic = Quadratic.of(fit.bread.orthonormal, matrix, fit.rows.layout)
    return lambda block: block.w * quadratic(block)


def meat(fit: Fit, rows: Rows) -> Floats:
    """sum(w q q') over some of the fit's rows, which may have other weights."""
    heaviest, extent = rows.reduce(lambda block: block.w.max(), merge=max), fit.rows.extent
    root = Regressors(fit.bread, extent, fit.rows.layout).root(rows, lambda block: block.w, heaviest)
    return root @ root.T / extent.heaviest


def of_clusters(fit: Fit, tag: str, codes: Ints, finds_lone: bool) -> Leverage:
    leverage, most = form(fit), 1 - (NEARLY_VOID if fit.absorbed.stretch else NO_RESIDUAL)
    stretched = fit.rows.view(fit.absorbed.stretch[tag]) if tag in fit.absorbed.stretch else fit.rows
    totals = cluster_sums(stretched, tag, codes, lambda block: leverage(block)[None], 1)[:, 0]
    lone, suspects = [np.empty((0, fit.rank))], codes[totals > most]
    if finds_lone and len(suspects) and (rows := stretched.where(lambda block: np.isin(block.tags[tag], suspects))):
        for cluster in rows.split(tag).values():
            shares, directions = np.linalg.eigh(meat(fit, cluster))
            lone.append(directions.T[shares > most])
    return Leverage(float(totals @ totals), totals.max(), np.vstack(lone), totals)


def cluster_sums(rows: Rows, tag: str, codes: Ints, shares: Callable[[Block], Floats], width: int) -> Floats:
    """A row for each cluster, from `width` numbers between 0 and 1 for each of its rows."""

    def unweighted(block: Block) -> Block:
        return block.replace(shares(block), np.ones(block.n))

    extent = Extent(np.zeros(width), np.full(width, 1.5), 1.0)
    found = moments.by_code(rows.view(unweighted, width, extent), tag, codes)
    return found.mean * found.weight[:, None]
