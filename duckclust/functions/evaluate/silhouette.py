import numpy as np

from duckclust.core.metrics.silhouette import silhouette
from duckclust.functions import common
from duckclust.functions.cluster.density import Space
from duckclust.spec import (
    DOUBLE,
    ROW,
    Args,
    Column,
    Function,
    Group,
    Labelled,
    Values,
    carried,
)


def _rows(group: Group, args: Args) -> Values:
    space = Space(group, args)
    points = space.scaled()
    codes, labels = np.unique(points.tags["label"], return_inverse=True)
    found = silhouette(points.x, points.w, labels, space.metric)
    return {ROW: points.tags[ROW], "{name}": found.score, "{name}_neighbor": codes[found.neighbor]}


SILHOUETTE = Function(
    "silhouette",
    "Judge",
    "Silhouette width: how well each row sits in its cluster, from -1 to 1.",
    """This is Rousseeuw's silhouette, exact, over all pairs of rows. Give it the features and the
    scale that made the clusters. Rows with a NULL label take no part, and a one-row cluster scores 0.""",
    (
        common.SOURCE,
        common.FEATURES.replace(required=True, doc="The columns that were clustered."),
        common.LABEL,
        common.METRIC_SCALE,
        common.METRIC,
        common.WEIGHTS,
        common.PER,
        common.naming("silhouette"),
        *common.CODING,
    ),
    "SELECT id, cluster, silhouette FROM silhouette('segments', ['education', 'experience']) LIMIT 3",
    {
        "rows": Labelled(
            "",
            (
                Column("{name}", DOUBLE, "The row's silhouette."),
                Column("{name}_neighbor", carried("label"), "The nearest other cluster: on a tie, the first."),
            ),
            _rows,
        )
    },
)
