from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import fuzzy, numbering
from duckclust.core.cluster.centers import label
from duckclust.core.cluster.kmeans import fit
from duckclust.core.cluster.medoids import fit as medoids
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Points, Rows
from duckclust.core.decomposition import lda
from duckclust.core.kernels.distance import EUCLIDEAN
from duckclust.core.metrics import stability
from duckclust.core.mixture import gaussian
from duckclust.core.mixture.search import Settings
from duckclust.core.stats import scaling
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.functions.prepare.lda import LDA
from duckclust.spec import (
    DOUBLE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    ORDINAL,
    Args,
    Choice,
    Column,
    Function,
    Group,
    Integer,
    N,
    Param,
    Role,
    Table,
    Values,
)

MOST_K = 1000  # Each resample compares every cluster with every other.

_MOST_ROOM = 2.0**29  # A resample has no budget of its own.
_LDA_PARAMS = {param.name: param for param in LDA.params}


def _medoids(rows: Rows, k: int, seed: int) -> Floats:
    points = rows.points()
    return medoids.fit(points.x, points.w, k, EUCLIDEAN, seed, min(rows.room, _MOST_ROOM)).centers


# Each method's centres with its default settings, from scaled rows, k and a seed.
_METHODS: dict[str, Callable[[Rows, int, int], Floats]] = {
    "kmeans": lambda rows, k, seed: fit.fit(rows, [k], fit.Settings(seed=seed))[0].centers,
    "fuzzy_cmeans": lambda rows, k, seed: fuzzy.fit(rows, k, fuzzy.Settings(seed=seed)).centers,
    "kmedoids": _medoids,
}
_GAUSSIAN = "gaussian_mixture"  # Its clusters are not those of the nearest centre, and it needs no scaling.


def _check(args: Args) -> None:
    if args.target:
        LDA.check(args)
    elif args.bins:
        raise DuckclustError(f"bins is {args.bins}, but there is no target to cut. Name one, or leave bins out.")


def _fit(group: Group, args: Args, rows: Rows, seed: int, by_tag: bool = False) -> Callable[[Block], Ints]:
    """The whole procedure, from unscaled rows to a function that labels them."""
    project: Callable[[Block], Block] = Block.replace
    scale, indicator = args.scale, group.design.indicator
    if args.target:
        project = lda.fit(rows, args.components, args.bins, group.contrasts().wanted, group.design.names).axes.place
        rows = rows.view(project, args.components).copied()
        scale, indicator = "none", np.zeros(args.components, np.bool_)
    if args.method == _GAUSSIAN:
        model = gaussian.fit(rows, "full", Settings(args.k, seed=seed), by_tag).model
        return lambda block: model.label(project(block))
    scaled = scaling.fit(rows, scale, indicator)
    rows = scaled.rows(rows).copied()
    found = _METHODS[args.method](rows, args.k, seed)
    centers = found[numbering.order_centers(found, rows, lambda block: label(block, found), by_tag)]
    return lambda block: label(scaled(project(block)), centers)


def _table(group: Group, args: Args) -> Values:
    assign = _fit(group, args, group.rows, args.seed, bool(args.order_by))
    labels = np.concatenate(group.rows.map(lambda block: assign(block)))
    points = group.rows.points()
    x = np.where(group.rows.extent.constant, group.rows.extent.low, points.x)  # Rounding must not sort the rows.
    units = points.tags.get("unit")
    points = Points(x, points.w, {lda.TARGET: points.tags[lda.TARGET]} if args.target else {})
    found = stability.bootstrap(
        points, labels, args.k, lambda rows, seed: _fit(group, args, rows, seed), args.resamples, args.seed, units
    )
    failed = f"{len(found.failures):,} of {args.resamples:,} resamples could not be fitted. In the first, "
    note = failed + found.failures[0] if found.failures else None
    return {
        "cluster": np.arange(args.k),
        "n": np.bincount(labels, minlength=args.k),
        "jaccard": found.jaccard,
        "dissolved": found.dissolved,
        "resamples": found.resamples,
        "note": note,
    }


STABILITY = Function(
    "stability",
    "Judge",
    "Bootstrap stability: how well each cluster comes back in resamples, by the Jaccard index.",
    """This is Hennig's bootstrap (2007). The scaling and the clustering are fitted again on each
    resample, and each original cluster is matched with the new one most like it, by the Jaccard index
    over the rows drawn (each once, with its weight). A mean above 0.85 is highly stable, and one below 0.6
    should not be trusted. Stable is not the same as separate: k-means cuts a long, even cloud in
    the same place every time. Clusters have the numbers that the method's own function gives them
    with the same `seed`.

    With `target`, the clustering is of the unscaled axes of `lda` (so `scale` plays no part), and the bands
    and the axes are fitted again in each resample too. Resampling axes that were fitted once overstates stability.""",
    (
        common.SOURCE,
        common.K.replace(constraint=Integer(1, MOST_K)),
        common.FEATURES,
        Param("resamples", Integer(1, 10_000), "The number of bootstrap resamples.", 100),
        Param(
            "method", Choice((*_METHODS, _GAUSSIAN)), "The clustering function, with its default settings.", "kmeans"
        ),
        common.SCALE,
        common.ORDER_BY,
        _LDA_PARAMS[lda.TARGET].replace(required=False, doc="Cluster the axes that `lda` finds for this column."),
        _LDA_PARAMS["bins"],
        _LDA_PARAMS["components"].replace(doc="With `target`, the number of axes."),
        common.WEIGHTS,
        common.PER,
        common.SEED,
        *common.CODING,
        common.column("unit", "Draw the rows of each value together, such as a person's in a panel.", Role.KEY),
    ),
    "FROM stability('wages', 3, ['education', 'experience'], resamples := 20)",
    {
        "table": Table(
            "A row for each cluster.",
            (
                Column("cluster", ORDINAL, "The cluster."),
                Column("n", N.type, "Its rows."),
                Column("jaccard", DOUBLE, "The mean Jaccard index with its best match, from 0 to 1."),
                Column("dissolved", DOUBLE, "The share of resamples where that index is 0.5 or less."),
                Column("resamples", INTEGER, "The resamples that could be fitted and drew a row of the cluster."),
                NOTE,
                N_SKIPPED,
            ),
            _table,
        )
    },
    check=_check,
    roles=LDA.roles,
)
