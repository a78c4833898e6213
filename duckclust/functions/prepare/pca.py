from duckclust.core.decomposition import pca
from duckclust.core.decomposition.axes import Axes
from duckclust.errors import listing
from duckclust.functions import common
from duckclust.functions.prepare import axes
from duckclust.models.linear import Pca
from duckclust.spec import OUTPUT, Args, Function, Group, Values


def _fit(group: Group, args: Args) -> tuple[Axes, Values]:
    divisor, extent = group.scaling(args.scale).divisor, group.rows.extent
    constant = extent.constant & ~group.unseen
    idle = [name for name, flat in zip(group.design.names, constant, strict=True) if flat]
    note = f"constant, with no loading: {listing(idle)}" if idle else None
    return pca.fit(group.rows, divisor, args.components), {"note": note}


PCA = Function(
    "pca",
    "Prepare",
    "Principal component analysis: finds the axes along which the scaled features vary most.",
    """The axes have mean 0, and each eigenvalue is its axis's sample variance (the weighted mean
    square times n / (n - 1)). On each axis the largest standardized loading is positive; on a tie,
    the first. Axes with equal eigenvalues are determined only up to a rotation among themselves.""",
    (
        common.SOURCE,
        axes.COMPONENTS,
        common.FEATURES,
        common.SCALE,
        common.WEIGHTS,
        common.PER,
        common.naming("pc"),
        OUTPUT,
        *common.CODING,
    ),
    "FROM pca('wages', 2, ['education', 'experience', 'tenure'], output := 'loadings')",
    axes.outputs(Pca, _fit),
    streams=True,
)
