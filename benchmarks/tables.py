"""Tables for the benchmarks, synthetic or from a file. Features are x0, x1, ..."""

import functools

import duckdb
import numpy as np
import pyarrow as pa


def blobs(rng: np.random.Generator, n: int, d: int, k: int) -> np.ndarray:
    """Overlapping Gaussian clusters."""
    return rng.uniform(-10, 10, (k, d))[rng.integers(k, size=n)] + rng.normal(0, 3, (n, d))


def wages(rng: np.random.Generator, n: int, d: int, k: int) -> np.ndarray:
    """One log-normal column in cents, then whole years and flags, with many ties."""
    education = np.clip(np.rint(rng.normal(13, 2.5, n)), 6, 21)
    columns = [np.round(np.exp(1.5 + 0.1 * education + rng.normal(0, 0.5, n)), 2), education]
    while len(columns) < d:
        flag = len(columns) % 2
        columns.append(rng.random(n) < rng.uniform(0.2, 0.6) if flag else np.rint(rng.gamma(3, 5, n)))
    return np.column_stack(columns[:d]).astype(float)


def embeddings(rng: np.random.Generator, n: int, d: int, k: int) -> np.ndarray:
    """Unit vectors with a falling spectrum, from 4 k overlapping topics of falling size."""
    odds = np.arange(1, 4 * k + 1) ** -0.7
    x = 0.7 * rng.normal(size=(4 * k, d))[rng.choice(4 * k, n, p=odds / odds.sum())] + rng.normal(size=(n, d))
    x = (x / np.sqrt(np.arange(1, d + 1))) @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    return x / np.linalg.norm(x, axis=1, keepdims=True)


@functools.cache
def from_file(path: str) -> np.ndarray:
    """The complete rows of a file's numeric columns, without its `id`."""
    rows = duckdb.connect().execute("FROM query_table(?)", [path]).df().select_dtypes("number")
    return rows.drop(columns="id", errors="ignore").dropna().to_numpy(float)


def table(kind: str, n: int, d: int, k: int, seed: int, extras: tuple[str, ...] = ()) -> pa.Table:
    """The features, and any of: y, g (8 groups), label, w, job (a category), text (4 wide columns)."""
    rng = np.random.default_rng(seed)
    synthetic = {"blobs": blobs, "wages": wages, "embeddings": embeddings}.get(kind)
    x = synthetic(rng, n, d, k) if synthetic else rng.permutation(from_file(kind))[:n]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    makers = {
        "y": lambda: z @ rng.normal(size=d) + rng.normal(size=n),
        "g": lambda: rng.integers(8, size=n),
        "label": lambda: np.argmax(z @ rng.normal(size=(d, k)), axis=1),
        "w": lambda: rng.lognormal(6, 0.5, n),
        "job": lambda: pa.array([f"occupation {i}" for i in range(6)]).take(rng.integers(6, size=n)),
    }
    columns = {f"x{j}": x[:, j] for j in range(d)} | {name: makers[name]() for name in extras if name != "text"}
    if "text" in extras:
        notes = pa.array([f"free text that is only passed through, number {i}" for i in range(5000)])
        columns |= {f"note{j}": notes.take(rng.integers(5000, size=n)) for j in range(4)}
    return pa.table(columns)
