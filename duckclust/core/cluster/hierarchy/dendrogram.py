"""The tree of merges: building it from joined rows, cutting it, and ranking its branches."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster import numbering
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.unionfind import find

_TIED = 1 + 1e-10  # A cut at 0.3 keeps the merge of 0.1 and 0.4, whatever the rounding.


class Joins(NamedTuple):
    """What every linkage gives: for each step in order, any one row of each side, and the height."""

    pairs: Ints
    height: Floats

    def with_duplicates(self, row_of: Ints) -> "Joins":
        """Over leaves that are each a copy of row `row_of[leaf]`. Copies join first, in the leaves' order."""
        leaves = np.arange(len(row_of))
        original = np.full(len(self.height) + 1, len(row_of))
        np.minimum.at(original, row_of, leaves)
        copies = np.flatnonzero(original[row_of] != leaves)
        pairs = np.concatenate([np.column_stack([original[row_of[copies]], copies]), original[self.pairs]])
        return Joins(pairs, np.concatenate([np.zeros(len(copies)), self.height]))

    def dendrogram(self) -> "Dendrogram":
        return Dendrogram(_sides(self.pairs), self.height)


class Dendrogram(NamedTuple):
    """As in SciPy, the nodes below n are leaves, node n + s is made by step s, and the lower side is first."""

    sides: Ints
    height: Floats

    @property
    def leaves(self) -> int:
        return len(self.height) + 1

    def cut(self, k: int | None, height: float | None) -> tuple[Ints, Ints]:
        """Undo the last k - 1 steps, or those with a step above `height` at or under them.

        Returns each leaf's cluster, numbered in the order of their first leaves, and each cluster's node.
        """
        return _cut(self.sides, self.height, self.leaves - (k or 1), np.inf if height is None else height * _TIED)

    def sizes(self) -> Ints:
        """How many leaves each step has under it."""
        return _totals(self.sides, np.ones((self.leaves, 1)))[self.leaves :, 0].astype(np.int64)

    def ranks(self, x: Floats, w: Floats, by: Floats | None, row_of: Ints) -> Ints:
        """Each node's place when all are put in the order that numbers clusters. `by` is their `order_by`."""
        keys = np.column_stack([self._means(x, w), _least(self.sides, row_of)])
        if by is not None and not (missing := np.isnan(by)).all():
            means = self._means(np.where(missing, np.nanmin(by), by)[:, None], np.where(missing, 0.0, w))
            keys = numbering.by_mean(means[:, 0], keys)
        order = numbering.order(keys)
        rank = np.empty(len(order), np.int64)
        rank[order] = np.arange(len(order))
        return rank

    def _means(self, values: Floats, w: Floats) -> Floats:
        low = values.min(axis=0)
        totals = _totals(self.sides, np.column_stack([(values - low) * w[:, None], w]))
        return low + totals[:, :-1] / totals[:, -1:]


@kernel
def _sides(pairs: Ints) -> Ints:
    n = len(pairs) + 1
    parent, node, sides = np.empty(n, np.int64), np.empty(n, np.int64), np.empty((n - 1, 2), np.int64)
    for i in range(n):
        parent[i] = node[i] = i
    for step in range(n - 1):
        a, b = find(parent, pairs[step, 0]), find(parent, pairs[step, 1])
        sides[step, 0], sides[step, 1] = min(node[a], node[b]), max(node[a], node[b])
        parent[max(a, b)], node[min(a, b)] = min(a, b), n + step
    return sides


@kernel
def _cut(sides: Ints, height: Floats, steps: int, highest: float) -> tuple[Ints, Ints]:
    n = len(sides) + 1
    whole, top = np.empty(2 * n - 1, np.bool_), np.empty(2 * n - 1, np.int64)
    for node in range(2 * n - 1):
        step = node - n
        whole[node] = step < 0 or (
            (step < steps) & (height[step] <= highest) & whole[sides[step, 0]] & whole[sides[step, 1]]
        )
    top[2 * n - 2] = 2 * n - 2
    for step in range(n - 2, -1, -1):
        for side in range(2):
            top[sides[step, side]] = top[n + step] if whole[n + step] else sides[step, side]
    number, nodes, k = np.zeros(2 * n - 1, np.int64), np.empty(n, np.int64), 0
    for leaf in range(n):
        if not number[top[leaf]]:
            nodes[k], number[top[leaf]] = top[leaf], k + 1
            k += 1
        top[leaf] = number[top[leaf]] - 1
    return top[:n], nodes[:k]


@kernel
def _totals(sides: Ints, values: Floats) -> Floats:
    """For each node, the sums of its leaves' values."""
    n = len(values)
    out = np.empty((2 * n - 1, values.shape[1]))
    for node in range(len(out)):
        for c in range(values.shape[1]):
            out[node, c] = values[node, c] if node < n else out[sides[node - n, 0], c] + out[sides[node - n, 1], c]
    return out


@kernel
def _least(sides: Ints, values: Ints) -> Ints:
    """For each node, the least of its leaves' values."""
    n = len(values)
    out = np.empty(2 * n - 1, np.int64)
    for node in range(len(out)):
        out[node] = values[node] if node < n else min(out[sides[node - n, 0]], out[sides[node - n, 1]])
    return out
