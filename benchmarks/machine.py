"""How near three kernels come to what the machine can do: python -m benchmarks.machine."""

import os
import time

import numba
import numpy as np

from duckclust.core.cluster.kmeans.lloyd import Solution
from duckclust.core.cluster.kmeans.polish import Polisher
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import EUCLIDEAN
from duckclust.core.kernels.simd import LANES, fma, load, splat, sqrt, total
from duckclust.core.metrics.silhouette import silhouette
from duckclust.core.stats.gram import gram

CORES = os.cpu_count() or 1
REPEATS = 5_000_000


@numba.njit(nogil=True)
def read(x):
    sums = splat(0.0)
    for i in range(0, len(x), LANES):
        sums += load(x, i)
    return total(sums)


@numba.njit(nogil=True)
def roots(start):
    a, b, c, d = splat(start), splat(start + 1), splat(start + 2), splat(start + 3)
    for _ in range(REPEATS):
        a, b, c, d = sqrt(a) + a, sqrt(b) + b, sqrt(c) + c, sqrt(d) + d
    return total(a + b + c + d)


@numba.njit(nogil=True)
def arithmetic(start):
    """Eight multiply-adds and eight additions, all independent."""
    a, b, c, d, step = splat(start), splat(start + 1), splat(start + 2), splat(start + 3), splat(start / 9)
    e, f, g, h = a * a, b * b, c * c, d * d
    for _ in range(REPEATS):
        a, b, c, d = (
            fma(a, step, step) + step,
            fma(b, step, step) + step,
            fma(c, step, step) + step,
            fma(d, step, step) + step,
        )
        e, f, g, h = (
            fma(e, step, step) + step,
            fma(f, step, step) + step,
            fma(g, step, step) + step,
            fma(h, step, step) + step,
        )
    return total(a + b + c + d + e + f + g + h)


def rate(amount: float, run) -> float:
    """Billions a second, at best."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return amount / min(times) / 1e9


def line(job: str, unit: str, reached: float, limit: float) -> None:
    print(f"| {job} | {unit} | {reached:.1f} | {limit:.1f} | {reached / limit:.0%} |")


def main() -> None:
    rng, n, starts = np.random.default_rng(0), 4_000_000, [1.0] * CORES
    x = rng.normal(size=(n, 8))
    rows, pieces = Rows.of(x), list(x.reshape(64, -1))
    polisher, start = Polisher(rows, lambda: Block.of(x[:99])), Solution(x[:8].copy(), 0.0, 0, False)
    print("| Kernel | Billions a second | Reached | A loop that does nothing else | Share |\n|---|---|--:|--:|--:|")
    sweeps = rate(n * 9 * 8, lambda: polisher.finish(start, 0, 0.0))
    line("A k-means sweep, 4M x 8, k = 8", "Bytes", sweeps, rate(x.nbytes, lambda: threads.run(read, pieces)))
    few, labels = x[:50_000, :2].copy(), rng.integers(5, size=50_000)
    pairs = rate(len(few) ** 2 / 2, lambda: silhouette(few, np.ones(len(few)), labels, EUCLIDEAN))
    line(
        "Silhouette, 50k x 2",
        "Square roots",
        pairs,
        rate(CORES * REPEATS * 4 * LANES, lambda: threads.run(roots, starts)),
    )
    wide = Rows.of(x.reshape(-1, 32))
    products = rate(wide.n * 33 * 34 / 2 * 6, lambda: gram(wide))  # An exact product takes six operations.
    peak = rate(CORES * REPEATS * 16 * LANES, lambda: threads.run(arithmetic, starts))
    line("Regression's exact cross-products, 1M x 32", "Operations", products, peak)


with threads.working(threads.Work(CORES)):
    main()
