import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.decomposition import pca
from duckclust.core.decomposition.axes import Axes
from duckclust.core.stats import scaling
from duckclust.core.stats.grouped import Moments
from duckclust.errors import listing
from duckclust.functions import alike, common
from duckclust.functions.prepare import axes
from duckclust.models.linear import Pca
from duckclust.spec import OUTPUT, Args, Bundle, Function, Group, Members, Values


def _fit(group: Group, args: Args) -> tuple[Axes, Values]:
    divisor, idle = group.scaling(args.scale).divisor, group.rows.extent.constant & ~group.unseen
    return pca.fit(group.rows, divisor, args.components), {"note": _note(group.design.names, idle)}


def _fit_each(members: Members, bundle: Bundle, args: Args) -> Iterator[tuple[Ints, Any]]:
    design = members.design
    divisor = scaling.fit_each(Moments.within(bundle, bundle.x), args.scale, design.indicator, bundle).divisor
    most, idle = pca.varying(bundle.extent, divisor).sum(axis=1), bundle.extent.constant & ~members.unseen
    refused = most < args.components
    yield from alike.problems(functools.partial(pca.too_few_axes, args.components), refused, bundle.n, most)
    if len(places := np.flatnonzero(~refused)):
        found = pca.fit_each(bundle.take(places) if refused.any() else bundle, divisor[places], args.components)
        yield places, (found, {"note": alike.notes(functools.partial(_note, design.names), idle[places])})


def _note(names: list[str], idle: Flags) -> str | None:
    return f"constant, with no loading: {listing(names[j] for j in np.flatnonzero(idle))}" if idle.any() else None


PCA = Function(
    "pca",
    "Prepare",
    "Principal component analysis: finds the axes along which the scaled features vary most.",
    """The axes have mean 0, and each eigenvalue is its axis's sample variance (the weighted mean
    square times n / (n - 1)). On each axis the largest standardized loading is positive; on a tie,
    the first. Axes with equal eigenvalues are determined only up to a rotation among themselves.""",
    (
        common.SOURCE,
        axes.COMPONENTS,
        common.FEATURES,
        common.SCALE,
        common.WEIGHTS,
        common.PER,
        common.naming("pc"),
        OUTPUT,
        *common.CODING,
    ),
    "FROM pca('wages', 2, ['education', 'experience', 'tenure'], output := 'loadings')",
    axes.outputs(Pca, _fit, fit_each=_fit_each),
    streams=True,
)
