from duckclust.core.arrays import Floats
from duckclust.core.cluster.hdbscan import hdbscan
from duckclust.core.cluster.neighbors import MOST_NEIGHBORS
from duckclust.core.kernels.distance import Metric
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.functions.cluster import density
from duckclust.spec import DOUBLE, NOTE, Args, Column, Function, Integer, Param

_NO_SPLIT = "The rows never split into two parts of min_cluster_size, so all are noise. Lower it, or use dbscan."


def _check(args: Args) -> None:
    if args.min_points is None and args.min_cluster_size > MOST_NEIGHBORS:
        raise DuckclustError(
            f"min_points defaults to min_cluster_size, which is {args.min_cluster_size:,}, but can be at most "
            f"{MOST_NEIGHBORS:,}. Give it too, such as min_points := 50."
        )


def _fit(x: Floats, metric: Metric, args: Args) -> density.Found:
    found = hdbscan(x, args.min_cluster_size, args.min_points or args.min_cluster_size, metric)
    return density.Found(found.labels, found.probability, {NOTE.name: _NO_SPLIT if found.labels.max() < 0 else None})


HDBSCAN = Function(
    "hdbscan",
    "Cluster",
    "HDBSCAN: finds clusters of any shape and of differing density, with no radius to choose.",
    """This is HDBSCAN*: it follows DBSCAN's clusters through every radius and keeps the most stable
    (excess of mass). The whole table is never a cluster, so rows that do not split are all noise.

    It gives scikit-learn's result up to ties. Merges at one distance (to ten digits) happen together,
    so a row that reaches two clusters at once belongs to neither, where scikit-learn picks one.
    Equal rows are infinitely dense: `min_cluster_size` and `min_points` copies of a row make a cluster
    of their own, in which any other row has probability 0. On whole years and flags, set
    `min_points` above the usual number of copies.

    Memory is linear in rows. Time grows with `min_points`; it is near linear in rows with a few features,
    and approaches quadratic past a dozen independent ones. There are no weights, because sizes count rows.""",
    (
        common.SOURCE,
        Param("min_cluster_size", Integer(2), "The fewest rows in a cluster.", 5),
        common.FEATURES,
        Param(
            "min_points",
            Integer(1, MOST_NEIGHBORS),
            "The rows that measure a row's density, itself included. Left out: `min_cluster_size`.",
        ),
        common.METRIC_OR_HAVERSINE,
        *density.SHARED,
    ),
    "FROM hdbscan('wages', 30, ['log_wage', 'experience', 'sex'], min_points := 20, output := 'model')",
    density.outputs(
        _fit,
        Column("{name}_probability", DOUBLE, "The row's density as a share of its cluster's peak, or 0 for noise."),
    ),
    check=_check,
)
