"""Principal components (Hotelling, 1933), from one pass of exact cross-products."""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.rows import Rows
from duckclust.core.decomposition.axes import Axes, leading_signs
from duckclust.core.kernels.double_double import less_product, quotient
from duckclust.core.kernels.jit import kernel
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
    covariance = _covariance(products.high, products.low)[np.ix_(varying, varying)] * size * size[:, None]
    values, vectors = np.linalg.eigh(covariance)
    strength = np.maximum(values[::-1], 0.0) * (rows.n / (rows.n - 1))
    loadings = np.zeros((components, rows.d))
    loadings[:, varying] = vectors.T[::-1][:components]
    loadings = loadings * leading_signs(loadings)[:, None] + 0.0
    weights = loadings / np.where(divisor > 0, divisor, 1.0)
    middle = products.high[0, 1:] / products.high[0, 0] * products.unit
    project = Linear(products.origin, weights, -(weights @ middle))
    return Axes(project, loadings, strength[:components], strength[:components] / (strength.sum() or np.nan))


@kernel
def _covariance(high: Floats, low: Floats) -> Floats:
    """The population's. The extra precision absorbs the cancellation."""
    out, weight = np.empty((len(high) - 1, len(high) - 1)), (high[0, 0], low[0, 0])
    for a in range(1, len(high)):
        mean = quotient((high[a, 0], low[a, 0]), weight)
        for b in range(1, a + 1):
            central = less_product((high[a, b], low[a, b]), mean, (high[b, 0], low[b, 0]))
            out[a - 1, b - 1] = out[b - 1, a - 1] = central[0] / weight[0]
    return out
