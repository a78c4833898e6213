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


def ratio(con, seed: int, fewest: int, most: int) -> float:
    rng = np.random.default_rng([seed, most])
    n = int(np.exp(rng.uniform(np.log(fewest), np.log(most))))
    x = SHAPES[seed % len(SHAPES)](rng, n, rng.choice([2, 3, 4, 8, 16]))
    x, k = (
        (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9),
        min(rng.integers(2, 13), len(np.unique(x[:999], axis=0)) - 1),
    )
    con.register("t", pa.table({f"x{j}": column for j, column in enumerate(x.T)}))
    [(ours,)] = con.execute(f"SELECT inertia FROM kmeans('t', {k}, scale := 'none', output := 'model')").fetchall()
    return ours / KMeans(k, n_init=10, random_state=seed).fit(x).inertia_


print(
    "| Rows | Tables | Better by over 0.1% | Worse by over 0.1% | Worst ratio | Mean ratio |\n|---|--:|--:|--:|--:|--:|"
)
connection = duckclust.connect()
for fewest, most, runs in ((20, 200, 200), (200, 5_000, 200), (5_000, 300_000, 60)):
    found = np.array([ratio(connection, seed, fewest, most) for seed in range(runs)])
    shares = f"{(found < 0.999).mean():.0%} | {(found > 1.001).mean():.1%}"
    print(f"| {fewest:,} to {most:,} | {runs} | {shares} | {found.max():.4f} | {found.mean():.4f} |")
