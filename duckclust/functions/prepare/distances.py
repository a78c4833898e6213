from duckclust.core.metrics import pairs
from duckclust.functions import common
from duckclust.functions.cluster.hclust import ID, by_id
from duckclust.spec import DOUBLE, Args, Column, Function, Group, Summary, Values, carried


def _pairs(group: Group, args: Args) -> Values:
    pairs.require_few(group.n)
    scaling = group.scaling(args.scale, args.metric)
    points = scaling.rows(group.rows).points()
    order, ids = by_id(group, points)
    id_a, id_b, distance = pairs.distances(points.x.take(order, axis=0), ids, scaling.metric)
    return {"id_a": id_a, "id_b": id_b, "distance": distance}


DISTANCES = Function(
    "distances",
    "Prepare",
    "Distance matrix: lists the distance between every two rows.",
    f"""Each pair comes once, with the lower id first. Rows with a missing value are in no pair. The
    result grows with the square of the rows, so the source may have at most {pairs.MOST_ROWS:,}.""",
    (common.SOURCE, ID, common.FEATURES, common.METRIC_SCALE, common.METRIC_OR_HAVERSINE, *common.CODING),
    "WITH few AS (FROM wages WHERE id <= 3)\nFROM distances('few', 'id', ['education', 'experience'], scale := 'none')",
    {
        "pairs": Summary(
            "A row for each pair, in order of `id_a` and then `id_b`.",
            (
                Column("id_a", carried(ID.name), "The lower id."),
                Column("id_b", carried(ID.name), "The higher id."),
                Column("distance", DOUBLE, "In scaled units."),
            ),
            _pairs,
            lambda outcomes, args: [found for _, found in outcomes],
        )
    },
)
