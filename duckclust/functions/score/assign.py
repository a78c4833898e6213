from duckclust.core.cluster import fuzzy
from duckclust.core.cluster.centers import Centers
from duckclust.functions import common
from duckclust.functions.cluster.kmeans import nearest_center
from duckclust.models.stored import CENTER_KINDS, Model
from duckclust.spec.columns import DOUBLES, Column
from duckclust.spec.function import Applied, Args, Function, Scorer

MEMBERSHIP = Column("{name}_membership", DOUBLES, "The row's membership of each cluster.")


def _nearest(model: Model, args: Args) -> Scorer:
    assert isinstance(model.scorer, Centers)
    return nearest_center(model.scorer)


def _memberships(model: Model, args: Args) -> Scorer:
    centers, m, nearest = model.scorer, model.m, _nearest(model, args)
    assert isinstance(centers, Centers) and m
    return lambda x: {**nearest(x), MEMBERSHIP.name: fuzzy.memberships(centers, m, x)}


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
        "rows": Applied("", (common.CLUSTER, common.DISTANCE), _nearest, CENTER_KINDS),
        "memberships": Applied(
            "For a fuzzy model.", (common.CLUSTER, common.DISTANCE, MEMBERSHIP), _memberships, ("fuzzy_cmeans",)
        ),
    },
    streams=True,
)
