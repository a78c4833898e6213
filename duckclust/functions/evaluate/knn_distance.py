from duckclust.core.cluster.neighbors import MOST_NEIGHBORS, kth_distance
from duckclust.functions import common
from duckclust.functions.cluster import density
from duckclust.spec import DOUBLE, ROW, Args, Column, Function, Group, Integer, Labelled, Param, Values


def _rows(group: Group, args: Args) -> Values:
    space = density.Space(group, args)
    points = space.scaled()
    return {ROW: points.tags[ROW], "{name}": kth_distance(points.x, args.k, space.metric)}


KNN_DISTANCE = Function(
    "knn_distance",
    "Judge",
    "Nearest-neighbour distance: from each row to its k-th nearest, to find outliers or choose `eps`.",
    """The row itself does not count, and its copies do, at distance 0. `dbscan` counts the row itself,
    so a row is core there exactly when its `knn_distance` for k = `min_points` - 1 is at most `eps`.
    The search is exact. Its time is near linear in rows with a few features, and approaches quadratic
    past a dozen independent ones.""",
    (
        common.SOURCE,
        Param("k", Integer(1, MOST_NEIGHBORS), "Which neighbour: 1 is the nearest.", required=True),
        common.FEATURES,
        common.METRIC_SCALE,
        common.METRIC_OR_HAVERSINE,
        common.PER,
        common.naming("knn_distance"),
        *common.CODING,
    ),
    "SELECT id, wage, experience, knn_distance FROM knn_distance('wages', 4, ['wage', 'experience']) "
    "ORDER BY knn_distance DESC LIMIT 3",
    {"rows": Labelled("", (Column("{name}", DOUBLE, "The distance, in scaled units."),), _rows)},
)
