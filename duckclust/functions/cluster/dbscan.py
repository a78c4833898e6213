from duckclust.core.arrays import Floats
from duckclust.core.cluster.dbscan import ROLES, dbscan
from duckclust.core.cluster.neighbors import MOST_NEIGHBORS
from duckclust.core.kernels.distance import Metric
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.functions.cluster import density
from duckclust.spec import DOUBLE, NOTE, Args, Column, Function, Integer, Param, Real, coded


def _check(args: Args) -> None:
    if args.eps is None and args.min_points > MOST_NEIGHBORS:
        raise DuckclustError(
            f"min_points is {args.min_points:,}, and eps is found only for up to {MOST_NEIGHBORS:,}. Give eps."
        )


def _fit(x: Floats, metric: Metric, args: Args) -> density.Found:
    found, note = dbscan(x, args.eps, args.min_points, metric), None
    if found.eps == 0:
        note = "Every row has min_points copies, so the curve has no knee and only equal rows were joined. Give eps."
    elif found.labels.max() < 0:
        unit = "metres" if metric.arc else "scaled units"
        note = f"No row has min_points rows within eps. Raise eps, which is in {unit}, or leave it out."
    return density.Found(found.labels, found.roles, {"eps": found.eps, NOTE.name: note})


DBSCAN = Function(
    "dbscan",
    "Cluster",
    "DBSCAN: finds dense clusters of any shape, and marks the rows outside them as noise.",
    """A row is core when at least `min_points` rows, itself and its copies included, lie within `eps`.
    A distance of exactly `eps` counts; as in scikit-learn, Euclidean distances are compared by their squares.
    Core rows within `eps` of each other share a cluster. A border row is within `eps` of a core row
    and joins the nearest one: on a tie, the one with the lowest first feature, then the next.

    Left out, `eps` is the radius whose clusters score best on a density index after DBCV (Moulavi et al.,
    2014): dense within, far apart, and covering most rows. Finding it takes about as long as `hdbscan`.
    If no radius gives clusters that are clearer than chance, `eps` is the knee of the sorted `knn_distance`
    for k = `min_points` - 1 (at least 1), which marks outliers. `output := 'model'` reports it.

    Memory is linear in rows for any `eps`. Time is near linear with a few features, and approaches
    quadratic past a dozen independent ones. There are no weights, because `min_points` counts rows.""",
    (
        common.SOURCE,
        Param(
            "eps", Real(0), "The radius of a neighbourhood, in scaled units or metres. Left out: chosen from the rows."
        ),
        Param("min_points", Integer(1), "The rows that a core row has within `eps`, itself included.", 5),
        common.FEATURES,
        common.METRIC_OR_HAVERSINE,
        *density.SHARED,
    ),
    "SELECT cluster_role, count(*) AS n FROM dbscan('wages', 0.4, 10, ['log_wage', 'experience']) "
    "GROUP BY ALL ORDER BY ALL",
    density.outputs(
        _fit,
        Column("{name}_role", coded(*ROLES), "`'core'`, `'border'` or `'noise'`."),
        Column("eps", DOUBLE, "The radius used, in scaled units."),
    ),
    check=_check,
)
