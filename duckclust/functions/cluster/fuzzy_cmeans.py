from duckclust.core.cluster import fuzzy
from duckclust.core.cluster.centers import Centers
from duckclust.core.data.rows import Rows
from duckclust.functions import common
from duckclust.functions.cluster.kmeans import center_table, ordered, sizes
from duckclust.models.centers import FuzzyCMeans
from duckclust.spec import (
    BOOLEAN,
    DOUBLE,
    DOUBLES,
    INTEGER,
    OUTPUT,
    Args,
    Column,
    Function,
    Group,
    Integer,
    Param,
    Real,
    Scored,
    Scorer,
    Table,
    Values,
)

MOST_K = 1000  # Every row gets a list of this length.
MEMBERSHIP = Column("{name}_membership", DOUBLES, "The row's share in each cluster, by cluster number. It sums to 1.")

_DEFAULTS = fuzzy.Settings()
_COLLAPSED = "two centres coincide, so these features hold fewer than k clusters at this m. Lower m, or k"


def _fit(group: Group, args: Args) -> tuple[Centers, fuzzy.Solution, Rows]:
    scaling = group.scaling(args.scale)
    rows = scaling.rows(group.rows).stored()
    found = fuzzy.fit(rows, args.k, fuzzy.Settings(args.m, args.max_iter, args.tol, args.seed))
    return ordered(scaling, found.centers, rows, args), found, rows


def _scorer(group: Group, args: Args) -> Scorer:
    model = _fit(group, args)[0]
    return lambda block: {
        common.CLUSTER.name: model.assign(block)[0],
        MEMBERSHIP.name: fuzzy.memberships(model, args.m, block),
    }


def _centers(group: Group, args: Args) -> Values:
    model, _, rows = _fit(group, args)
    return center_table(group, model, rows)


def _model(group: Group, args: Args) -> Values:
    model, found, rows = _fit(group, args)
    objective, coefficient = fuzzy.statistics(rows, model.centers, args.m)
    return {
        "k": args.k,
        "objective": objective,
        "partition_coefficient": coefficient,
        "iterations": found.iterations,
        "converged": found.converged,
        "note": _COLLAPSED if found.collapsed else None,
        "model": group.store(FuzzyCMeans, sizes(model, rows), **FuzzyCMeans.fields(model), m=args.m).json,
    }


FUZZY_CMEANS = Function(
    "fuzzy_cmeans",
    "Cluster",
    "Fuzzy c-means: gives every row a degree of membership in each of k clusters.",
    """A row's cluster is the one with its greatest share, which is that of the nearest centre (the first,
    on a tie). The fit tries several starts on a sample and finishes the best on all rows.

    With many features and weak clusters, centres can meet, and shares come out near 1 / k. The model's
    `note` says so; an `m` nearer 1 keeps them apart. It is fastest with an `m` of 1.5, 2 or 3.""",
    (
        common.SOURCE,
        common.K.replace(constraint=Integer(1, MOST_K)),
        common.FEATURES,
        Param("m", Real(1, 10), "The fuzziness. Near 1 the clusters are those of k-means.", _DEFAULTS.m),
        common.MAX_ITER.replace(default=_DEFAULTS.max_iter, doc="The most iterations on all rows."),
        common.TOL.replace(default=_DEFAULTS.tol),
        common.SCALE,
        *common.CLUSTERING,
        OUTPUT,
        *common.CODING,
    ),
    "SELECT id, cluster, cluster_membership FROM fuzzy_cmeans('wages', 3, ['education', 'experience']) LIMIT 3",
    {
        "rows": Scored("", (common.CLUSTER, MEMBERSHIP), _scorer),
        "centers": Table("A row for each cluster and feature.", common.CENTER_COLUMNS, _centers),
        "model": Table(
            "A row for each fit.",
            common.model_columns(
                Column("objective", DOUBLE, "The weighted sum of squared distances times memberships to the power m."),
                Column("partition_coefficient", DOUBLE, "The mean sum of squared memberships: 1 / k (fuzziest) to 1."),
                Column("iterations", INTEGER, "Iterations on all rows."),
                Column("converged", BOOLEAN, "Whether it met `tol` before `max_iter`."),
            ),
            _model,
        ),
    },
    streams=True,
)
