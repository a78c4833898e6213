"""The outputs that `lda` and `pca` share."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.data.bundle import each_own
from duckclust.core.decomposition.axes import Axes
from duckclust.core.stats.linear import Linear
from duckclust.design.design import Design
from duckclust.errors import NotEstimable
from duckclust.functions import common
from duckclust.models.linear import Projection
from duckclust.spec import (
    DOUBLE,
    DOUBLES,
    FEATURE_LIST,
    GROUP_NOTE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    ORDINAL,
    AnyOrder,
    Args,
    Bundle,
    Coded,
    Column,
    EachOwn,
    Group,
    Integer,
    Members,
    N,
    Output,
    Param,
    Scored,
    Scorer,
    Table,
    Together,
    Values,
)

COMPONENTS = Param("components", Integer(1, 1000), "The number of axes.", 2)
AXES = Column("{name}", DOUBLES, "The row's place on each axis.", numbered=True)


def projector(project: Linear) -> Scorer:
    return lambda block: {AXES.name: project(block).T}


def _loadings(axes: Axes, design: Design) -> Values:
    cells, d = np.arange(axes.std_loading.size), design.width
    return {
        "component": cells // d % axes.strength.shape[-1],
        "feature": Coded(design.names, cells % d),
        "loading": axes.project.weights.ravel(),
        "std_loading": axes.std_loading.ravel(),
        "explained": np.repeat(axes.explained, d),
    }


def _sizes(axes: Axes) -> Values:
    strength, explained = np.atleast_2d(axes.strength, axes.explained)
    return {"components": strength.shape[1], "eigenvalues": strength, "explained": explained}


def outputs(
    kind: type[Projection],
    fit: Callable[[Group, Args], tuple[Axes, Values]],
    *statistics: Column,
    fit_each: Callable[[Members, Bundle, Args], Iterable[tuple[Ints, Any]]] | None = None,
) -> dict[str, Output]:
    """`fit` returns the axes, and the values of the method's own model `statistics`. So does `fit_each`, by places."""

    def model(group: Group, args: Args) -> Values:
        axes, own = fit(group, args)
        return {**_sizes(axes), **own, "model": group.store(kind, **kind.fields(axes.project)).json}

    def each_model(members: Members, axes: Axes, own: Values) -> tuple[int, Values]:
        return 1, {**_sizes(axes), **own, "model": members.store(kind, axes.project)}

    def each_loading(members: Members, axes: Axes, own: Values) -> tuple[int, Values]:
        return axes.std_loading[0].size, _loadings(axes, members.design)

    def each_scorer(members: Members, axes: Axes, own: Values) -> tuple[int, EachOwn]:
        return 1, EachOwn(axes.project, lambda maps, block: {AXES.name: each_own(maps, block).T})

    def bundled(result: Callable[[Members, Axes, Values], tuple[int, Any]]) -> Callable[[Design, Args], Together]:
        """`result` also gives the rows that each group has in it."""

        def run(members: Members, bundle: Bundle, args: Args) -> Iterator[tuple[Ints, Any]]:
            for places, found in fit_each(members, bundle, args) if fit_each else ():
                rows, found = (1, found) if isinstance(found, NotEstimable) else result(members.take(places), *found)
                yield places.repeat(rows), found

        return lambda design, args: AnyOrder(functools.partial(run, args=args)) if fit_each else None

    return {
        "rows": Scored(
            "", (AXES,), lambda group, args: projector(fit(group, args)[0].project), bundled=bundled(each_scorer)
        ),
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
            lambda group, args: _loadings(fit(group, args)[0], group.design),
            bundled=bundled(each_loading),
        ),
        "model": Table(
            "A row for each fit.",
            (
                Column("components", INTEGER, "The number of axes."),
                N,
                N_SKIPPED,
                FEATURE_LIST,
                Column("eigenvalues", DOUBLES, "Each axis's eigenvalue."),
                Column("explained", DOUBLES, "Each axis's share of all the eigenvalues."),
                *statistics,
                NOTE,
                common.MODEL,
            ),
            model,
            bundled=bundled(each_model),
        ),
    }
