from duckclust.core.cluster import fuzzy
from duckclust.functions import common
from duckclust.functions.cluster.kmeans import nearest_center
from duckclust.models.centers import Clustering, FuzzyCMeans
from duckclust.spec import DOUBLES, Applied, Args, Column, Function, Scorer

MEMBERSHIP = Column("{name}_membership", DOUBLES, "The row's membership of each cluster.")


def _nearest(model: Clustering, args: Args) -> Scorer:
    return nearest_center(model.fit)


def _memberships(model: FuzzyCMeans, args: Args) -> Scorer:
    nearest = nearest_center(model.fit)
    return lambda block: {**nearest(block), MEMBERSHIP.name: fuzzy.memberships(model.fit, model.m, block)}


ASSIGN = Function(
    "assign",
    "Reuse",
    "Gives each row the nearest cluster of a stored `kmeans`, `fuzzy_cmeans` or `kmedoids` model.",
    "A row gets NULL if it has a missing value, or a level or a group that the fit did not see.",
    (common.SOURCE, common.MODEL_SOURCE, common.NAME),
    """WITH fit AS (FROM kmeans('wages', 3, ['education', 'experience'], output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT education, experience, cluster FROM assign('hires', 'fit')""",
    {
        "rows": Applied("", (common.CLUSTER, common.DISTANCE), _nearest, Clustering),
        "memberships": Applied(
            "For a fuzzy model.", (common.CLUSTER, common.DISTANCE, MEMBERSHIP), _memberships, FuzzyCMeans
        ),
    },
    streams=True,
)
