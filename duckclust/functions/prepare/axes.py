"""The outputs that `lda` and `pca` share."""

from collections.abc import Callable

import numpy as np

from duckclust.core.decomposition.axes import Axes
from duckclust.core.stats.linear import Linear
from duckclust.engine.grouping import Group
from duckclust.functions import common
from duckclust.models import stored
from duckclust.spec.columns import DOUBLE, DOUBLE_LIST, DOUBLES, INTEGER, ORDINAL, Column, Values
from duckclust.spec.function import N_SKIPPED, NOTE, Args, N, Output, Scored, Scorer, Table
from duckclust.spec.params import Integer, Param

COMPONENTS = Param("components", Integer(1, 1000), "The number of axes.", 2)
AXES = Column("{name}", DOUBLES, "The row's place on each axis.", numbered=True)


def projector(project: Linear) -> Scorer:
    return lambda x: {AXES.name: project(x).T}


def outputs(kind: str, fit: Callable[[Group, Args], tuple[Axes, Values]], *statistics: Column) -> dict[str, Output]:
    """`fit` returns the axes, and the values of the method's own model `statistics`."""

    def loadings(group: Group, args: Args) -> Values:
        axes, d = fit(group, args)[0], len(group.layout.names)
        return {
            "component": np.repeat(np.arange(args.components), d),
            "feature": np.tile(np.array(group.layout.names, object), args.components),
            "loading": axes.project.weights.ravel(),
            "std_loading": axes.std_loading.ravel(),
            "explained": np.repeat(axes.explained, d),
        }

    def model(group: Group, args: Args) -> Values:
        axes, own = fit(group, args)
        sizes = {
            "components": args.components,
            "eigenvalues": axes.strength.tolist(),
            "explained": axes.explained.tolist(),
        }
        return {**sizes, **own, "model": stored.dump(kind, group, axes.project)}

    return {
        "rows": Scored("", (AXES,), lambda group, args: projector(fit(group, args)[0].project)),
        "loadings": Table(
            "A row for each axis and feature.",
            (
                Column("component", ORDINAL, "The axis."),
                common.FEATURE,
                Column("loading", DOUBLE, "The change in the axis for one original unit of the feature."),
                Column(
                    "std_loading", DOUBLE, "The same for the scaled feature (in `lda`, one within-class deviation)."
                ),
                Column("explained", DOUBLE, "The axis's share of all the eigenvalues."),
            ),
            loadings,
        ),
        "model": Table(
            "A row for each fit.",
            (
                Column("components", INTEGER, "The number of axes."),
                N,
                N_SKIPPED,
                common.FEATURE_LIST,
                Column("eigenvalues", DOUBLE_LIST, "Each axis's eigenvalue."),
                Column("explained", DOUBLE_LIST, "Each axis's share of all the eigenvalues."),
                *statistics,
                NOTE,
                common.MODEL,
            ),
            model,
        ),
    }
