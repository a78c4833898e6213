"""The variance of any `Fit`'s coefficients, or of linear contrasts of them, with degrees of freedom.

- `variance(fit, kind, clusters, contrasts)` gives errors, covariances and degrees of freedom.
- `variance_of_each(solution, bundle, kind, weighted, clusters)` does so for many small groups at once.
- `adjusted_residual(fit)` gives HC2's residuals, a block at a time.
- `cluster_influences(fit, tag, contrasts)` gives what each cluster adds to each contrast's error, as in CR2.
"""

from duckclust.core.regression.variance.estimators import (
    KINDS,
    SMALL_SAMPLE,
    Variance,
    adjusted_residual,
    cluster_influences,
    variance,
    variance_of_each,
)

__all__ = [
    "KINDS",
    "SMALL_SAMPLE",
    "Variance",
    "adjusted_residual",
    "cluster_influences",
    "variance",
    "variance_of_each",
]
