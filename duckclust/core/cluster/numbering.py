"""The rule that numbers clusters: by ascending centre, or first by the mean of another column."""

from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Extent, Points, Rows
from duckclust.core.kernels.distance import nearest
from duckclust.core.kernels.distinct import ascending
from duckclust.core.stats import moments

ORDER_BY = "order_by"  # The tag that holds that column.


def order(keys: Floats) -> Ints:
    """The clusters from first to last, by the first column and then the next, ignoring rounding."""
    # Rounding is judged by a typical cluster, so that a far outlier cannot make the others look equal.
    typical = np.sort(keys, axis=0)[(len(keys) - 1) // 2]
    apart = np.sort(np.abs(keys - typical), axis=0)
    level = (apart < 4e-15 * apart[-1]).sum(axis=0)  # Those that only rounding keeps from being typical.
    usual = apart[(level + len(keys) - 1) // 2, np.arange(keys.shape[1])]
    step = np.maximum(1e-11 * usual, 1e-15 * np.abs(typical))
    rounded = np.empty((len(keys), keys.shape[1] + 1))  # The last column keeps equal keys in their order.
    rounded[:, :-1], rounded[:, -1] = np.round((keys - typical) / np.where(step > 0, step, 1.0)), np.arange(len(keys))
    return ascending(rounded)


def order_centers(centers: Floats, rows: Rows, label: Callable[[Block], Ints], by_tag: bool) -> Ints:
    """`order` for a method that can label a block, without holding all rows."""
    if not by_tag:
        return order(centers)
    means = _tag_means(rows, label, len(centers))
    return order(by_mean(means, centers))


def matching(old: Floats, new: Floats) -> Ints:
    """For each old centre a new one, the closest pairs first.

    A least sum of distances would not do: it can pass every number along, to spare one centre a long way.
    """
    partner, waiting, free = np.empty(len(old), np.int64), np.arange(len(old)), np.arange(len(new))
    while len(waiting):
        rdists, wanted, _ = nearest(Block.of(old[waiting]).padded_x, new[free], False)[:, : len(waiting)]
        suitor = nearest(Block.of(new[free]).padded_x, old[waiting], False)[1]
        wanted = wanted.astype(np.int64)
        paired = np.flatnonzero(suitor[wanted] == np.arange(len(waiting)))
        paired = paired if len(paired) else rdists.argmin(keepdims=True)  # Near ties can go round in a circle.
        partner[waiting[paired]] = free[wanted[paired]]
        waiting, free = np.delete(waiting, paired), np.delete(free, wanted[paired])
    return partner


def by_mean(means: Floats, keys: Floats) -> Floats:
    """Keys that put clusters in order of these means first. Those that have none come last."""
    known = ~np.isnan(means)
    return np.column_stack([~known, np.where(known, means, means[known.argmax()] if known.any() else 0.0), keys])


def renumber(labels: Ints, points: Points, locate: Callable[[Floats], Floats] = np.asarray) -> tuple[Ints, Floats]:
    """Put labels 0..k-1 (-1 for noise) in order. Returns them, and the clusters' means as `locate` gives them."""
    k = int(labels.max(initial=-1)) + 1
    if k == 0:
        return labels, locate(points.x[:0])
    x, w, tags = points.x, points.w, {"cluster": labels}
    if ORDER_BY in points.tags:
        tags[ORDER_BY] = points.tags[ORDER_BY]
    if labels.min() < 0:
        kept = np.flatnonzero(labels >= 0)  # `take` is several times faster than a mask on a matrix.
        x, w, tags = x.take(kept, axis=0), w[kept], {role: tag[kept] for role, tag in tags.items()}
    rows = Rows.of(x, w, **tags)
    means = locate(moments.by_class(rows, "cluster", k).mean)
    ranking = order_centers(means, rows, lambda block: block.tags["cluster"], ORDER_BY in tags)
    place = np.full(k + 1, -1)
    place[ranking] = np.arange(k)
    return place[labels], means[ranking]


def _tag_means(rows: Rows, label: Callable[[Block], Ints], k: int) -> Floats:
    """Each cluster's mean of the tag over the rows that have it, or NaN."""
    low, high = np.array(rows.map(_tag_range)).T
    if np.isnan(low).all():
        return np.full(k, np.nan)
    extent = Extent(np.array([np.nanmin(low)]), np.array([np.nanmax(high)]), rows.extent.heaviest)

    def known(block: Block) -> Block:
        tag = block.tags[ORDER_BY]
        missing = np.isnan(tag)
        values, weights = np.where(missing, extent.low, tag), np.where(missing, 0.0, block.w)
        return block.replace(values[None], weights, cluster=label(block))

    return moments.by_class(rows.view(known, 1, extent), "cluster", k).mean[:, 0]


def _tag_range(block: Block) -> tuple[float, float]:
    return np.fmin.reduce(block.tags[ORDER_BY]), np.fmax.reduce(block.tags[ORDER_BY])
