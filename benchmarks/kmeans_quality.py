"""The default k-means against scikit-learn's ten starts, on random tables: python -m benchmarks.kmeans_quality."""

import numpy as np
import pyarrow as pa
from sklearn.cluster import KMeans

import duckclust
from benchmarks import tables

SHAPES = (
    lambda rng, n, d: rng.normal(size=(n, d)),
    lambda rng, n, d: tables.blobs(rng, n, d, rng.integers(2, 12)),
    lambda rng, n, d: tables.wages(rng, n, d, 3),
    lambda rng, n, d: rng.lognormal(0, 1.2, (n, d)),
    lambda rng, n, d: np.rint(rng.normal(0, 2, (n, d)) * (rng.random((n, d)) < 0.3)),
)


def sentinels(rng, n, d):
    """Blobs in which a missing value is coded 99999999, in one column or in whole rows."""
    x = tables.blobs(rng, n, d, rng.integers(2, 12))
    coded = rng.random(n) < rng.choice([0.002, 0.02, 0.1])
    x[coded, : rng.choice([1, d])] = 99_999_999
    return x


def strays(rng, n, d):
    """Blobs, a few rows far away, and one row farther still."""
    x = tables.blobs(rng, n, d, 3)
    x[: 2 + n // 10_000] += 1000
    x[-1] = 9_999_999
    return x


OUTLYING = (
    lambda rng, n, d: rng.standard_cauchy((n, d)),
    lambda rng, n, d: rng.pareto(1.1, (n, d)),
    lambda rng, n, d: rng.lognormal(0, 3, (n, d)),
    sentinels,
    strays,
)


def ratio(con, shapes, seed: int, fewest: int, most: int) -> float:
    rng = np.random.default_rng([seed, most])
    n = int(np.exp(rng.uniform(np.log(fewest), np.log(most))))
    x = shapes[seed % len(shapes)](rng, n, rng.choice([2, 3, 4, 8, 16]))
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9)
    k = min(rng.integers(2, 13), len(np.unique(x[:999], axis=0)) - 1)
    con.register("t", pa.table({f"x{j}": column for j, column in enumerate(x.T)}))
    [(ours,)] = con.execute(f"SELECT inertia FROM kmeans('t', {k}, scale := 'none', output := 'model')").fetchall()
    return ours / KMeans(k, n_init=10, random_state=seed).fit(x).inertia_


print("| Shapes | Rows | Tables | Better by over 0.1% | Worse by over 0.1% | Worst ratio | Mean ratio |")
print("|---|---|--:|--:|--:|--:|--:|")
connection = duckclust.connect()
for name, shapes in (("Ordinary", SHAPES), ("Outlying", OUTLYING)):
    for fewest, most, runs in ((20, 200, 200), (200, 5_000, 200), (5_000, 300_000, 60)):
        found = np.array([ratio(connection, shapes, seed, fewest, most) for seed in range(runs)])
        shares = f"{(found < 0.999).mean():.0%} | {(found > 1.001).mean():.1%}"
        print(f"| {name} | {fewest:,} to {most:,} | {runs} | {shares} | {found.max():.4f} | {found.mean():.4f} |")
