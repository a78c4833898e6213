"""The distance between every two rows."""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import pairwise, threads
from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.jit import kernel
from duckclust.errors import DuckclustError

MOST_ROWS = 5_000
_PAIRS_PER_CALL = 1 << 16


def require_few(n: int) -> None:
    if n > MOST_ROWS:
        raise DuckclustError(
            f"{n:,} rows make {n * (n - 1) // 2:,} pairs, and the limit is {MOST_ROWS:,} rows. "
            "Take a sample, or use knn_distance or hclust, which list no pairs."
        )


def distances(x: Floats, ids: Ints, metric: Metric) -> tuple[Ints, Ints, Floats]:
    """The earlier row's id, the later row's id and their distance, in the order of SciPy's `pdist`."""
    starts = np.append(0, np.cumsum(np.arange(len(x))[::-1]))  # Of each row's pairs.
    id_a, id_b = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64)
    distance = pairwise.condensed(x, metric.l1)[: starts[-1]]

    def finish(start: int, stop: int) -> None:
        own = slice(starts[start], starts[stop])
        _pair_up(ids, id_a[own], id_b[own], start, stop)
        distance[own] = metric.distance(distance[own])

    threads.ranges(finish, len(x), 1 + _PAIRS_PER_CALL // len(x))
    return id_a, id_b, distance


@kernel
def _pair_up(ids: Ints, id_a: Ints, id_b: Ints, start: int, stop: int) -> None:
    place = 0
    for a in range(start, stop):
        for b in range(a + 1, len(ids)):
            id_a[place], id_b[place] = ids[a], ids[b]
            place += 1
