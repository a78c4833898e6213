"""The rule that numbers clusters: by ascending centre, or first by the mean of another column."""

from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Points, Rows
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
    """`order` for a method that can label a block's columns, without holding all rows."""
    if not by_tag:
        return order(centers)
    labelled = rows.view(lambda block: block.replace(cluster=label(block))).tag(ORDER_BY)
    extent = rows.tag(ORDER_BY).extent
    means = moments.by_class(labelled.view(Block.replace, extent=extent), "cluster", len(centers)).mean[:, 0]
    return order(np.column_stack([np.where(np.isnan(means), extent.high[0], means), centers]))


def keys(points: Points) -> Floats:
    """The columns whose means put clusters in order."""
    by = points.tags.get(ORDER_BY)
    return points.x if by is None else np.column_stack([by, points.x])


def renumber(labels: Ints, points: Points) -> tuple[Ints, Floats, Ints]:
    """Put labels 0..k-1 (-1 for noise) in order. Returns them, the clusters' means, and the old labels in order."""
    k, inside = int(labels.max(initial=-1)) + 1, labels >= 0
    if k == 0:
        return labels, points.x[:0], labels[:0]
    values = keys(points)
    x, w, own = values, points.w, labels
    if not inside.all():
        kept = np.flatnonzero(inside)  # `take` is several times faster than a mask on a matrix.
        x, w, own = x.take(kept, axis=0), w[kept], own[kept]
    means = moments.by_class(Rows.of(x, w, cluster=own), "cluster", k).mean
    ranking = order(means)
    place = np.full(k + 1, -1)
    place[ranking] = np.arange(k)
    return place[labels], means[ranking, values.shape[1] - points.x.shape[1] :], ranking
