"""The outputs that `lda` and `pca` share."""

from collections.abc import Callable

import numpy as np

from duckclust.core.decomposition.axes import Axes
from duckclust.core.stats.linear import Linear
from duckclust.functions import common
from duckclust.models.linear import Projection
from duckclust.spec import (
    DOUBLE,
    DOUBLE_LIST,
    DOUBLES,
    FEATURE_LIST,
    GROUP_NOTE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    ORDINAL,
    Args,
    Column,
    Group,
    Integer,
    N,
    Output,
    Param,
    Scored,
    Scorer,
    Table,
    Values,
)

COMPONENTS = Param("components", Integer(1, 1000), "The number of axes.", 2)
AXES = Column("{name}", DOUBLES, "The row's place on each axis.", numbered=True)


def projector(project: Linear) -> Scorer:
    return lambda block: {AXES.name: project(block).T}


def outputs(
    kind: type[Projection], fit: Callable[[Group, Args], tuple[Axes, Values]], *statistics: Column
) -> dict[str, Output]:
    """`fit` returns the axes, and the values of the method's own model `statistics`."""

    def loadings(group: Group, args: Args) -> Values:
        axes, d = fit(group, args)[0], len(group.design.names)
        return {
            "component": np.repeat(np.arange(args.components), d),
            "feature": np.tile(np.array(group.design.names, object), args.components),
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
        return {**sizes, **own, "model": group.store(kind, **kind.fields(axes.project)).json}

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
                GROUP_NOTE,
                N_SKIPPED,
            ),
            loadings,
        ),
        "model": Table(
            "A row for each fit.",
            (
                Column("components", INTEGER, "The number of axes."),
                N,
                N_SKIPPED,
                FEATURE_LIST,
                Column("eigenvalues", DOUBLE_LIST, "Each axis's eigenvalue."),
                Column("explained", DOUBLE_LIST, "Each axis's share of all the eigenvalues."),
                *statistics,
                NOTE,
                common.MODEL,
            ),
            model,
        ),
    }
