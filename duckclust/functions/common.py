"""The parameters and result columns that functions share."""

from typing import Any

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.kernels.distance import METRICS
from duckclust.core.stats.scaling import SCALES
from duckclust.spec import (
    DOUBLE,
    FEATURE_LIST,
    GROUP_NOTE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    ORDINAL,
    TEXT,
    Choice,
    Column,
    Group,
    Integer,
    Levels,
    N,
    Name,
    Names,
    Param,
    Real,
    Role,
    Values,
)

MOST_CLUSTERS = 10_000


def column(name: str, doc: str, role: Role, **options: Any) -> Param:
    """A parameter that names one column."""
    return Param(name, Name("a column name"), doc, role=role, **options)


def term(name: str, doc: str, role: Role, **options: Any) -> Param:
    """A parameter that names one number."""
    return Param(name, Name("a column name or a term"), doc, role=role, **options)


def naming(default: str) -> Param:
    return Param("name", Name(), "What the added columns are called.", default)


SOURCE = Param("source", Name("the name of a table, view, CTE, DataFrame or file"), "The rows.", required=True)
MODEL_SOURCE = Param("model", SOURCE.constraint, "The rows of a call with `output := 'model'`.", required=True)
ENGINE = Param("engine", Choice(("local", "dask")), "Where to fit. `dask` takes a glob of Parquet files.", "local")
K = Param("k", Integer(1, MOST_CLUSTERS), "The number of clusters.", required=True)
FEATURES = Param(
    "features",
    Names("a list of different columns or terms"),
    "The terms to use. Left out: the numeric ones.",
    role=Role.FEATURES,
)
SCALE = Param("scale", Choice(SCALES), "How numeric features are scaled.", "zscore")
METRIC_SCALE = SCALE.replace(
    default=None, doc="How numeric features are scaled. Left out: `zscore`, or `none` if the metric is an angle."
)
METRIC = Param(
    "metric",
    Choice(tuple(name for name in METRICS if not METRICS[name].arc)),
    "The distance between rows.",
    "euclidean",
)
METRIC_OR_HAVERSINE = METRIC.replace(
    constraint=Choice(tuple(METRICS)),
    doc="The distance between rows. `haversine` takes a latitude and a longitude in degrees, and gives metres.",
)
WEIGHTS = column("weights", "Survey weights.", Role.WEIGHTS)
PER = Param("per", Names("a column name, or a list of them"), "One separate fit for each group.", role=Role.GROUP)
LABEL = column("label", "The column that holds the clusters.", Role.KEY, default="cluster")
ORDER_BY = term(numbering.ORDER_BY, "Number the clusters by their mean of this.", Role.ORDER)
NAME = naming("cluster")
SEED = Param("seed", Integer(0, 2**63 - 1), "The seed for random choices.", 0)
MAX_ITER = Param("max_iter", Integer(1), "The most iterations of one run.", 300)
TOL = Param(
    "tol",
    Real(0, inclusive=True),
    "Stop when the centres' squared movement is this share of the variance, capped at 8 times that in clusters.",
    1e-4,
)

CODING = (
    Param("categorical", Names(), "Read these columns as categories, whatever their type.", role=Role.CATEGORICAL),
    Param("reference", Levels(), "The level to put first: in a regression, the reference.", role=Role.REFERENCE),
)
CLUSTERING = WEIGHTS, PER, NAME, ORDER_BY, SEED

CLUSTER = Column("{name}", ORDINAL, "The row's cluster, from 1.")
DISTANCE = Column("{name}_distance", DOUBLE, "The distance to the cluster's centre, in scaled units.")
FEATURE = Column("feature", TEXT, "A term, or `column=level` for a category.")
MODEL = Column("model", TEXT, "The fit as JSON, for scoring other rows.")
CENTER_COLUMNS = (
    Column("{name}", ORDINAL, "The cluster."),
    Column("n", N.type, "Its rows."),
    FEATURE,
    Column("center", DOUBLE, "The centre, in original units. For a level, its share."),
    GROUP_NOTE,
    N_SKIPPED,
)


def model_columns(*statistics: Column, scores: bool = True) -> tuple[Column, ...]:
    """The `model` output of a clustering."""
    head = Column("k", INTEGER, "The number of clusters."), N, N_SKIPPED, FEATURE_LIST
    return (*head, *statistics, NOTE, *([MODEL] if scores else []))


def center_rows(group: Group, centers: Floats, sizes: Ints) -> Values:
    """The `centers` output, from centres in original units."""
    k, d = centers.shape
    return {
        "{name}": np.repeat(np.arange(k), d),
        "n": np.repeat(sizes, d),
        "feature": np.tile(np.array(group.design.names, object), k),
        "center": centers.ravel(),
    }
