import numpy as np

from duckclust.core.metrics import quality
from duckclust.core.metrics.silhouette import MOST_DISTINCT
from duckclust.core.metrics.subsample import Subsampler
from duckclust.functions import common
from duckclust.spec import (
    BIGINT,
    DOUBLE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    Args,
    Column,
    Function,
    Group,
    Integer,
    N,
    Param,
    Table,
    Values,
)

INERTIA = Column("inertia", DOUBLE, "The weighted sum of squared distances to the clusters' means.")
SILHOUETTE = Column("silhouette", DOUBLE, "The mean silhouette of the rows.")
SILHOUETTE_N = Column("silhouette_n", BIGINT, "The rows that the silhouette comes from.")
INDICES = (
    Column("calinski_harabasz", DOUBLE, "Spread between clusters over spread within. Higher is better."),
    Column("davies_bouldin", DOUBLE, "Each cluster's overlap with its closest, averaged. Lower is better."),
)


def index_values(found: quality.Compactness) -> Values:
    return {
        "inertia": found.inertia,
        "calinski_harabasz": found.calinski_harabasz,
        "davies_bouldin": found.davies_bouldin,
    }


def _table(group: Group, args: Args) -> Values:
    points = group.scaling(args.scale).rows(group.rows).points()
    codes, labels = np.unique(points.tags["label"], return_inverse=True)
    subsampler = Subsampler(args.sample, args.seed, points.x, labels, points.w)
    found = quality.mean_silhouette(points.x, points.w, labels, subsampler)
    indices = quality.compactness(points.x, points.w, labels)
    note = quality.why_undefined(len(codes), indices, found)
    silhouettes = {"silhouette": found.overall, "best_cluster_silhouette": found.best_cluster, "silhouette_n": found.n}
    return {"k": len(codes), **index_values(indices), **silhouettes, NOTE.name: note}


CLUSTER_QUALITY = Function(
    "cluster_quality",
    "Judge",
    "Internal validity indices: inertia, silhouette, Calinski-Harabasz and Davies-Bouldin.",
    """Give it the features and the scale that made the clusters. The silhouette takes time in the
    square of the rows, so pass `sample` for a large table; the other figures always use all rows.
    Every cluster is in the sample, weighted by its true size.""",
    (
        common.SOURCE,
        common.FEATURES.replace(required=True, doc="The columns that were clustered."),
        common.LABEL,
        common.SCALE,
        Param("sample", Integer(2, MOST_DISTINCT), "Take the silhouette from this many random rows."),
        common.WEIGHTS,
        common.PER,
        common.SEED,
        *common.CODING,
    ),
    "FROM cluster_quality('segments', ['education', 'experience'])",
    {
        "table": Table(
            "One row.",
            (
                N,
                N_SKIPPED,
                Column("k", INTEGER, "The number of clusters."),
                INERTIA,
                SILHOUETTE,
                Column("best_cluster_silhouette", DOUBLE, "The largest of the clusters' mean silhouettes."),
                *INDICES,
                SILHOUETTE_N,
                NOTE,
            ),
            _table,
        )
    },
)
