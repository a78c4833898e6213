import dataclasses
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.cluster.centers import Centers
from duckclust.core.cluster.medoids import fit
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Points
from duckclust.core.kernels.distinct import ascending
from duckclust.functions import common
from duckclust.functions.cluster.kmeans import nearest_center
from duckclust.models.centers import KMedoids
from duckclust.spec import (
    BOOLEAN,
    DOUBLE,
    OUTPUT,
    Args,
    Column,
    Function,
    Group,
    Integer,
    Scored,
    Scorer,
    Table,
    Values,
)

MOST_K = 1000  # Every row is measured against all the medoids in one step that cannot be interrupted.
IS_MEDOID = Column("{name}_is_medoid", BOOLEAN, "Whether the row is at its cluster's medoid.")


@dataclass(frozen=True)
class _Fit:
    model: Centers
    values: Floats  # The medoids as the source has them.
    loss: float


def _fit(group: Group, args: Args) -> _Fit:
    scaling, points = group.scaling(args.scale, args.metric), group.rows.points()
    found = fit.fit(scaling.matrix(points.x), points.w, args.k, scaling.metric, args.seed, group.rows.room)
    chosen, model = _one_each(found.equal_to, points), Centers(scaling, found.centers)
    order = numbering.order_centers(
        points.x[chosen], group.rows, lambda block: model.assign(block)[0], bool(args.order_by)
    )
    model, chosen = dataclasses.replace(model, centers=found.centers[order]), chosen[order]
    return _Fit(model, points.x[chosen], found.loss)


def _one_each(medoid: Ints, points: Points) -> Ints:
    """Of the rows at each medoid: the least in value, since under cosine they can differ."""
    at = np.flatnonzero(medoid >= 0)
    at = at[ascending(np.column_stack([medoid[at], points.x[at]]))]
    return at[np.diff(medoid[at], prepend=-1) > 0]


def _scorer(group: Group, args: Args) -> Scorer:
    nearest = nearest_center(_fit(group, args).model)

    def score(block: Block) -> Values:
        found = nearest(block)
        return {**found, IS_MEDOID.name: found[common.DISTANCE.name] == 0}

    return score


def _centers(group: Group, args: Args) -> Values:
    found = _fit(group, args)
    return common.center_rows(group, found.values, _sizes(group, found.model))


def _sizes(group: Group, model: Centers) -> Ints:
    return group.rows.reduce(lambda block: np.bincount(model.assign(block)[0], minlength=len(model.centers)))


def _model(group: Group, args: Args) -> Values:
    found = _fit(group, args)
    model = group.store(KMedoids, _sizes(group, found.model), **KMedoids.fields(found.model))
    return {"k": args.k, "loss": found.loss, "note": None, "model": model.json}


KMEDOIDS = Function(
    "kmedoids",
    "Cluster",
    "K-medoids (PAM): splits the rows into k clusters around k of the rows themselves.",
    f"""It lowers the sum of plain distances, so outliers pull less than in `kmeans`, and it takes any
    metric: `'gower'` suits a mix of numbers and categories. The search is FasterPAM (Schubert and
    Rousseeuw, 2021) from several starts, and ends where no swap of a medoid for another row helps.

    Time grows with the square of the distinct rows, which are limited to {fit.MOST_DISTINCT:,}. Memory is linear,
    but the distances between wide rows are stored if `memory_limit` leaves room. A row joins the nearest medoid
    (the first, on a tie). Every row with a medoid's values is marked, since only their order could tell
    them apart. The centres are the medoids' own values.""",
    (
        common.SOURCE,
        common.K.replace(constraint=Integer(1, MOST_K)),
        common.FEATURES,
        common.METRIC_OR_HAVERSINE,
        common.METRIC_SCALE,
        *common.CLUSTERING,
        OUTPUT,
        *common.CODING,
    ),
    "SELECT DISTINCT cluster, education, experience, sex "
    "FROM kmedoids('wages', 3, ['education', 'experience', 'sex'], 'gower') WHERE cluster_is_medoid ORDER BY cluster",
    {
        "rows": Scored("", (common.CLUSTER, common.DISTANCE, IS_MEDOID), _scorer),
        "centers": Table("A row for each cluster and feature.", common.CENTER_COLUMNS, _centers),
        "model": Table(
            "A row for each fit.",
            common.model_columns(Column("loss", DOUBLE, "The weighted sum of distances to the medoids.")),
            _model,
        ),
    },
)
