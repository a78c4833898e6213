"""A k-d tree whose nodes have eight children, so that one vector measures all their boxes.

Rows are cut at the mean of their most varied column, which never parts tied values: boxes stay apart on
flags and whole years. Building costs O(d n log n). `walk` searches it.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import EUCLIDEAN, Metric
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, greater, greatest, item, least, lesser, load, padded, splat, total

LEAF = 4 * LANES  # The most rows in a leaf.
ROOT = 0
_SAMPLE_VECTORS = 32
_WIDTH_SHARE = 0.002  # So that a column whose few odd values miss the sample is still cut in the end.
_TASK_ROWS = 16_384  # Fewer are not worth a thread.


class Tree(NamedTuple):
    """Nodes come in families of eight, children after parents. Unused ones have no rows and an empty box."""

    columns: Floats  # (d, padded rows), in the tree's order. A whole LEAF can be loaded from any row.
    order: Ints  # For each row of the tree, its place in the input.
    start: Ints  # A node's rows are start to stop.
    stop: Ints
    child: Ints  # The first of a node's eight children, or 0 for a leaf.
    boxes: Floats  # (node // 8, low or high, d, node % 8)
    leaves: Ints  # In the order of their rows.
    dense: int  # The columns after these hold codes,
    mismatch: float  # and add this to an rdist where they differ.


def build(x: Floats, metric: Metric = EUCLIDEAN) -> Tree:
    """From at least one row, stored row by row. The tree does not depend on the thread count."""
    n, d = x.shape
    x = np.ascontiguousarray(metric.codes_last(x))
    columns = np.empty((d, padded(n + LEAF)))
    order, spare = np.arange(n), np.empty(n, np.int64)
    tasks = min(1 + n // _TASK_ROWS, 16)
    spans, boxes = [np.zeros((2, LANES), np.int64)], [np.empty((1, 2, d, LANES))]
    _plant(x, columns, spans[0], boxes[0])
    while True:
        start, stop = spans[-1]
        crowded = np.flatnonzero(stop - start > LEAF)
        if not len(crowded):
            break
        below = np.zeros((2, len(crowded) * LANES), np.int64), np.empty((len(crowded), 2, d, LANES))
        branch = functools.partial(_branch, columns, order, spare, crowded, spans[-1], boxes[-1], *below)
        threads.ranges(branch, len(crowded), math.ceil(len(crowded) / tasks))
        spans.append(below[0])
        boxes.append(below[1])
    start, stop = np.concatenate(spans, axis=1)
    inner = stop - start > LEAF
    leaves = np.flatnonzero(~inner & (stop > start))
    child = np.where(inner, np.cumsum(inner) * LANES, 0)
    leaves, dense = leaves[np.argsort(start[leaves])], d - len(metric.coded)
    return Tree(columns, order, start, stop, child, np.concatenate(boxes), leaves, dense, metric.mismatch)


@kernel
def least_by_node(tree: Tree, values: Floats) -> Floats:
    """For each node, the least of its rows' values, which are in the tree's order. Infinite where it has none."""
    out = np.empty(len(tree.start))
    for node in range(len(out) - 1, -1, -1):
        low = np.inf
        if tree.child[node]:
            low = least(load(out, tree.child[node]))
        else:
            for i in range(tree.start[node], tree.stop[node]):
                low = min(low, item(values, i))
        out[node] = low
    return out


@kernel
def sole_by_node(tree: Tree, labels: Floats) -> Floats:
    """For each node, the one label that its rows have: NaN for several, and infinity for none. NaN is no label."""
    sole = np.empty(len(tree.start))
    for node in range(len(sole) - 1, -1, -1):
        own, mixed = np.inf, False
        eldest = tree.child[node]
        if eldest:
            for child in range(eldest, eldest + LANES):
                own = sole[child] if own == np.inf else own
                mixed |= (sole[child] != own) & (sole[child] != np.inf)
        else:
            for i in range(tree.start[node], tree.stop[node]):
                if not np.isnan(item(labels, i)):
                    own = item(labels, i)
                    break
            for i in range(tree.start[node], tree.stop[node]):
                mixed |= abs(item(labels, i) - own) > 0
        sole[node] = np.nan if mixed else own
    return sole


@kernel
def _plant(x: Floats, columns: Floats, spans: Ints, boxes: Floats) -> None:
    """Copy the rows in, and make the root."""
    for i in range(columns.shape[1]):
        for c in range(len(columns)):
            columns[c, i] = item(x, (min(i, len(x) - 1), c))
    spans[1, ROOT] = len(x)
    for node in range(LANES):
        _enclose(columns, spans, boxes, node)


@kernel
def _branch(
    columns: Floats,
    order: Ints,
    spare: Ints,
    parents: Ints,
    parent_spans: Ints,
    parent_boxes: Floats,
    spans: Ints,
    boxes: Floats,
    first: int,
    last: int,
) -> None:
    """Give some parents a family each, by cutting its largest member until there are eight or all are leaves."""
    for family in range(first, last):
        parent, eldest = parents[family], family * LANES
        for side in range(2):
            spans[side, eldest] = parent_spans[side, parent]
            for c in range(len(columns)):
                boxes[family, side, c, 0] = parent_boxes[parent // LANES, side, c, parent % LANES]
        for new in range(eldest + 1, eldest + LANES):
            largest = eldest
            for node in range(eldest + 1, new):
                if spans[1, node] - spans[0, node] > spans[1, largest] - spans[0, largest]:
                    largest = node
            start, stop = spans[0, largest], spans[1, largest]
            if stop - start > LEAF:
                middle = _cut(columns, order, spare, boxes, largest, start, stop)
                spans[1, largest] = middle
                spans[0, new], spans[1, new] = middle, stop
                _enclose(columns, spans, boxes, largest)
            _enclose(columns, spans, boxes, new)


@inline
def _enclose(columns: Floats, spans: Ints, boxes: Floats, node: int) -> None:
    start, stop = spans[0, node], spans[1, node]
    for c in range(len(columns)):
        low, high = splat(np.inf), splat(-np.inf)
        if stop - start >= LANES:
            for i in range(start, stop, LANES):
                values = load(columns, (c, min(i, stop - LANES)))
                low, high = lesser(low, values), greater(high, values)
        else:
            for i in range(start, stop):
                low, high = lesser(low, splat(columns[c, i])), greater(high, splat(columns[c, i]))
        boxes[node // LANES, 0, c, node % LANES] = least(low)
        boxes[node // LANES, 1, c, node % LANES] = greatest(high)


@inline
def _cut(columns: Floats, order: Ints, spare: Ints, boxes: Floats, node: int, start: int, stop: int) -> int:
    """Part a node's rows in two, and return where the second part starts."""
    by, cut, most = -1, 0.0, -1.0
    for c in range(len(columns)):
        low, high = boxes[node // LANES, 0, c, node % LANES], boxes[node // LANES, 1, c, node % LANES]
        mean, variance = _moments(columns, c, start, stop, low)
        spread = variance + _WIDTH_SHARE * (high - low) ** 2
        if high > low and spread > most:
            by, most = c, spread
            cut = mean if low <= mean < high else low
    return (start + stop) // 2 if by < 0 else _partition(columns, order, spare, by, cut, start, stop)


@inline
def _moments(columns: Floats, c: int, start: int, stop: int, origin: float) -> tuple[float, float]:
    """The mean and variance of a column, from an even sample of its rows."""
    sums, squares, n = splat(0.0), splat(0.0), 0
    for i in range(start, stop - LANES + 1, max(LANES, (stop - start) // _SAMPLE_VECTORS)):
        values = load(columns, (c, i)) - splat(origin)
        sums += values
        squares += values * values
        n += LANES
    mean = total(sums) / n
    return origin + mean, total(squares) / n - mean * mean


@inline
def _partition(columns: Floats, order: Ints, spare: Ints, by: int, cut: float, start: int, stop: int) -> int:
    """List the rows on the wrong side and then swap them, so that no branch depends on the data."""
    middle = start
    for i in range(start, stop):
        middle += item(columns, (by, i)) <= cut
    left, right = start, middle
    for i in range(start, middle):
        spare[np.uint64(left)] = i
        left += item(columns, (by, i)) > cut
    for i in range(middle, stop):
        spare[np.uint64(right)] = i
        right += item(columns, (by, i)) <= cut
    for c in range(len(columns)):
        _swap(columns[c], spare, start, middle, left - start)
    _swap(order, spare, start, middle, left - start)
    return middle


@inline
def _swap(values: np.ndarray, places: Ints, left: int, right: int, n: int) -> None:
    for i in range(n):
        a, b = np.uint64(item(places, left + i)), np.uint64(item(places, right + i))
        values[a], values[b] = values[b], values[a]
