from duckclust.core.cluster import fuzzy
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.functions.cluster.kmeans import nearest_center
from duckclust.functions.score import partial
from duckclust.models.centers import Clustering, FuzzyCMeans
from duckclust.spec import DOUBLES, OUTPUT, Applied, Args, Column, Flag, Function, Param, Scorer

MEMBERSHIP = Column("{name}_membership", DOUBLES, "The row's membership of each cluster.")


def _nearest(model: Clustering, args: Args) -> Scorer:
    nearest = nearest_center(model.fit)
    if not args.partial:
        return lambda block: {**nearest(block), partial.NOTE.name: None}
    names = common.CLUSTER.name, common.DISTANCE.name
    return partial.scorer(model, nearest, lambda *rows: dict(zip(names, model.assign_partly(*rows), strict=True)))


def _memberships(model: FuzzyCMeans, args: Args) -> Scorer:
    nearest = nearest_center(model.fit)
    return lambda block: {**nearest(block), MEMBERSHIP.name: fuzzy.memberships(model.fit, model.m, block)}


def _check(args: Args) -> None:
    if args.partial and args.output == "memberships":
        raise DuckclustError("partial gives a row's cluster, and not its memberships. Leave out one of the two.")


ASSIGN = Function(
    "assign",
    "Reuse",
    "Gives each row the nearest cluster of a stored `kmeans`, `fuzzy_cmeans` or `kmedoids` model.",
    """A row gets NULL if it has a missing value, or a level or a group that the fit did not see.

    With `partial := true` it is scored on the features that it has, and a note names the others. Its distance
    is scaled up to all the features, as in scikit-learn's `nan_euclidean_distances`. If the features that are
    left cannot tell the clusters apart, the row still gets NULL, and the note says so.""",
    (
        common.SOURCE,
        common.MODEL_SOURCE,
        common.NAME,
        OUTPUT,
        Param("partial", Flag(), "Also score rows with missing values or unseen levels.", False),
    ),
    """WITH fit AS (FROM kmeans('wages', 3, ['education', 'experience'], output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT education, experience, cluster FROM assign('hires', 'fit')""",
    {
        "rows": Applied("", (common.CLUSTER, common.DISTANCE, partial.NOTE), _nearest, Clustering),
        "memberships": Applied(
            "For a fuzzy model.", (common.CLUSTER, common.DISTANCE, MEMBERSHIP), _memberships, FuzzyCMeans
        ),
    },
    check=_check,
    streams=True,
)
