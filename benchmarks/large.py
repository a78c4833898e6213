"""A table larger than memory: python -m benchmarks.large FOLDER [--rows 10000000 100000000].

Each step runs in a process of its own, so that its peak memory is that of the whole process.
The folder needs about 300 bytes a row.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import duckclust
from benchmarks.harness import memory_mb

FEATURES = [f"x{j}" for j in range(8)]


def connect(folder: Path):
    con = duckclust.connect(config={"memory_limit": "1GB", "temp_directory": str(folder / "spill")})
    con.execute("SET enable_progress_bar = false").fetchall()
    return con


def make(folder: Path, n: int) -> str:
    """Eight overlapping synthetic blobs."""
    centers = np.random.default_rng(0).uniform(-10, 10, (8, 8)).round(3)
    noise = "3 * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
    columns = ", ".join(f"{centers[j].tolist()}[1 + range % 8] + {noise} AS x{j}" for j in range(8))
    connect(folder).execute(f"COPY (SELECT {columns} FROM range({n})) TO '{folder}/rows.parquet'")
    return ""


def cluster(folder: Path, n: int) -> str:
    return labelled(connect(folder), folder, f"kmeans('{folder}/rows.parquet', 8)")


def fit_then_assign(folder: Path, n: int) -> str:
    """It reads the file twice, so DuckDB need not hold its rows."""
    con = connect(folder)
    con.execute(f"CREATE TABLE fit AS FROM kmeans('{folder}/rows.parquet', 8, output := 'model')")
    return labelled(con, folder, f"assign('{folder}/rows.parquet', 'fit')")


def labelled(con, folder: Path, call: str) -> str:
    con.execute(f"COPY (FROM {call}) TO '{folder}/labelled.parquet'")
    [(inertia,)] = con.execute(f"SELECT avg(cluster_distance ** 2) FROM '{folder}/labelled.parquet'").fetchall()
    return f"inertia {inertia:.5f} a row"


def regress(folder: Path, n: int) -> str:
    connect(folder).execute(
        f"FROM regress('{folder}/labelled.parquet', 'x0', {FEATURES[1:]}, per := 'cluster')"
    ).fetchall()
    return ""


def mini_batch(folder: Path, n: int) -> str:
    """Three passes: scale, fit, label."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.preprocessing import StandardScaler

    def batches():
        source = pq.ParquetFile(folder / "rows.parquet")
        for i in range(source.num_row_groups):
            table = source.read_row_group(i)
            yield table, np.column_stack([column.to_numpy() for column in table.columns])

    scaler, model, inertia, writer = StandardScaler(), MiniBatchKMeans(8, n_init=3, random_state=0), 0.0, None
    for _, x in batches():
        scaler.partial_fit(x)
    for _, x in batches():
        model.partial_fit(scaler.transform(x))
    for table, x in batches():
        z = scaler.transform(x)
        labels = model.predict(z)
        gaps = ((z - model.cluster_centers_[labels]) ** 2).sum(axis=1)
        labelled = table.append_column("cluster", [labels]).append_column("cluster_distance", [np.sqrt(gaps)])
        writer = writer or pq.ParquetWriter(folder / "labelled.parquet", labelled.schema, use_dictionary=False)
        writer.write_table(labelled)
        inertia += gaps.sum()
    writer.close()
    return f"inertia {inertia / n:.5f} a row"


def timed(step, folder: Path, n: int) -> str:
    start = time.perf_counter()
    quality = step(folder, n)
    return f"{time.perf_counter() - start:.1f} | {memory_mb('VmHWM'):,.0f} | {quality}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000, 100_000_000])
    args = parser.parse_args()
    steps = {
        "": make,
        "`kmeans`, labelled to Parquet": cluster,
        "`kmeans` to a model, then `assign` to Parquet": fit_then_assign,
        "`regress` per cluster": regress,
        "MiniBatchKMeans, labelled to Parquet": mini_batch,
    }
    print("| Rows | Step | Seconds | Peak MB | Quality |\n|--:|---|--:|--:|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for n in args.rows:
            for name, step in steps.items():
                line = pool.submit(timed, step, args.folder, n).result()
                if name:
                    print(f"| {n:,} | {name} | {line} |", flush=True)


if __name__ == "__main__":
    main()
