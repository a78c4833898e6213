"""Bottom-up clustering in memory linear in the rows: the cheapest merge is made, again and again.

It takes about three searches of a k-d tree for each row. Linkages over pairs of rows leave the tree
for a matrix once the clusters are few, since large clusters would be measured too often. Wide rows under Ward's
linkage have a search of their own, and under the others start in the matrix if it can hold them.
"""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import wide
from duckclust.core.cluster.hierarchy import matrix, wide_ward
from duckclust.core.cluster.hierarchy.clusters import Clusters, unite
from duckclust.core.cluster.hierarchy.dendrogram import Joins
from duckclust.core.cluster.hierarchy.linkages import Rule
from duckclust.core.cluster.hierarchy.nearby import Index, Scratch, cheapest, follow
from duckclust.core.cluster.hierarchy.queue import Candidates, accept, enter, first, is_stale, level, propose
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.jit import kernel

MATRIX_CLUSTERS = 256, 16_384  # The least and the most that the matrix starts with: up to 1.1 GB.
_NARROW_MOST, _MOST_A_COLUMN = 4096, 160  # So it stays at 67 MB while the rows are narrow.
_FEW = 256  # Clusters that are not worth a new tree.
_TASK_ROWS = 2048


def agglomerate(x: Floats, mass: Floats, linkage: str, metric: Metric) -> Joins:
    """For distinct rows in their canonical order."""
    n = len(x)
    rule = Rule.of(linkage, metric)
    clusters = Clusters.singletons(x, mass)
    pairs, costs = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    steps = _steps_before_matrix(n, x.shape[1], rule)
    if rule.ward and (screened := wide.instead_of_tree(x, metric)):
        wide_ward.merge(clusters, rule, screened.screen, pairs, costs)
    elif steps:
        _merge_nearby(clusters, rule, pairs[:steps], costs[:steps])
    if steps < n - 1:
        matrix.finish(clusters, rule, pairs[steps:], costs[steps:])
    heights = costs if rule.root else metric.distance(costs)
    can_fall = not (rule.ward or rule.over_pairs)
    return Joins(pairs, heights if can_fall else np.maximum.accumulate(heights))


def _steps_before_matrix(n: int, d: int, rule: Rule) -> int:
    """With more features the tree prunes less, and the matrix takes over sooner."""
    least, most = MATRIX_CLUSTERS
    size = min(max(n * d // 32, least), max(_NARROW_MOST, _MOST_A_COLUMN * d), most)
    if rule.over_pairs:
        return max(n - size, 0)
    return 0 if n <= size and d >= wide.LEAST_COLUMNS and not rule.ward else n - 1


def _merge_nearby(clusters: Clusters, rule: Rule, pairs: Ints, costs: Floats) -> None:
    n, step = len(clusters.x), 0
    stop = threads.current().stop
    queue, index = Candidates.among(n), Index.of(clusters, rule)
    threads.ranges(
        lambda a, b: _look(index, clusters, rule, Scratch.of(index.tree, 1), queue, a, b, stop), n, _TASK_ROWS
    )
    _enter_all(queue)
    while step < len(costs):
        index = Index.of(clusters, rule) if step else index
        until = min(step + max((n - step) // 2, _FEW), len(costs))
        _merge(index, clusters, rule, Scratch.of(index.tree, n), queue, pairs, costs, step, until, stop)
        threads.checkpoint()
        step = until


@kernel
def _look(
    index: Index, clusters: Clusters, rule: Rule, scratch: Scratch, queue: Candidates, low: int, high: int, stop: Flags
) -> None:
    for slot in index.slot[low:high]:
        if not stop[0]:
            queue.partner[slot], queue.cost[slot] = cheapest(index, clusters, rule, scratch, slot)


@kernel
def _enter_all(queue: Candidates) -> None:
    for slot in range(len(queue.cost)):
        enter(queue.ranking, slot, level(queue.cost[slot]))


@kernel
def _merge(
    index: Index,
    clusters: Clusters,
    rule: Rule,
    scratch: Scratch,
    queue: Candidates,
    pairs: Ints,
    costs: Floats,
    step: int,
    until: int,
    stop: Flags,
) -> None:
    while step < until and not stop[0]:
        slot = first(queue.ranking)
        if not is_stale(queue, slot):
            slot, gone = accept(queue, slot, pairs, costs, step)
            heavier = slot if clusters.mass[slot] >= clusters.mass[gone] else gone
            unite(clusters, rule, slot, gone)
            follow(index, clusters, rule, slot, gone, heavier)
            step += 1
        partner, cost = cheapest(index, clusters, rule, scratch, slot)
        propose(queue, slot, partner, cost, step)
