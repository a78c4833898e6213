"""Searches the k-d tree for all the rows of one leaf together, each within its own bound.

A set of rows is a mask: bit r stands for row `tree.start[leaf] + r`. A search is this loop:

    top = begin(stack, leaf, every_row(tree, leaf))
    while top:
        top, node, rows = pop(stack, top)
        if tree.child[node]:
            top = descend(tree, stack, top, leaf, node, rows, bounds, l1)
        else:
            ...  # For each of `rows`, take `leaf_rdists` to the node and tighten `bounds`.

It may skip any node, and one with other bounds can `push` those in place of masks, as `hierarchy/nearby.py` does.
A row costs O(log n) in a few dimensions, and approaches O(n) past a dozen independent ones.

Squares are rounded before they are added, as in SciPy and scikit-learn, so that the same pairs lie within a
radius. A box's rdist never exceeds that of a row in it, but may exceed the fused `distance.rdist` in the last digits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import differ
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.kdtree import ROOT, Tree
from duckclust.core.kernels.simd import (
    LANES,
    Vec,
    absolute,
    at_most,
    bits,
    greater,
    if_less,
    item,
    lane,
    least,
    lesser,
    load,
    lowest,
    splat,
)

_TASK_LEAVES = 256


def new_stack(tree: Tree) -> Ints:
    """Room for the nodes that are yet to be visited, each with the bits of a double. A mask of rows is exact as one."""
    return np.empty((len(tree.start) + 1, 2), np.int64)


def each_leaf(search: Callable[..., None], tree: Tree, *args: Any) -> None:
    """Run the kernel `search(tree, leaves, stack, halt, *args)` on the threads. It returns if `halt[0]` is set."""
    halt = threads.current().stop

    def task(first: int, last: int) -> None:
        search(tree, tree.leaves[first:last], new_stack(tree), halt, *args)

    threads.ranges(task, len(tree.leaves), max(_TASK_LEAVES, len(tree.leaves) // (16 * threads.current().threads)))
    threads.checkpoint()


@inline
def every_row(tree: Tree, leaf: int) -> int:
    return int((1 << (item(tree.stop, leaf) - item(tree.start, leaf))) - 1)


@inline
def take(rows: int) -> tuple[int, int]:
    """The first of some rows, and the others."""
    return lowest(rows), rows & (rows - 1)


@inline
def begin(stack: Ints, leaf: int, rows: int) -> int:
    """Returns the stack's height."""
    return begin_with(stack, leaf, float(rows)) if rows else 0


@inline
def begin_with(stack: Ints, leaf: int, value: float) -> int:
    """Start with the leaf itself, which tightens the bounds most."""
    stack[0, 0], stack[0, 1] = ROOT, bits(value)
    stack[1, 0], stack[1, 1] = leaf, bits(value)
    return 1 if leaf == ROOT else 2


@inline
def pop(stack: Ints, top: int) -> tuple[int, int, int]:
    """The new height, the next node, and the rows that reach it."""
    top, node, rows = pop_value(stack, top)
    return top, node, int(rows)


@inline
def pop_value(stack: Ints, top: int) -> tuple[int, int, float]:
    return top - 1, item(stack, (top - 1, 0)), np.int64(item(stack, (top - 1, 1))).view(np.float64)


@inline
def descend(tree: Tree, stack: Ints, top: int, leaf: int, node: int, rows: int, bounds: Floats, l1: bool) -> int:
    """Push the node's children, each with those of the rows whose rdist to its box is at most `bounds[r]`."""
    start, eldest = item(tree.start, leaf), item(tree.child, node)
    reaching, farness = splat(0.0), splat(0.0)
    while rows:
        r, rows = take(rows)
        rdists = box_rdists(tree, eldest, start + r, l1)
        reaching += if_less(splat(item(bounds, r)), rdists, splat(0.0), splat(1 << r))
        farness += rdists
    wanted = at_most(splat(1.0), reaching) & ~at_most(splat(np.inf), farness)
    return push(stack, top, leaf, eldest, wanted, farness, reaching)


@inline
def push(stack: Ints, top: int, leaf: int, eldest: int, wanted: int, farness: Vec, values: Vec) -> int:
    """Push the `wanted` members of a family with their values, the least far on top. The leaf itself came first."""
    if eldest <= leaf < eldest + LANES:
        wanted &= ~(1 << (leaf - eldest))
    nearest = wanted & at_most(farness, splat(least(farness)))
    for members in (wanted & ~nearest, nearest):
        left = members
        while left:
            member, left = take(left)
            stack[top, 0], stack[top, 1] = eldest + member, bits(lane(values, member))
            top += 1
    return top


@inline
def _grow(total: Vec, step: Vec, l1: bool) -> Vec:
    return total + (absolute(step) if l1 else step * step)


@inline
def box_rdists(tree: Tree, eldest: int, i: int, l1: bool) -> Vec:
    """From the tree's row i to the boxes of a family. Infinite for its unused nodes."""
    total, family = splat(0.0), eldest >> 3
    for c in range(tree.dense):
        total = _grow(total, _to_boxes(tree, family, i, c), l1)
    for c in range(tree.dense, len(tree.columns)):
        total += differ(_to_boxes(tree, family, i, c), tree.mismatch)
    return total


@inline
def _to_boxes(tree: Tree, family: int, i: int, c: int) -> Vec:
    value = splat(item(tree.columns, (c, i)))
    return greater(lesser(value, load(tree.boxes, (family, 1, c, 0))), load(tree.boxes, (family, 0, c, 0))) - value


@inline
def leaf_rdists(tree: Tree, node: int, i: int, l1: bool) -> tuple[Vec, Vec, Vec, Vec]:
    """From the tree's row i to a leaf's rows. Lanes past the leaf's end hold infinity, or the rdists to other rows."""
    start = item(tree.start, node)
    size = item(tree.stop, node) - start
    a = b = c = d = splat(0.0)
    for column in range(tree.dense):
        to_a, to_b, to_c, to_d = _to_leaf(tree, start, i, column)
        a, b = _grow(a, to_a, l1), _grow(b, to_b, l1)
        c = _grow(c, to_c, l1) if size > 2 * LANES else splat(np.inf)
        d = _grow(d, to_d, l1) if size > 3 * LANES else splat(np.inf)
    for column in range(tree.dense, len(tree.columns)):
        to_a, to_b, to_c, to_d = _to_leaf(tree, start, i, column)
        a, b = a + differ(to_a, tree.mismatch), b + differ(to_b, tree.mismatch)
        c, d = c + differ(to_c, tree.mismatch), d + differ(to_d, tree.mismatch)
    return a, b, c, d


@inline
def _to_leaf(tree: Tree, start: int, i: int, c: int) -> tuple[Vec, Vec, Vec, Vec]:
    value = splat(item(tree.columns, (c, i)))
    return (
        load(tree.columns, (c, start)) - value,
        load(tree.columns, (c, start + LANES)) - value,
        load(tree.columns, (c, start + 2 * LANES)) - value,
        load(tree.columns, (c, start + 3 * LANES)) - value,
    )


@inline
def within(rdists: tuple[Vec, Vec, Vec, Vec], bound: float) -> int:
    """The mask of the `leaf_rdists` that are at most the bound. Combine it with `every_row`."""
    most = splat(bound)
    low = at_most(rdists[0], most) | at_most(rdists[1], most) << LANES
    return int(low | at_most(rdists[2], most) << 2 * LANES | at_most(rdists[3], most) << 3 * LANES)
