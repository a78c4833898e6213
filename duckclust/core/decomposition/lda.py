"""Fisher's linear discriminant (1936), for several classes as in Rao (1948): the SVD of the whitened class means.

The axes have mean zero and, within classes, a pooled population variance of one.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, fill_padding
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.decomposition.axes import Axes, leading_signs
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import item
from duckclust.core.stats import moments
from duckclust.core.stats.gram import gram
from duckclust.core.stats.ldl import COLLINEAR, ldl
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.quantiles import quantiles
from duckclust.errors import DuckclustError, NotEstimable, count

TARGET = "target"  # The tag that holds class codes, or the number to cut into bands.
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Discriminant:
    axes: Axes
    classes: int
    cuts: Floats  # The top of each band but the last.
    used: Flags  # Features that are neither constant nor combinations of earlier ones.


def fit(rows: Rows, components: int, bins: int | None, wanted: Flags, names: list[str]) -> Discriminant:
    """Features that are not `wanted` get no loading. `names` are for messages."""
    edges = _cuts(rows.tag(TARGET), bins) if bins else rows.codes(TARGET)[:-1]
    if len(edges) >= MOST_CLASSES:
        raise DuckclustError(
            f"the target has {len(edges) + 1:,} classes, and the limit is {MOST_CLASSES:,}. Pass bins to band a number."
        )
    rows = rows.view(lambda block: block.replace(band=_bands(block.tags[TARGET], edges)), extent=rows.extent)
    classes = moments.by_class(rows, "band", len(edges) + 1)
    filled = classes.n > 0
    _require_classes(int(filled.sum()), rows.n, components)
    share = classes.weight[filled] / classes.weight.sum()
    middle = share @ classes.offset[filled]
    apart = classes.offset[filled] - middle
    whiten, sd, used = _whitening(rows, np.nan_to_num(classes.offset), apart, wanted, names)
    if len(whiten) < components:
        raise NotEstimable(
            f"{count(len(whiten), 'independent feature')} cannot give {components} axes. Lower components."
        )
    _, size, turn = np.linalg.svd(np.sqrt(share)[:, None] * (apart @ whiten.T), full_matrices=False)
    loadings, strength = turn[:components] @ whiten, size**2
    signs = leading_signs(loadings * sd)
    trend = (share * np.arange(len(share))) @ apart @ loadings[0]
    signs[0] = np.sign(trend) if abs(trend) > 1e-9 else signs[0]
    loadings = loadings * signs[:, None] + 0.0
    project = Linear(rows.extent.origin, loadings, -(loadings @ middle))
    explained = strength[:components] / (strength.sum() or np.nan)
    axes = Axes(project, loadings * sd, strength[:components], explained)
    return Discriminant(axes, len(share), edges[filled[:-1]].astype(np.float64) if bins else np.empty(0), used)


def _cuts(target: Rows, bins: int) -> Floats:
    """Equal-weight bands. A tie with a cut goes below it, unless that would empty the top band."""
    cuts = quantiles(target, np.arange(1, bins) / bins)[:, 0]
    return np.unique(np.minimum(cuts, np.nextafter(target.extent.high[0], -np.inf)))


def _bands(target: np.ndarray, edges: np.ndarray) -> Ints:
    if len(edges) > 8:
        return np.searchsorted(edges, target)
    return sum((target > edge for edge in edges), np.zeros(len(target), np.int8)).astype(np.int64)


def _require_classes(classes: int, n: int, components: int) -> None:
    if classes < 2:
        raise NotEstimable(f"the target needs at least 2 classes, but has 1, with {count(n, 'row')}.")
    if n <= classes:
        raise NotEstimable(
            f"{count(n, 'row')} in {classes} classes leave no spread within a class. Pass bins to band a number."
        )
    if components >= classes:
        raise NotEstimable(
            f"{classes} classes give at most {classes - 1} of the {components} axes asked for. Lower components."
        )


def _whitening(
    rows: Rows, offsets: Floats, apart: Floats, wanted: Flags, names: list[str]
) -> tuple[Floats, Floats, Flags]:
    """The map that makes the within-class covariance the identity, the within-class deviations, and its columns."""
    origin, span = rows.extent.origin, rows.extent.high - rows.extent.low

    def deviations(block: Block) -> Block:
        return block.replace(fill_padding(_deviations(block.padded_x, block.tags["band"], origin, offsets), block.n))

    within = gram(rows.view(deviations, extent=Extent(-span, span, rows.extent.heaviest)))
    weight = within.high[0, 0]
    sd = np.sqrt(np.diag(within.high)[1:] / weight) * within.unit
    usable = (
        wanted & ~rows.extent.constant & (sd > 1e-15 * (np.abs(origin) + span))
    )  # More than the rounding of the class means.
    found = ldl(within, np.r_[True, usable])
    used, residual = found.kept[1:], found.l_inverse[1:, 1:] * within.unit[:, None] / within.unit
    # A column with no spread of its own inside the classes is redundant, unless it differs between them.
    leftover = np.abs(apart @ residual.T).max(axis=0)
    for j in np.flatnonzero(wanted & ~used & (leftover > 100 * COLLINEAR * span) & ~rows.extent.constant):
        raise NotEstimable(
            f"{names[j]!r} separates the classes with no spread inside them (alone or with earlier features), "
            f"so the axes are not defined on these {count(rows.n, 'row')}. Leave it out."
        )
    return residual[used] / (np.sqrt(found.d[1:] / weight) * within.unit)[used, None], sd, used


@kernel
def _deviations(x: Floats, bands: Ints, origin: Floats, offsets: Floats) -> Floats:
    out = np.empty((x.shape[0], x.shape[1]))
    for c in range(len(x)):
        for i in range(len(bands)):
            out[c, i] = (x[c, i] - origin[c]) - item(offsets, (bands[i], c))
    return out
