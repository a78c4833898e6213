from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.cluster.hierarchy import fit
from duckclust.core.cluster.hierarchy.dendrogram import Joins
from duckclust.core.cluster.hierarchy.linkages import EUCLIDEAN_ONLY, LINKAGES
from duckclust.core.data.rows import Points
from duckclust.errors import DuckclustError, NotEstimable, listing
from duckclust.functions import common
from duckclust.spec import (
    BIGINT,
    DOUBLE,
    ORDINAL,
    OUTPUT,
    ROW,
    TEXT,
    Args,
    Choice,
    Column,
    Function,
    Group,
    Integer,
    Labelled,
    Param,
    Real,
    Role,
    Table,
    Values,
    carried,
)

SIDES = "left", "right"
K = Param("k", Integer(1), "Cut the tree into exactly this many clusters.")
HEIGHT = Param("height", Real(0, inclusive=True), "Or cut it here: merges up to and at this height are kept.")
ID = common.column("id", "A column that tells the rows apart. Left out: the row's number, from 1.", Role.KEY)


def require_one_cut(args: Args, needed: bool = True) -> None:
    if args.k is not None and args.height is not None:
        raise DuckclustError(f"k is {args.k} and height is {args.height:g}, but a tree is cut by one. Leave one out.")
    if needed and args.k is None and args.height is None:
        raise DuckclustError("k or height is required, to say where the tree is cut.")


def by_id(group: Group, points: Points) -> tuple[Ints, Ints]:
    """The order of the rows by id, and their ids in that order."""
    ids = points.tags.get(ID.name, points.tags[ROW])
    order = np.argsort(ids, kind="stable")
    ids = ids[order]
    for code in ids[1:][ids[1:] == ids[:-1]][:1].tolist():
        key = group.design.keys[ID.name]
        raise DuckclustError(
            f"id column {key.column!r} has the value {key.texts[code]!r} in {(ids == code).sum():,} rows, "
            "but must tell the rows apart. Name another column, or leave id out to use row numbers."
        )
    return order, ids


class _Space:
    """A group's rows, scaled for the fit and as the centres are taken from them."""

    def __init__(self, group: Group, args: Args) -> None:
        self.args, self.scaling = args, fit.steadied(group.scaling(args.scale, args.metric), args.linkage)
        self.rows = self.scaling.rows(group.rows)
        self.scaled = self.rows.points()
        self.reversible = args.metric != "cosine"  # Directions cannot be scaled back.
        self.points = self.scaled if self.reversible else group.rows.points()

    def fit(self, k: int | None, height: float | None) -> tuple[Joins, Ints]:
        settings = fit.Settings(self.args.linkage, self.scaling.metric, self.args.seed, k, height)
        return fit.fit(self.scaled.x, self.scaled.w if self.args.weights else None, self.rows.extent, settings)


@dataclass(frozen=True)
class _Cut:
    points: Points
    labels: Ints
    centers: Floats
    heights: Floats  # Of all steps, without those between duplicates.


def _check(args: Args) -> None:
    require_one_cut(args, needed=args.output != "merges")
    if args.metric != "euclidean" and args.linkage in EUCLIDEAN_ONLY:
        others = listing(name for name in LINKAGES if name not in EUCLIDEAN_ONLY)
        raise DuckclustError(
            f"linkage {args.linkage!r} is defined by means and needs metric 'euclidean', but metric is "
            f"{args.metric!r}. These linkages take any metric: {others}."
        )


def _cut(group: Group, args: Args) -> _Cut:
    space = _Space(group, args)
    if args.id:
        by_id(group, space.points)
    joins, row_of = space.fit(args.k, args.height)
    labels, means = numbering.renumber(joins.dendrogram().cut(args.k, args.height)[0][row_of], space.points)
    return _Cut(space.points, labels, space.scaling.undo(means) if space.reversible else means, joins.height)


def _rows(group: Group, args: Args) -> Values:
    cut = _cut(group, args)
    return {ROW: cut.points.tags[ROW], common.CLUSTER.name: cut.labels}


def _centers(group: Group, args: Args) -> Values:
    cut = _cut(group, args)
    return common.center_rows(group, cut.centers, np.bincount(cut.labels))


def _model(group: Group, args: Args) -> Values:
    cut = _cut(group, args)
    k = len(cut.centers)
    kept, undone = np.split(cut.heights, [len(cut.heights) + 1 - k])
    heights = {"height": kept.max(initial=0.0), "next_height": undone[0] if k > 1 else None}
    return {"k": k, "linkage": args.linkage, "metric": args.metric, **heights, "note": None}


