"""What the density methods share: clusters that leave some rows out as noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.data.rows import Points
from duckclust.core.kernels import sphere
from duckclust.core.kernels.distance import Metric
from duckclust.functions import common
from duckclust.spec import (
    BIGINT,
    OUTPUT,
    ROW,
    Args,
    Column,
    Group,
    Labelled,
    Output,
    Table,
    Values,
)

SHARED = common.METRIC_SCALE, common.PER, common.NAME, common.ORDER_BY, OUTPUT, *common.CODING
N_NOISE = Column("n_noise", BIGINT, "Rows in no cluster.")


@dataclass(frozen=True)
class Found:
    labels: Ints  # From 0, and -1 for noise.
    detail: np.ndarray  # The column that the method adds beside them.
    statistics: Values


def scaled(group: Group, args: Args) -> tuple[Points, Metric]:
    scaling = group.scaling(args.scale, args.metric)
    return scaling.rows(group.rows).points(), scaling.metric


def outputs(fit: Callable[[Floats, Metric, Args], Found], detail: Column, *statistics: Column) -> dict[str, Output]:
    cluster = Column(common.CLUSTER.name, common.CLUSTER.type, "The row's cluster, from 1, or NULL for noise.")

    def numbered(group: Group, args: Args) -> tuple[Values, Floats]:
        points, metric = scaled(group, args)
        found = fit(points.x, metric, args)
        if metric.arc:  # The mean of longitudes is wrong across the date line.
            labels, means = numbering.renumber(found.labels, points, sphere.places)
        else:
            del points  # So that two copies of the rows are never held at once.
            labels, means = numbering.renumber(found.labels, points := group.rows.points())
        return {ROW: points.tags.get(ROW), cluster.name: labels, detail.name: found.detail}, means

    def centers(group: Group, args: Args) -> Values:
        rows, means = numbered(group, args)
        return common.center_rows(group, means, np.bincount(rows[cluster.name] + 1)[1:])

    def model(group: Group, args: Args) -> Values:
        points, metric = scaled(group, args)
        found = fit(points.x, metric, args)
        return {"k": found.labels.max() + 1, N_NOISE.name: np.count_nonzero(found.labels < 0), **found.statistics}

    return {
        "rows": Labelled("", (cluster, detail), lambda group, args: numbered(group, args)[0]),
        "centers": Table("A row for each cluster and feature, with its mean.", common.CENTER_COLUMNS, centers),
        "model": Table("A row for each fit.", common.model_columns(*statistics, N_NOISE, scores=False), model),
    }
