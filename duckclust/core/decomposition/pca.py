"""Principal components (Hotelling, 1933), from one pass of exact cross-products."""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.rows import Rows
from duckclust.core.decomposition.axes import Axes, eliminated, leading_signs
from duckclust.core.stats.gram import gram
from duckclust.core.stats.linear import Linear
from duckclust.errors import NotEstimable, count


def fit(rows: Rows, divisor: Floats, components: int | None = None) -> Axes:
    """The leading axes (all, for None) of rows / divisor. A constant column gets no loading."""
    varying = np.flatnonzero(~rows.extent.constant & (divisor > 0))
    components = components or len(varying)
    if not 0 < components <= len(varying):
        raise NotEstimable(
            f"{count(rows.n, 'row')} with {count(len(varying), 'varying feature')} give at most "
            f"{len(varying)} of the {components} axes asked for. Lower components."
        )
    products = gram(rows)
    size = products.unit[varying] / divisor[varying]
    central = eliminated(products.high, products.low, rows.d + 1, np.zeros(1, np.int64))[0][1:, 1:]
    covariance = central[np.ix_(varying, varying)] / products.high[0, 0] * size * size[:, None]
    values, vectors = np.linalg.eigh(covariance)
    strength = np.maximum(values[::-1], 0.0) * (rows.n / (rows.n - 1))
    loadings = np.zeros((components, rows.d))
    loadings[:, varying] = vectors.T[::-1][:components]
    loadings = loadings * leading_signs(loadings)[:, None] + 0.0
    weights = loadings / np.where(divisor > 0, divisor, 1.0)
    middle = products.high[0, 1:] / products.high[0, 0] * products.unit
    project = Linear(products.origin, weights, -(weights @ middle))
    return Axes(project, loadings, strength[:components], strength[:components] / (strength.sum() or np.nan))
