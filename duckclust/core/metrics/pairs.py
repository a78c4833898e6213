"""The distance between every two rows."""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import pad
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import Metric, rdists
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, store
from duckclust.errors import DuckclustError

MOST_ROWS = 5_000
_PAIRS_PER_CALL = 1 << 16  # They are still in the cache when their roots are taken.


def require_few(n: int) -> None:
    if n > MOST_ROWS:
        raise DuckclustError(
            f"{n:,} rows make {n * (n - 1) // 2:,} pairs, and the limit is {MOST_ROWS:,} rows. "
            "Take a sample, or use knn_distance or hclust, which list no pairs."
        )


def distances(x: Floats, ids: Ints, metric: Metric) -> tuple[Ints, Ints, Floats]:
    """The earlier row's id, the later row's id and their distance, in the order of SciPy's `pdist`."""
    n, columns = len(x), pad(x.T)
    starts = np.append(0, np.cumsum(np.arange(n)[::-1]))  # Of each row's pairs.
    id_a, id_b, distance = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64), np.empty(starts[-1])

    def fill(start: int, stop: int) -> None:
        own = slice(starts[start], starts[stop])
        _fill(x, columns, ids, metric.l1, id_a[own], id_b[own], distance[own], start, stop)
        distance[own] = metric.distance(distance[own])

    threads.ranges(fill, n, 1 + _PAIRS_PER_CALL // n)
    return id_a, id_b, distance


@kernel
def _fill(
    x: Floats, columns: Floats, ids: Ints, l1: bool, id_a: Ints, id_b: Ints, out: Floats, start: int, stop: int
) -> None:
    """The pairs of rows `start` to `stop` with all later rows, and their rdists."""
    place, to_all = 0, np.empty(columns.shape[1])
    for a in range(start, stop):
        for i in range(a - a % LANES, len(x), LANES):
            store(to_all, i, rdists(columns, i, x, a, l1))
        for b in range(a + 1, len(x)):
            id_a[place], id_b[place], out[place] = ids[a], ids[b], to_all[b]
            place += 1