def _merges(group: Group, args: Args) -> Values:
    space = _Space(group, args)
    points = space.points
    if group.n < 2:
        raise NotEstimable("a table of merges needs at least 2 rows, and there is 1.")
    order, ids = by_id(group, points)
    joins, row_of = space.fit(None, None)
    tree, n = joins.with_duplicates(row_of[order]).dendrogram(), group.n
    by = points.tags[numbering.ORDER_BY][order] if args.order_by else None
    ranks = tree.ranks(points.x.take(order, axis=0), points.w[order], by, row_of[order])
    values = {"step": np.arange(n - 1), "height": tree.height, "size": tree.sizes()}
    for side, node in zip(SIDES, tree.sides.T, strict=True):
        values[f"{side}_step"] = np.maximum(node - n, -1)
        values[f"{side}_id"] = np.where(node < n, ids.take(node, mode="clip"), -1)
        values[f"{side}_rank"] = ranks[node]
    return values


HCLUST = Function(
    "hclust",
    "Cluster",
    "Hierarchical clustering: builds a dendrogram, and cuts it by `k` or by `height`.",
    f"""Each step merges the two clusters that are closest by the linkage. Heights are SciPy's.

| Linkage | The height of a merge | Metrics | Time |
|---|---|---|---|
| `ward` | The root of twice the rise in squared error | `euclidean` | About n log n |
| `single` | The least distance between the two sides' rows | all | About n log n |
| `complete` | The greatest such distance | all | n² |
| `average` | The mean of those distances | all | n² |
| `weighted` | Their mean, with both sides of each earlier merge counting equally | all | n² |
| `centroid` | The distance between the means | `euclidean` | About n log n |
| `median` | The same, with a cluster's centre midway between its sides' | `euclidean` | About n log n |
| `divisive` | The root of twice the merged cluster's squared error | `euclidean` | About n log n |

`divisive` works from the top: the cluster with the largest squared error is split by 2-means, and
its steps are those splits in reverse. It alone uses `seed`.

**Size.** n counts distinct rows, and memory is linear in it, apart from a matrix of up to 67 MB, or
1.1 GB for wide rows. The n² linkages take at most {fit.MOST_OVER_PAIRS:,}. The other bottom-up ones
approach n² past a dozen independent features.

**Cuts.** `k` undoes the last k - 1 steps, so it gives exactly k clusters even where heights tie.
Equal rows are never parted. `centroid` and `median` heights can fall from one step to the next; a
cut by `height` then also undoes every merge that contains a higher one.

**Ties.** Equal rows merge first, at height 0, in order of `id`. Heights that agree to about ten
digits are tied, with each other and with `height`. A tie goes to the cluster that holds the row
that sorts first by the features; `single` chooses among tied edges by their last digits before that.
Where there are ties, another program may choose another tree that is as valid.

**Weights** are divided by their mean, so their unit changes nothing. A row then counts that many
times in `ward`, `average`, `centroid` and `divisive`. The other linkages do not change when a row
is repeated, so there weights act only on the scaling, the centres and the numbering.""",
    (
        common.SOURCE,
        K,
        common.FEATURES,
        HEIGHT,
        Param("linkage", Choice(LINKAGES), "How the distance between clusters is measured.", "ward"),
        common.METRIC,
        ID,
        common.METRIC_SCALE,
        common.WEIGHTS,
        common.PER,
        common.NAME,
        common.ORDER_BY,
        common.SEED.replace(doc="The seed for `divisive`."),
        OUTPUT,
        *common.CODING,
    ),
    "FROM hclust('wages', 3, ['education', 'experience'], output := 'centers')",
    {
        "rows": Labelled("", (common.CLUSTER,), _rows),
        "centers": Table("A row for each cluster and feature, with its mean.", common.CENTER_COLUMNS, _centers),
        "model": Table(
            "A row for each fit.",
            common.model_columns(
                Column("linkage", TEXT, "The linkage."),
                Column("metric", TEXT, "The metric."),
                Column("height", DOUBLE, "The height of the highest merge that the cut kept."),
                Column("next_height", DOUBLE, "The height of the first merge that it undid."),
                scores=False,
            ),
            _model,
        ),
        "merges": Table(
            "The whole tree, a row for each merge, whatever `k` and `height` are. `cut_tree` cuts it later.",
            (
                Column("step", ORDINAL, "From 1."),
                *(Column(f"{s}_step", ORDINAL, f"The step that made the {s} side, unless it is a row.") for s in SIDES),
                *(Column(f"{s}_id", carried(ID.name), f"The `id` of the {s} side, if it is a row.") for s in SIDES),
                Column("height", DOUBLE, "In scaled units."),
                Column("size", BIGINT, "The rows of both sides."),
                *(
                    Column(f"{s}_rank", ORDINAL, f"The {s} side's place in the order that numbers clusters.")
                    for s in SIDES
                ),
            ),
            _merges,
        ),
    },
    check=_check,
)
