"""Time and peak memory of each family at one size and at ten times that: python -m benchmarks.scaling [PATTERN].

The rows are synthetic, with 8 features. Memory is the peak above the size of the process with the table loaded.
"""

import argparse
import re
import time
from typing import NamedTuple

import duckclust
from benchmarks import tables
from benchmarks.harness import Data, consuming, memory_mb, reset_peak

HEADER = "| Job | Rows | Seconds | Peak MB | Ten times the rows | Seconds | Peak MB |\n|---|--:|--:|--:|--:|--:|--:|"

_EXTRAS = "y", "g", "label"
_FIT = "CREATE TABLE fit AS WITH few AS (FROM t LIMIT 10000) FROM kmeans('few', 8, {features}, output := 'model')"
_TREE = "CREATE TABLE tree AS FROM hclust('t', features := ['x0', 'x1'], linkage := 'single', output := 'merges')"
_PAY = "CREATE TABLE pay AS SELECT *, exp(y / 4) AS wage, g % 2 AS side, rowid // 10 AS worker FROM t"


class Job(NamedTuple):
    name: str
    n: int
    call: str  # {features} stands for the list of features.
    setup: str = ""


JOBS = [
    Job("`kmeans`", 200_000, "kmeans('t', 8, {features})"),
    Job("`fuzzy_cmeans`", 100_000, "fuzzy_cmeans('t', 8, {features})"),
    Job("`gaussian_mixture`", 100_000, "gaussian_mixture('t', 8, {features})"),
    Job("`kmedoids`", 2_000, "kmedoids('t', 8, {features})"),
    Job("`hclust`, Ward", 5_000, "hclust('t', 8, {features})"),
    Job("`hclust`, single", 10_000, "hclust('t', 8, {features}, linkage := 'single')"),
    Job("`hclust`, average", 2_000, "hclust('t', 8, {features}, linkage := 'average')"),
    Job("`hclust`, divisive", 20_000, "hclust('t', 8, {features}, linkage := 'divisive')"),
    Job("`cut_tree`", 50_000, "cut_tree('tree', 8)", _TREE),
    Job("`dbscan`", 20_000, "dbscan('t', 0.8, 10, {features})"),
    Job("`hdbscan`", 10_000, "hdbscan('t', 20, {features})"),
    Job("`knn_distance`", 20_000, "knn_distance('t', 5, {features})"),
    Job("`silhouette`", 5_000, "silhouette('t', {features}, 'label')"),
    Job("`cluster_quality`", 5_000, "cluster_quality('t', {features}, 'label')"),
    Job("`choose_k`", 50_000, "choose_k('t', 10, {features})"),
    Job("`stability`, 20 resamples", 20_000, "stability('t', 8, {features}, resamples := 20)"),
    Job("`agreement`", 200_000, "agreement('t', 'label', 'g')"),
    Job("`distances`", 500, "distances('t', features := {features})"),
    Job("`standardize`", 200_000, "standardize('t', {features})"),
    Job("`pca`", 200_000, "pca('t', 2, {features})"),
    Job("`lda`", 200_000, "lda('t', 'label', {features})"),
    Job("`regress`, 8 groups", 200_000, "regress('t', 'y', {features}, per := 'g')"),
    Job(
        "`regress`, absorbed and clustered",
        100_000,
        "regress('pay', 'y', {features}, absorb := 'worker', se_cluster := 'worker')",
        _PAY,
    ),
    Job("`regress_compare`, 8 groups", 100_000, "regress_compare('t', 'y', {features}, per := 'g')"),
    Job("`regress_quantile`", 100_000, "regress_quantile('t', 'y', {features})"),
    Job("`regress_mixture`", 20_000, "regress_mixture('pay', 'wage', {features}, 2)", _PAY),
    Job("`oaxaca`", 100_000, "oaxaca('pay', 'y', {features}, 'side')", _PAY),
    Job("`pay_gap`", 100_000, "pay_gap('pay', 'wage', 'side', '0', {features})", _PAY),
    Job("`inequality`", 200_000, "inequality('pay', 'wage', 'label')", _PAY),
    Job("`cluster_profile`", 200_000, "cluster_profile('t', {features}, 'label')"),
    Job("`describe_clusters`", 100_000, "describe_clusters('t', {features}, 'label')"),
    Job("`assign`", 200_000, "assign('t', 'fit')", _FIT),
    Job("`drift`", 200_000, "drift('t', 'fit')", _FIT),
]


def measure(job: Job, n: int, seed: int) -> str:
    """The cells for one run on n rows."""
    data = Data("blobs", n, 8)
    with duckclust.connect() as con:
        con.from_arrow(tables.table(data.kind, n, data.d, data.k, seed, _EXTRAS)).create("t")
        con.execute(f"SET enable_progress_bar = false; {job.setup.format(features=data.features)}").fetchall()
        query = consuming(job.call.format(features=data.features))
        before, start = reset_peak(), time.perf_counter()
        con.execute(query).fetchall()
        return f"{n:,} | {time.perf_counter() - start:.3f} | {memory_mb('VmHWM') - before:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose name this matches")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the tables")
    args = parser.parse_args()
    print(HEADER)
    for job in JOBS:
        if re.search(args.pattern, job.name):
            measure(job, 10 * job.n, args.seed)  # Loads the compiled code, some of which only a large table needs.
            small, large = (measure(job, n, args.seed) for n in (job.n, 10 * job.n))
            print(f"| {job.name} | {small} | {large} |", flush=True)


if __name__ == "__main__":
    main()
