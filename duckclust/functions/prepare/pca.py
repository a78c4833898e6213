from duckclust.core.decomposition import pca
from duckclust.core.decomposition.axes import Axes
from duckclust.engine.grouping import Group
from duckclust.errors import listing
from duckclust.functions import common
from duckclust.functions.prepare import axes
from duckclust.spec.columns import Values
from duckclust.spec.function import Args, Function


def _fit(group: Group, args: Args) -> tuple[Axes, Values]:
    divisor, extent = group.scaling(args.scale).divisor, group.rows.extent
    constant = (extent.high == extent.low) & ~group.unseen
    idle = [name for name, flat in zip(group.layout.names, constant, strict=True) if flat]
    note = f"constant, with no loading: {listing(idle)}" if idle else None
    return pca.fit(group.rows, divisor, args.components), {"note": note}


PCA = Function(
    "pca",
    "Prepare",
    "Finds the axes along which the scaled features vary most: their principal components.",
    """The axes have mean 0, and each eigenvalue is its axis's sample variance (the weighted mean
    square times n / (n - 1)). On each axis the largest standardized loading is positive; on a tie,
    the first. Axes with equal eigenvalues are determined only up to a rotation among themselves.""",
    (common.SOURCE, axes.COMPONENTS, common.FEATURES, common.SCALE, common.WEIGHTS, common.PER, common.naming("pc")),
    "FROM pca('wages', 2, ['education', 'experience', 'tenure'], output := 'loadings')",
    axes.outputs("pca", _fit),
    streams=True,
)
