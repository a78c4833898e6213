import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster import numbering
from duckclust.core.cluster.centers import Centers, label
from duckclust.core.cluster.kmeans import fit
from duckclust.core.cluster.kmeans.lloyd import Solution
from duckclust.core.data.rows import Rows
from duckclust.core.stats.scaling import Scaling
from duckclust.functions import common
from duckclust.models.centers import KMeans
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


def nearest_center(model: Centers) -> Scorer:
    return lambda block: dict(zip((common.CLUSTER.name, common.DISTANCE.name), model.assign(block), strict=True))


def ordered(scaling: Scaling, centers: Floats, rows: Rows, args: Args) -> Centers:
    """The model, with the centres of these scaled rows in the clusters' order."""
    order = numbering.order_centers(centers, rows, lambda block: label(block, centers), bool(args.order_by))
    return Centers(scaling, centers[order])


def center_table(group: Group, model: Centers, rows: Rows) -> Values:
    k = len(model.centers)
    sizes = rows.reduce(lambda block: np.bincount(label(block, model.centers), minlength=k))
    return common.center_rows(group, model.scaling.undo(model.centers), sizes)


def _fit(group: Group, args: Args) -> tuple[Centers, Rows, Solution]:
    scaling = group.scaling(args.scale)
    rows = scaling.rows(group.rows).stored()
    settings = fit.Settings(args.init == "k-means++", args.starts, args.max_iter, args.tol, args.seed)
    [found] = fit.fit(rows, [args.k], settings)
    return ordered(scaling, found.centers, rows, args), rows, found


def _centers(group: Group, args: Args) -> Values:
    return center_table(group, *_fit(group, args)[:2])


def _model(group: Group, args: Args) -> Values:
    model, _, found = _fit(group, args)
    return {
        "k": args.k,
        "inertia": found.inertia,
        "iterations": found.iterations,
        "converged": found.converged,
        "note": None,
        "model": group.store(KMeans, **KMeans.fields(model)).json,
    }


KMEANS = Function(
    "kmeans",
    "Cluster",
    "Splits the rows into k clusters around their means.",
    """By default it tries several starts and improves the best by adding and removing centres
    (breathing k-means). On a large table that search runs on a sample, and Lloyd's iterations on
    all rows finish it. With one feature the result is exactly optimal.""",
    (
        common.SOURCE,
        common.K,
        common.FEATURES,
        Param("init", Choice(("k-means++", "random")), "How a start picks its centres.", "k-means++"),
        Param("starts", Integer(1, 10_000), "Make this many plain starts and keep the best, with no other search."),
        common.MAX_ITER,
        common.TOL,
        common.SCALE,
        *common.CLUSTERING,
        common.ENGINE,
        OUTPUT,
        *common.CODING,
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
    streams=True,
)
