"""What the density methods share: clusters that leave some rows out as noise."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.cluster.compact import Compact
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


class Space:
    """A group's rows as the methods over pairs of rows take them."""

    def __init__(self, group: Group, args: Args) -> None:
        self.rows, self.scaling = group.rows, group.scaling(args.scale, args.metric)
        self.compact = Compact.of(group.design.layout, group.n, self.scaling)
        self.metric = self.compact.metric(self.scaling.metric) if self.compact else self.scaling.metric

    def scaled(self) -> Points:
        rows = self.scaling.rows(self.rows, codes=bool(self.compact))
        return self.compact.points(rows) if self.compact else rows.points()

    def renumber(self, labels: Ints) -> tuple[Ints, Floats]:
        """The labels in order, and the clusters' means in the source's units."""
        if self.metric.arc:  # The mean of longitudes is wrong across the date line.
            return numbering.renumber(labels, self.scaled(), sphere.places)
        if not self.compact:
            return numbering.renumber(labels, self.rows.points())
        points = self.compact.points(self.rows)
        return numbering.renumber(labels, points, functools.partial(self.compact.with_shares, points.x, labels))


def outputs(fit: Callable[[Floats, Metric, Args], Found], detail: Column, *statistics: Column) -> dict[str, Output]:
    cluster = Column(common.CLUSTER.name, common.CLUSTER.type, "The row's cluster, from 1, or NULL for noise.")

    def numbered(group: Group, args: Args) -> tuple[Values, Floats]:
        space = Space(group, args)
        points = space.scaled()
        found, places = fit(points.x, space.metric, args), points.tags.get(ROW)
        del points  # So that two copies of the rows are never held at once.
        labels, means = space.renumber(found.labels)
        return {ROW: places, cluster.name: labels, detail.name: found.detail}, means

    def centers(group: Group, args: Args) -> Values:
        rows, means = numbered(group, args)
        return common.center_rows(group, means, np.bincount(rows[cluster.name] + 1)[1:])

    def model(group: Group, args: Args) -> Values:
        space = Space(group, args)
        found = fit(space.scaled().x, space.metric, args)
        return {"k": found.labels.max() + 1, N_NOISE.name: np.count_nonzero(found.labels < 0), **found.statistics}

    return {
        "rows": Labelled("", (cluster, detail), lambda group, args: numbered(group, args)[0]),
        "centers": Table("A row for each cluster and feature, with its mean.", common.CENTER_COLUMNS, centers),
        "model": Table("A row for each fit.", common.model_columns(*statistics, N_NOISE, scores=False), model),
    }
