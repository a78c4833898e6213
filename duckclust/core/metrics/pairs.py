"""The distance between every two rows."""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import Metric, rdist
from duckclust.core.kernels.jit import kernel
from duckclust.errors import DuckclustError

MOST_ROWS = 5_000
_CELLS_PER_CALL = 1 << 22


def require_few(n: int) -> None:
    if n > MOST_ROWS:
        raise DuckclustError(
            f"{n:,} rows make {n * (n - 1) // 2:,} pairs, and the limit is {MOST_ROWS:,} rows. "
            "Take a sample, or use knn_distance or hclust, which list no pairs."
        )


def distances(x: Floats, ids: Ints, metric: Metric) -> tuple[Ints, Ints, Floats]:
    """The earlier row's id, the later row's id and their distance, in the order of SciPy's `pdist`."""
    size = len(x) * (len(x) - 1) // 2
    id_a, id_b, rdists = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    rows_per_call = 1 + _CELLS_PER_CALL // x.size
    threads.ranges(lambda a, b: _fill(x, ids, metric.l1, id_a, id_b, rdists, a, b), len(x), rows_per_call)
    return id_a, id_b, metric.distance(rdists)


@kernel
def _fill(x: Floats, ids: Ints, l1: bool, id_a: Ints, id_b: Ints, rdists: Floats, start: int, stop: int) -> None:
    place = start * (2 * len(x) - start - 1) // 2
    for a in range(start, stop):
        for b in range(a + 1, len(x)):
            id_a[place], id_b[place] = ids[a], ids[b]
            rdists[place] = rdist(x, a, x, b, l1)
            place += 1
