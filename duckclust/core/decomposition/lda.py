"""Fisher's linear discriminant (1936), for several classes as in Rao (1948): the SVD of the whitened class means.

The axes have mean zero and, within classes, a pooled population variance of one.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, Layout, fill_padding
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.decomposition.axes import Axes, eliminated, leading_signs
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import item
from duckclust.core.stats import moments
from duckclust.core.stats.gram import Gram, gram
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
    banded = rows.view(lambda block: block.replace(band=_bands(block.tags[TARGET], edges)), extent=rows.extent)
    classes = moments.by_class(banded, "band", len(edges) + 1)
    filled = classes.n > 0
    _require_classes(int(filled.sum()), rows.n, components)
    share = classes.weight[filled] / classes.weight.sum()
    middle = share @ classes.offset[filled]
    apart = classes.offset[filled] - middle
    within = _within(banded, rows.layout, np.nan_to_num(classes.offset))
    whiten, sd, used = _whitening(rows, within, apart, wanted, names)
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
    rows: Rows, within: Gram, apart: Floats, wanted: Flags, names: list[str]
) -> tuple[Floats, Floats, Flags]:
    """The map that makes the within-class covariance the identity, the within-class deviations, and its columns."""
    origin, span = rows.extent.origin, rows.extent.high - rows.extent.low

    weight = within.high[0, 0]
    sd = np.sqrt(np.maximum(np.diag(within.high)[1:], 0.0) / weight) * within.unit
    rounding = 1e-15 * (np.abs(origin) + span)  # That of the class means.
    usable = wanted & ~rows.extent.constant & (sd > rounding)
    found = ldl(within, np.r_[True, usable])
    used, residual = found.kept[1:], found.l_inverse[1:, 1:] * within.unit[:, None] / within.unit
    # A column with no spread of its own inside the classes is redundant, unless it differs between them.
    leftover = np.abs(apart @ residual.T).max(axis=0)
    separating = wanted & ~used & (leftover > 100 * COLLINEAR * span) & ~rows.extent.constant
    if separating.any():
        raise NotEstimable(
            f"{names[separating.argmax()]!r} separates the classes with no spread inside them (alone or with "
            f"earlier features), so the axes are not defined on these {count(rows.n, 'row')}. Leave it out."
        )
    return residual[used] / (np.sqrt(found.d[1:] / weight) * within.unit)[used, None], sd, used


def _within(rows: Rows, layout: Layout | None, offsets: Floats) -> Gram:
    """The cross-products about the class means.

    A number is centred row by row. An indicator would then be zero no more, so the classes join as one more
    category, and are eliminated from the sums.
    """
    origin, span, d = rows.extent.origin, rows.extent.high - rows.extent.low, rows.d
    dense = slice(None) if layout is None else layout.dense
    origin, offsets = origin[dense], np.ascontiguousarray(offsets[:, dense])
    if layout:
        span = np.append(span, np.ones(len(offsets)))
        layout = Layout(len(span), layout.dense, (*layout.categories, slice(d, len(span))))

    def deviations(block: Block) -> Block:
        bands = block.tags["band"]
        centred = fill_padding(_deviations(block.dense, bands, origin, offsets), block.n)
        codes = None if block.codes is None else np.vstack([block.codes, d + bands], dtype=block.codes.dtype)
        return Block(centred, block.padded_w, block.n, codes=codes, layout=layout)

    products = gram(rows.view(deviations, len(span), Extent(-span, span, rows.extent.heaviest)))
    if not layout:
        return products
    high, low = eliminated(products.high, products.low, d + 1, np.arange(d + 1, len(products.high)))
    high[0], high[:, 0], low[0], low[:, 0] = 0.0, 0.0, 0.0, 0.0
    high[0, 0] = products.high[0, 0]
    return Gram(high, low, products.origin[:d], products.unit[:d])


@kernel
def _deviations(x: Floats, bands: Ints, origin: Floats, offsets: Floats) -> Floats:
    out = np.empty((x.shape[0], x.shape[1]))
    for c in range(len(x)):
        for i in range(len(bands)):
            out[c, i] = (x[c, i] - origin[c]) - item(offsets, (bands[i], c))
    return out
