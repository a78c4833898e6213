"""Principal components (Hotelling, 1933), from one pass of exact cross-products."""

from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.bundle import Bundle
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.decomposition.axes import Axes, eliminated, leading_signs
from duckclust.core.kernels.jit import kernel
from duckclust.core.stats.gram import Gram, gram, grams
from duckclust.core.stats.linear import Linear
from duckclust.errors import NotEstimable, count


def fit(rows: Rows, divisor: Floats, components: int | None = None) -> Axes:
    """The leading axes (all, for None) of rows / divisor. A constant column gets no loading."""
    used = varying(rows.extent, divisor)
    most = int(used.sum())
    components = components or most
    if not 0 < components <= most:
        raise too_few_axes(components, rows.n, most)
    return _axes(gram(rows), rows.n, divisor, used, components)


def fit_each(bundle: Bundle, divisor: Floats, components: int) -> Axes:
    """The same for groups that each have so many `varying` columns."""
    used = varying(bundle.extent, divisor)
    return _axes(grams(bundle, bundle.extent), bundle.n[:, None], divisor, used, components)


def varying(extent: Extent, divisor: Floats) -> Flags:
    return ~extent.constant & (divisor > 0)


def too_few_axes(components: int, n: int, most: int) -> NotEstimable:
    return NotEstimable(
        f"{count(n, 'row')} with {count(most, 'varying feature')} give at most "
        f"{most} of the {components} axes asked for. Lower components."
    )


def _axes(products: Gram, n: Any, divisor: Floats, used: Flags, components: int) -> Axes:
    divisor = np.where(used, divisor, np.inf)
    size, square = products.unit / divisor, products.high.shape[-2:]
    covariance = _covariances(products.high.reshape(-1, *square), products.low.reshape(-1, *square))
    covariance = covariance.reshape(*size.shape, -1) * size[..., None, :] * size[..., None]
    values, vectors = _eigen(covariance, used)
    strength = np.maximum(values, 0.0) * (n / (n - 1))
    loadings = vectors[..., :components, :] * used[..., None, :]
    loadings = loadings * leading_signs(loadings)[..., None] + 0.0
    weights = loadings / divisor[..., None, :] + 0.0
    middle = products.high[..., 0, 1:] / products.high[..., 0, :1] * products.unit
    project = Linear(products.origin, weights, -(weights * middle[..., None, :]).sum(axis=-1))
    total, leading = strength.sum(axis=-1, keepdims=True), strength[..., :components]
    return Axes(project, loadings, leading, leading / np.where(total > 0, total, np.nan))


def _eigen(covariance: Floats, used: Flags) -> tuple[Floats, Floats]:
    """Descending, with a row for each vector. An unused column gets a negative eigenvalue, so that it comes last."""
    if not used.all():
        diagonal = np.einsum("...ii->...i", covariance)
        diagonal -= ~used * diagonal.max(axis=-1, keepdims=True)
    values, vectors = np.linalg.eigh(covariance)
    return values[..., ::-1], vectors.swapaxes(-1, -2)[..., ::-1, :]


@kernel
def _covariances(high: Floats, low: Floats) -> Floats:
    """The population's, of each Gram matrix."""
    size, constant = high.shape[1], np.zeros(1, np.int64)
    out = np.empty((len(high), size - 1, size - 1))
    for g in range(len(high)):
        central = eliminated(high[g], low[g], size, constant)[0]
        for a in range(1, size):
            for b in range(1, size):
                out[g, a - 1, b - 1] = central[a, b] / high[g, 0, 0]
    return out
