import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.cluster.centers import Centers, label
from duckclust.core.cluster.kmeans import fit
from duckclust.core.cluster.kmeans.lloyd import Solution
from duckclust.core.cluster.kmeans.narrow import has_many_levels
from duckclust.core.data.rows import Rows
from duckclust.core.stats.scaling import Scaling, require_measurable
from duckclust.errors import DuckclustError, count, listing
from duckclust.functions import common
from duckclust.models.base import Model, kinds_of
from duckclust.models.centers import Clustering, KMeans
from duckclust.spec import (
    BOOLEAN,
    DOUBLE,
    INTEGER,
    OUTPUT,
    Args,
    Choice,
    Column,
    Function,
    Group,
    Integer,
    Param,
    Scored,
    Scorer,
    Table,
    Values,
)

_METRICS = "euclidean", "cosine"
_FRESH = "start_from has no model for this group, so it was fitted afresh"


def nearest_center(model: Centers) -> Scorer:
    return lambda block: dict(zip((common.CLUSTER.name, common.DISTANCE.name), model.assign(block), strict=True))


def ordered(scaling: Scaling, centers: Floats, rows: Rows, args: Args) -> Centers:
    """The model, with the centres of these scaled rows in the clusters' order."""
    order = numbering.order_centers(centers, rows, lambda block: label(block, centers), bool(args.order_by))
    return Centers(scaling, centers[order])


def sizes(model: Centers, rows: Rows) -> Ints:
    """How many of these scaled rows each cluster has."""
    return rows.reduce(lambda block: np.bincount(label(block, model.centers), minlength=len(model.centers)))


def center_table(group: Group, model: Centers, rows: Rows) -> Values:
    return common.center_rows(group, model.scaling.undo(model.centers), sizes(model, rows))


def _resume(model: Model, args: Args) -> Values:
    if not isinstance(model, Clustering):
        raise DuckclustError(
            f"start_from is a model from {model.kind}, but must be from {listing(kinds_of(Clustering))}."
        )
    if model.metric not in _METRICS or args.metric not in (None, model.metric):
        needed = repr(args.metric) if args.metric else f"one of {listing(_METRICS)}"
        raise DuckclustError(f"the model of start_from has the metric {model.metric!r}, but must have {needed}.")
    if model.size != args.k:
        raise DuckclustError(f"k is {args.k}, but the model of start_from has {count(model.size, 'cluster')}.")
    return {"metric": model.metric}


def _fit(group: Group, args: Args) -> tuple[Centers, Rows, Solution]:
    settings = fit.Settings(
        args.init == "k-means++", args.starts, args.max_iter, args.tol, args.seed, spherical=args.metric == "cosine"
    )
    start = group.start.carried_to(group.design) if isinstance(group.start, Clustering) else None
    scaling = start.scaling if start else group.scaling(args.scale, args.metric or "euclidean")
    layout = scaling.layout_of(group.design.layout) if has_many_levels(group.design.layout, group.n) else None
    rows = scaling.rows(group.rows, codes=bool(layout)).stored()
    if start:
        require_measurable(rows.extent)
        found = fit.resume(rows, layout, start.centers, settings)
        return Centers(scaling, found.centers), rows, found
    found = fit.fit_coded(rows, layout, args.k, settings) if layout else fit.fit(rows, [args.k], settings)[0]
    return ordered(scaling, found.centers, rows, args), rows, found


def _centers(group: Group, args: Args) -> Values:
    return center_table(group, *_fit(group, args)[:2])


def _model(group: Group, args: Args) -> Values:
    model, rows, found = _fit(group, args)
    return {
        "k": args.k,
        "inertia": found.inertia,
        "iterations": found.iterations,
        "converged": found.converged,
        "note": _FRESH if args.start_from and not group.start else None,
        "model": group.store(KMeans, sizes(model, rows), **KMeans.fields(model)).json,
    }


KMEANS = Function(
    "kmeans",
    "Cluster",
    "K-means: splits the rows into k clusters around their means.",
    """By default it tries several starts and improves the best by adding and removing centres
    (breathing k-means). On a large table that search runs on a sample, and Lloyd's iterations on
    all rows finish it. With one feature the result is exactly optimal.

    With `start_from` there is no search. Lloyd's iterations go on from a stored model's centres, with its
    features, scaling and metric, and each cluster keeps its number. New levels are taken in. `init`,
    `starts`, `scale` and `order_by` then apply only to a group that the model lacks, which is fitted afresh.

    `metric := 'cosine'` is spherical k-means, for embeddings. Only a row's direction counts, a centre is a
    direction of length 1, and the distance is 1 - cos. `inertia` is then the weighted sum of the distances.""",
    (
        common.SOURCE,
        common.K,
        common.FEATURES,
        Param("init", Choice(("k-means++", "random")), "How a start picks its centres.", "k-means++"),
        Param("starts", Integer(1, 10_000), "Make this many plain starts and keep the best, with no other search."),
        common.MAX_ITER,
        common.TOL,
        common.SCALE.replace(
            default=None, doc="How numeric features are scaled. Left out: `zscore`, or `none` for `cosine`."
        ),
        *common.CLUSTERING,
        common.ENGINE,
        OUTPUT,
        *common.CODING,
        Param("start_from", common.SOURCE.constraint, "The rows of an earlier call with `output := 'model'`."),
        Param("metric", Choice(_METRICS), "The distance. Left out: `euclidean`, or that of `start_from`."),
    ),
    "FROM kmeans('wages', 3, ['education', 'experience'], output := 'centers')",
    {
        "rows": Scored("", (common.CLUSTER, common.DISTANCE), lambda group, args: nearest_center(_fit(group, args)[0])),
        "centers": Table("A row for each cluster and feature.", common.CENTER_COLUMNS, _centers),
        "model": Table(
            "A row for each fit.",
            common.model_columns(
                Column("inertia", DOUBLE, "The weighted sum of squared distances to the centres."),
                Column("iterations", INTEGER, "Lloyd's iterations in the winning run."),
                Column("converged", BOOLEAN, "Whether it met `tol` before `max_iter`."),
            ),
            _model,
        ),
    },
    resume=_resume,
    streams=True,
)
